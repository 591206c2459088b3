// SPDX-License-Identifier: GPL-2.0
/*
 * Carries out the requests that reach an RC or UC QP. Each step returns 0, or
 * the syndrome of the NAK that RC would send.
 */
#include "answer.h"
#include "payload.h"
#include "responder.h"
#include "why.h"
#include "window.h"

#define FLUSH_ACCESS	(IB_ACCESS_FLUSH_GLOBAL | IB_ACCESS_FLUSH_PERSISTENT)

static u8 not_ready(const struct loomib_qp *qp, const struct loomib_packet *packet)
{
	loomib_why_refused(qp, packet, LOOM_WHY_NO_RECEIVE, "has no receive posted");
	return LOOMIB_NAK_NOT_READY | qp->config.min_rnr_timer;
}

/* It lacks the right @needed, or else is malformed. */
static __cold u8 invalid(const struct loomib_qp *qp, const struct loomib_packet *packet, u32 needed)
{
	if (needed && !(qp->config.access & needed))
		loomib_why_refused(qp, packet, LOOM_WHY_ACCESS,
				   "does not allow that in its qp_access_flags");
	else
		loomib_why_refused(qp, packet, LOOM_WHY_MALFORMED,
				   "finds it misaligned, of a wrong length, or out of its place");
	return LOOMIB_NAK_INVALID;
}

static __cold u8 forbidden(struct loomib_qp *qp, const struct loomib_packet *packet,
			   const struct loomib_target *target, u32 len, u32 access)
{
	loomib_why_target(qp, packet, target, len, access);
	return LOOMIB_NAK_ACCESS;
}

static u8 spoil_receive(struct loomib_qp *qp, enum ib_wc_status status, u8 nak)
{
	qp->responder.receive_status = status;
	return nak;
}

/* @packets of a SEND or a WRITE have been placed. */
static void advance(struct loomib_responder *r, u8 kind, u32 packets, u32 len, bool ends)
{
	r->psn = (r->psn + packets) & LOOMIB_PSN_MASK;
	r->offset += len;
	r->message = ends ? LOOMIB_NO_KIND : kind;
	r->msn += ends;
}

static u8 take_send(struct loomib_qp *qp, const struct loomib_packet *packet,
		    struct loom_span *payload)
{
	struct loomib_responder *r = &qp->responder;
	u32 len = packet->length;
	struct loom_sgl list;

	if (!loomib_qp_take_receive(qp))
		return not_ready(qp, packet);
	/* The packets before the one that is too much are placed. */
	if (unlikely(len > qp->receive->room - r->offset))
		len = round_down(qp->receive->room - r->offset, 1U << qp->config.mtu_shift);
	list = loomib_receive_list(qp);
	if (!loomib_scatter(&list, r->offset, payload, len)) {
		loomib_why_receive(qp, packet);
		return spoil_receive(qp, IB_WC_LOC_PROT_ERR, LOOMIB_NAK_OPERATION);
	}
	if (unlikely(len != packet->length || r->offset + len > LOOMIB_MAX_MESSAGE)) {
		loomib_why_refused(qp, packet, LOOM_WHY_LENGTH,
				   "has %llu bytes in its receive with wr_id %llu, and needs at least %u",
				   qp->receive->room, qp->receive->wr_id, r->offset + packet->length);
		return spoil_receive(qp, IB_WC_LOC_LEN_ERR, LOOMIB_NAK_INVALID);
	}

	if (unlikely(packet->flags & LOOMIB_INVALIDATE)) {
		/* The payload may come from that very region, and would hold up its own end. */
		loom_span_close(payload);
		if (!loomib_invalidate(qp, packet->extra, true)) {
			loomib_why_refused(qp, packet, LOOM_WHY_KEY, "cannot invalidate key 0x%x",
					   packet->extra);
			return spoil_receive(qp, IB_WC_LOC_ACCESS_ERR, LOOMIB_NAK_ACCESS);
		}
	}
	advance(r, LOOMIB_SEND, packet->count, len, packet->flags & LOOMIB_LAST);
	if (packet->flags & LOOMIB_LAST)
		loomib_qp_deliver(qp, packet, r->offset, qp->config.path.pkey_index);
	return 0;
}

static u8 take_write(struct loomib_qp *qp, const struct loomib_packet *packet,
		     struct loom_span *payload)
{
	struct loomib_responder *r = &qp->responder;
	const struct loomib_target *write = &r->write;
	bool last = packet->flags & LOOMIB_LAST;
	struct loom_span target;
	u32 rest, len;

	if (packet->flags & LOOMIB_FIRST)
		r->write = packet->target;
	rest = write->length - r->offset;
	if (!(qp->config.access & IB_ACCESS_REMOTE_WRITE) || write->length > LOOMIB_MAX_MESSAGE ||
	    (last ? packet->length != rest : packet->length >= rest))
		return invalid(qp, packet, IB_ACCESS_REMOTE_WRITE);
	/* Opening all the rest checks the whole range before any of it is written. */
	if (loomib_remote_open(&target, qp, write->key, write->addr + r->offset, rest,
			       IB_ACCESS_REMOTE_WRITE))
		return forbidden(qp, packet, write, write->length, IB_ACCESS_REMOTE_WRITE);

