// SPDX-License-Identifier: GPL-2.0
/* Turning send requests and the peer's READ requests into FPDUs. */
#include "conn.h"
#include "tx.h"
#include "why.h"

/* RFC 5044's longest ULPDU, less a cache line for either header. */
#define LARGE_PAYLOAD	(64768 - 64)
#define MIN_PAYLOAD	128
/* Hardware refuses STag 0 even where it checks nothing else. */
#define UNUSED_STAG	1
/* What a request counts for, in bytes, against a run's budget. */
#define REQUEST_WEIGHT	128

enum source { NOTHING, ANSWER, REQUEST };

static bool is_read(u8 opcode)
{
	return opcode == SIW_OP_READ || opcode == SIW_OP_READ_LOCAL_INV;
}

static bool is_local(u8 opcode)
{
	return opcode == SIW_OP_REG_MR || opcode == SIW_OP_INVAL_STAG;
}

static bool within_message(const struct siw_tx *tx)
{
	return tx->offset && !is_read(tx->sqe.opcode);
}

static u32 max_payload(struct siw_conn *conn)
{
	int fits = tcp_sk(conn->sk)->mss_cache - DDP_UNTAGGED_LEN - FPDU_CRC_LEN;

	if (conn->tx.large_fpdus)
		return LARGE_PAYLOAD;
	return clamp(fits & ~3, MIN_PAYLOAD, LARGE_PAYLOAD);
}

static void begin_fpdu(struct siw_outbox *out, bool crc)
{
	out->summing = crc;
	out->crc = ~0U;
}

static noinline size_t add_header_piecewise(struct siw_outbox *out, const struct ddp_segment *seg)
{
	u8 header[DDP_MAX_HEADER];
	size_t len = ddp_build(header, seg);

	return siw_outbox_add_piecewise(out, header, len) ? len : 0;
}

/* Returns its length, or 0 for want of memory. */
static size_t add_header(struct siw_outbox *out, const struct ddp_segment *seg)
{
	size_t len;

	if (!siw_outbox_has_room(out, DDP_MAX_HEADER))
		return add_header_piecewise(out, seg);
	len = ddp_build(out->at, seg);
	siw_outbox_commit(out, len);
	return len;
}

static noinline bool add_trailer_piecewise(struct siw_outbox *out, size_t len)
{
	static const u8 padding[3];
	__le32 crc;

	if (!siw_outbox_add_piecewise(out, padding, len - FPDU_CRC_LEN))
		return false;
	crc = cpu_to_le32(out->summing ? ~out->crc : 0);
	out->summing = false;
	return siw_outbox_add_piecewise(out, &crc, sizeof(crc));
}

/* Ends an FPDU that is @len bytes long so far. */
static __always_inline bool end_fpdu(struct siw_outbox *out, size_t len)
{
	if (!siw_outbox_has_room(out, sizeof(u64)))
		return add_trailer_piecewise(out, fpdu_trailer_len(len));
	memset(out->at, 0, sizeof(u64));
	siw_outbox_commit(out, fpdu_trailer_len(len));
	return true;
}

/* Returns 0, -ENOMEM or an enum loom_mem_status, as do the functions built on it. */
static int add_from_sgl(struct siw_outbox *out, const struct loom_sgl *sgl, u32 offset, u32 len,
			u32 access)
{
	while (len) {
		struct loom_span span;
		int err = loom_sgl_open(&span, sgl, offset, len, access);

		offset += span.left;
		len -= span.left;
		while (!err && span.left) {
			size_t run = span.left;
			const void *at = loom_span_next(&span, &run);

			if (!siw_outbox_add(out, at, run))
				err = -ENOMEM;
		}
		loom_span_close(&span);
		if (err)
			return err;
	}
	return 0;
}

/* Where a payload comes from: @data if that is set, or else a list. */
struct payload {
	const u8 *data;
	struct loom_sgl sgl;
	u32 offset;
	u32 access;
};

