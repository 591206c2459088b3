// SPDX-License-Identifier: GPL-2.0
/* A connection's life: its socket's callbacks, its worker, what iw_cm hears, and its end. */
#include <linux/sched/mm.h>

#include "conn.h"
#include "trace.h"

void siw_conn_put(struct siw_conn *conn)
{
	if (!refcount_dec_and_test(&conn->refs))
		return;
	/* Nobody of ours can take the socket lock any more. */
	siw_socket_reclassify(conn->sk, &conn->lock_class, false);
	sock_put(conn->sk);
	kfree(conn->handshake);
	kfree(conn->tx.questions);
	kfree(conn->tx.answers);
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

static void alarm_rang(struct timer_list *timer)
{
	siw_conn_kick(container_of(timer, struct siw_conn, alarm));
}

void siw_conn_set_state(struct siw_conn *conn, enum siw_conn_state state)
{
	trace_loom_siw_conn_state(conn, state);
	conn->state = state;
}

/* TCP calls these with the socket locked, so they end when the hooks are put back. */
static void on_change(struct sock *sk)
{
	siw_conn_kick(sk->sk_user_data);
}

static void on_data(struct sock *sk)
{
	struct siw_conn *conn = sk->sk_user_data;

	if (unlikely(!siw_conn_streams(conn)))
		siw_conn_kick(conn);
	else if (!conn->running)
		siw_stream_run(conn, sock_owned_by_user_nocheck(sk) ? SIW_IN_BACKLOG :
								      SIW_IN_SOFTIRQ);
}

static void on_space(struct sock *sk)
{
	struct siw_conn *conn = sk->sk_user_data;

	if (!conn->running && sk_stream_is_writeable(sk)) {
		clear_bit(SOCK_NOSPACE, &sk->sk_socket->flags);
		siw_conn_kick(conn);
	}
}

static const struct siw_hooks conn_hooks = {
	.state_change = on_change,
	.data_ready = on_data,
	.write_space = on_space,
	.error_report = on_change,
};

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
	if (sk_stream_memory_free(sk))
		sent = siw_outbox_send(out, sk, more);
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
	if (state == SIW_AWAIT_REQUEST)
		siw_listener_leave(conn);

	conn->qp = NULL;
	if (qp)
		siw_qp_detach(qp);
	if (conn->cm_id)
		release_cm_id(conn, state, status);
	if (qp)
		siw_qp_put(qp);
	siw_conn_kick(conn);
}

void siw_conn_disconnect(struct siw_conn *conn)
{
	lock_sock(conn->sk);
	/* What was posted before the disconnect may still be waiting for its batch. */
	if (siw_conn_streams(conn)) {
		conn->tx.held &= conn->state == SIW_AWAIT_RTR;
		siw_stream_run(conn, SIW_AS_OWNER);
	}
	siw_conn_close(conn, 0);
	release_sock(conn->sk);
}

