// SPDX-License-Identifier: GPL-2.0
/* What the two sides of a QP share: its address, its failure, the end of a receive. */
#include "qp.h"
#include "why.h"

void loomib_qp_address(struct loomib_qp *qp, struct loomib_packet *packet)
{
	const struct loomib_config *config = &qp->config;

	loomib_address_packet(&config->path.address, loomib_qp_port(qp), config->path.pkey_index,
			      packet);
	loomib_route_find(&qp->route, loomib_qp_port(qp), packet->dlid);
	packet->service = qp->service;
	packet->management = false;
	packet->migrated = config->migration == IB_MIG_MIGRATED;
	packet->qpn = config->dest_qpn;
	packet->stride = 1U << config->mtu_shift;
}

void loomib_qp_fail(struct loomib_qp *qp)
{
	WRITE_ONCE(qp->state, IB_QPS_ERR);
	loomib_task_wake(&qp->send_task);
}

void loomib_qp_break(struct loomib_qp *qp, enum loom_cause cause, const char *what)
{
	if (qp->state == IB_QPS_ERR)
		return;
	loomib_why_qp(qp, cause, "%s", what);
	loomib_qp_fail(qp);
	qp->host->event(qp, IB_EVENT_QP_FATAL);
}

static void end_receive(struct loomib_qp *qp, const struct loomib_completion *done)
{
	qp->responder.has_receive = false;
	if (unlikely(!qp->host->receive_done(qp, done)))
		loomib_qp_overrun(qp);
}

void loomib_qp_deliver(struct loomib_qp *qp, const struct loomib_packet *last, u32 length,
		       u16 pkey_index)
{
	struct loomib_completion done = {
		.wr_id = qp->receive->wr_id,
		.length = length,
		.source_qpn = qp->config.dest_qpn,
		.slid = last->slid,
		.pkey_index = pkey_index,
		.opcode = last->kind == LOOMIB_SEND ? IB_WC_RECV : IB_WC_RECV_RDMA_WITH_IMM,
		.sl = last->sl,
		.path_bits = subnet_path_bits(loomib_qp_port(qp), last->dlid),
		.port = qp->config.path.address.port,
		.solicited = last->flags & LOOMIB_SOLICITED,
	};

	if (last->flags & (LOOMIB_IMMEDIATE | LOOMIB_INVALIDATE)) {
		done.flags = last->flags & LOOMIB_IMMEDIATE ? IB_WC_WITH_IMM : IB_WC_WITH_INVALIDATE;
		done.extra = last->extra;
	}
	if (qp->service == LOOMIB_UD) {
		done.source_qpn = last->source.qpn;
		done.flags |= last->global ? IB_WC_GRH : 0;
	}
	end_receive(qp, &done);
}

void loomib_qp_fail_receive(struct loomib_qp *qp, enum ib_wc_status status)
{
	const struct loomib_completion done = {
		.wr_id = qp->receive->wr_id,
		.status = status,
		.opcode = IB_WC_RECV,
		.port = qp->config.path.address.port,
	};

	end_receive(qp, &done);
}
