// SPDX-License-Identifier: GPL-2.0
/* Placing what arrives, straight from the socket's queue. The stream may pause at any byte. */
#include <linux/crc32c.h>

#include "../mem/copy.h"
#include "conn.h"
#include "rx.h"
#include "srq.h"

/* A WRITE is DDP's to check, and DDP has no code for a missing right. */
static const enum term_cause write_refusals[] = {
	[LOOM_MEM_BAD_KEY]	= TERM_TAGGED_BAD_STAG,
	[LOOM_MEM_BAD_DOMAIN]	= TERM_TAGGED_FOREIGN_STAG,
	[LOOM_MEM_BAD_ACCESS]	= TERM_TAGGED_BAD_STAG,
	[LOOM_MEM_BAD_BOUNDS]	= TERM_TAGGED_BOUNDS,
	[LOOM_MEM_WRAP]		= TERM_TAGGED_WRAP,
};

static bool paused(const struct siw_rx *rx)
{
	return rx->cause || rx->phase == SIW_RX_AWAIT_BUFFER;
}

static struct siw_question *oldest_question(struct siw_conn *conn)
{
	return siw_question_at(&conn->reads, conn->reads.question_get);
}

static enum term_cause blame(struct siw_question *question, enum siw_wc_status status,
			     enum term_cause cause)
{
	if (question->request)
		question->request->status = status;
	return cause;
}

static bool take_receive(struct siw_qp *qp)
{
	return qp->ibqp.srq ? siw_srq_take(qp->ibqp.srq, &qp->receive) :
			      siw_recvq_take(&qp->rq, &qp->receive);
}

/* A program posts a receive without entering the kernel, so the wait is a poll. */
static enum term_cause await_receive(struct siw_conn *conn)
{
	struct siw_rx *rx = &conn->rx;

	if (rx->phase != SIW_RX_AWAIT_BUFFER) {
		u32 wait_ms = siw_setting(conn->dev, SIW_SET_RECV_WAIT_MS);

		if (!wait_ms)
			return TERM_UNTAGGED_NO_BUFFER;
		rx->phase = SIW_RX_AWAIT_BUFFER;
		rx->patience = jiffies + msecs_to_jiffies(wait_ms);
		siw_count(conn->dev, SIW_LATE_RECEIVES, 1);
	} else if (time_after(jiffies, rx->patience)) {
		return TERM_UNTAGGED_NO_BUFFER;
	}
	siw_conn_wake_at(conn, jiffies + 1);
	return TERM_NONE;
}

static bool is_rtr_send(const struct siw_rx *rx)
{
	return unlikely(rx->expects_empty_send) && !rx->started && rx->seg.last && !rx->seg.payload;
}

static enum term_cause begin_send(struct siw_conn *conn)
{
	struct siw_receive *receive = &conn->qp->receive;
	struct siw_rx *rx = &conn->rx;
	u64 room;

	if (rx->seg.msn != rx->send_msn + 1)
		return TERM_UNTAGGED_MSN;
	if (rx->seg.offset != rx->send_offset)
		return TERM_UNTAGGED_OFFSET;
	if (is_rtr_send(rx))
		return TERM_NONE;
	if (!receive->taken && !take_receive(conn->qp))
		return await_receive(conn);

	rx->phase = SIW_RX_HEADER;
	room = min_t(u64, loom_sge_bytes(receive->sge, receive->count), SIW_MAX_MESSAGE);
	if (rx->seg.offset + rx->seg.payload > room) {
		receive->status = SIW_WC_LOC_LEN_ERR;
		return TERM_UNTAGGED_TOO_LONG;
	}
	return TERM_NONE;
}

static enum term_cause end_send(struct siw_conn *conn)
{
	struct siw_qp *qp = conn->qp;
	struct siw_rx *rx = &conn->rx;
	struct siw_completion done = {
		.id = qp->receive.id,
		.opcode = SIW_OP_RECEIVE,
		.solicited = rdmap_solicits(rx->seg.opcode),
	};

	rx->send_offset += rx->seg.payload;
	if (!rx->seg.last)
		return TERM_NONE;
	done.bytes = rx->send_offset;
	rx->send_offset = 0;
	rx->send_msn++;
	if (is_rtr_send(rx))
		return TERM_NONE;

	if (rdmap_invalidates(rx->seg.opcode)) {
		if (loom_mr_invalidate(&conn->dev->regions, qp->ibqp.pd, rx->seg.stag, true)) {
			qp->receive.status = SIW_WC_LOC_ACCESS_ERR;
			return TERM_RDMAP_CANNOT_INVALIDATE;
		}
		done.invalidated = rx->seg.stag;
	}
	qp->receive.taken = false;
	return siw_cq_push(qp->ibqp.recv_cq, &qp->ibqp, &done) ? TERM_NONE : TERM_LOCAL_FAULT;
}

