// SPDX-License-Identifier: GPL-2.0
/* An established connection: who moves its data and when, and how it fails. */
#include <linux/sched/mm.h>
#include <linux/vmalloc.h>

#include "rx.h"
#include "stream.h"
#include "trace.h"
#include "tx.h"
#include "why.h"

/* What a run may send before it leaves the rest to the worker. */
static const size_t budgets[] = {
	[SIW_IN_SOFTIRQ] = SZ_256K,
	/* TCP may flush its backlog when it sends, and must not do that from within a flush. */
	[SIW_IN_BACKLOG] = 0,
	[SIW_AS_OWNER] = SZ_2M,
};

int siw_stream_start(struct siw_conn *conn, const struct mpa_terms *terms)
{
	struct siw_tx *tx = &conn->tx;
	/* At the end that connects, this is the worker. */
	struct mem_cgroup *usual = set_active_memcg(tx->out.payer);
	int err = siw_reads_create(&conn->reads, terms->ord, terms->ird);

	if (terms->crc)
		conn->rx.fpdu = __vmalloc(FPDU_MAX_LEN, GFP_KERNEL_ACCOUNT);
	set_active_memcg(usual);
	if (err || (terms->crc && !conn->rx.fpdu))
		return -ENOMEM;

	tx->large_fpdus = conn->handshake->ours.large_fpdus && conn->handshake->theirs.large_fpdus;
	siw_qp_start(conn->qp, terms->ord, terms->ird);
	tx->staged = conn->qp->sq.retired;
	tx->sent = tx->staged;
	return 0;
}

void siw_stream_terminate(struct siw_conn *conn, enum term_cause cause)
{
	struct siw_device *dev = conn->dev;

	trace_loom_siw_terminate(conn, cause, true);
	if (!siw_tx_add_terminate(conn, cause, conn->rx.header, conn->rx.header_len))
		return;
	siw_count(dev, SIW_TX_FPDUS, 1);
	siw_count(dev, SIW_TERMINATES_SENT_RDMAP + TERM_LAYER(cause), 1);
	if (term_is_protection(cause))
		siw_count(dev, SIW_TERMINATES_SENT_PROTECTION, 1);
	if (cause == TERM_UNTAGGED_NO_BUFFER)
		siw_count(dev, SIW_TERMINATES_SENT_NO_BUFFER, 1);
}

static void close_with_event(struct siw_conn *conn, enum ib_event_type event)
{
	struct siw_qp *qp = conn->qp;

	/* Closing drops the connection's reference. */
	refcount_inc(&qp->refs);
	siw_conn_close(conn, 0);
	siw_qp_event(qp, event);
	siw_qp_put(qp);
}

static enum ib_event_type event_for(enum term_cause cause)
{
	if (term_is_protection(cause))
		return IB_EVENT_QP_ACCESS_ERR;
	return TERM_TYPE(cause) ? IB_EVENT_QP_REQ_ERR : IB_EVENT_QP_FATAL;
}

static void fail(struct siw_conn *conn)
{
	enum term_cause cause = conn->rx.cause;
	struct siw_rx *rx = &conn->rx;

	siw_why_terminated(conn);
	/* The READs that were answered before the fault have succeeded. */
	siw_sendq_retire(&conn->qp->sq, conn->tx.sent);
	if (rx->terminated) {
		trace_loom_siw_terminate(conn, cause, false);
		siw_count(conn->dev, SIW_TERMINATES_RECEIVED, 1);
	} else {
		/* The peer's earlier READs were good: answer those that fit one batch. */
		if (rx->header_len)
			siw_tx_add_answers(conn);
		cause = rx->cause;
		siw_stream_terminate(conn, cause);
	}
	close_with_event(conn, event_for(cause));
}

static void first_fpdu_came(struct siw_conn *conn)
{
	conn->tx.held = false;
	if (conn->state == SIW_AWAIT_RTR) {
		siw_conn_report(conn, IW_CM_EVENT_ESTABLISHED, 0);
		siw_conn_set_state(conn, SIW_STREAMING);
	}
}

/* Receives and sends until nothing moves or the budget is spent. May close the connection. */
void siw_stream_run(struct siw_conn *conn, enum siw_context context)
{
	size_t budget = budgets[context], work;
	struct siw_qp *qp = conn->qp;

	conn->running = true;
	do {
		work = 0;
		/* What came while we sent: acknowledgements, and on a local route the answer. */
		if (context == SIW_AS_OWNER)
			sk_flush_backlog(conn->sk);
		if (siw_rx_wanted(&conn->rx, conn->sk))
			siw_rx_run(conn);
		if (unlikely(conn->tx.held) && conn->rx.started)
			first_fpdu_came(conn);
		if (!conn->rx.cause && siw_tx_unretired(&conn->tx, &qp->sq))
			siw_tx_retire(conn);
		if (!conn->rx.cause && siw_tx_wanted(&conn->tx, &conn->reads, &qp->sq)) {
			if (budget)
				work = siw_tx_round(conn);
			else
				siw_conn_kick(conn);
			budget -= min(budget, work);
		}
		siw_qp_notify(qp);
	} while (work && !conn->rx.cause);
	siw_socket_cork(conn->sk, false);
	conn->running = false;

	if (unlikely(conn->rx.cause))
		fail(conn);
}

/* The worker's turn: a run, and then the deadlines and the end of the stream. */
void siw_stream_step(struct siw_conn *conn)
{
	struct siw_rx *rx = &conn->rx;
	bool late = time_after_eq(jiffies, conn->deadline);
	int ended;

	if (conn->state == SIW_STREAMING && late)
		conn->tx.held = false;
	siw_stream_run(conn, SIW_AS_OWNER);
	if (!siw_conn_streams(conn))
		return;
	if (conn->state == SIW_AWAIT_RTR && late) {
		siw_why_lost(conn, -ETIMEDOUT);
		close_with_event(conn, IB_EVENT_QP_FATAL);
		return;
	}
	if (conn->tx.held)
		siw_conn_wake_at(conn, conn->deadline);

	/* What arrived before the end is still to be delivered. */
	if (rx->phase == SIW_RX_AWAIT_BUFFER)
		return;
	ended = siw_conn_ended(conn);
	if (ended == -ESHUTDOWN && !rx->header_len && !rx->gathered) {
		siw_why_lost(conn, 0);
		siw_conn_close(conn, 0);
	} else if (ended) {
		siw_why_lost(conn, ended);
		close_with_event(conn, IB_EVENT_QP_FATAL);
	}
}

void siw_stream_disconnect(struct siw_conn *conn)
{
	lock_sock(conn->sk);
	/* What was posted before the disconnect may still be waiting for its batch. */
	if (siw_conn_streams(conn)) {
		conn->tx.held &= conn->state == SIW_AWAIT_RTR;
		siw_stream_run(conn, SIW_AS_OWNER);
	}
	siw_why(conn, LOOM_WHY_FLUSH, "was disconnected by its owner");
	siw_conn_close(conn, 0);
	release_sock(conn->sk);
}