/* Adds the whole FPDU or none of it. */
static int add_fpdu(struct siw_conn *conn, const struct ddp_segment *seg,
		    const struct payload *from)
{
	struct siw_outbox *out = &conn->tx.out;
	u32 before = out->bytes;
	size_t len;
	int err;

	begin_fpdu(out, conn->rx.fpdu);
	len = add_header(out, seg);
	err = len ? 0 : -ENOMEM;
	if (!err && seg->payload) {
		if (!from->data)
			err = add_from_sgl(out, &from->sgl, from->offset, seg->payload,
					   from->access);
		else if (!siw_outbox_add(out, from->data + from->offset, seg->payload))
			err = -ENOMEM;
	}
	if (!err && !end_fpdu(out, len + seg->payload))
		err = -ENOMEM;
	if (unlikely(err))
		siw_outbox_truncate(out, before);
	return err;
}

bool siw_tx_add_terminate(struct siw_conn *conn, enum term_cause cause, const u8 *fault, size_t len)
{
	struct siw_outbox *out = &conn->tx.out;
	bool crc = conn->handshake ? conn->handshake->terms.crc : !!conn->rx.fpdu;
	u32 before = out->bytes;
	u8 fpdu[DDP_MAX_HEADER];

	len = ddp_build_terminate(fpdu, cause, fault, len);
	begin_fpdu(out, crc);
	if (siw_outbox_add_piecewise(out, fpdu, len) && end_fpdu(out, len))
		return true;
	siw_outbox_truncate(out, before);
	return false;
}

static int ask(struct siw_conn *conn, const struct siw_question *question, u32 stag, u64 offset)
{
	struct ddp_segment seg = {
		.opcode = RDMAP_READ_REQUEST,
		.last = true,
		.msn = conn->reads.question_put + 1,
		.read = {
			.sink_stag = question->sink.lkey,
			.sink_offset = question->sink.addr,
			.length = question->sink.length,
			.source_stag = stag,
			.source_offset = offset,
		},
	};
	int err = add_fpdu(conn, &seg, NULL);

	if (!err)
		*siw_question_at(&conn->reads, conn->reads.question_put++) = *question;
	return err;
}

bool siw_tx_add_rtr(struct siw_conn *conn, enum mpa_rtr rtr)
{
	struct ddp_segment write = { .opcode = RDMAP_WRITE, .last = true, .stag = UNUSED_STAG };
	struct siw_question read = { .sink.lkey = UNUSED_STAG };

	siw_count(conn->dev, SIW_TX_FPDUS, 1);
	return !(rtr == MPA_RTR_READ ? ask(conn, &read, UNUSED_STAG, 0) :
				       add_fpdu(conn, &write, NULL));
}

/* The region has gone since the request was checked. Quote what is left of the request. */
static void refuse_answer(struct siw_conn *conn, enum loom_mem_status status)
{
	struct ddp_segment seg = {
		.opcode = RDMAP_READ_REQUEST,
		.last = true,
		.msn = conn->reads.answer_get + 1,
		.read = *siw_answer_at(&conn->reads, conn->reads.answer_get),
	};

	seg.read.sink_offset += conn->tx.answer_offset;
	seg.read.source_offset += conn->tx.answer_offset;
	seg.read.length -= conn->tx.answer_offset;
	conn->rx.cause = siw_read_refusal(status);
	conn->rx.header_len = ddp_build(conn->rx.header, &seg);
}

