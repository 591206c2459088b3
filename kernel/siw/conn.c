// SPDX-License-Identifier: GPL-2.0
/* What every layer needs of a connection: its state, its socket, and its QP and iw_cm id. */
#include <linux/memcontrol.h>

#include "conn.h"
#include "trace.h"
#include "why.h"
#include "workqueue.h"

void siw_conn_put(struct siw_conn *conn)
{
	if (!refcount_dec_and_test(&conn->refs))
		return;
	/* Nobody of ours can take the socket lock any more. */
	siw_socket_reclassify(conn->sk, &conn->lock_class, false);
	sock_put(conn->sk);
	mem_cgroup_put(conn->tx.out.payer);
	kfree(conn->handshake);
	siw_reads_destroy(&conn->reads);
	kfree(conn);
}

/* From any context in which the connection is known to have another reference. */
void siw_conn_kick(struct siw_conn *conn)
{
	refcount_inc(&conn->refs);
	if (!queue_work(siw_wq, &conn->work))
		refcount_dec(&conn->refs);
}

/* The worker runs then, or sooner; each time it asks again for what it still needs. */
void siw_conn_wake_at(struct siw_conn *conn, unsigned long when)
{
	timer_reduce(&conn->alarm, when);
}

void siw_conn_set_state(struct siw_conn *conn, enum siw_conn_state state)
{
	trace_loom_siw_conn_state(conn, state);
	conn->state = state;
}

/* iw_cm names a QP by its number alone, which anyone can guess. */
static bool may_connect(struct iw_cm_id *cm_id, struct siw_qp *qp)
{
	if (qp->user ? uid_eq(qp->owner, current_euid()) : siw_cm_id_owner(cm_id)->qp == &qp->ibqp)
		return true;
	return capable(CAP_NET_ADMIN);
}

/* In the task that connects or accepts, whose cgroup pays for the connection's buffers. */
int siw_conn_attach_qp(struct siw_conn *conn, struct iw_cm_id *cm_id, u32 qp_num)
{
	struct siw_qp *qp = siw_qp_find(conn->dev, qp_num);
	int err;

	if (!qp)
		return -EINVAL;
	err = may_connect(cm_id, qp) ? siw_qp_attach(qp, conn) : -EPERM;
	if (err) {
		siw_qp_put(qp);
		return err;
	}
	conn->qp = qp;
	if (qp->user)
		conn->tx.out.payer = get_mem_cgroup_from_mm(current->mm);
	return 0;
}

/* From here on iw_cm is owed an event, and the operation must not fail. */
void siw_conn_attach_cm_id(struct siw_conn *conn, struct iw_cm_id *cm_id)
{
	cm_id->add_ref(cm_id);
	conn->cm_id = cm_id;
}

/* 0 while more may come, -ESHUTDOWN after an orderly end, or what went wrong. */
int siw_conn_ended(struct siw_conn *conn)
{
	struct sock *sk = conn->sk;

	/* EPIPE is a reset that came after the peer's FIN. */
	if (!conn->error && sk->sk_err)
		conn->error = -sk->sk_err;
	if (conn->error)
		return conn->error == -EPIPE ? -ESHUTDOWN : conn->error;
	return sk->sk_shutdown & RCV_SHUTDOWN ? -ESHUTDOWN : 0;
}

/* Gives TCP what it will take of the outbox, and sees to it that the rest follows. */
int siw_conn_push(struct siw_conn *conn, bool more)
{
	struct siw_outbox *out = &conn->tx.out;
	struct sock *sk = conn->sk;
	int sent = 0;

	if (!out->bytes || conn->error)
		return 0;
	siw_socket_cork(sk, false);
	if (sk_stream_memory_free(sk))
		sent = siw_outbox_send(out, sk, more);
	/* If the next send has to wait for room, what is held back may be what takes it up. */
	if (more && sk_stream_memory_free(sk))
		siw_socket_cork(sk, true);
	if (unlikely(sent < 0)) {
		conn->error = sent;
		siw_conn_kick(conn);
		return 0;
	}
	if (sent)
		siw_count(conn->dev, SIW_TX_BYTES, sent);
	if (out->bytes) {
		set_bit(SOCK_NOSPACE, &sk->sk_socket->flags);
		/* If an allocation failed, no callback need come. */
		if (sk_stream_memory_free(sk))
			siw_conn_wake_at(conn, jiffies + 1);
	}
	return sent;
}

