/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_SIW_SENDQ_H
#define LOOM_SIW_SENDQ_H

#include "ring.h"

/* A send request that has left its queue and not yet completed. */
struct siw_request {
	u64 id;
	u32 bytes;
	u8 opcode;
	u8 status;			/* if it is flushed */
	bool signalled;
	bool awaits_data;
};

/*
 * The provider rings only when the entry before its new ones is free, so an
 * entry is freed as soon as work on it begins, and lives on in @requests.
 * Those from @retired to ring.get have yet to complete, and do so in order.
 */
struct siw_sendq {
	struct siw_ring ring;
	struct siw_request *requests;
	u32 retired;
	bool signal_all;
	struct ib_qp *ibqp;
};

int siw_sendq_create(struct siw_sendq *sq, struct ib_qp *ibqp, const struct ib_qp_init_attr *init,
		     struct ib_udata *udata);
void siw_sendq_destroy(struct siw_sendq *sq);
int siw_sendq_post(struct siw_sendq *sq, const struct ib_send_wr *wr);
struct siw_request *siw_sendq_take(struct siw_sendq *sq, struct siw_sqe *sqe);
bool siw_sendq_retire(struct siw_sendq *sq, u32 end);
void siw_sendq_flush(struct siw_sendq *sq, bool report);

static inline struct siw_request *siw_sendq_request(struct siw_sendq *sq, u32 index)
{
	return &sq->requests[index & (sq->ring.depth - 1)];
}

static inline bool siw_sendq_posted(struct siw_sendq *sq, u32 index)
{
	return READ_ONCE(siw_ring_at(&sq->ring, struct siw_sqe, index)->flags) & SIW_WQE_VALID;
}

/* The length of a posted request's first entry. The program can still change it. */
static inline u32 siw_sendq_length_hint(struct siw_sendq *sq, u32 index)
{
	return READ_ONCE(siw_ring_at(&sq->ring, struct siw_sqe, index)->sge[0].length);
}

#endif
