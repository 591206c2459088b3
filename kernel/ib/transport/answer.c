// SPDX-License-Identifier: GPL-2.0
/*
 * What an RC responder sends, in the order of the PSNs: the answers to READs and
 * atomics, and behind them one ACK or NAK for all the rest. A READ's memory is
 * read only here, so a later request without a fence may have changed it.
 */
#include "answer.h"
#include "why.h"
#include "window.h"

static_assert(LOOMIB_MAX_FETCHES == 16, "owed_answers is rotated as 16 bits");

struct loomib_answer *loomib_answer_add(struct loomib_qp *qp, const struct loomib_packet *request,
					u32 packets)
{
	struct loomib_responder *r = &qp->responder;
	struct loomib_answer *answer = &r->answers[r->next_answer];

	*answer = (struct loomib_answer){
		.psn = r->psn,
		.first_psn = r->psn,
		.packets = packets,
		.msn = ++r->msn,
		.kind = request->kind,
		.fresh = true,
	};
	r->owed_answers |= BIT(r->next_answer);
	r->next_answer = (r->next_answer + 1) % LOOMIB_MAX_FETCHES;
	r->fresh_answers++;
	r->psn = (r->psn + packets) & LOOMIB_PSN_MASK;
	/* It acknowledges all before it. */
	r->syndrome = 0;
	return answer;
}

/* A READ is carried out again, from where the duplicate says. An atomic is not. */
void loomib_answer_again(struct loomib_qp *qp, const struct loomib_packet *duplicate)
{
	struct loomib_responder *r = &qp->responder;
	struct loomib_answer *answer;
	u32 age, slot, skipped;

	for (age = 1; age <= LOOMIB_MAX_FETCHES; age++) {
		slot = (r->next_answer - age) % LOOMIB_MAX_FETCHES;
		answer = &r->answers[slot];
		skipped = (duplicate->psn - answer->first_psn) & LOOMIB_PSN_MASK;
		if (skipped < answer->packets)
			break;
	}
	if (age > LOOMIB_MAX_FETCHES || answer->kind != duplicate->kind)
		return;
	if (answer->kind == LOOMIB_READ) {
		const struct loomib_target *target = &duplicate->target;

		if (loomib_packet_count(target->length, qp->config.mtu_shift) >
		    answer->packets - skipped)
			return;
		answer->addr = target->addr;
		answer->key = target->key;
		answer->left = target->length;
	}
	answer->psn = duplicate->psn;
	answer->started = false;
	r->owed_answers |= BIT(slot);
}

static void settle(struct loomib_responder *r, struct loomib_answer *answer)
{
	r->owed_answers &= ~BIT(answer - r->answers);
	r->fresh_answers -= answer->fresh;
	answer->fresh = false;
}

/* The memory has gone since the request came. A stray duplicate must not end the connection. */
static void abandon(struct loomib_responder *r, struct loomib_answer *answer)
{
	if (!answer->fresh) {
		settle(r, answer);
		return;
	}
	r->owed_answers = 0;
	r->psn = answer->psn;
	r->syndrome = LOOMIB_NAK_ACCESS;
	r->receive_status = IB_WC_SUCCESS;
	r->doomed = true;
}

static void send_answer(struct loomib_qp *qp, struct loomib_answer *answer,
			struct loomib_packet *packet, u32 most)
{
	bool is_atomic = answer->kind == LOOMIB_COMPARE_SWAP || answer->kind == LOOMIB_FETCH_ADD;
	struct loom_span payload;

	packet->length = min_t(u32, answer->left, most);
	if (loomib_remote_open(&payload, qp, answer->key, answer->addr, packet->length,
			       IB_ACCESS_REMOTE_READ)) {
		loomib_why_qp(qp, LOOM_WHY_KEY, "has lost key 0x%x, and cannot answer a READ of QP 0x%x at LID %u",
			      answer->key, qp->config.dest_qpn, qp->config.path.address.dlid);
		abandon(&qp->responder, answer);
		return;
	}
	packet->kind = is_atomic ? LOOMIB_ATOMIC_ACK : LOOMIB_READ_RESPONSE;
	packet->flags = answer->started ? 0 : LOOMIB_FIRST;
	packet->psn = answer->psn;
	packet->count = loomib_packet_count(packet->length, qp->config.mtu_shift);
	packet->reply.syndrome = LOOMIB_ACKNOWLEDGED;
	packet->reply.msn = answer->msn;
	packet->reply.original = answer->addr;

	answer->left -= packet->length;
	if (answer->left) {
		answer->addr += packet->length;
		answer->psn = (answer->psn + packet->count) & LOOMIB_PSN_MASK;
		answer->started = true;
	} else {
		packet->flags |= LOOMIB_LAST;
		settle(&qp->responder, answer);
	}
	loomib_route_send(&qp->route, packet, &payload);
	loom_span_close(&payload);
}

/* An ACK names the last PSN that was taken, and a NAK the first that was not. */
static void send_syndrome(struct loomib_qp *qp, struct loomib_packet *packet)
{
	struct loomib_responder *r = &qp->responder;
	struct loom_span none;

	packet->kind = LOOMIB_ACK;
	packet->flags = LOOMIB_ONLY;
	packet->psn = (r->psn - (r->syndrome == LOOMIB_ACKNOWLEDGED)) & LOOMIB_PSN_MASK;
	packet->count = 1;
	packet->length = 0;
	packet->reply.syndrome = r->syndrome;
	packet->reply.msn = r->msn;
	r->syndrome = 0;
	loom_span_of(&none, NULL, 0);
	loomib_route_send(&qp->route, packet, &none);
}

/* The receive reports an error that it had a part in, and an event any other. */
static void end_connection(struct loomib_qp *qp, u8 nak)
{
	loomib_qp_fail(qp);
	if (qp->responder.receive_status)
		loomib_qp_fail_receive(qp, qp->responder.receive_status);
	else
		qp->host->event(qp, nak == LOOMIB_NAK_ACCESS ? IB_EVENT_QP_ACCESS_ERR :
							       IB_EVENT_QP_REQ_ERR);
}

static struct loomib_answer *oldest_owed(struct loomib_responder *r)
{
	u32 oldest = r->next_answer + __ffs(ror16(r->owed_answers, r->next_answer));

	return &r->answers[oldest % LOOMIB_MAX_FETCHES];
}

/* An answer that waits for room is not lost. One packet of it shows the requester so. */
void loomib_answer_probe(struct loomib_qp *qp)
{
	struct loomib_packet packet;

	if (!loomib_qp_receives(qp) || !qp->responder.owed_answers)
		return;
	loomib_qp_address(qp, &packet);
	send_answer(qp, oldest_owed(&qp->responder), &packet, packet.stride);
	loomib_task_wake(&qp->answer_task);
}

bool loomib_send_answers(struct loomib_qp *qp)
{
	struct loomib_responder *r = &qp->responder;
	struct loomib_packet packet;
	u32 spent = 0;

	if (!loomib_qp_receives(qp))
		return false;
	loomib_qp_address(qp, &packet);
	if (r->owed_answers && loomib_link_holds(qp->route.from, packet.dlid, false, &qp->answer_task))
		return false;
	while (r->owed_answers) {
		if (spent >= LOOMIB_TURN_BYTES)
			return true;
		send_answer(qp, oldest_owed(r), &packet, LOOMIB_TURN_BYTES);
		spent += packet.length;
	}
	if (!r->syndrome)
		return false;
	send_syndrome(qp, &packet);
	if (r->doomed)
		end_connection(qp, packet.reply.syndrome);
	return false;
}
