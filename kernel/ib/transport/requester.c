// SPDX-License-Identifier: GPL-2.0
/*
 * Turns the requests of RC and UC into packets. Nothing waits for what was sent
 * before it, unless it has a fence or a window is full.
 */
#include "completer.h"
#include "flight.h"
#include "payload.h"
#include "requester.h"
#include "retry.h"
#include "window.h"

/* No payload leaves while this many packets are unacknowledged. */
#define WINDOW		4096
/* In place of a status. */
#define NOT_YET		(-1)

static bool fast_register(struct loomib_qp *qp, const struct loomib_send *send)
{
	/* By key and not by pointer: the client may have freed the region since the post. */
	struct loom_mr *mr = loom_mr_hold(&qp->adapter->regions, send->reg.key);
	enum loom_mem_status status;

	if (!mr)
		return false;
	status = loom_mr_fast_reg(&mr->ibmr, qp->pd, send->reg.key, send->reg.access);
	loom_mr_release(mr);
	return !status;
}

/* It takes effect now and once, and completes in its place in the queue. */
static noinline int run_local(struct loomib_qp *qp, const struct loomib_send *send)
{
	struct loomib_requester *r = &qp->requester;
	bool done;

	if (send->opcode == IB_WR_LOCAL_INV) {
		/* Its fence waits for all that may still have to be sent again. */
		if (send->flags & IB_SEND_FENCE && r->oldest != r->begun)
			return NOT_YET;
		done = loomib_invalidate(qp, send->extra, false);
	} else if (send->opcode == IB_WR_BIND_MW) {
		done = loomib_window_bind(qp, &send->bind);
	} else {
		done = fast_register(qp, send);
	}
	if (!done)
		return IB_WC_MW_BIND_ERR;
	loomib_flight_begin(qp, send, 0);
	r->cursor++;
	loomib_acknowledge(qp, r->acked);
	return IB_WC_SUCCESS;
}

static int begin(struct loomib_qp *qp, const struct loomib_send *send)
{
	const struct loomib_operation *operation = &loomib_operations[send->opcode];
	struct loomib_requester *r = &qp->requester;
	int status = loomib_flight_vet(qp, send);
	u32 packets;

	if (unlikely(status))
		return status;
	if (send->flags & IB_SEND_FENCE && r->fetches)
		return NOT_YET;
	if (unlikely(!operation->kind))
		return run_local(qp, send);
	if (unlikely(send->length > LOOMIB_MAX_MESSAGE))
		return IB_WC_LOC_LEN_ERR;
	if (operation->is_fetch) {
		if (operation->kind != LOOMIB_READ && operation->kind != LOOMIB_FLUSH &&
		    send->length != sizeof(u64))
			return IB_WC_LOC_LEN_ERR;
		if (r->fetches >= qp->config.max_rd_atomic)
			return r->fetches ? NOT_YET : IB_WC_LOC_QP_OP_ERR;
	}
	packets = loomib_packet_count(send->length, qp->config.mtu_shift);
	if (unlikely(r->psn - r->acked + packets > LOOMIB_PSN_HALF))
		return NOT_YET;
	loomib_flight_begin(qp, send, packets);
	return IB_WC_SUCCESS;
}

/* @psns is how many the packet takes: for a READ, as many as its answer has. */
static void transmit(struct loomib_qp *qp, struct loomib_packet *packet, struct loom_span *payload,
		     u32 psns)
{
	struct loomib_requester *r = &qp->requester;

	packet->psn = r->psn & LOOMIB_PSN_MASK;
	packet->length = payload->left;
	r->psn += psns;
	if ((s32)(r->psn - r->highest) > 0)
		r->highest = r->psn;
	r->cursor += !!(packet->flags & LOOMIB_LAST);
	loomib_route_send(&qp->route, packet, payload);
	loom_span_close(payload);
}

/* A READ that is sent again asks only for what has not come. */
static int ask(struct loomib_qp *qp, const struct loomib_send *send,
	       const struct loomib_flight *flight, struct loomib_packet *packet)
{
	u32 done = qp->requester.psn - flight->psn, offset = done << qp->config.mtu_shift;
	struct loom_span payload;

	packet->flags = LOOMIB_ONLY | LOOMIB_ACK_REQUEST;
	packet->count = 1;
	packet->target = send->target;
	packet->target.addr += offset;
	packet->target.length -= offset;
	loom_span_of(&payload, &send->target.operand,
		     packet->kind == LOOMIB_ATOMIC_WRITE ? sizeof(u64) : 0);
	transmit(qp, packet, &payload, flight->packets - done);
	return IB_WC_SUCCESS;
}