static int add_answer(struct siw_conn *conn)
{
	struct siw_tx *tx = &conn->tx;
	const struct rdmap_read *read = siw_answer_at(&conn->reads, conn->reads.answer_get);
	u32 left = read->length - tx->answer_offset;
	struct ib_sge source = { read->source_offset, read->length, read->source_stag };
	struct payload from = {
		.sgl = { &conn->dev->regions, conn->qp->ibqp.pd, &source, 1 },
		.offset = tx->answer_offset,
		.access = IB_ACCESS_REMOTE_READ,
	};
	struct ddp_segment seg;
	int err;

	seg.opcode = RDMAP_READ_RESPONSE;
	seg.payload = min(left, max_payload(conn));
	seg.last = seg.payload == left;
	seg.stag = read->sink_stag;
	seg.offset = read->sink_offset + tx->answer_offset;
	err = add_fpdu(conn, &seg, &from);
	if (err > 0)
		refuse_answer(conn, err);
	if (err)
		return err;

	tx->answer_offset += seg.payload;
	if (seg.last) {
		tx->answer_offset = 0;
		conn->reads.answer_get++;
		tx->answer_first = false;
	}
	return 0;
}

/* Before a TERMINATE: adds the answers that are owed, as far as they fit one batch. */
void siw_tx_add_answers(struct siw_conn *conn)
{
	struct siw_tx *tx = &conn->tx;

	if (within_message(tx))
		return;
	while (siw_answers_owed(&conn->reads) && tx->out.bytes < SIW_BATCH_BYTES &&
	       !add_answer(conn))
		siw_count(conn->dev, SIW_TX_FPDUS, 1);
}

static struct loom_sgl request_sgl(struct siw_conn *conn)
{
	return (struct loom_sgl) {
		.table = &conn->dev->regions,
		.pd = conn->qp->ibqp.pd,
		.sge = (const struct ib_sge *)conn->tx.sqe.sge,
		.count = conn->tx.sqe.num_sge,
	};
}

static __cold void request_fail(struct siw_conn *conn, enum siw_wc_status status, bool injected)
{
	siw_why_failed(conn, siw_status_to_ib(status), injected);
	conn->tx.request->status = status;
	conn->tx.failed = true;
}

static void request_staged(struct siw_tx *tx)
{
	tx->request = NULL;
	tx->offset = 0;
	tx->next_sge = 0;
	tx->staged++;
	tx->answer_first = true;
}

static int add_question(struct siw_conn *conn)
{
	struct siw_tx *tx = &conn->tx;
	struct siw_question question = { .request = tx->request, .sink.lkey = UNUSED_STAG };
	const struct ib_sge *sge = request_sgl(conn).sge;
	int err;

	/* A READ request names one sink, so a list takes one for each entry. */
	if (tx->request->bytes) {
		while (!sge[tx->next_sge].length)
			tx->next_sge++;
		question.sink = sge[tx->next_sge];
	}
	question.final = tx->offset + question.sink.length == tx->request->bytes;
	err = ask(conn, &question, tx->sqe.rkey, tx->sqe.raddr + tx->offset);
	if (err)
		return err;

	tx->request->awaits_data = true;
	tx->offset += question.sink.length;
	tx->next_sge++;
	if (question.final)
		request_staged(tx);
	return 0;
}

static enum rdmap_opcode send_opcode(const struct siw_sqe *sqe)
{
	bool solicits = sqe->flags & SIW_WQE_SOLICITED;

	if (sqe->opcode == SIW_OP_SEND_REMOTE_INV)
		return solicits ? RDMAP_SEND_SOLICITED_INVALIDATE : RDMAP_SEND_INVALIDATE;
	return solicits ? RDMAP_SEND_SOLICITED : RDMAP_SEND;
}

