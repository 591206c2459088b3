/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_RECVQ_H
#define LOOMIB_RECVQ_H

#include "ring.h"

/* The receive queue of a QP, or a shared one. */
struct loomib_recvq {
	struct loomib_ring ring;	/* of struct rxe_recv_wqe */
	u32 max_sge;
	spinlock_t post_lock;		/* a kernel client's end of the ring */
};

int loomib_recvq_make_ring(struct loomib_ring *ring, u32 depth, u32 max_sge,
			   struct ib_udata *udata);
int loomib_recvq_create(struct loomib_recvq *queue, u32 depth, u32 max_sge, struct ib_udata *udata);
/* For a kernel client, in any context. */
int loomib_recvq_post(struct loomib_recvq *queue, const struct ib_recv_wr *wr,
		      const struct ib_recv_wr **bad);
/* Copies the oldest request, and returns how many there are. Hold loomib_lock(). */
u32 loomib_recvq_peek(const struct loomib_recvq *queue, struct loomib_receive *receive);

static inline void loomib_recvq_pop(struct loomib_recvq *queue)
{
	loomib_ring_free_to(&queue->ring, queue->ring.position + 1);
}

#endif
