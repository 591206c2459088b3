// SPDX-License-Identifier: GPL-2.0
/* What the transport asks of the verbs: requests from their queues, completions and events. */
#include "cq.h"
#include "host.h"
#include "provider_send.h"
#include "srq.h"
#include "watch.h"

static const struct loomib_send *send_at(struct loomib_qp *qp, u32 index)
{
	struct loomib_queues *queues = loomib_queues_around(qp);
	const struct loomib_ring *ring = &queues->sendq;
	u32 position = queues->origin + index;
	const void *entry;

	if (position - ring->position >= loomib_ring_posted(ring))
		return NULL;
	entry = loomib_ring_at(ring, position);
	return ring->mapping ? loomib_read_send(queues, entry) : entry;
}

/* As on hardware, an unsignalled request keeps its slot until a later one completes. */
static bool send_done(struct loomib_qp *qp, u32 index, const struct loomib_completion *done)
{
	struct loomib_queues *queues = loomib_queues_around(qp);

	loomib_ring_free_to(&queues->sendq, queues->origin + index + 1);
	return loomib_cq_push(queues->ibqp.send_cq, &queues->ibqp, done);
}

static bool take_receive(struct loomib_qp *qp)
{
	struct loomib_queues *queues = loomib_queues_around(qp);

	if (qp->shares_receives)
		return loomib_srq_take(queues->ibqp.srq, qp->receive);
	return loomib_recvq_peek(&queues->recvq, qp->receive);
}

static bool receive_done(struct loomib_qp *qp, const struct loomib_completion *done)
{
	struct loomib_queues *queues = loomib_queues_around(qp);

	if (!qp->shares_receives)
		loomib_recvq_pop(&queues->recvq);
	return loomib_cq_push(queues->ibqp.recv_cq, &queues->ibqp, done);
}

static void event(struct loomib_qp *qp, enum ib_event_type type)
{
	loomib_notice_add(&loomib_queues_around(qp)->notice, type);
}

static void flushed(struct loomib_qp *qp)
{
	struct loomib_queues *queues = loomib_queues_around(qp);

	if (qp->shares_receives)
		event(qp, IB_EVENT_QP_LAST_WQE_REACHED);
	else if (queues->recvq.ring.mapping)
		loomib_watch(queues);
}

const struct loomib_host_ops loomib_host = {
	.send_at = send_at,
	.take_receive = take_receive,
	.send_done = send_done,
	.receive_done = receive_done,
	.event = event,
	.flushed = flushed,
};

void loomib_host_give_events(struct loomib_notice *notice, unsigned long events)
{
	struct ib_qp *ibqp = &container_of(notice, struct loomib_queues, notice)->ibqp;
	struct ib_event report = { .device = ibqp->device, .element.qp = ibqp };
	unsigned int type;

	for_each_set_bit(type, &events, BITS_PER_LONG) {
		report.event = type;
		if (ibqp->event_handler)
			ibqp->event_handler(&report, ibqp->qp_context);
	}
}