static int add_data(struct siw_conn *conn)
{
	struct siw_tx *tx = &conn->tx;
	const struct siw_sqe *sqe = &tx->sqe;
	struct payload from = { .sgl = request_sgl(conn), .offset = tx->offset };
	u32 left = tx->request->bytes - tx->offset;
	bool write = sqe->opcode == SIW_OP_WRITE;
	struct ddp_segment seg;
	int err;

	if (sqe->flags & SIW_WQE_INLINE)
		from.data = (const u8 *)sqe + offsetof(struct siw_sqe, sge[1]);
	seg.opcode = write ? RDMAP_WRITE : send_opcode(sqe);
	seg.payload = min(left, max_payload(conn));
	seg.last = seg.payload == left;
	seg.stag = sqe->opcode == SIW_OP_SEND ? 0 : sqe->rkey;
	seg.msn = tx->send_msn + 1;
	seg.offset = tx->offset + (write ? sqe->raddr : 0);
	err = add_fpdu(conn, &seg, &from);
	if (err > 0)
		request_fail(conn, SIW_WC_LOC_PROT_ERR, false);
	if (err)
		return err;

	tx->offset += seg.payload;
	if (seg.last) {
		tx->send_msn += !write;
		request_staged(tx);
	}
	return 0;
}

/* Checks the form of the request in hand, and finds its length. */
static enum siw_wc_status request_measure(struct siw_conn *conn)
{
	const struct siw_sqe *sqe = &conn->tx.sqe;
	u64 bytes;

	switch (sqe->opcode) {
	case SIW_OP_REG_MR:
	case SIW_OP_INVAL_STAG:
		return conn->qp->user ? SIW_WC_LOC_QP_OP_ERR : SIW_WC_SUCCESS;
	case SIW_OP_READ:
	case SIW_OP_READ_LOCAL_INV:
		if (!conn->qp->ord || (sqe->flags & SIW_WQE_INLINE))
			return SIW_WC_LOC_QP_OP_ERR;
		break;
	case SIW_OP_WRITE:
	case SIW_OP_SEND:
	case SIW_OP_SEND_REMOTE_INV:
		break;
	default:
		return SIW_WC_LOC_QP_OP_ERR;
	}

	if (sqe->flags & SIW_WQE_INLINE) {
		bytes = sqe->sge[0].length;
		if (bytes > SIW_MAX_INLINE)
			return SIW_WC_LOC_LEN_ERR;
	} else {
		if (sqe->num_sge > SIW_MAX_SGE)
			return SIW_WC_LOC_QP_OP_ERR;
		bytes = loom_sge_bytes(request_sgl(conn).sge, sqe->num_sge);
		if (bytes > SIW_MAX_MESSAGE)
			return SIW_WC_LOC_LEN_ERR;
	}
	conn->tx.request->bytes = bytes;
	return SIW_WC_SUCCESS;
}

/* Nothing of a request with a bad key goes out. One of a single FPDU is checked by copying it. */
static enum siw_wc_status request_check(struct siw_conn *conn)
{
	bool read = is_read(conn->tx.sqe.opcode);
	enum siw_wc_status status;
	struct loom_sgl sgl;

	status = request_measure(conn);
	if (status || (!read && conn->tx.request->bytes <= max_payload(conn)))
		return status;
	sgl = request_sgl(conn);
	if (loom_sgl_check(&sgl, read ? IB_ACCESS_LOCAL_WRITE : 0))
		return SIW_WC_LOC_PROT_ERR;
	return SIW_WC_SUCCESS;
}

/* The region is found by its key: the client may have freed it since it posted. */
static enum loom_mem_status fast_register(struct siw_conn *conn)
{
	const struct siw_sqe *sqe = &conn->tx.sqe;
	struct loom_mr *mr = loom_mr_hold(&conn->dev->regions, sqe->rkey);
	enum loom_mem_status status;

	if (!mr)
		return LOOM_MEM_BAD_KEY;
	status = loom_mr_fast_reg(&mr->ibmr, conn->qp->ibqp.pd, sqe->rkey, sqe->access);
	loom_mr_release(mr);
	return status;
}

static void run_local(struct siw_conn *conn)
{
	const struct siw_sqe *sqe = &conn->tx.sqe;
	struct ib_pd *pd = conn->qp->ibqp.pd;
	enum loom_mem_status status;

	if (sqe->opcode == SIW_OP_REG_MR)
		status = fast_register(conn);
	else
		status = loom_mr_invalidate(&conn->dev->regions, pd, sqe->rkey, false);
	if (status)
		request_fail(conn, SIW_WC_LOC_PROT_ERR, false);
	else
		request_staged(&conn->tx);
}

