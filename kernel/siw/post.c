// SPDX-License-Identifier: GPL-2.0
/* The verbs that post to a QP. A program fills its queues itself, and only rings. */
#include "batch.h"
#include "conn.h"
#include "post.h"
#include "qp.h"

/* A kernel client may post from any context, so the sending is left to the worker. */
static int post_from_kernel(struct siw_qp *qp, const struct ib_send_wr *wr,
			    const struct ib_send_wr **bad_wr)
{
	unsigned long flags;
	int err = 0;

	spin_lock_irqsave(&qp->lock, flags);
	for (; wr && !err; wr = wr->next) {
		err = qp->state == IB_QPS_RTS || qp->state == IB_QPS_ERR ?
		      siw_sendq_post(&qp->sq, wr) : -ENOTCONN;
		if (err)
			*bad_wr = wr;
	}
	if (qp->state == IB_QPS_ERR)
		siw_qp_flush_posted(qp);
	else if (qp->state == IB_QPS_RTS)
		siw_conn_kick(qp->conn);
	spin_unlock_irqrestore(&qp->lock, flags);
	return err;
}

static int ring_doorbell(struct siw_qp *qp)
{
	struct siw_conn *conn = NULL;
	int err = 0;

	spin_lock_irq(&qp->lock);
	if (qp->state == IB_QPS_RTS) {
		conn = siw_conn_get(qp->conn);
	} else if (qp->state == IB_QPS_ERR) {
		/* Posting a receive rings no bell, so this is the time to look for those too. */
		siw_qp_flush(qp, true);
	} else {
		/* The provider cannot take back what we refuse. */
		siw_sendq_flush(&qp->sq, false);
		err = -ENOTCONN;
	}
	spin_unlock_irq(&qp->lock);

	if (conn) {
		siw_batch_doorbell(conn);
		siw_conn_put(conn);
	} else {
		siw_qp_notify(qp);
	}
	return err;
}

int siw_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr,
		  const struct ib_send_wr **bad_wr)
{
	struct siw_qp *qp = to_siw_qp(ibqp);

	if (!qp->user)
		return post_from_kernel(qp, wr, bad_wr);
	*bad_wr = wr;
	return wr ? -EINVAL : ring_doorbell(qp);
}

int siw_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr,
		  const struct ib_recv_wr **bad_wr)
{
	struct siw_qp *qp = to_siw_qp(ibqp);
	unsigned long flags;
	int err;

	if (ibqp->srq) {
		*bad_wr = wr;
		return -EINVAL;
	}
	spin_lock_irqsave(&qp->lock, flags);
	err = siw_recvq_post(&qp->rq, wr, bad_wr);
	if (qp->state == IB_QPS_ERR)
		siw_qp_flush_posted(qp);
	spin_unlock_irqrestore(&qp->lock, flags);
	return err;
}