/* Only the very bytes that were asked for may come, so the sink needs no remote right. */
static enum term_cause begin_response(struct siw_conn *conn)
{
	struct siw_question *question = oldest_question(conn);
	const struct ddp_segment *seg = &conn->rx.seg;
	u32 done = conn->rx.answer_offset, left;

	if (!siw_questions_open(&conn->reads))
		return TERM_RDMAP_OPCODE;
	left = question->sink.length - done;
	if (seg->payload && seg->stag != question->sink.lkey)
		return blame(question, SIW_WC_BAD_RESP_ERR, TERM_TAGGED_BAD_STAG);
	if ((seg->payload && seg->offset != question->sink.addr + done) || seg->payload > left ||
	    (seg->last && seg->payload != left))
		return blame(question, SIW_WC_BAD_RESP_ERR, TERM_TAGGED_BOUNDS);
	return TERM_NONE;
}

static enum term_cause end_response(struct siw_conn *conn)
{
	struct siw_question *question = oldest_question(conn);

	conn->rx.answer_offset += conn->rx.seg.payload;
	if (!conn->rx.seg.last)
		return TERM_NONE;
	if (question->final) {
		if (question->request->opcode == SIW_OP_READ_LOCAL_INV && question->sink.length &&
		    loom_mr_invalidate(&conn->dev->regions, conn->qp->ibqp.pd, question->sink.lkey,
				       false))
			return blame(question, SIW_WC_LOC_PROT_ERR, TERM_LOCAL_FAULT);
		question->request->awaits_data = false;
	}
	conn->rx.answer_offset = 0;
	conn->reads.question_get++;
	return TERM_NONE;
}

/* A peer needs the right from both the QP and the region, unless it asks for no bytes. */
static enum loom_mem_status open_for_peer(struct loom_span *span, struct siw_conn *conn, u32 stag,
					  u64 offset, u32 len, u32 right)
{
	struct siw_qp *qp = conn->qp;

	if (unlikely(len && !(READ_ONCE(qp->access) & right)))
		return LOOM_MEM_BAD_ACCESS;
	return loom_span_open(span, &conn->dev->regions, qp->ibqp.pd, stag, offset, len, right);
}

static enum term_cause end_read_request(struct siw_conn *conn)
{
	const struct rdmap_read *read = &conn->rx.seg.read;
	enum loom_mem_status status;
	struct loom_span span;

	if (conn->rx.seg.msn != conn->reads.answer_put + 1)
		return TERM_UNTAGGED_MSN;
	if (siw_answers_owed(&conn->reads) >= conn->qp->ird)
		return TERM_UNTAGGED_NO_BUFFER;
	status = open_for_peer(&span, conn, read->source_stag, read->source_offset, read->length,
			       IB_ACCESS_REMOTE_READ);
	if (status)
		return siw_read_refusal(status);
	loom_span_close(&span);
	*siw_answer_at(&conn->reads, conn->reads.answer_put++) = *read;
	return TERM_NONE;
}

/* Only a READ can still be waiting to hear that the peer has refused it. */
static enum term_cause obey_terminate(struct siw_conn *conn)
{
	const struct rdmap_terminate *term = &conn->rx.seg.terminate;
	bool protection = term_is_protection(term->cause);
	u32 index = term->quotes_read ? term->read_msn - 1 : conn->reads.question_get;

	conn->rx.terminated = true;
	if ((term->quotes_read ||
	     (!term->quotes && protection && TERM_LAYER(term->cause) == TERM_LAYER_RDMAP)) &&
	    index - conn->reads.question_get < siw_questions_open(&conn->reads))
		blame(siw_question_at(&conn->reads, index),
		      protection ? SIW_WC_REM_ACCESS_ERR : SIW_WC_REM_INV_REQ_ERR, term->cause);
	return term->cause;
}

static void begin_trailer(struct siw_rx *rx)
{
	rx->phase = SIW_RX_TRAILER;
	rx->left = fpdu_trailer_len(rx->header_len + rx->seg.payload);
}

