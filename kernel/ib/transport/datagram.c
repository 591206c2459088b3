// SPDX-License-Identifier: GPL-2.0
/* Datagrams: those of UD QPs, and the MADs of QP0 and QP1. */
#include <rdma/ib_mad.h>

#include "../link/wire.h"
#include "datagram.h"
#include "flight.h"
#include "payload.h"
#include "why.h"

/* A request that names a Q_Key with this bit gets its own QP's instead. */
#define QKEY_CONTROLLED		0x80000000

/* Returns the index of the P_Key that admits the datagram, or -1. */
static int admit(struct loomib_qp *qp, struct subnet_port *port, const struct loomib_packet *packet)
{
	int index = qp->config.path.pkey_index;

	if (port != loomib_qp_port(qp)) {
		loomib_why_refused(qp, packet, LOOM_WHY_LID, "is on port %u, and it came to port %u",
				   qp->config.path.address.port, port->number);
		return -1;
	}
	/* The MAD layer does not replace a receive that has failed. */
	if (qp->number <= 1 && packet->length != sizeof(struct ib_mad)) {
		loomib_why_refused(qp, packet, LOOM_WHY_LENGTH, "takes only MADs, and not %u bytes",
				   packet->length);
		return -1;
	}
	if (!qp->number)
		return 0;

	if (qp->number == 1)
		index = subnet_find_pkey(port, packet->pkey);
	else if (!subnet_pkeys_match(packet->pkey, READ_ONCE(port->pkeys[index])))
		index = -1;
	if (index < 0) {
		loomib_count_violation(&port->pkey_violations);
		loomib_why_pkey(qp, packet, port, qp->config.path.pkey_index);
		return -1;
	}
	if (packet->source.qkey != qp->config.qkey) {
		loomib_count_violation(&port->qkey_violations);
		loomib_why_refused(qp, packet, LOOM_WHY_QKEY, "has Q_Key 0x%x", qp->config.qkey);
		return -1;
	}
	return index;
}

/* The first bytes of a receive are for a GRH, whether there is one or not. */
static enum ib_wc_status place(struct loomib_qp *qp, const struct loomib_packet *packet,
			       struct loom_span *payload)
{
	const struct loom_sgl list = loomib_receive_list(qp);
	u8 grh[LOOMIB_GRH_BYTES];

	if (sizeof(grh) + packet->length > qp->receive->room) {
		loomib_why_refused(qp, packet, LOOM_WHY_LENGTH,
				   "has %llu bytes in its receive with wr_id %llu, and needs 40 for a GRH and %u",
				   qp->receive->room, qp->receive->wr_id, packet->length);
		return IB_WC_LOC_LEN_ERR;
	}
	if (packet->global) {
		loomib_wire_build_grh(grh, packet);
		if (loom_sgl_write(&list, 0, grh, sizeof(grh)))
			return IB_WC_LOC_PROT_ERR;
	}
	return loomib_scatter(&list, sizeof(grh), payload, packet->length) ? IB_WC_SUCCESS :
									     IB_WC_LOC_PROT_ERR;
}

void loomib_take_datagram(struct loomib_qp *qp, struct subnet_port *port,
			  const struct loomib_packet *packet, struct loom_span *payload)
{
	int pkey_index = admit(qp, port, packet);
	enum ib_wc_status status;

	if (pkey_index < 0)
		return;
	if (!loomib_qp_take_receive(qp)) {
		loomib_why_refused(qp, packet, LOOM_WHY_NO_RECEIVE, "has no receive posted");
		return;
	}
	status = place(qp, packet, payload);
	/* Only its owner's mistake stops the QP; no sender can. */
	if (status == IB_WC_LOC_PROT_ERR) {
		loomib_why_receive(qp, packet);
		loomib_qp_fail(qp);
	}
	if (status)
		loomib_qp_fail_receive(qp, status);
	else
		loomib_qp_deliver(qp, packet, LOOMIB_GRH_BYTES + packet->length, pkey_index);
}

/* The sender never learns whether a datagram arrived. */
static enum ib_wc_status send_one(struct loomib_qp *qp, const struct loomib_send *send)
{
	u16 pkey_index = qp->number == 1 ? send->datagram.pkey_index : qp->config.path.pkey_index;
	struct subnet_port *port = loomib_qp_port(qp);
	struct loomib_requester *r = &qp->requester;
	struct loomib_packet packet = {
		.service = LOOMIB_UD,
		.management = !qp->number,
		.migrated = true,
		.kind = LOOMIB_SEND,
		.flags = LOOMIB_FIRST | loomib_last_flags(send),
		.qpn = qp->number ? send->datagram.qpn : 0,
		.psn = r->psn & LOOMIB_PSN_MASK,
		.count = 1,
		.stride = send->length,
		.length = send->length,
		.extra = send->extra,
		.source.qkey = send->datagram.qkey & QKEY_CONTROLLED ? qp->config.qkey :
								       send->datagram.qkey,
		.source.qpn = qp->number,
	};
	struct loom_span payload;

	if (send->length > subnet_mtu_bytes(port))
		return IB_WC_LOC_LEN_ERR;
	if (!loomib_gather(&payload, qp, send, 0, LOOMIB_MAX_PAYLOAD, LOOMIB_MAX_PAYLOAD))
		return IB_WC_LOC_PROT_ERR;
	loomib_address_packet(&send->datagram.address, port, pkey_index, &packet);
	r->highest = ++r->psn;
	loomib_link_send(port, &packet, &payload);
	loom_span_close(&payload);
	return IB_WC_SUCCESS;
}

/* SMPs have no flow control. */
static bool must_wait(struct loomib_qp *qp, const struct loomib_send *send)
{
	return qp->number && loomib_link_holds(loomib_qp_port(qp), send->datagram.address.dlid, true,
					       &qp->send_task);
}

bool loomib_send_datagrams(struct loomib_qp *qp)
{
	const struct loomib_send *send;
	enum ib_wc_status status;
	u32 spent = 0;

	while (qp->state == IB_QPS_RTS && spent < LOOMIB_TURN_BYTES) {
		send = qp->host->send_at(qp, qp->requester.begun);
		if (!send || must_wait(qp, send))
			return false;
		status = loomib_flight_vet(qp, send) ?: send_one(qp, send);
		loomib_flight_begin(qp, send, 1);
		if (status) {
			loomib_flight_fail(qp, status);
			return false;
		}
		/* A group may have many members. */
		spent += subnet_is_multicast(send->datagram.address.dlid) ?
			 LOOMIB_TURN_BYTES : max_t(u32, send->length, LOOMIB_PACKET_COST);
		loomib_flight_succeed(qp);
	}
	return spent;
}
