// SPDX-License-Identifier: GPL-2.0
#include "../mem/explain.h"
#include "trace.h"
#include "why.h"

/* "[", an IPv6 address, "]:" and a port. */
#define END_NAME	56

static void name_end(char *name, const struct siw_conn *conn, bool far)
{
	const struct sock *sk = conn->sk;
	u16 port = ntohs(far ? sk->sk_dport : inet_sk(sk)->inet_sport);

#if IS_ENABLED(CONFIG_IPV6)
	if (sk->sk_family == AF_INET6) {
		snprintf(name, END_NAME, "[%pI6c]:%u", far ? &sk->sk_v6_daddr : &sk->sk_v6_rcv_saddr,
			 port);
		return;
	}
#endif
	snprintf(name, END_NAME, "%pI4:%u", far ? &sk->sk_daddr : &sk->sk_rcv_saddr, port);
}

static __printf(3, 4) void record(const struct siw_conn *conn, enum loom_cause cause,
				  const char *fmt, ...)
{
	const struct siw_qp *qp = conn->qp;
	struct loom_why why = { cause, qp->user ? from_kuid(&init_user_ns, qp->owner) : LOOM_NO_USER };
	va_list args;
	struct va_format sentence = { fmt, &args };

	va_start(args, fmt);
	trace_loom_siw_why(&why, &sentence);
	va_end(args);
}

void siw_why(const struct siw_conn *conn, enum loom_cause cause, const char *fmt, ...)
{
	va_list args;
	struct va_format rest = { fmt, &args };
	char near[END_NAME];

	if (!trace_loom_siw_why_enabled() || !conn->qp)
		return;
	name_end(near, conn, false);
	va_start(args, fmt);
	record(conn, cause, "QP 0x%x at %s %pV", conn->qp->ibqp.qp_num, near, &rest);
	va_end(args);
}

static enum loom_cause explain_target(char *clause, struct siw_conn *conn, u32 stag, u64 offset,
				      u32 len, u32 right)
{
	if (READ_ONCE(conn->qp->access) & right)
		return loom_span_explain(clause, &conn->dev->regions, conn->qp->ibqp.pd, stag, offset,
					 len, right);
	strscpy(clause, "does not allow that in its qp_access_flags", LOOM_CLAUSE);
	return LOOM_WHY_ACCESS;
}

static enum loom_cause explain_send(char *clause, struct siw_conn *conn,
				    const struct ddp_segment *seg)
{
	const struct siw_receive *receive = &conn->qp->receive;
	const struct ib_qp *ibqp = &conn->qp->ibqp;
	const struct loom_sgl list = { &conn->dev->regions, ibqp->srq ? ibqp->srq->pd : ibqp->pd,
				       receive->sge, receive->count };

	switch (conn->rx.cause) {
	case TERM_UNTAGGED_NO_BUFFER:
		snprintf(clause, LOOM_CLAUSE, "had no receive posted within %u ms",
			 siw_setting(conn->dev, SIW_SET_RECV_WAIT_MS));
		return LOOM_WHY_NO_RECEIVE;
	case TERM_UNTAGGED_TOO_LONG:
		snprintf(clause, LOOM_CLAUSE,
			 "has %llu bytes in its receive with wr_id %llu, and needs at least %llu",
			 loom_sge_bytes(list.sge, list.count), receive->id, seg->offset + seg->payload);
		return LOOM_WHY_LENGTH;
	case TERM_DDP_LOCAL_FAULT:
		return loom_sgl_explain(clause, &list, IB_ACCESS_LOCAL_WRITE);
	case TERM_RDMAP_CANNOT_INVALIDATE:
		snprintf(clause, LOOM_CLAUSE, "cannot invalidate key 0x%x", seg->stag);
		return LOOM_WHY_KEY;
	default:
		return LOOM_WHY_MALFORMED;
	}
}

/* Leaves @clause as it is if the segment breaks the protocol. */
static enum loom_cause explain(char *clause, struct siw_conn *conn, const struct ddp_segment *seg)
{
	enum term_cause cause = conn->rx.cause;
	const struct rdmap_read *read = &seg->read;

	if (seg->opcode >= RDMAP_SEND)
		return explain_send(clause, conn, seg);
	if (seg->opcode == RDMAP_READ_REQUEST && cause == TERM_UNTAGGED_NO_BUFFER) {
		snprintf(clause, LOOM_CLAUSE, "takes only %u at once, by its responder_resources",
			 conn->qp->ird);
		return LOOM_WHY_READ_DEPTH;
	}
	if (!term_is_protection(cause))
		return LOOM_WHY_MALFORMED;
	if (seg->opcode == RDMAP_WRITE)
		return explain_target(clause, conn, seg->stag, seg->offset, seg->payload,
				      IB_ACCESS_REMOTE_WRITE);
	if (seg->opcode == RDMAP_READ_REQUEST)
		return explain_target(clause, conn, read->source_stag, read->source_offset,
				      read->length, IB_ACCESS_REMOTE_READ);
	snprintf(clause, LOOM_CLAUSE, "did not ask for %u bytes at 0x%llx under key 0x%x, or has lost that key",
		 seg->payload, seg->offset, seg->stag);
	return LOOM_WHY_KEY;
}