static void begin_segment(struct siw_conn *conn)
{
	struct siw_rx *rx = &conn->rx;

	switch (rx->seg.opcode) {
	case RDMAP_WRITE:
		WRITE_ONCE(conn->qp->writes_taken, conn->qp->writes_taken + !!rx->seg.payload);
		break;
	case RDMAP_READ_REQUEST:
		break;
	case RDMAP_READ_RESPONSE:
		rx->cause = begin_response(conn);
		break;
	case RDMAP_TERMINATE:
		rx->cause = obey_terminate(conn);
		break;
	default:
		rx->cause = begin_send(conn);
	}
	if (paused(rx))
		return;
	rx->phase = SIW_RX_PAYLOAD;
	rx->left = rx->seg.payload;
	if (!rx->left)
		begin_trailer(rx);
}

static void end_segment(struct siw_conn *conn)
{
	struct siw_rx *rx = &conn->rx;

	switch (rx->seg.opcode) {
	case RDMAP_WRITE:
		break;
	case RDMAP_READ_REQUEST:
		rx->cause = end_read_request(conn);
		break;
	case RDMAP_READ_RESPONSE:
		rx->cause = end_response(conn);
		break;
	default:
		rx->cause = end_send(conn);
	}
	if (rx->cause)
		return;
	rx->phase = SIW_RX_HEADER;
	rx->header_len = 0;
	rx->started = true;
	rx->fpdus++;
}

/* Opens as much of the rest of the payload's destination as lies in one region. */
static enum term_cause open_destination(struct siw_conn *conn)
{
	struct loom_mr_table *regions = &conn->dev->regions;
	struct ib_qp *ibqp = &conn->qp->ibqp;
	struct siw_rx *rx = &conn->rx;
	u64 offset = rx->seg.offset + (rx->seg.payload - rx->left);
	struct siw_receive *receive = &conn->qp->receive;
	struct loom_sgl sgl;

	if (rx->seg.opcode == RDMAP_WRITE)
		return write_refusals[open_for_peer(&rx->span, conn, rx->seg.stag, offset, rx->left,
						    IB_ACCESS_REMOTE_WRITE)];
	if (rx->seg.opcode == RDMAP_READ_RESPONSE) {
		if (loom_span_open(&rx->span, regions, ibqp->pd, rx->seg.stag, offset, rx->left,
				   IB_ACCESS_LOCAL_WRITE))
			return blame(oldest_question(conn), SIW_WC_LOC_PROT_ERR,
				     TERM_TAGGED_BAD_STAG);
		return TERM_NONE;
	}

	sgl = (struct loom_sgl) {
		.table = regions,
		.pd = ibqp->srq ? ibqp->srq->pd : ibqp->pd,
		.sge = receive->sge,
		.count = receive->count,
	};
	if (!loom_sgl_open(&rx->span, &sgl, offset, rx->left, IB_ACCESS_LOCAL_WRITE))
		return TERM_NONE;
	receive->status = SIW_WC_LOC_PROT_ERR;
	return TERM_DDP_LOCAL_FAULT;
}

static size_t take_header(struct siw_conn *conn, const u8 *data, size_t len)
{
	struct siw_rx *rx = &conn->rx;
	size_t had = rx->header_len;
	int ret;

	if (likely(!had && len >= sizeof(rx->header))) {
		len = sizeof(rx->header);
		memcpy(rx->header, data, sizeof(rx->header));
	} else {
		len = min(len, sizeof(rx->header) - had);
		memcpy(rx->header + had, data, len);
	}
	ret = ddp_parse(rx->header, had + len, &rx->seg);
	if (unlikely(ret <= 0)) {
		rx->header_len += len;
		rx->cause = -ret;
		return len;
	}
	rx->header_len = ret;
	begin_segment(conn);
	return ret - had;
}

static size_t take_payload(struct siw_conn *conn, const u8 *data, size_t len)
{
	struct siw_rx *rx = &conn->rx;

	if (!rx->span.mr) {
		rx->cause = open_destination(conn);
		if (unlikely(rx->cause))
			return 0;
	}
	len = loom_span_write(&rx->span, data, len);
	if (!rx->span.left)
		loom_span_close(&rx->span);
	rx->left -= len;
	if (!rx->left)
		begin_trailer(rx);
	return len;
}

static size_t take_trailer(struct siw_conn *conn, size_t len)
{
	len = min_t(size_t, len, conn->rx.left);
	conn->rx.left -= len;
	if (!conn->rx.left)
		end_segment(conn);
	return len;
}

/* Returns the bytes used: all of them, unless the stream has paused. */
static size_t take(struct siw_conn *conn, const u8 *data, size_t len)
{
	struct siw_rx *rx = &conn->rx;
	size_t used = 0;

	while (used < len && !paused(rx)) {
		if (rx->phase == SIW_RX_HEADER)
			used += take_header(conn, data + used, len - used);
		else if (rx->phase == SIW_RX_PAYLOAD)
			used += take_payload(conn, data + used, len - used);
		else
			used += take_trailer(conn, len - used);
	}
	return used;
}