/* Only the private data of a reply can make this fail: iw_cm has set the events aside. */
int siw_conn_report(struct siw_conn *conn, enum iw_cm_event_type type, int status)
{
	struct iw_cm_id *cm_id = conn->cm_id;
	struct iw_cm_event event = {
		.event = type,
		.status = status,
		.local_addr = cm_id->local_addr,
		.remote_addr = cm_id->remote_addr,
	};

	/* rdma_cm reports ird as the initiator depth, and ord as the responder resources. */
	if (conn->qp) {
		event.ird = conn->qp->ord;
		event.ord = conn->qp->ird;
	}
	if (type == IW_CM_EVENT_CONNECT_REPLY && (!status || status == -ECONNREFUSED)) {
		event.private_data = (void *)conn->handshake->theirs.private_data;
		event.private_data_len = conn->handshake->theirs.private_len;
	}
	return cm_id->event_handler(cm_id, &event);
}

/* Gives iw_cm the events that it waits for in @state. */
static void release_cm_id(struct siw_conn *conn, enum siw_conn_state state, int status)
{
	if (state <= SIW_AWAIT_REPLY) {
		if (siw_conn_report(conn, IW_CM_EVENT_CONNECT_REPLY, status ?: -ECONNABORTED))
			siw_conn_report(conn, IW_CM_EVENT_CONNECT_REPLY, -ENOMEM);
	} else {
		/* After an accept it knows no way to the end but through ESTABLISHED. */
		if (state == SIW_AWAIT_RTR)
			siw_conn_report(conn, IW_CM_EVENT_ESTABLISHED, 0);
		siw_conn_report(conn, IW_CM_EVENT_CLOSE, 0);
	}
	conn->cm_id->rem_ref(conn->cm_id);
	conn->cm_id = NULL;
}

/*
 * Ends the connection for its users at once; the worker then winds up the
 * socket. @status is the outcome of a connect that has not had one. Never sleeps.
 */
void siw_conn_close(struct siw_conn *conn, int status)
{
	enum siw_conn_state state = conn->state;
	struct siw_qp *qp = conn->qp;

	if (state >= SIW_CLOSING)
		return;
	siw_conn_set_state(conn, SIW_CLOSING);
	siw_count(conn->dev, state == SIW_STREAMING ? SIW_CONNECTIONS_CLOSED :
						      SIW_HANDSHAKES_FAILED, 1);
	/* Only a peer that a user has accepted may keep us waiting. */
	conn->deadline = jiffies;
	if (state >= SIW_AWAIT_RTR)
		conn->deadline +=
			msecs_to_jiffies(siw_setting(conn->dev, SIW_SET_HANDSHAKE_TIMEOUT_MS));

	conn->qp = NULL;
	if (qp)
		siw_qp_detach(qp);
	if (conn->cm_id)
		release_cm_id(conn, state, status);
	if (qp)
		siw_qp_put(qp);
	siw_conn_kick(conn);
}

/* Ends one QP's connection, or all, without waiting for any peer. */
void siw_conn_drop_all(struct siw_device *dev, u32 qp_num, bool reset)
{
	struct siw_conn *conn;
	unsigned long id;

	for (id = 0; (conn = siw_conn_find(dev, &id, true)); id++) {
		lock_sock(conn->sk);
		if (qp_num == SIW_ALL_QPS || (conn->qp && conn->qp->ibqp.qp_num == qp_num)) {
			if (qp_num == SIW_ALL_QPS)
				siw_why(conn, LOOM_WHY_CABLE, "is on a link that has gone down");
			else
				siw_why(conn, LOOM_WHY_FAULT, "was cut by an injected fault");
			if (reset && siw_conn_streams(conn))
				siw_qp_event(conn->qp, IB_EVENT_QP_FATAL);
			siw_conn_close(conn, -ECONNRESET);
			conn->reset |= reset;
			conn->deadline = jiffies;
			siw_conn_kick(conn);
		}
		release_sock(conn->sk);
		siw_conn_put(conn);
		cond_resched();
	}
}

/* Returns, with a reference, the connection that has number *@id or, if asked, the next one. */
struct siw_conn *siw_conn_find(struct siw_device *dev, unsigned long *id, bool or_next)
{
	struct siw_conn *conn;

	xa_lock(&dev->conns);
	conn = xa_find(&dev->conns, id, or_next ? ULONG_MAX : *id, XA_PRESENT);
	if (conn)
		siw_conn_get(conn);
	xa_unlock(&dev->conns);
	return conn;
}

/* Returns the QP's connection with a reference, or NULL. */
struct siw_conn *siw_conn_of(struct siw_qp *qp)
{
	struct siw_conn *conn;
	unsigned long flags;

	spin_lock_irqsave(&qp->lock, flags);
	conn = qp->conn ? siw_conn_get(qp->conn) : NULL;
	spin_unlock_irqrestore(&qp->lock, flags);
	return conn;
}
