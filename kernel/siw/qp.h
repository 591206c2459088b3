/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_SIW_QP_H
#define LOOM_SIW_QP_H

#include "cq.h"
#include "recvq.h"
#include "sendq.h"

/* To a QP, its connection is only a token. */
struct siw_conn;

struct siw_qp {
	struct ib_qp ibqp;
	struct siw_device *dev;
	bool user;
	kuid_t owner;			/* if @user */
	bool stalled;			/* by the fault control */
	bool doomed;			/* being destroyed: no completions or events */

	/*
	 * Guards @state, @conn, the depths, changes to @access and the producing
	 * end of both queues. The consuming ends and @receive belong to @conn
	 * while it is set and the state is RTS, and to this lock otherwise.
	 */
	spinlock_t lock;
	enum ib_qp_state state;
	struct siw_conn *conn;
	u8 ord;
	u8 ird;
	u32 access;
	u32 writes_taken;		/* segments, counted by @conn; stands for a receive PSN */
	struct siw_sendq sq;
	struct siw_ring rq;
	struct siw_receive receive;

	struct work_struct notify_work;	/* for completions that posting makes */
	refcount_t refs;		/* the table's, iw_cm's and the connection's */
	struct completion unused;
};

static inline struct siw_qp *to_siw_qp(struct ib_qp *ibqp)
{
	return container_of(ibqp, struct siw_qp, ibqp);
}

void siw_qp_init(struct siw_qp *qp, bool user);
struct siw_qp *siw_qp_find(struct siw_device *dev, u32 qp_num);
void siw_qp_put(struct siw_qp *qp);
void siw_qp_event(struct siw_qp *qp, enum ib_event_type type);

/* These take the QP's lock... */
int siw_qp_attach(struct siw_qp *qp, struct siw_conn *conn);
void siw_qp_start(struct siw_qp *qp, u8 ord, u8 ird);
void siw_qp_detach(struct siw_qp *qp);
bool siw_qp_fail_unconnected(struct siw_qp *qp);
/* ...and these are called with it. */
int siw_qp_move(struct siw_qp *qp, enum ib_qp_state to);
void siw_qp_flush(struct siw_qp *qp, bool report);
void siw_qp_flush_posted(struct siw_qp *qp);

static inline void siw_qp_notify(struct siw_qp *qp)
{
	siw_cq_notify(qp->ibqp.recv_cq);
	siw_cq_notify(qp->ibqp.send_cq);
}

#endif
