// SPDX-License-Identifier: GPL-2.0
/* What an RC requester makes of ACKs, NAKs and the answers to its READs and atomics. */
#include "completer.h"
#include "flight.h"
#include "payload.h"
#include "retry.h"

bool loomib_acknowledge(struct loomib_qp *qp, u32 psn)
{
	struct loomib_requester *r = &qp->requester;

	while (r->oldest != r->begun) {
		const struct loomib_flight *flight = loomib_flight_at(qp, r->oldest);
		u32 end = flight->psn + flight->packets;

		if (loomib_operations[flight->opcode].is_fetch)
			return psn == r->acked;
		if (psn - r->acked < end - r->acked) {
			r->acked = psn;
			break;
		}
		r->acked = end;
		loomib_flight_succeed(qp);
	}
	return true;
}

/* The request is read from its queue again, as hardware does, and only now is its key checked. */
static enum ib_wc_status place(struct loomib_qp *qp, u32 offset, struct loom_span *payload)
{
	const struct loomib_send *send = qp->host->send_at(qp, qp->requester.oldest);
	struct loom_sgl list;

	if (unlikely(!send || send->flags & IB_SEND_INLINE))
		return IB_WC_LOC_QP_OP_ERR;
	list = loomib_send_list(qp, send);
	return loomib_scatter(&list, offset, payload, payload->left) ? IB_WC_SUCCESS :
								       IB_WC_LOC_PROT_ERR;
}

static enum ib_wc_status take_answer(struct loomib_qp *qp, const struct loomib_packet *packet,
				     struct loom_span *payload)
{
	const struct loomib_flight *flight = loomib_flight_at(qp, qp->requester.oldest);
	const struct loomib_operation *operation = &loomib_operations[flight->opcode];
	u32 offset = (qp->requester.acked - flight->psn) << qp->config.mtu_shift;
	bool is_atomic = operation->scatters && operation->kind != LOOMIB_READ;
	u32 rest = operation->kind == LOOMIB_READ ? flight->length - offset : 0;

	if (!operation->is_fetch || is_atomic != (packet->kind == LOOMIB_ATOMIC_ACK) ||
	    (!offset && !(packet->flags & LOOMIB_FIRST)))
		return IB_WC_BAD_RESP_ERR;
	if (!loomib_packet_fits(packet, qp->config.mtu_shift) ||
	    (packet->flags & LOOMIB_LAST ? packet->length != rest : packet->length >= rest))
		return IB_WC_LOC_LEN_ERR;
	if (is_atomic) {
		struct loom_span original;

		loom_span_of(&original, &packet->reply.original, sizeof(u64));
		return place(qp, 0, &original);
	}
	return rest ? place(qp, offset, payload) : IB_WC_SUCCESS;
}

static void take_data(struct loomib_qp *qp, const struct loomib_packet *packet,
		      struct loom_span *payload)
{
	enum ib_wc_status status = take_answer(qp, packet, payload);
	struct loomib_requester *r = &qp->requester;

	if (unlikely(status)) {
		loomib_flight_fail(qp, status);
		return;
	}
	r->acked += packet->count;
	if (packet->flags & LOOMIB_LAST) {
		loomib_flight_succeed(qp);
		/* Local requests may have waited behind it. */
		loomib_acknowledge(qp, r->acked);
	}
}

static void take_nak(struct loomib_qp *qp, u8 syndrome)
{
	if ((syndrome & LOOMIB_SYNDROME_TYPE) == LOOMIB_NAK_NOT_READY)
		loomib_retry_not_ready(qp, syndrome & ~LOOMIB_SYNDROME_TYPE);
	else if (syndrome == LOOMIB_NAK_SEQUENCE)
		loomib_retry_lost(qp);
	else if (syndrome == LOOMIB_NAK_INVALID)
		loomib_flight_fail(qp, IB_WC_REM_INV_REQ_ERR);
	else if (syndrome == LOOMIB_NAK_ACCESS)
		loomib_flight_fail(qp, IB_WC_REM_ACCESS_ERR);
	else if (syndrome == LOOMIB_NAK_OPERATION)
		loomib_flight_fail(qp, IB_WC_REM_OP_ERR);
}

/* Every response also acknowledges all that came before its PSN. */
void loomib_take_response(struct loomib_qp *qp, const struct loomib_packet *packet,
			  struct loom_span *payload)
{
	struct loomib_requester *r = &qp->requester;
	u32 before = r->acked, ahead = (packet->psn - before) & LOOMIB_PSN_MASK;
	bool has_data = packet->kind != LOOMIB_ACK, in_order;
	u8 nak = 0;

	/* A duplicate, or the answer to something that was never sent. */
	if (!loomib_qp_sends(qp) || ahead >= r->highest - before)
		return;
	if (!has_data && packet->reply.syndrome & LOOMIB_SYNDROME_TYPE)
		nak = packet->reply.syndrome & (LOOMIB_SYNDROME_TYPE | 0x1f);

	in_order = loomib_acknowledge(qp, before + ahead + !(has_data || nak));
	if (in_order && has_data)
		take_data(qp, packet, payload);
	if (r->acked != before)
		loomib_retry_progress(qp);
	if (!loomib_qp_sends(qp))
		return;
	if (unlikely(!in_order))
		loomib_retry_lost(qp);
	else if (unlikely(nak))
		take_nak(qp, nak);
	if (READ_ONCE(qp->send_task.place) != LOOMIB_READY)
		loomib_task_wake(&qp->send_task);
}
