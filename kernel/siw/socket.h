/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_SIW_SOCKET_H
#define LOOM_SIW_SOCKET_H

#include <net/tcp.h>
#include <rdma/iw_cm.h>
#include <rdma/rdma_cm.h>

/* The callbacks that a socket had before it was ours. */
struct siw_hooks {
	void (*state_change)(struct sock *sk);
	void (*data_ready)(struct sock *sk);
	void (*write_space)(struct sock *sk);
	void (*error_report)(struct sock *sk);
};

struct siw_lock_class {
	struct lock_class_key *key;
	const char *name;
};

int siw_socket_create(struct iw_cm_id *cm_id, struct socket **sock);
void siw_socket_reclassify(struct sock *sk, struct siw_lock_class *class, bool ours);
int siw_socket_bind(struct socket *sock, struct sockaddr_storage *addr);
int siw_socket_connect(struct socket *sock, struct sockaddr_storage *addr);
int siw_socket_name(struct socket *sock, struct sockaddr_storage *addr, bool peer);
struct rdma_cm_id *siw_cm_id_owner(struct iw_cm_id *cm_id);
struct net *siw_cm_id_net(struct iw_cm_id *cm_id);
void siw_hooks_save(struct siw_hooks *hooks, const struct sock *sk);
void siw_hooks_set(struct sock *sk, const struct siw_hooks *hooks, void *owner);

/*
 * With the socket locked. MSG_MORE holds a partial segment back only until the
 * next acknowledgement; this holds it until the first send or acknowledgement
 * after the cork is drawn.
 */
static inline void siw_socket_cork(struct sock *sk, bool corked)
{
	if (corked)
		tcp_sk(sk)->nonagle |= TCP_NAGLE_CORK;
	else
		tcp_sk(sk)->nonagle &= ~TCP_NAGLE_CORK;
}

#endif