	/* Only the last packet shows that a receive is needed. */
	if (packet->flags & LOOMIB_IMMEDIATE && !loomib_qp_take_receive(qp)) {
		len = loom_span_copy(&target, payload, (packet->count - 1) * packet->stride);
		loom_span_close(&target);
		if (len)
			advance(r, LOOMIB_WRITE, packet->count - 1, len, false);
		return not_ready(qp, packet);
	}
	loom_span_copy(&target, payload, packet->length);
	loom_span_close(&target);
	advance(r, LOOMIB_WRITE, packet->count, packet->length, last);
	if (packet->flags & LOOMIB_IMMEDIATE)
		loomib_qp_deliver(qp, packet, r->offset, qp->config.path.pkey_index);
	return 0;
}

static enum loom_mem_status check_range(struct loomib_qp *qp, const struct loomib_target *target,
					u32 len, u32 access)
{
	enum loom_mem_status status;
	struct loom_span span;

	status = loomib_remote_open(&span, qp, target->key, target->addr, len, access);
	loom_span_close(&span);
	return status;
}

static u8 take_read(struct loomib_qp *qp, const struct loomib_packet *packet)
{
	const struct loomib_target *target = &packet->target;
	struct loomib_answer *answer;

	if (!(qp->config.access & IB_ACCESS_REMOTE_READ) || target->length > LOOMIB_MAX_MESSAGE)
		return invalid(qp, packet, IB_ACCESS_REMOTE_READ);
	if (check_range(qp, target, target->length, IB_ACCESS_REMOTE_READ))
		return forbidden(qp, packet, target, target->length, IB_ACCESS_REMOTE_READ);
	answer = loomib_answer_add(qp, packet,
				   loomib_packet_count(target->length, qp->config.mtu_shift));
	answer->addr = target->addr;
	answer->key = target->key;
	answer->left = target->length;
	return 0;
}

/*
 * The engine makes this atomic among all QPs. As on an adapter with ATOMIC_HCA,
 * it is a read and then a write to the processors.
 */
static u8 take_atomic(struct loomib_qp *qp, const struct loomib_packet *packet,
		      struct loom_span *payload)
{
	bool stores = packet->kind == LOOMIB_ATOMIC_WRITE;
	u32 access = stores ? IB_ACCESS_REMOTE_WRITE : IB_ACCESS_REMOTE_ATOMIC;
	const struct loomib_target *target = &packet->target;
	u64 original, value = target->operand;
	struct loom_span span;
	atomic64_t *word;

	if (!(qp->config.access & access) || !IS_ALIGNED(target->addr, sizeof(u64)) ||
	    (stores && target->length != sizeof(u64)))
		return invalid(qp, packet, access);
	if (loomib_remote_open(&span, qp, target->key, target->addr, sizeof(u64), access))
		return forbidden(qp, packet, target, sizeof(u64), access);
	word = loom_span_atomic(&span);
	if (word) {
		original = atomic64_read(word);
		if (stores)
			loom_span_read(payload, &value, sizeof(value));
		else if (packet->kind == LOOMIB_FETCH_ADD)
			value += original;
		if (packet->kind != LOOMIB_COMPARE_SWAP || original == target->compare)
			atomic64_set_release(word, value);
		loomib_answer_add(qp, packet, 1)->addr = stores ? 0 : original;
	}
	loom_span_close(&span);
	return word ? 0 : invalid(qp, packet, 0);
}

/* What has been placed is visible already, and no region is persistent. */
static u8 take_flush(struct loomib_qp *qp, const struct loomib_packet *packet)
{
	const struct loomib_target *target = &packet->target;
	u32 types = target->operand & LOOMIB_FLUSH_TYPES;
	u32 level = target->operand & LOOMIB_FLUSH_LEVELS;
	enum loom_mem_status status;

	if (!(qp->config.access & FLUSH_ACCESS) || !types || level > LOOMIB_FLUSH_REGION)
		return invalid(qp, packet, FLUSH_ACCESS);
	status = check_range(qp, target, level ? 1 : target->length, IB_ACCESS_FLUSH_GLOBAL);
	/* The bounds are checked last, and a flush of the whole region has none. */
	if (types != LOOMIB_FLUSH_GLOBAL || (status && !(level && status == LOOM_MEM_BAD_BOUNDS)))
		return forbidden(qp, packet, target, level ? 1 : target->length,
				 types == LOOMIB_FLUSH_GLOBAL ? IB_ACCESS_FLUSH_GLOBAL : FLUSH_ACCESS);
	loomib_answer_add(qp, packet, 1);
	return 0;
}