/* Ends one QP's connection, or all, without waiting for any peer. */
void siw_conn_drop_all(struct siw_device *dev, u32 qp_num, bool reset)
{
	struct siw_conn *conn;
	unsigned long id;

	for (id = 0; (conn = siw_conn_find(dev, &id, true)); id++) {
		lock_sock(conn->sk);
		if (qp_num == SIW_ALL_QPS || (conn->qp && conn->qp->ibqp.qp_num == qp_num)) {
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

static int discard(read_descriptor_t *desc, struct sk_buff *skb, unsigned int offset, size_t len)
{
	return len;
}

/* Nobody's quota covers a connection that has left its QP, so the link has one. */
static bool may_linger(struct siw_conn *conn)
{
	struct siw_device *dev = conn->dev;

	if (conn->lingering)
		return true;
	conn->lingering = true;
	return atomic_inc_return(&dev->lingering) <= siw_setting(dev, SIW_SET_MAX_CLOSING);
}

/*
 * Closing a socket that has input, or gets more, resets it, and that would lose
 * the last messages and the TERMINATE. So send FIN and wait for the peer's.
 */
static void linger(struct siw_conn *conn)
{
	read_descriptor_t desc = { .count = 1 };
	bool sent_all;
	int ended;

	kvfree(conn->rx.fpdu);
	conn->rx.fpdu = NULL;
	if (!conn->reset)
		siw_conn_push(conn, false);
	tcp_read_sock(conn->sk, &desc, discard);
	ended = siw_conn_ended(conn);
	sent_all = !conn->tx.out.bytes;
	if (conn->error || (ended && sent_all) || time_after_eq(jiffies, conn->deadline) ||
	    !may_linger(conn)) {
		if (conn->lingering)
			atomic_dec(&conn->dev->lingering);
		siw_conn_set_state(conn, SIW_CLOSED);
		return;
	}
	siw_conn_wake_at(conn, conn->deadline);
	if (sent_all && !conn->shut) {
		conn->shut = true;
		release_sock(conn->sk);
		kernel_sock_shutdown(conn->sock, SHUT_WR);
		lock_sock(conn->sk);
	}
}

/* Called with the socket locked, and unlocks it. */
static void release_socket(struct siw_conn *conn)
{
	struct siw_device *dev = conn->dev;

	/* After this TCP calls nothing of ours, and in SIW_CLOSED nobody sets a timer... */
	siw_hooks_set(conn->sk, &conn->hooks, NULL);
	release_sock(conn->sk);
	/* ...so one cancel is final. Work that is still queued has its own reference. */
	timer_delete_sync(&conn->alarm);
	hrtimer_cancel(&conn->batch.timer);

	siw_outbox_free(&conn->tx.out);
	if (conn->reset)
		sock_no_linger(conn->sk);
	sock_release(conn->sock);

	/* The device may be freed as soon as it has no connections. */
	xa_lock(&dev->conns);
	__xa_erase(&dev->conns, conn->id);
	xa_unlock(&dev->conns);
	/* The waiter that misses the wake-up sees the table empty. */
	smp_mb();
	wake_up_var(&dev->conns);
	siw_conn_put(conn);
}

static void conn_work(struct work_struct *work)
{
	struct siw_conn *conn = container_of(work, struct siw_conn, work);
	/* Storage clients wait for this worker in order to free memory. */
	unsigned int flags = memalloc_noio_save();

	lock_sock(conn->sk);
	if (conn->state == SIW_CLOSED) {
		release_sock(conn->sk);
		goto out;
	}
	if (conn->state < SIW_AWAIT_RTR)
		siw_handshake_step(conn);
	if (siw_conn_streams(conn))
		siw_stream_step(conn);
	if (conn->state == SIW_CLOSING)
		linger(conn);
	if (conn->state == SIW_CLOSED)
		release_socket(conn);
	else
		release_sock(conn->sk);
out:
	memalloc_noio_restore(flags);
	siw_conn_put(conn);
}

/*
 * Takes over @sock, which has its usual hooks, unless it fails. The connection
 * comes with its socket locked, since others can find it: set it up, then call
 * siw_conn_start().
 */
struct siw_conn *siw_conn_create(struct siw_device *dev, struct socket *sock,
				 enum siw_conn_state state)
{
	struct siw_conn *conn = kzalloc(sizeof(*conn), GFP_KERNEL_ACCOUNT);
	struct sock *sk = sock->sk;

	if (!conn)
		return NULL;
	conn->handshake = kzalloc(sizeof(*conn->handshake), GFP_KERNEL_ACCOUNT);
	if (!conn->handshake ||
	    xa_alloc_cyclic(&dev->conns, &conn->id, NULL, xa_limit_31b, &dev->next_conn,
			    GFP_KERNEL) < 0) {
		kfree(conn->handshake);
		kfree(conn);
		return NULL;
	}
	conn->dev = dev;
	conn->sock = sock;
	conn->sk = sk;
	sock_hold(sk);
	conn->state = state;
	conn->deadline = jiffies + msecs_to_jiffies(siw_setting(dev, SIW_SET_HANDSHAKE_TIMEOUT_MS));
	refcount_set(&conn->refs, 1);
	INIT_WORK(&conn->work, conn_work);
	timer_setup(&conn->alarm, alarm_rang, 0);
	siw_stream_init(conn);
	siw_socket_reclassify(sk, &conn->lock_class, true);

	lock_sock(sk);
	/* We also send from softirqs. */
	sk->sk_allocation = GFP_ATOMIC;
	sk->sk_use_task_frag = false;
	siw_hooks_save(&conn->hooks, sk);
	siw_hooks_set(sk, &conn_hooks, conn);
	xa_store(&dev->conns, conn->id, conn, GFP_NOWAIT);
	return conn;
}

/* Unlocks the socket. From then on the connection may be gone. */
void siw_conn_start(struct siw_conn *conn)
{
	/* The worker frees the connection, but not before it has had the lock. */
	struct sock *sk = siw_conn_get(conn)->sk;

	siw_conn_kick(conn);
	release_sock(sk);
	siw_conn_put(conn);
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