static void take_checked(struct siw_conn *conn)
{
	struct siw_rx *rx = &conn->rx;

	rx->checked -= take(conn, rx->fpdu + rx->gathered - rx->checked, rx->checked);
	if (!rx->checked)
		rx->gathered = 0;
}

static size_t gather(struct siw_conn *conn, const u8 *data, size_t len)
{
	struct siw_rx *rx = &conn->rx;
	size_t used = 0;

	while (used < len && !paused(rx)) {
		size_t whole = rx->gathered < FPDU_LENGTH_LEN ? FPDU_LENGTH_LEN : fpdu_len(rx->fpdu);
		size_t part = min(len - used, whole - rx->gathered);

		loom_copy(rx->fpdu + rx->gathered, data + used, part);
		rx->gathered += part;
		used += part;
		if (rx->gathered < whole || whole == FPDU_LENGTH_LEN)
			continue;

		if (~crc32c(~0U, rx->fpdu, whole - FPDU_CRC_LEN) ==
		    get_unaligned_le32(rx->fpdu + whole - FPDU_CRC_LEN)) {
			rx->checked = whole;
			take_checked(conn);
		} else {
			siw_count(conn->dev, SIW_CRC_ERRORS, 1);
			siw_conn_fault(conn, TERM_MPA_CRC);
		}
	}
	return used;
}

/* What tcp_read_sock() offers of one skb. */
struct offer {
	size_t skip;
	size_t left;
};

/* Returns whether the bytes that follow these are wanted too. */
static __always_inline bool take_stretch(struct siw_conn *conn, struct offer *offer,
					 const u8 *data, size_t len)
{
	if (offer->skip >= len) {
		offer->skip -= len;
		return true;
	}
	data += offer->skip;
	len = min(len - offer->skip, offer->left);
	offer->skip = 0;
	offer->left -= unlikely(conn->rx.fpdu) ? gather(conn, data, len) : take(conn, data, len);
	return offer->left && !paused(&conn->rx);
}

/* That excludes high memory, so every fragment is mapped. */
static_assert(IS_ENABLED(CONFIG_INFINIBAND_VIRT_DMA));

/* Joins the fragments that are adjacent in memory, as most of a large page's are. */
static bool take_fragments(struct siw_conn *conn, struct offer *offer, const struct sk_buff *skb)
{
	const skb_frag_t *frag = skb_shinfo(skb)->frags, *end = frag + skb_shinfo(skb)->nr_frags;
	size_t len = skb_headlen(skb);
	const u8 *data = skb->data;
	const struct sk_buff *next;

	for (; frag < end; len += skb_frag_size(frag++)) {
		/* It is in a device's memory. */
		if (unlikely(!skb_frag_page(frag)))
			return false;
		if (skb_frag_address(frag) == data + len)
			continue;
		if (!take_stretch(conn, offer, data, len))
			return false;
		data = skb_frag_address(frag);
		len = 0;
	}
	if (!take_stretch(conn, offer, data, len))
		return false;
	skb_walk_frags(skb, next)
		if (!take_fragments(conn, offer, next))
			return false;
	return true;
}

static int take_skb(read_descriptor_t *desc, struct sk_buff *skb, unsigned int offset, size_t len)
{
	struct offer offer = { .skip = offset, .left = len };

	take_fragments(desc->arg.data, &offer, skb);
	return len - offer.left;
}

/* Takes what the socket holds. Afterwards rx.cause says whether the stream must end. */
void siw_rx_run(struct siw_conn *conn)
{
	read_descriptor_t desc = { .arg.data = conn, .count = 1 };
	struct siw_rx *rx = &conn->rx;

	if (unlikely(rx->phase == SIW_RX_AWAIT_BUFFER)) {
		begin_segment(conn);
		if (rx->checked)
			take_checked(conn);
	}
	if (!paused(rx) && !skb_queue_empty(&conn->sk->sk_receive_queue)) {
		int bytes = tcp_read_sock(conn->sk, &desc, take_skb);

		if (bytes > 0)
			siw_count(conn->dev, SIW_RX_BYTES, bytes);
		/* MPA has no use for urgent data, and TCP would not read past it. */
		if (unlikely(tcp_sk(conn->sk)->urg_data) && !rx->cause)
			siw_conn_fault(conn, TERM_RDMAP_BROKEN_STREAM);
	}
	loom_span_close(&rx->span);
	if (rx->fpdus)
		siw_count(conn->dev, SIW_RX_FPDUS, rx->fpdus);
	rx->fpdus = 0;
}
