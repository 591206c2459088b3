/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A connection: one TCP socket, from the MPA handshake to its last byte.
 *
 * While it streams, whoever has the socket lock moves the data: the socket's
 * callback, a program that rings the doorbell, the batch timer or the worker.
 * The worker alone does the rest, and is the last to touch the socket.
 */
#ifndef LOOM_SIW_CONN_H
#define LOOM_SIW_CONN_H

#include <rdma/iw_cm.h>
#include <rdma/rdma_cm.h>

#include "ddp.h"
#include "mpa.h"
#include "outbox.h"
#include "verbs.h"

/* iw_cm has eight bits for the length. */
#define SIW_MAX_PRIVATE		U8_MAX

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

struct siw_handshake {
	struct sockaddr_storage local;
	struct sockaddr_storage remote;
	struct mpa_terms terms;
	struct mpa_frame ours;
	struct mpa_frame theirs;
	u8 our_private[SIW_MAX_PRIVATE];
	u16 received;
	u8 input[MPA_MAX_FRAME];
	u8 output[MPA_MAX_FRAME];
};

/* A READ request of ours that has not been answered in full. */
struct siw_question {
	struct siw_request *request;	/* NULL for a ready-to-receive message */
	struct ib_sge sink;
	bool final;			/* the last of its request's scatter entries */
};

struct siw_tx {
	struct siw_outbox out;
	bool held;			/* no FPDU before the peer's first, or the deadline */
	bool large_fpdus;
	bool answer_first;		/* whose turn it is, between messages */
	u32 send_msn;

	/* The send request in hand, if any. */
	struct siw_request *request;
	struct siw_sqe sqe;
	u32 offset;
	u8 next_sge;			/* of a READ */
	bool failed;			/* it completes in error when it is the oldest */
	u32 staged;			/* requests before this index are in the outbox... */
	u32 sent;			/* ...and before this one, with TCP */

	/* Two rings, of ORD and IRD entries. The one at index i has MSN i + 1. */
	struct siw_question *questions;
	u32 question_mask, question_get, question_put;
	struct rdmap_read *answers;
	u32 answer_mask, answer_get, answer_put;
	u32 answer_offset;
};

enum siw_rx_phase { SIW_RX_HEADER, SIW_RX_AWAIT_BUFFER, SIW_RX_PAYLOAD, SIW_RX_TRAILER };

struct siw_rx {
	enum siw_rx_phase phase;
	enum term_cause cause;		/* why the stream has stopped for good */
	bool terminated;		/* @cause is the peer's */
	bool started;			/* a whole FPDU has come */
	bool expects_empty_send;	/* as the ready-to-receive message */
	u32 fpdus;			/* not yet counted */

	u8 header_len;
	u8 header[DDP_MAX_HEADER];
	struct ddp_segment seg;
	u32 left;			/* of the payload or the trailer */
	struct loom_span span;		/* closed between runs */

	u32 send_msn;
	u32 send_offset;
	u32 answer_offset;		/* in the oldest question's sink */
	unsigned long patience;		/* when the wait for a receive ends */

	/* With CRC, an FPDU is gathered here, and none of it used until it checks. */
	u8 *fpdu;
	u32 gathered;
	u32 checked;			/* how much of its end is good and still unused */
};

