// SPDX-License-Identifier: GPL-2.0
/* Making, naming and releasing our TCP sockets. */
#include <net/ip.h>
#include <net/ipv6.h>

#include "siw.h"
#include "socket.h"

/*
 * iw_cm does not say in which namespace an id was made, and the caller's is
 * no guide: rdma_cm also listens on behalf of others when a device appears.
 * But rdma_cm is iw_cm's only user, and gives its own id as the context.
 */
struct rdma_cm_id *siw_cm_id_owner(struct iw_cm_id *cm_id)
{
	WARN_ON_ONCE(rdma_iw_cm_id(cm_id->context) != cm_id);
	return cm_id->context;
}

struct net *siw_cm_id_net(struct iw_cm_id *cm_id)
{
	return siw_cm_id_owner(cm_id)->route.addr.dev_addr.net;
}

/* It is not marked as the kernel's, so that it holds its namespace while it lingers. */
int siw_socket_create(struct iw_cm_id *cm_id, struct socket **sock)
{
	int family = cm_id->local_addr.ss_family;
	int err;

	if (family != AF_INET && family != AF_INET6)
		return -EAFNOSUPPORT;
	err = __sock_create(siw_cm_id_net(cm_id), family, SOCK_STREAM, IPPROTO_TCP, sock, 0);
	if (err)
		return err;

	/* An accepted socket inherits all this from its listener. */
	sock_set_reuseaddr((*sock)->sk);
	tcp_sock_set_nodelay((*sock)->sk);
	(*sock)->sk->sk_ipv6only = family == AF_INET6 && cm_id->afonly;
	if (cm_id->tos_set) {
		ip_sock_set_tos((*sock)->sk, cm_id->tos);
		if (IS_ENABLED(CONFIG_IPV6) && family == AF_INET6)
			inet6_sk((*sock)->sk)->tclass = cm_id->tos & ~INET_ECN_MASK;
	}
	return 0;
}

static int addr_len(struct sockaddr_storage *addr)
{
	return addr->ss_family == AF_INET6 ? sizeof(struct sockaddr_in6) :
					     sizeof(struct sockaddr_in);
}

int siw_socket_bind(struct socket *sock, struct sockaddr_storage *addr)
{
	return kernel_bind(sock, siw_sockaddr(addr), addr_len(addr));
}

/* Only begins. AF_UNSPEC drops a connection, so that the socket can make another. */
int siw_socket_connect(struct socket *sock, struct sockaddr_storage *addr)
{
	int err = kernel_connect(sock, siw_sockaddr(addr), addr_len(addr), O_NONBLOCK);

	return err == -EINPROGRESS ? 0 : err;
}

int siw_socket_name(struct socket *sock, struct sockaddr_storage *addr, bool peer)
{
	struct sockaddr_in6 *six = (struct sockaddr_in6 *)addr;
	int len = peer ? kernel_getpeername(sock, (struct sockaddr *)addr) :
			 kernel_getsockname(sock, (struct sockaddr *)addr);

	if (len < 0)
		return len;
	/* rdma_cm finds no device for an IPv4 address in IPv6 form. */
	if (addr->ss_family == AF_INET6 && ipv6_addr_v4mapped(&six->sin6_addr)) {
		struct sockaddr_in four = {
			.sin_family = AF_INET,
			.sin_port = six->sin6_port,
			.sin_addr.s_addr = six->sin6_addr.s6_addr32[3],
		};

		memset(addr, 0, sizeof(*addr));
		memcpy(addr, &four, sizeof(four));
	}
	return 0;
}

void siw_hooks_save(struct siw_hooks *hooks, const struct sock *sk)
{
	hooks->state_change = sk->sk_state_change;
	hooks->data_ready = sk->sk_data_ready;
	hooks->write_space = sk->sk_write_space;
	hooks->error_report = sk->sk_error_report;
}

void siw_hooks_set(struct sock *sk, const struct siw_hooks *hooks, void *owner)
{
	write_lock_bh(&sk->sk_callback_lock);
	sk->sk_user_data = owner;
	WRITE_ONCE(sk->sk_state_change, hooks->state_change);
	WRITE_ONCE(sk->sk_data_ready, hooks->data_ready);
	WRITE_ONCE(sk->sk_write_space, hooks->write_space);
	WRITE_ONCE(sk->sk_error_report, hooks->error_report);
	write_unlock_bh(&sk->sk_callback_lock);
}

/*
 * A program's socket is locked around page faults, and ours under the locks of
 * storage clients, so lockdep must not take one for the other. A closed socket
 * can outlive this module, so it gets its old class back.
 */
void siw_socket_reclassify(struct sock *sk, struct siw_lock_class *class, bool ours)
{
#ifdef CONFIG_DEBUG_LOCK_ALLOC
	static struct lock_class_key key;

	if (ours) {
		class->key = sk->sk_lock.dep_map.key;
		class->name = sk->sk_lock.dep_map.name;
		lockdep_init_map(&sk->sk_lock.dep_map, "sk_lock-loom_siw", &key, 0);
	} else {
		lockdep_init_map(&sk->sk_lock.dep_map, class->name, class->key, 0);
	}
#endif
}
