// SPDX-License-Identifier: GPL-2.0
/*
 * A queue pair's states. Only a connection makes a QP ready to send, and the
 * end of that connection, orderly or not, leaves it in error.
 */
#include "cq.h"
#include "qp.h"
#include "trace.h"
#include "workqueue.h"

static void set_state(struct siw_qp *qp, enum ib_qp_state state)
{
	if (qp->state != state)
		trace_loom_siw_qp_state(&qp->ibqp, qp->state, state);
	qp->state = state;
}

/* A client may post under a lock that its handler takes, or from the handler itself. */
static void notify_work(struct work_struct *work)
{
	siw_qp_notify(container_of(work, struct siw_qp, notify_work));
}

void siw_qp_init(struct siw_qp *qp, bool user)
{
	qp->dev = to_siw_device(qp->ibqp.device);
	qp->user = user;
	qp->owner = current_euid();
	INIT_WORK(&qp->notify_work, notify_work);
	spin_lock_init(&qp->lock);
	refcount_set(&qp->refs, 1);
	init_completion(&qp->unused);
}

static void flush_taken(struct siw_qp *qp, bool report)
{
	struct siw_completion done = {
		.id = qp->receive.id,
		.opcode = SIW_OP_RECEIVE,
		.status = qp->receive.status,
	};

	if (report)
		siw_cq_push(qp->ibqp.recv_cq, &qp->ibqp, &done);
	qp->receive.taken = false;
}

/* One turn of the ring at most, however fast a program refills it. */
static void flush_receives(struct siw_qp *qp, bool report)
{
	u32 left = qp->rq.depth;

	if (qp->receive.taken)
		flush_taken(qp, report);
	while (left-- && siw_recvq_take(&qp->rq, &qp->receive))
		flush_taken(qp, report);
}

/* Empties both queues, with completions if @report. */
void siw_qp_flush(struct siw_qp *qp, bool report)
{
	lockdep_assert_held(&qp->lock);
	siw_sendq_flush(&qp->sq, report);
	flush_receives(qp, report);
}

/* For what a kernel client posts in ERR. A handler that posts must not outrun siw_destroy_qp(). */
void siw_qp_flush_posted(struct siw_qp *qp)
{
	if (READ_ONCE(qp->doomed))
		return;
	siw_qp_flush(qp, true);
	queue_work(siw_wq, &qp->notify_work);
}

struct siw_qp *siw_qp_find(struct siw_device *dev, u32 qp_num)
{
	unsigned long flags;
	struct siw_qp *qp;

	xa_lock_irqsave(&dev->qps, flags);
	qp = xa_load(&dev->qps, qp_num);
	if (qp)
		refcount_inc(&qp->refs);
	xa_unlock_irqrestore(&dev->qps, flags);
	return qp;
}

void siw_qp_put(struct siw_qp *qp)
{
	if (refcount_dec_and_test(&qp->refs))
		complete(&qp->unused);
}

void siw_qp_event(struct siw_qp *qp, enum ib_event_type type)
{
	struct ib_event event = {
		.device = qp->ibqp.device,
		.element.qp = &qp->ibqp,
		.event = type,
	};

	if (qp->ibqp.event_handler && !READ_ONCE(qp->doomed))
		qp->ibqp.event_handler(&event, qp->ibqp.qp_context);
}

static bool is_idle(const struct siw_qp *qp)
{
	return !qp->conn && qp->state <= IB_QPS_RTR;
}

int siw_qp_attach(struct siw_qp *qp, struct siw_conn *conn)
{
	unsigned long flags;
	bool idle;

	spin_lock_irqsave(&qp->lock, flags);
	idle = is_idle(qp);
	if (idle) {
		qp->conn = conn;
		/* librdmacm leaves the flags of the end that connects empty. These are iw_cm's. */
		if (!qp->access)
			WRITE_ONCE(qp->access, IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE);
	}
	spin_unlock_irqrestore(&qp->lock, flags);
	return idle ? 0 : -EINVAL;
}

/* Hands the consuming ends of the queues to the attached connection. */
void siw_qp_start(struct siw_qp *qp, u8 ord, u8 ird)
{
	unsigned long flags;

	spin_lock_irqsave(&qp->lock, flags);
	qp->ord = ord;
	qp->ird = ird;
	set_state(qp, IB_QPS_RTS);
	spin_unlock_irqrestore(&qp->lock, flags);
}

/* Called with the lock held, and drops it to run the handlers. */
static void fail_and_unlock(struct siw_qp *qp, unsigned long flags)
	__releases(&qp->lock)
{
	bool first = qp->state != IB_QPS_ERR, report = !READ_ONCE(qp->doomed);

	set_state(qp, IB_QPS_ERR);
	siw_qp_flush(qp, report);
	spin_unlock_irqrestore(&qp->lock, flags);

	siw_qp_notify(qp);
	if (first && qp->ibqp.srq)
		siw_qp_event(qp, IB_EVENT_QP_LAST_WQE_REACHED);
}

/* The attached connection has ended, and touches the queues no more. */
void siw_qp_detach(struct siw_qp *qp)
{
	unsigned long flags;

	spin_lock_irqsave(&qp->lock, flags);
	qp->conn = NULL;
	fail_and_unlock(qp, flags);
}

/* Puts the QP in error, unless it has a connection. Returns whether it did. */
bool siw_qp_fail_unconnected(struct siw_qp *qp)
{
	unsigned long flags;

	spin_lock_irqsave(&qp->lock, flags);
	if (qp->conn) {
		spin_unlock_irqrestore(&qp->lock, flags);
		return false;
	}
	fail_and_unlock(qp, flags);
	return true;
}

/* The transitions that leave any connection as it is. */
int siw_qp_move(struct siw_qp *qp, enum ib_qp_state to)
{
	lockdep_assert_held(&qp->lock);
	switch (to) {
	case IB_QPS_RESET:
		if (qp->conn)
			return -EINVAL;
		siw_qp_flush(qp, false);
		qp->ord = 0;
		qp->ird = 0;
		WRITE_ONCE(qp->access, 0);
		break;
	case IB_QPS_INIT:
	case IB_QPS_RTR:
		if (qp->state > IB_QPS_RTR)
			return -EINVAL;
		break;
	default:
		return qp->state == to ? 0 : -EINVAL;
	}
	set_state(qp, to);
	return 0;
}
