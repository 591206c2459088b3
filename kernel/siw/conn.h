/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A connection: one TCP socket, from the MPA handshake to its last byte.
 *
 * While it streams, whoever has the socket lock moves the data: the socket's
 * callback, a program that rings the doorbell, the batch timer or the worker.
 * The worker alone does the rest, and is the last to touch the socket.
 *
 * The struct holds the state of the layers above, but conn.c calls none of them:
 * it can only wake the worker.
 */
#ifndef LOOM_SIW_CONN_H
#define LOOM_SIW_CONN_H

#include "batch.h"
#include "handshake.h"
#include "qp.h"
#include "reads.h"
#include "rx.h"
#include "socket.h"
#include "tx.h"

struct siw_backlog;

enum siw_conn_state {
	SIW_CONNECTING,		/* the initiator waits for TCP... */
	SIW_AWAIT_REPLY,	/* ...and then for the MPA reply */
	SIW_AWAIT_REQUEST,	/* the responder waits for the MPA request... */
	SIW_OFFERED,		/* ...for its user to accept or reject... */
	SIW_AWAIT_RTR,		/* ...and, peer to peer, for a first FPDU */
	SIW_STREAMING,
	SIW_CLOSING,		/* QP and iw_cm have been told; the last bytes drain */
	SIW_CLOSED,
};

struct siw_conn {
	struct siw_device *dev;
	u32 id;
	refcount_t refs;		/* the socket's, and one for queued work or a caller */
	struct socket *sock;
	struct sock *sk;		/* held as long as this struct, for its lock */
	struct siw_hooks hooks;
	struct siw_lock_class lock_class;
	struct work_struct work;
	struct timer_list alarm;

	/* Under dev->lock. Set until the request is offered; cleared early to drop us. */
	struct siw_backlog *backlog;
	struct list_head backlog_node;

	/* The socket lock guards everything below. */
	enum siw_conn_state state;
	unsigned long deadline;
	int error;			/* from a send, which consumes the socket's */
	bool running;			/* in siw_stream_run(), which TCP's callbacks leave alone */
	bool lingering;			/* counted in dev->lingering */
	bool shut;
	bool reset;			/* close with RST */
	struct siw_qp *qp;
	struct iw_cm_id *cm_id;
	struct siw_handshake *handshake;
	struct siw_batch batch;
	struct siw_reads reads;
	struct siw_rx rx;
	struct siw_tx tx;
};

static inline struct siw_conn *siw_conn_get(struct siw_conn *conn)
{
	refcount_inc(&conn->refs);
	return conn;
}

static inline bool siw_conn_streams(const struct siw_conn *conn)
{
	return conn->state == SIW_STREAMING || conn->state == SIW_AWAIT_RTR;
}

/* Stops the stream for a fault that no incoming header is to blame for. */
static inline void siw_conn_fault(struct siw_conn *conn, enum term_cause cause)
{
	conn->rx.cause = cause;
	conn->rx.header_len = 0;
}

/* These take the socket lock themselves, or need none... */
struct siw_conn *siw_conn_find(struct siw_device *dev, unsigned long *id, bool or_next);
struct siw_conn *siw_conn_of(struct siw_qp *qp);
void siw_conn_put(struct siw_conn *conn);
void siw_conn_kick(struct siw_conn *conn);
void siw_conn_drop_all(struct siw_device *dev, u32 qp_num, bool reset);
/* ...and these are called with it. */
void siw_conn_set_state(struct siw_conn *conn, enum siw_conn_state state);
void siw_conn_wake_at(struct siw_conn *conn, unsigned long when);
int siw_conn_attach_qp(struct siw_conn *conn, struct iw_cm_id *cm_id, u32 qp_num);
void siw_conn_attach_cm_id(struct siw_conn *conn, struct iw_cm_id *cm_id);
int siw_conn_ended(struct siw_conn *conn);
int siw_conn_push(struct siw_conn *conn, bool more);
int siw_conn_report(struct siw_conn *conn, enum iw_cm_event_type type, int status);
void siw_conn_close(struct siw_conn *conn, int status);

#endif
