// SPDX-License-Identifier: GPL-2.0
/* Listeners: their sockets, and taking connections from TCP. */
#include <linux/sched/mm.h>
#include <net/ipv6.h>

#include "backlog.h"
#include "listen.h"
#include "worker.h"
#include "workqueue.h"

/* A burst may wait in TCP's queue; the user's backlog limits what is offered. */
#define TCP_BACKLOG	4096
#define ACCEPTS_A_TURN	64
#define RETRY_DELAY	(HZ / 50)

struct siw_listener {
	struct siw_device *dev;
	struct socket *sock;
	struct siw_hooks hooks;
	struct delayed_work work;
	struct siw_backlog backlog;
};

static void adopt(struct siw_listener *listener, struct socket *sock)
{
	struct siw_device *dev = listener->dev;
	struct sockaddr_storage local, remote;
	struct siw_conn *conn = NULL;

	/* It has inherited the listener's hooks. */
	siw_hooks_set(sock->sk, &listener->hooks, NULL);
	if (!READ_ONCE(dev->forced_down) && !READ_ONCE(dev->leaving) &&
	    !siw_socket_name(sock, &local, false) && !siw_socket_name(sock, &remote, true))
		conn = siw_worker_adopt(dev, sock, SIW_AWAIT_REQUEST);
	if (!conn) {
		siw_count(dev, SIW_HANDSHAKES_FAILED, 1);
		sock_release(sock);
		return;
	}
	conn->handshake->local = local;
	conn->handshake->remote = remote;
	siw_backlog_add(&listener->backlog, conn);
	siw_worker_start(conn);
}

static void accept_some(struct siw_listener *listener)
{
	int i, err = 0;

	for (i = 0; i < ACCEPTS_A_TURN && !err; i++) {
		struct socket *sock;

		if (reqsk_queue_empty(&inet_csk(listener->sock->sk)->icsk_accept_queue))
			return;
		err = kernel_accept(listener->sock, &sock, O_NONBLOCK);
		if (!err)
			adopt(listener, sock);
	}
	queue_delayed_work(siw_wq, &listener->work, err ? RETRY_DELAY : 0);
}

static void listener_work(struct work_struct *work)
{
	/* Reclaim may be waiting for a storage client's work, queued behind this. */
	unsigned int flags = memalloc_noio_save();

	accept_some(container_of(work, struct siw_listener, work.work));
	memalloc_noio_restore(flags);
}

/* Sockets that wait to be accepted have this hook too, and their listener's pointer. */
static void on_connection(struct sock *sk)
{
	struct siw_listener *listener;

	read_lock_bh(&sk->sk_callback_lock);
	listener = sk->sk_user_data;
	if (listener && sk->sk_state == TCP_LISTEN)
		queue_delayed_work(siw_wq, &listener->work, 0);
	read_unlock_bh(&sk->sk_callback_lock);
}

/*
 * rdma_cm passes a wildcard or loopback address to every device, in every
 * namespace that it can see. Returns the interface to which this device's
 * socket is confined, 0 for none, or -ENODEV if no request could be for it.
 */
static int listening_interface(struct iw_cm_id *cm_id)
{
	const struct sockaddr_in6 *six = (const struct sockaddr_in6 *)&cm_id->local_addr;
	const struct sockaddr_in *four = (const struct sockaddr_in *)&cm_id->local_addr;
	struct net_device *netdev = ib_device_get_netdev(cm_id->device, SIW_PORT);
	bool is_four = cm_id->local_addr.ss_family == AF_INET;
	bool any = is_four ? ipv4_is_zeronet(four->sin_addr.s_addr) :
			     ipv6_addr_any(&six->sin6_addr);
	bool loopback = is_four ? ipv4_is_loopback(four->sin_addr.s_addr) :
				  ipv6_addr_loopback(&six->sin6_addr);
	int index = -ENODEV;

	if (netdev && net_eq(dev_net(netdev), siw_cm_id_net(cm_id)) &&
	    (!loopback || (netdev->flags & IFF_LOOPBACK)))
		index = any ? netdev->ifindex : 0;
	dev_put(netdev);
	return index;
}

int siw_create_listen(struct iw_cm_id *cm_id, int backlog)
{
	int index = listening_interface(cm_id), err;
	struct siw_listener *listener;
	struct siw_hooks hooks;
	struct socket *sock;

	/* A failure would undo the listen on the other devices too. */
	if (index < 0)
		return 0;
	listener = kzalloc(sizeof(*listener), GFP_KERNEL_ACCOUNT);
	if (!listener)
		return -ENOMEM;
	err = siw_socket_create(cm_id, &sock);
	if (err)
		goto free_listener;
	sock->sk->sk_bound_dev_if = index;
	err = siw_socket_bind(sock, &cm_id->local_addr) ?: kernel_listen(sock, TCP_BACKLOG);
	if (err)
		goto release;

	listener->dev = to_siw_device(cm_id->device);
	listener->sock = sock;
	INIT_DELAYED_WORK(&listener->work, listener_work);
	siw_backlog_init(&listener->backlog, cm_id);
	cm_id->provider_data = listener;

	siw_hooks_save(&listener->hooks, sock->sk);
	hooks = listener->hooks;
	hooks.data_ready = on_connection;
	siw_hooks_set(sock->sk, &hooks, listener);
	/* A peer may have been quicker than the hook. */
	on_connection(sock->sk);
	return 0;

release:
	sock_release(sock);
free_listener:
	kfree(listener);
	return err;
}

int siw_destroy_listen(struct iw_cm_id *cm_id)
{
	struct siw_listener *listener = cm_id->provider_data;

	if (!listener)
		return 0;
	/* After this no callback queues the work, so one cancel is final... */
	siw_hooks_set(listener->sock->sk, &listener->hooks, NULL);
	cancel_delayed_work_sync(&listener->work);
	sock_release(listener->sock);

	/* ...and no connection joins the backlog, which is the only way to our cm_id. */
	siw_backlog_clear(&listener->backlog);
	kfree(listener);
	return 0;
}