/* See siw_stream_doorbell(). */
struct siw_batch {
	struct hrtimer timer;
	bool armed;
	bool paying;
	u16 skip;
	u16 backoff;
	u32 mark;
	u32 cost_ns;
	u64 last_ns;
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
	struct siw_listener *listener;
	struct list_head listener_node;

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

/* socket.c */
int siw_socket_create(struct iw_cm_id *cm_id, struct socket **sock);
void siw_socket_reclassify(struct sock *sk, struct siw_lock_class *class, bool ours);
int siw_socket_bind(struct socket *sock, struct sockaddr_storage *addr);
int siw_socket_connect(struct socket *sock, struct sockaddr_storage *addr);
int siw_socket_name(struct socket *sock, struct sockaddr_storage *addr, bool peer);
struct rdma_cm_id *siw_cm_id_owner(struct iw_cm_id *cm_id);
struct net *siw_cm_id_net(struct iw_cm_id *cm_id);
void siw_hooks_save(struct siw_hooks *hooks, const struct sock *sk);
void siw_hooks_set(struct sock *sk, const struct siw_hooks *hooks, void *owner);

/* conn.c. These take the socket lock themselves, or need none. */
struct siw_conn *siw_conn_create(struct siw_device *dev, struct socket *sock,
				 enum siw_conn_state state);
struct siw_conn *siw_conn_find(struct siw_device *dev, unsigned long *id, bool or_next);
void siw_conn_put(struct siw_conn *conn);
void siw_conn_kick(struct siw_conn *conn);
void siw_conn_disconnect(struct siw_conn *conn);
void siw_conn_drop_all(struct siw_device *dev, u32 qp_num, bool reset);
/* The rest of this header is called with the socket locked. */
void siw_conn_start(struct siw_conn *conn);
void siw_conn_set_state(struct siw_conn *conn, enum siw_conn_state state);
void siw_conn_wake_at(struct siw_conn *conn, unsigned long when);
int siw_conn_ended(struct siw_conn *conn);
int siw_conn_push(struct siw_conn *conn, bool more);
int siw_conn_report(struct siw_conn *conn, enum iw_cm_event_type type, int status);
void siw_conn_close(struct siw_conn *conn, int status);

/* listen.c */
int siw_create_listen(struct iw_cm_id *cm_id, int backlog);
int siw_destroy_listen(struct iw_cm_id *cm_id);
int siw_listener_offer(struct siw_conn *conn, struct iw_cm_event *event);
void siw_listener_leave(struct siw_conn *conn);

/* handshake.c. The first three are iw_cm's operations, and lock for themselves. */
int siw_connect(struct iw_cm_id *cm_id, struct iw_cm_conn_param *param);
int siw_accept(struct iw_cm_id *cm_id, struct iw_cm_conn_param *param);
int siw_reject(struct iw_cm_id *cm_id, const void *private_data, u8 len);
void siw_handshake_step(struct siw_conn *conn);

/* stream.c */
enum siw_context {
	SIW_IN_SOFTIRQ,		/* with the spinning half of the socket lock */
	SIW_IN_BACKLOG,		/* called back while the lock's owner releases it */
	SIW_AS_OWNER,		/* after lock_sock() */
};

void siw_stream_init(struct siw_conn *conn);
int siw_stream_start(struct siw_conn *conn, const struct mpa_terms *terms);
void siw_stream_run(struct siw_conn *conn, enum siw_context context);
void siw_stream_step(struct siw_conn *conn);
void siw_stream_terminate(struct siw_conn *conn, enum term_cause cause);
void siw_stream_doorbell(struct siw_conn *conn);	/* locks for itself */

/* rx.c */
void siw_rx_run(struct siw_conn *conn);
enum term_cause siw_read_refusal(enum loom_mem_status status);

/* tx.c */
size_t siw_tx_round(struct siw_conn *conn);
void siw_tx_retire(struct siw_conn *conn);
bool siw_tx_wanted(struct siw_conn *conn);
void siw_tx_add_answers(struct siw_conn *conn);
bool siw_tx_add_rtr(struct siw_conn *conn, enum mpa_rtr rtr);
bool siw_tx_add_terminate(struct siw_conn *conn, enum term_cause cause, const u8 *fault,
			  size_t len);

static inline struct siw_question *siw_question_at(struct siw_tx *tx, u32 index)
{
	return &tx->questions[index & tx->question_mask];
}

static inline struct rdmap_read *siw_answer_at(struct siw_tx *tx, u32 index)
{
	return &tx->answers[index & tx->answer_mask];
}

/* Stops the stream for a fault that no incoming header is to blame for. */
static inline void siw_stream_fault(struct siw_conn *conn, enum term_cause cause)
{
	conn->rx.cause = cause;
	conn->rx.header_len = 0;
}

#endif