static int push(struct loomib_qp *qp, const struct loomib_send *send,
		const struct loomib_flight *flight, struct loomib_packet *packet)
{
	struct loomib_requester *r = &qp->requester;
	u32 shift = qp->config.mtu_shift, offset = (r->psn - flight->psn) << shift;
	u32 unacknowledged = r->psn - r->acked;
	struct loom_span payload;

	if (unlikely(unacknowledged >= WINDOW))
		return NOT_YET;
	if (!loomib_gather(&payload, qp, send, offset,
			   min_t(u32, (WINDOW - unacknowledged) << shift, LOOMIB_TURN_BYTES),
			   packet->stride))
		return IB_WC_LOC_PROT_ERR;

	packet->flags = (offset ? 0 : LOOMIB_FIRST) |
			(qp->service == LOOMIB_RC ? LOOMIB_ACK_REQUEST : 0);
	if (offset + payload.left == flight->length)
		packet->flags |= loomib_last_flags(send);
	packet->count = loomib_packet_count(payload.left, shift);
	packet->extra = send->extra;
	packet->target.addr = send->target.addr;
	packet->target.key = send->target.key;
	packet->target.length = flight->length;
	transmit(qp, packet, &payload, packet->count);
	if (qp->service == LOOMIB_UC)
		loomib_acknowledge(qp, r->psn);
	return IB_WC_SUCCESS;
}

/* Takes one step with the request at the cursor. @send is that request, if it can be read. */
static int step(struct loomib_qp *qp, const struct loomib_send *send, struct loomib_packet *packet)
{
	struct loomib_requester *r = &qp->requester;
	const struct loomib_flight *flight = loomib_flight_at(qp, r->cursor);
	const struct loomib_operation *operation;
	int status;

	if (r->cursor == r->begun) {
		if (!send || qp->state != IB_QPS_RTS || r->begun - r->oldest > qp->flight_mask)
			return NOT_YET;
		status = begin(qp, send);
		if (status || !flight->packets)
			return status;
	} else if (!flight->packets) {
		r->cursor++;
		return IB_WC_SUCCESS;
	} else if (!send || send->opcode != flight->opcode || send->length != flight->length) {
		/* Its owner has written over it. */
		return IB_WC_LOC_QP_OP_ERR;
	}
	operation = &loomib_operations[flight->opcode];
	packet->kind = operation->kind;
	return operation->is_fetch ? ask(qp, send, flight, packet) : push(qp, send, flight, packet);
}

/* A request fails only once those before it have completed. Until then it is tried anew. */
static void fail_in_order(struct loomib_qp *qp, const struct loomib_send *send, enum ib_wc_status status)
{
	struct loomib_requester *r = &qp->requester;

	if (r->cursor != r->oldest)
		return;
	if (r->cursor == r->begun)
		loomib_flight_begin(qp, send, 0);
	loomib_flight_fail(qp, status);
}

bool loomib_send_requests(struct loomib_qp *qp)
{
	enum loomib_timing timing = loomib_retry_timing(qp);
	const struct loomib_send *send;
	struct loomib_packet packet;
	u32 spent = 0;
	int status;

	if (timing != LOOMIB_GO_ON)
		return timing == LOOMIB_YIELD;
	loomib_qp_address(qp, &packet);
	if (loomib_link_holds(qp->route.from, packet.dlid, false, &qp->send_task))
		return false;
	do {
		send = qp->host->send_at(qp, qp->requester.cursor);
		packet.length = 0;
		status = step(qp, send, &packet);
		if (status) {
			if (status != NOT_YET)
				fail_in_order(qp, send, status);
			break;
		}
		spent += max_t(u32, packet.length, LOOMIB_PACKET_COST);
	} while (spent < LOOMIB_TURN_BYTES && loomib_qp_sends(qp));
	/* The next turn starts the clock, if no answer has come by then. */
	return spent;
}