/* Whether the send queue has an FPDU that may go now. Runs the requests that need none. */
static bool request_ready(struct siw_conn *conn)
{
	struct siw_tx *tx = &conn->tx;
	u32 questions = siw_questions_open(&conn->reads);

	while (!tx->failed) {
		if (!tx->request) {
			enum ib_wc_status injected;
			enum siw_wc_status status;

			if (!siw_sendq_posted(&conn->qp->sq, conn->qp->sq.ring.get))
				return false;
			tx->request = siw_sendq_take(&conn->qp->sq, &tx->sqe);
			if (!tx->request)
				return false;
			injected = loom_fault_next(&conn->dev->fault, &conn->qp->ibqp);
			status = unlikely(injected) ? siw_status_from_ib(injected) : request_check(conn);
			if (unlikely(status)) {
				request_fail(conn, status, injected);
				break;
			}
		}
		if ((tx->sqe.flags & SIW_WQE_READ_FENCE) && !tx->offset && questions)
			return false;
		if (!is_local(tx->sqe.opcode))
			return !is_read(tx->sqe.opcode) || questions < conn->qp->ord;
		run_local(conn);
	}
	return false;
}

/* Messages do not interleave. Between them, answers and requests take turns. */
static enum source next_source(struct siw_conn *conn)
{
	struct siw_tx *tx = &conn->tx;
	bool owes = siw_answers_owed(&conn->reads);

	if (tx->answer_offset)
		return ANSWER;
	if (within_message(tx))
		return tx->failed ? NOTHING : REQUEST;
	if (owes && tx->answer_first)
		return ANSWER;
	if (request_ready(conn))
		return REQUEST;
	return owes ? ANSWER : NOTHING;
}

/* Fills the outbox. Returns whether another FPDU is certain to follow at once. */
static bool stage(struct siw_conn *conn)
{
	struct siw_tx *tx = &conn->tx;
	enum source source;
	u32 fpdus = 0;
	int err = 0;

	while (!err && (source = next_source(conn)) && tx->out.bytes < SIW_BATCH_BYTES) {
		if (source == ANSWER)
			err = add_answer(conn);
		else
			err = is_read(tx->sqe.opcode) ? add_question(conn) : add_data(conn);
		fpdus += !err;
	}
	if (fpdus)
		siw_count(conn->dev, SIW_TX_FPDUS, fpdus);
	if (err == -ENOMEM)
		siw_conn_wake_at(conn, jiffies + 1);
	return !err && source;
}

void siw_tx_retire(struct siw_conn *conn)
{
	struct siw_sendq *sq = &conn->qp->sq;
	struct siw_tx *tx = &conn->tx;

	if (!tx->out.bytes)
		tx->sent = tx->staged;
	if (sq->retired != tx->sent && !siw_sendq_retire(sq, tx->sent))
		siw_conn_fault(conn, TERM_LOCAL_FAULT);
	if (likely(!tx->failed) || conn->rx.cause)
		return;
	/* Within a message we answer no READs, so we must not wait for the peer's answers. */
	if (sq->retired == tx->staged || (within_message(tx) && !tx->out.bytes))
		siw_conn_fault(conn, TERM_LOCAL_FAULT);
}

/* Sends one batch. Returns the work done, in bytes; 0 when there is no more to do now. */
size_t siw_tx_round(struct siw_conn *conn)
{
	struct siw_tx *tx = &conn->tx;
	u32 staged = tx->staged;
	bool more = false;
	size_t sent;

	if (!tx->out.bytes && !tx->held && !READ_ONCE(conn->qp->stalled))
		more = stage(conn);
	sent = siw_conn_push(conn, more);
	siw_tx_retire(conn);
	return sent + (tx->staged - staged) * REQUEST_WEIGHT;
}
