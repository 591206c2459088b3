// SPDX-License-Identifier: GPL-2.0
/* iw_cm's connect, accept and reject. */
#include <linux/sched/mm.h>

#include "connect.h"
#include "handshake.h"
#include "worker.h"

static int check_param(const struct iw_cm_conn_param *param)
{
	if (param->private_data_len > SIW_MAX_PRIVATE || param->ord > SIW_MAX_READS ||
	    param->ird > SIW_MAX_READS || (param->private_data_len && !param->private_data))
		return -EINVAL;
	return 0;
}

static int dial_from(struct iw_cm_id *cm_id, struct sockaddr_storage *local, struct socket **sock)
{
	int err = siw_socket_create(cm_id, sock);

	if (err)
		return err;
	/* The port mapper may have chosen another remote port. Ours is never mapped. */
	err = siw_socket_bind(*sock, local) ?: siw_socket_connect(*sock, &cm_id->m_remote_addr);
	if (err)
		sock_release(*sock);
	return err;
}

static int dial(struct iw_cm_id *cm_id, struct socket **sock)
{
	struct sockaddr_storage local = cm_id->local_addr;
	int err = dial_from(cm_id, &local, sock);

	if (err != -EADDRINUSE && err != -EADDRNOTAVAIL)
		return err;
	/* rdma_cm chose the port without asking TCP, which has it in use or in TIME_WAIT. */
	static_assert(offsetof(struct sockaddr_in, sin_port) ==
		      offsetof(struct sockaddr_in6, sin6_port));
	((struct sockaddr_in *)&local)->sin_port = 0;
	return dial_from(cm_id, &local, sock);
}

int siw_connect(struct iw_cm_id *cm_id, struct iw_cm_conn_param *param)
{
	struct siw_device *dev = to_siw_device(cm_id->device);
	struct siw_conn *conn;
	struct socket *sock;
	int err = check_param(param);

	if (err)
		return err;
	if (READ_ONCE(dev->forced_down))
		return -ENETDOWN;
	err = dial(cm_id, &sock);
	if (err)
		return err;
	conn = siw_worker_adopt(dev, sock, SIW_CONNECTING);
	if (!conn) {
		sock_release(sock);
		return -ENOMEM;
	}

	conn->handshake->remote = cm_id->m_remote_addr;
	siw_handshake_prepare(conn, param);
	/* Either the device's removal finds this connection, or we see that it has begun. */
	smp_mb();
	err = READ_ONCE(dev->unlisted) ? -ENODEV : siw_conn_attach_qp(conn, cm_id, param->qpn);
	if (err)
		siw_conn_close(conn, 0);
	else
		siw_conn_attach_cm_id(conn, cm_id);
	siw_worker_start(conn);
	return err;
}

/* Returns the offered connection with its socket locked, or NULL if it has gone. */
static struct siw_conn *lock_offered(struct iw_cm_id *cm_id)
{
	unsigned long id = (uintptr_t)cm_id->provider_data;
	struct siw_conn *conn = siw_conn_find(to_siw_device(cm_id->device), &id, false);

	if (!conn)
		return NULL;
	lock_sock(conn->sk);
	if (conn->state == SIW_OFFERED)
		return conn;
	release_sock(conn->sk);
	siw_conn_put(conn);
	return NULL;
}

int siw_accept(struct iw_cm_id *cm_id, struct iw_cm_conn_param *param)
{
	struct siw_conn *conn = lock_offered(cm_id);
	unsigned int flags;
	int err;

	if (!conn)
		return -ECONNRESET;
	/* The worker that storage clients wait for may be waiting for this socket's lock. */
	flags = memalloc_noio_save();
	err = check_param(param) ?: siw_handshake_accept(conn, cm_id, param);
	/* iw_cm allows no second answer. */
	if (err)
		siw_handshake_refuse(conn, NULL, 0);
	memalloc_noio_restore(flags);
	release_sock(conn->sk);
	siw_conn_put(conn);
	return err;
}

int siw_reject(struct iw_cm_id *cm_id, const void *private_data, u8 len)
{
	struct siw_conn *conn = lock_offered(cm_id);

	if (conn) {
		siw_handshake_refuse(conn, private_data, len);
		release_sock(conn->sk);
		siw_conn_put(conn);
	}
	return 0;
}
