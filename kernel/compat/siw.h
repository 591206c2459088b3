/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_COMPAT_SIW_H
#define LOOM_COMPAT_SIW_H

#include <net/tcp.h>

#include "driver.h"

#ifndef LOOM_HAVE_IB_DEVICE_GET_NETDEV
/* The core has this, but keeps it to itself. */
static inline struct net_device *siw_get_netdev(struct ib_device *ibdev, u32 port)
{
	struct ib_port_data *data = &ibdev->port_data[port];
	struct net_device *netdev;
	unsigned long flags;

	spin_lock_irqsave(&data->netdev_lock, flags);
	netdev = rcu_dereference_protected(data->netdev, lockdep_is_held(&data->netdev_lock));
	dev_hold(netdev);
	spin_unlock_irqrestore(&data->netdev_lock, flags);
	return netdev;
}

#define ib_device_get_netdev siw_get_netdev
#endif

/*
 * An older rdma_cm finds an iWARP port by a GID that is its MAC address and then zeros.
 * No header shows which kind this is, but a newer one does not mind the second GID.
 */
#if LOOM_KERNEL_FROM(6, 6)
#define SIW_GIDS 1
#else
#define SIW_GIDS 2
#endif

/* A newer core reports port events itself, unless the driver has an operation for that. */
#ifdef LOOM_HAVE_REPORT_PORT_EVENT
static inline void siw_leave_port_event(struct ib_device *ibdev, struct net_device *netdev,
					unsigned long event)
{
}

#define siw_claim_port_events(ibdev) ((ibdev)->ops.report_port_event = siw_leave_port_event)
#else
#define siw_claim_port_events(ibdev) ((void)(ibdev))
#endif

#ifdef LOOM_HAVE_IB_MARK_NAME_ASSIGNED_BY_USER
#define siw_mark_named_by_user(ibdev) ib_mark_name_assigned_by_user(ibdev)
#else
#define siw_mark_named_by_user(ibdev) ((void)(ibdev))
#endif

#ifdef LOOM_HAVE_SOCKADDR_UNSIZED
#define siw_sockaddr(addr) ((struct sockaddr_unsized *)(addr))
#else
#define siw_sockaddr(addr) ((struct sockaddr *)(addr))
#endif

#ifndef MSG_NO_SHARED_FRAGS
#define MSG_NO_SHARED_FRAGS 0
#endif

/* Gives TCP references to bytes that will not change. The socket is locked. */
static inline int siw_tcp_send_pages(struct sock *sk, const struct bio_vec *pieces,
				     unsigned int count, size_t bytes, int flags)
{
#ifndef LOOM_HAVE_TCP_SENDPAGE_LOCKED
	struct msghdr msg = { .msg_flags = flags | MSG_SPLICE_PAGES | MSG_NO_SHARED_FRAGS };

	iov_iter_bvec(&msg.msg_iter, ITER_SOURCE, pieces, count, bytes);
	return tcp_sendmsg_locked(sk, &msg, bytes);
#else
	struct msghdr msg = { .msg_flags = flags };
	int sent = 0;

	/* Here sendpage would copy through kmap(), which a softirq may not call. */
	if (!(sk->sk_route_caps & NETIF_F_SG)) {
		iov_iter_bvec(&msg.msg_iter, ITER_SOURCE, pieces, count, bytes);
		return tcp_sendmsg_locked(sk, &msg, bytes);
	}
	for (; sent < bytes; pieces++) {
		int more = sent + pieces->bv_len < bytes ? MSG_MORE | MSG_SENDPAGE_NOTLAST : 0;
		int ret;

		if (!pieces->bv_len)
			continue;
		ret = tcp_sendpage_locked(sk, pieces->bv_page, pieces->bv_offset, pieces->bv_len,
					  flags | more | MSG_NO_SHARED_FRAGS);
		if (ret < 0)
			return sent ?: ret;
		sent += ret;
		if (ret < pieces->bv_len)
			break;
	}
	return sent;
#endif
}

#endif