static u8 execute(struct loomib_qp *qp, const struct loomib_packet *packet,
		  struct loom_span *payload)
{
	struct loomib_responder *r = &qp->responder;

	if (r->message != (packet->flags & LOOMIB_FIRST ? LOOMIB_NO_KIND : packet->kind))
		return invalid(qp, packet, 0);
	if (!loomib_packet_fits(packet, qp->config.mtu_shift)) {
		loomib_why_refused(qp, packet, LOOM_WHY_MTU, "has a path MTU of %u",
				   1U << qp->config.mtu_shift);
		return LOOMIB_NAK_INVALID;
	}
	if (packet->flags & LOOMIB_FIRST)
		r->offset = 0;
	if (packet->kind == LOOMIB_SEND)
		return take_send(qp, packet, payload);
	if (packet->kind == LOOMIB_WRITE)
		return take_write(qp, packet, payload);

	if (!packet->kind || packet->length != (packet->kind == LOOMIB_ATOMIC_WRITE ? sizeof(u64) : 0))
		return invalid(qp, packet, 0);
	if (r->fresh_answers >= qp->config.max_dest_rd_atomic) {
		loomib_why_refused(qp, packet, LOOM_WHY_READ_DEPTH,
				   "takes only %u at once, by its max_dest_rd_atomic",
				   qp->config.max_dest_rd_atomic);
		return LOOMIB_NAK_INVALID;
	}
	if (packet->kind == LOOMIB_READ)
		return take_read(qp, packet);
	if (packet->kind == LOOMIB_FLUSH)
		return take_flush(qp, packet);
	return take_atomic(qp, packet, payload);
}

static noinline void take_out_of_turn(struct loomib_qp *qp, const struct loomib_packet *packet)
{
	struct loomib_responder *r = &qp->responder;
	u32 behind = (r->psn - packet->psn) & LOOMIB_PSN_MASK;

	/* All that follows a NAK is out of turn, and says nothing new. */
	if (!r->silent)
		loomib_why_refused(qp, packet, LOOM_WHY_PSN, "expects %u", r->psn);
	/* Of a run that only begins with duplicates, the rest is asked for again. */
	if (behind > LOOMIB_PSN_HALF || behind < packet->count) {
		if (!r->silent || behind < packet->count)
			r->syndrome = LOOMIB_NAK_SEQUENCE;
		r->silent = true;
	} else if (packet->kind >= LOOMIB_READ) {
		loomib_answer_again(qp, packet);
	} else if (!r->syndrome) {
		r->syndrome = LOOMIB_ACKNOWLEDGED;
	}
}

static void take_reliably(struct loomib_qp *qp, const struct loomib_packet *packet,
			  struct loom_span *payload)
{
	struct loomib_responder *r = &qp->responder;
	u8 nak;

	if (unlikely(r->doomed))
		return;
	loomib_task_wake_now(&qp->answer_task);
	if (unlikely(packet->psn != r->psn)) {
		take_out_of_turn(qp, packet);
		return;
	}
	nak = execute(qp, packet, payload);
	r->silent = nak;
	if (unlikely(nak)) {
		r->syndrome = nak;
		r->doomed = (nak & LOOMIB_SYNDROME_TYPE) != LOOMIB_NAK_NOT_READY;
	} else if (packet->kind < LOOMIB_READ &&
		   (r->syndrome || packet->flags & (LOOMIB_ACK_REQUEST | LOOMIB_LAST))) {
		r->syndrome = LOOMIB_ACKNOWLEDGED;
	}
}

/* A message with a gap or a fault is dropped, and the next one takes over its receive. */
static void take_unreliably(struct loomib_qp *qp, const struct loomib_packet *packet,
			    struct loom_span *payload)
{
	struct loomib_responder *r = &qp->responder;

	if (packet->psn != r->psn && (r->message || !(packet->flags & LOOMIB_FIRST)))
		loomib_why_refused(qp, packet, LOOM_WHY_PSN, "expects %u", r->psn);
	if (packet->flags & LOOMIB_FIRST || packet->psn != r->psn)
		r->message = LOOMIB_NO_KIND;
	if ((r->message || packet->flags & LOOMIB_FIRST) && execute(qp, packet, payload))
		r->message = LOOMIB_NO_KIND;
	r->psn = (packet->psn + packet->count) & LOOMIB_PSN_MASK;
	if (r->receive_status) {
		loomib_qp_fail(qp);
		loomib_qp_fail_receive(qp, r->receive_status);
	}
}

void loomib_take_request(struct loomib_qp *qp, const struct loomib_packet *packet,
			 struct loom_span *payload)
{
	if (unlikely(!qp->responder.established)) {
		qp->responder.established = true;
		if (qp->state == IB_QPS_RTR)
			qp->host->event(qp, IB_EVENT_COMM_EST);
	}
	if (qp->service == LOOMIB_RC)
		take_reliably(qp, packet, payload);
	else
		take_unreliably(qp, packet, payload);
}
