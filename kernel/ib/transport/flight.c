// SPDX-License-Identifier: GPL-2.0
/* The end of a request: each completes once, and in the order of its queue. */
#include "flight.h"
#include "why.h"

static __always_inline void finish(struct loomib_qp *qp, enum ib_wc_status status)
{
	struct loomib_requester *r = &qp->requester;
	u32 index = r->oldest++;
	const struct loomib_flight *flight = loomib_flight_at(qp, index);
	const struct loomib_operation *operation = &loomib_operations[flight->opcode];

	r->fetches -= operation->is_fetch;
	if (r->cursor == index)
		r->cursor++;
	if (status || flight->signalled) {
		const struct loomib_completion done = {
			.wr_id = flight->wr_id,
			/* Hardware does not say how much a SEND or a WRITE moved. */
			.length = operation->scatters ? flight->length : 0,
			.status = status,
			.opcode = operation->completion,
			.port = qp->config.path.address.port,
		};

		if (unlikely(!qp->host->send_done(qp, index, &done)))
			loomib_qp_overrun(qp);
	}
}

void loomib_flight_succeed(struct loomib_qp *qp)
{
	finish(qp, IB_WC_SUCCESS);
}

void loomib_flight_fail(struct loomib_qp *qp, enum ib_wc_status status)
{
	loomib_why_failed(qp, status);
	/* The state has changed before anyone can see the completion. */
	if (loomib_qp_sends(qp)) {
		WRITE_ONCE(qp->state, qp->service == LOOMIB_RC ? IB_QPS_ERR : IB_QPS_SQE);
		loomib_task_wake(&qp->send_task);
	}
	finish(qp, status);
}

bool loomib_flight_flush(struct loomib_qp *qp)
{
	struct loomib_requester *r = &qp->requester;
	const struct loomib_send *send;
	u32 left;

	for (left = LOOMIB_FLUSH_BATCH; left; left--) {
		if (r->oldest == r->begun) {
			send = qp->host->send_at(qp, r->begun);
			if (!send)
				return false;
			loomib_flight_begin(qp, send, 0);
		}
		if (left == LOOMIB_FLUSH_BATCH)
			loomib_why_qp(qp, LOOM_WHY_FLUSH, "is in %s; its send queue is flushed",
				      loom_state_name(qp->state));
		finish(qp, IB_WC_WR_FLUSH_ERR);
	}
	return true;
}
