// SPDX-License-Identifier: GPL-2.0
/*
 * Loopback addresses where no link is on lo. One link then serves them, and
 * reports each request under an address of its own interface: by that address
 * rdma_cm decides which device a request belongs to.
 */
#include <linux/inetdevice.h>
#include <net/addrconf.h>

#include "loopback.h"

bool siw_is_loopback(const struct sockaddr_storage *addr)
{
	if (addr->ss_family == AF_INET)
		return ipv4_is_loopback(((const struct sockaddr_in *)addr)->sin_addr.s_addr);
	return ipv6_addr_loopback(&((const struct sockaddr_in6 *)addr)->sin6_addr);
}

static bool find_ipv4(struct net_device *netdev, struct sockaddr_in *addr)
{
	struct in_device *four = __in_dev_get_rcu(netdev);
	const struct in_ifaddr *first = four ? rcu_dereference(four->ifa_list) : NULL;

	if (first)
		addr->sin_addr.s_addr = first->ifa_local;
	return first;
}

static bool find_ipv6(struct net_device *netdev, struct sockaddr_in6 *addr)
{
	struct inet6_dev *six = __in6_dev_get(netdev);
	struct inet6_ifaddr *one;

	if (!six)
		return false;
	list_for_each_entry_rcu(one, &six->addr_list, if_list) {
		if (READ_ONCE(one->flags) & IFA_F_TENTATIVE)
			continue;
		addr->sin6_addr = one->addr;
		addr->sin6_scope_id = one->scope == IFA_LINK ? netdev->ifindex : 0;
		return true;
	}
	return false;
}

/* Puts an address of the interface in @addr, whose family and port stay. Under RCU. */
static bool find_address(struct net_device *netdev, struct sockaddr_storage *addr)
{
	return addr->ss_family == AF_INET ? find_ipv4(netdev, (struct sockaddr_in *)addr) :
					    find_ipv6(netdev, (struct sockaddr_in6 *)addr);
}

/* It is the link on the first interface that has an address of the family, and lo comes first. */
bool siw_serves_loopback(struct siw_device *dev, struct net *net, int family)
{
	struct sockaddr_storage addr = { .ss_family = family };
	struct ib_device *first = NULL;
	struct net_device *netdev;

	rcu_read_lock();
	for_each_netdev_rcu(net, netdev) {
		if (find_address(netdev, &addr))
			first = ib_device_get_by_netdev(netdev, RDMA_DRIVER_SIW);
		if (first)
			break;
	}
	rcu_read_unlock();
	if (first)
		ib_device_put(first);
	return first == &dev->ibdev;
}

/* @addr is any address of lo. Returns false if the link has none to put in its place. */
bool siw_replace_loopback(struct siw_device *dev, struct sockaddr_storage *addr)
{
	struct net_device *netdev = ib_device_get_netdev(&dev->ibdev, SIW_PORT);
	bool found;

	rcu_read_lock();
	found = netdev && (netdev->flags & IFF_LOOPBACK || find_address(netdev, addr));
	rcu_read_unlock();
	dev_put(netdev);
	return found;
}
