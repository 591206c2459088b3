// SPDX-License-Identifier: GPL-2.0
/* Listeners: their sockets, and taking connections from TCP. */
#include <linux/sched/mm.h>
#include <net/ipv6.h>

#include "backlog.h"
#include "listen.h"
#include "loopback.h"
#include "worker.h"
#include "workqueue.h"

/* A burst may wait in TCP's queue; the user's backlog limits what is offered. */
#define TCP_BACKLOG	4096
#define ACCEPTS_A_TURN	64
#define RETRY_DELAY	(HZ / 50)
/* For the link's own interface, and for lo. */
#define MAX_SOCKETS	2

struct siw_listener {
	struct siw_device *dev;
	struct socket *socks[MAX_SOCKETS];
	int count;
	struct siw_hooks hooks;		/* the sockets are of one family, and had the same */
	struct delayed_work work;
	struct siw_backlog backlog;
};

static bool find_local_address(struct siw_device *dev, struct socket *sock,
			       struct sockaddr_storage *addr)
{
	if (siw_socket_name(sock, addr, false))
		return false;
	return sock->sk->sk_bound_dev_if != LOOPBACK_IFINDEX || siw_replace_loopback(dev, addr);
}

static void adopt(struct siw_listener *listener, struct socket *sock)
{
	struct siw_device *dev = listener->dev;
	struct sockaddr_storage local, remote;
	struct siw_conn *conn = NULL;

	/* It has inherited the listener's hooks. */
	siw_hooks_set(sock->sk, &listener->hooks, NULL);
	if (!READ_ONCE(dev->forced_down) && !READ_ONCE(dev->unlisted) &&
	    find_local_address(dev, sock, &local) && !siw_socket_name(sock, &remote, true))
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

static void accept_some(struct siw_listener *listener, struct socket *listening)
{
	int i, err = 0;

	for (i = 0; i < ACCEPTS_A_TURN && !err; i++) {
		struct socket *sock;

		if (reqsk_queue_empty(&inet_csk(listening->sk)->icsk_accept_queue))
			return;
		err = kernel_accept(listening, &sock, O_NONBLOCK);
		if (!err)
			adopt(listener, sock);
	}
	queue_delayed_work(siw_wq, &listener->work, err ? RETRY_DELAY : 0);
}

static void listener_work(struct work_struct *work)
{
	struct siw_listener *listener = container_of(work, struct siw_listener, work.work);
	/* Reclaim may be waiting for a storage client's work, queued behind this. */
	unsigned int flags = memalloc_noio_save();
	int i;

	for (i = 0; i < listener->count; i++)
		accept_some(listener, listener->socks[i]);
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

static bool is_wildcard(const struct sockaddr_storage *addr)
{
	if (addr->ss_family == AF_INET)
		return ipv4_is_zeronet(((const struct sockaddr_in *)addr)->sin_addr.s_addr);
	return ipv6_addr_any(&((const struct sockaddr_in6 *)addr)->sin6_addr);
}

/* Adds a socket that is confined to one interface, or to none if @ifindex is 0. */
static int open_socket(struct siw_listener *listener, struct iw_cm_id *cm_id, int ifindex)
{
	struct socket *sock;
	int err = siw_socket_create(cm_id, &sock);

	if (err)
		return err;
	sock->sk->sk_bound_dev_if = ifindex;
	err = siw_socket_bind(sock, &cm_id->local_addr) ?: kernel_listen(sock, TCP_BACKLOG);
	if (err)
		sock_release(sock);
	else
		listener->socks[listener->count++] = sock;
	/*
	 * A new link is asked to join every wildcard and loopback listener, for
	 * which another link may serve lo already. rdma_cm drops a link that fails.
	 */
	return err == -EADDRINUSE && READ_ONCE(listener->dev->unlisted) ? 0 : err;
}

/*
 * rdma_cm passes a wildcard or loopback address to every device, in every
 * namespace that it can see. A link that no request could be for opens no
 * socket, yet succeeds: a failure would undo the listen on the others too.
 */
static int open_sockets(struct siw_listener *listener, struct iw_cm_id *cm_id,
			struct net_device *netdev)
{
	bool any = is_wildcard(&cm_id->local_addr), loopback = siw_is_loopback(&cm_id->local_addr);
	bool on_lo = netdev->flags & IFF_LOOPBACK;
	struct net *net = siw_cm_id_net(cm_id);
	int err = 0;

	if (!net_eq(dev_net(netdev), net))
		return 0;
	if (!loopback || on_lo)
		err = open_socket(listener, cm_id, any ? netdev->ifindex : 0);
	if (!err && !on_lo && (any || loopback) &&
	    siw_serves_loopback(listener->dev, net, cm_id->local_addr.ss_family))
		err = open_socket(listener, cm_id, LOOPBACK_IFINDEX);
	return err;
}

static void close_sockets(struct siw_listener *listener)
{
	while (listener->count)
		sock_release(listener->socks[--listener->count]);
}

static void hook_socket(struct siw_listener *listener, struct sock *sk)
{
	struct siw_hooks hooks = listener->hooks;

	hooks.data_ready = on_connection;
	siw_hooks_set(sk, &hooks, listener);
	/* A peer may have been quicker than the hook. */
	on_connection(sk);
}

int siw_create_listen(struct iw_cm_id *cm_id, int backlog)
{
	struct siw_listener *listener = kzalloc(sizeof(*listener), GFP_KERNEL_ACCOUNT);
	struct net_device *netdev;
	int i, err;

	if (!listener)
		return -ENOMEM;
	listener->dev = to_siw_device(cm_id->device);
	netdev = ib_device_get_netdev(cm_id->device, SIW_PORT);
	err = netdev ? open_sockets(listener, cm_id, netdev) : 0;
	dev_put(netdev);
	if (err || !listener->count) {
		close_sockets(listener);
		kfree(listener);
		return err;
	}

	INIT_DELAYED_WORK(&listener->work, listener_work);
	siw_backlog_init(&listener->backlog, cm_id);
	cm_id->provider_data = listener;
	siw_hooks_save(&listener->hooks, listener->socks[0]->sk);
	for (i = 0; i < listener->count; i++)
		hook_socket(listener, listener->socks[i]->sk);
	return 0;
}

int siw_destroy_listen(struct iw_cm_id *cm_id)
{
	struct siw_listener *listener = cm_id->provider_data;
	int i;

	if (!listener)
		return 0;
	/* After this no callback queues the work, so one cancel is final... */
	for (i = 0; i < listener->count; i++)
		siw_hooks_set(listener->socks[i]->sk, &listener->hooks, NULL);
	cancel_delayed_work_sync(&listener->work);
	close_sockets(listener);

	/* ...and no connection joins the backlog, which is the only way to our cm_id. */
	siw_backlog_clear(&listener->backlog);
	kfree(listener);
	return 0;
}