static void explain_refusal(struct siw_conn *conn, const char *far)
{
	static const char * const kinds[] = { "a WRITE", "a READ", "the answer to a READ", "a SEND" };
	enum loom_cause cause = LOOM_WHY_MALFORMED;
	const char *kind = "a segment";
	char clause[LOOM_CLAUSE], near[END_NAME];
	const struct siw_rx *rx = &conn->rx;
	struct ddp_segment seg;

	snprintf(clause, sizeof(clause), "finds an error of layer %u, type %u and code %u in it",
		 TERM_LAYER(rx->cause), TERM_TYPE(rx->cause), TERM_CODE(rx->cause));
	if (ddp_parse(rx->header, rx->header_len, &seg) > 0) {
		kind = kinds[min_t(u32, seg.opcode, RDMAP_SEND)];
		cause = explain(clause, conn, &seg);
	}
	name_end(near, conn, false);
	record(conn, cause, "a QP at %s sent %s; QP 0x%x at %s %s", far, kind,
	       conn->qp->ibqp.qp_num, near, clause);
}

static const char *peers_reason(enum term_cause cause)
{
	if (term_is_protection(cause))
		return "a bad key, range or right";
	if (cause == TERM_UNTAGGED_NO_BUFFER)
		return "no receive, or too many READs";
	if (cause == TERM_UNTAGGED_TOO_LONG)
		return "a receive that is too short";
	return TERM_TYPE(cause) ? "a broken protocol" : "a fault of its own";
}

void siw_why_terminated(struct siw_conn *conn)
{
	enum term_cause cause = conn->rx.cause;
	char far[END_NAME];

	if (!trace_loom_siw_why_enabled())
		return;
	name_end(far, conn, true);
	if (conn->rx.terminated)
		siw_why(conn, LOOM_WHY_REFUSED,
			"was cut off by its peer at %s, for %s (layer %u, type %u, code %u)", far,
			peers_reason(cause), TERM_LAYER(cause), TERM_TYPE(cause), TERM_CODE(cause));
	else if (cause != TERM_LOCAL_FAULT)
		explain_refusal(conn, far);
	else if (!conn->tx.failed)
		siw_why(conn, LOOM_WHY_OVERRUN, "could not complete a request, as when its CQ is full");
}

void siw_why_failed(struct siw_conn *conn, enum ib_wc_status status, bool injected)
{
	const struct siw_sqe *sqe = &conn->tx.sqe;
	const struct loom_sgl list = { &conn->dev->regions, conn->qp->ibqp.pd,
				       (const struct ib_sge *)sqe->sge, sqe->num_sge };
	bool is_read = sqe->opcode == SIW_OP_READ || sqe->opcode == SIW_OP_READ_LOCAL_INV;
	const char *text = "cannot take that opcode, flag or list";
	enum loom_cause cause = LOOM_WHY_MALFORMED;
	char clause[LOOM_CLAUSE];

	if (!trace_loom_siw_why_enabled())
		return;
	if (injected) {
		cause = LOOM_WHY_FAULT;
		text = "met an injected fault";
	} else if (status == IB_WC_LOC_LEN_ERR) {
		cause = LOOM_WHY_LENGTH;
		text = "has a message that is too long";
	} else if (status != IB_WC_LOC_PROT_ERR) {
		if (is_read && !conn->qp->ord) {
			cause = LOOM_WHY_READ_DEPTH;
			text = "has an initiator_depth of 0";
		}
	} else if (sqe->opcode == SIW_OP_REG_MR || sqe->opcode == SIW_OP_INVAL_STAG) {
		cause = LOOM_WHY_KEY;
		text = "may not register or invalidate that key";
	} else {
		/* The request's form has been checked, with the number of its entries. */
		cause = loom_sgl_explain(clause, &list, is_read ? IB_ACCESS_LOCAL_WRITE : 0);
		text = clause;
	}
	siw_why(conn, cause, "%s; wr_id %llu fails: %s", text, sqe->id, ib_wc_status_msg(status));
}

void siw_why_lost(const struct siw_conn *conn, int err)
{
	enum loom_cause cause = LOOM_WHY_REFUSED;
	char far[END_NAME];

	if (!trace_loom_siw_why_enabled())
		return;
	name_end(far, conn, true);
	if (!err) {
		siw_why(conn, LOOM_WHY_FLUSH, "was disconnected by its peer at %s", far);
		return;
	}
	if (err == -EHOSTUNREACH || err == -ENETUNREACH)
		cause = LOOM_WHY_NO_ROUTE;
	else if (err == -ETIMEDOUT)
		cause = LOOM_WHY_NO_ANSWER;
	siw_why(conn, cause, "has no connection with its peer at %s: %pe", far, ERR_PTR(err));
}
