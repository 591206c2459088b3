/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_SIW_TX_H
#define LOOM_SIW_TX_H

#include "mpa.h"
#include "outbox.h"
#include "reads.h"
#include "sendq.h"

struct siw_conn;

struct siw_tx {
	struct siw_outbox out;
	bool held;			/* no FPDU before the peer's first, or the deadline */
	bool large_fpdus;
	bool answer_first;		/* whose turn it is, between messages */
	u32 send_msn;

	/* The send request in hand, if any. */
	struct siw_request *request;
	struct siw_sqe sqe;
	u32 offset;
	u8 next_sge;			/* of a READ */
	bool failed;			/* it completes in error when it is the oldest */
	u32 staged;			/* requests before this index are in the outbox... */
	u32 sent;			/* ...and before this one, with TCP */

	u32 answer_offset;		/* in the oldest of the peer's READs */
};

/* All are called with the socket locked. */
size_t siw_tx_round(struct siw_conn *conn);
void siw_tx_retire(struct siw_conn *conn);
void siw_tx_add_answers(struct siw_conn *conn);
bool siw_tx_add_rtr(struct siw_conn *conn, enum mpa_rtr rtr);
bool siw_tx_add_terminate(struct siw_conn *conn, enum term_cause cause, const u8 *fault,
			  size_t len);

/* Whether a round might get anywhere. */
static inline bool siw_tx_wanted(const struct siw_tx *tx, const struct siw_reads *reads,
				 struct siw_sendq *sq)
{
	return tx->out.bytes || tx->request || siw_answers_owed(reads) ||
	       siw_sendq_posted(sq, sq->ring.get);
}

/* Whether siw_tx_retire() might. */
static inline bool siw_tx_unretired(const struct siw_tx *tx, const struct siw_sendq *sq)
{
	return sq->retired != tx->staged || tx->failed;
}

#endif
