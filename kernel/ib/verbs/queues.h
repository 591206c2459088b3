/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_QUEUES_H
#define LOOMIB_QUEUES_H

#include "recvq.h"

/* A QP as the verbs have it: the transport's, and the queues that feed it. */
struct loomib_queues {
	struct ib_qp ibqp;
	struct loomib_qp qp;
	struct ib_qp_cap cap;
	struct loomib_notice notice;	/* by ib_event_type */
	struct loomib_recvq recvq;	/* unused with an SRQ */

	/* Of struct rxe_send_wqe if it is mapped, or else struct loomib_send and its data. */
	struct loomib_ring sendq;
	spinlock_t post_lock;		/* a kernel client's end of it */

	/* loomib_lock() guards these. */
	u32 origin;			/* the position in @sendq of the transport's index 0 */
	struct list_head watch_link;
};

static inline struct loomib_queues *loomib_queues_of(struct ib_qp *ibqp)
{
	return container_of(ibqp, struct loomib_queues, ibqp);
}

static inline struct loomib_queues *loomib_queues_around(struct loomib_qp *qp)
{
	return container_of(qp, struct loomib_queues, qp);
}

/* Forgets the sends that have been posted. None of them has been begun. */
static inline void loomib_queues_drop_sends(struct loomib_queues *queues)
{
	loomib_ring_discard(&queues->sendq);
	queues->origin = queues->sendq.position;
}

#endif
