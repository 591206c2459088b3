/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_SIW_RX_H
#define LOOM_SIW_RX_H

#include <net/sock.h>

#include "../mem/mem.h"
#include "ddp.h"

struct siw_conn;

enum siw_rx_phase { SIW_RX_HEADER, SIW_RX_AWAIT_BUFFER, SIW_RX_PAYLOAD, SIW_RX_TRAILER };

struct siw_rx {
	enum siw_rx_phase phase;
	enum term_cause cause;		/* why the stream has stopped for good */
	bool terminated;		/* @cause is the peer's */
	bool started;			/* a whole FPDU has come */
	bool expects_empty_send;	/* as the ready-to-receive message */
	u32 fpdus;			/* not yet counted */

	u8 header_len;
	u8 header[DDP_MAX_HEADER];
	struct ddp_segment seg;
	u32 left;			/* of the payload or the trailer */
	struct loom_span span;		/* closed between runs */

	u32 send_msn;
	u32 send_offset;
	u32 answer_offset;		/* in the oldest question's sink */
	unsigned long patience;		/* when the wait for a receive ends */

	/* With CRC, an FPDU is gathered here, and none of it used until it checks. */
	u8 *fpdu;
	u32 gathered;
	u32 checked;			/* how much of its end is good and still unused */
};

/* With the socket locked. */
void siw_rx_run(struct siw_conn *conn);

/* Whether a run might get anywhere. */
static inline bool siw_rx_wanted(const struct siw_rx *rx, const struct sock *sk)
{
	return !skb_queue_empty(&sk->sk_receive_queue) || rx->phase == SIW_RX_AWAIT_BUFFER;
}

#endif
