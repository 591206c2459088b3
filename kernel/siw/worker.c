// SPDX-License-Identifier: GPL-2.0
/* What drives a connection from its first byte to its last: TCP's callbacks and a work item. */
#include <linux/sched/mm.h>

#include "backlog.h"
#include "batch.h"
#include "handshake.h"
#include "stream.h"
#include "worker.h"

static void alarm_rang(struct timer_list *timer)
{
	siw_conn_kick(container_of(timer, struct siw_conn, alarm));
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
	if (conn->state == SIW_CLOSING) {
		siw_backlog_leave(conn);
		linger(conn);
	}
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
 * siw_worker_start().
 */
struct siw_conn *siw_worker_adopt(struct siw_device *dev, struct socket *sock,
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
	siw_batch_init(&conn->batch);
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
void siw_worker_start(struct siw_conn *conn)
{
	/* The worker frees the connection, but not before it has had the lock. */
	struct sock *sk = siw_conn_get(conn)->sk;

	siw_conn_kick(conn);
	release_sock(sk);
	siw_conn_put(conn);
}
