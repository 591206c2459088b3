// SPDX-License-Identifier: GPL-2.0
/* The verbs that create, change and destroy a QP, and end its connection if they must. */
#include "conn.h"
#include "cq.h"
#include "qp.h"
#include "qp_verbs.h"
#include "stream.h"

static void report_caps(struct siw_qp *qp, struct ib_qp_cap *cap)
{
	cap->max_send_wr = qp->sq.ring.depth;
	cap->max_recv_wr = qp->rq.depth;
	cap->max_send_sge = SIW_MAX_SGE;
	cap->max_recv_sge = qp->rq.depth ? SIW_MAX_SGE : 0;
	cap->max_inline_data = SIW_MAX_INLINE;
}

static int check_init(const struct ib_qp_init_attr *init)
{
	const struct ib_qp_cap *cap = &init->cap;

	if (init->qp_type != IB_QPT_RC || init->create_flags)
		return -EOPNOTSUPP;
	if (!init->send_cq || !init->recv_cq || cap->max_send_wr > SIW_MAX_QP_WR ||
	    cap->max_send_sge > SIW_MAX_SGE || cap->max_inline_data > SIW_MAX_INLINE)
		return -EINVAL;
	if (!init->srq && (cap->max_recv_wr > SIW_MAX_QP_WR || cap->max_recv_sge > SIW_MAX_SGE))
		return -EINVAL;
	return 0;
}

static int reply_to_user(struct siw_qp *qp, struct ib_udata *udata)
{
	struct siw_uresp_create_qp reply = {
		.qp_id = qp->ibqp.qp_num,
		.num_sqe = qp->sq.ring.depth,
		.num_rqe = qp->rq.depth,
		.sq_key = rdma_user_mmap_get_offset(qp->sq.ring.mapping),
		.rq_key = qp->rq.mapping ? rdma_user_mmap_get_offset(qp->rq.mapping) : 0,
	};

	return loom_reply(udata, &reply, sizeof(reply));
}

int siw_create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	struct siw_device *dev = to_siw_device(ibqp->device);
	struct siw_qp *qp = to_siw_qp(ibqp);
	int err = check_init(init);

	if (err)
		return err;
	siw_qp_init(qp, udata);
	err = siw_sendq_create(&qp->sq, ibqp, init, udata);
	if (!err && !init->srq)
		err = siw_ring_create(&qp->rq, init->cap.max_recv_wr, sizeof(struct siw_rqe), 0,
				      udata);
	if (err)
		goto free_queues;

	/* Take the number now, and publish the QP under it when nothing more can fail. */
	err = xa_alloc_cyclic_irq(&dev->qps, &ibqp->qp_num, NULL, XA_LIMIT(1, SIW_MAX_OBJECTS),
				  &dev->next_qp, GFP_KERNEL_ACCOUNT);
	if (err < 0) {
		err = -ENOMEM;
		goto free_queues;
	}
	err = udata ? reply_to_user(qp, udata) : 0;
	if (err)
		goto free_number;
	report_caps(qp, &init->cap);
	xa_store_irq(&dev->qps, ibqp->qp_num, qp, GFP_KERNEL);
	return 0;

free_number:
	xa_erase_irq(&dev->qps, ibqp->qp_num);
free_queues:
	siw_ring_destroy(&qp->rq);
	siw_sendq_destroy(&qp->sq);
	return err;
}

/* Ends the connection, if there is one, and leaves the QP in error. May sleep. */
void siw_qp_stop(struct siw_qp *qp)
{
	while (!siw_qp_fail_unconnected(qp)) {
		struct siw_conn *conn = siw_conn_of(qp);

		if (conn) {
			siw_stream_disconnect(conn);
			siw_conn_put(conn);
		}
	}
}

int siw_destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata)
{
	struct siw_qp *qp = to_siw_qp(ibqp);

	/* After this nobody new finds the QP... */
	xa_erase_irq(&qp->dev->qps, ibqp->qp_num);
	WRITE_ONCE(qp->doomed, true);
	/* ...and after this it has no connection, which tells iw_cm to let go. */
	siw_qp_stop(qp);
	siw_qp_put(qp);
	wait_for_completion(&qp->unused);
	if (!qp->user)
		flush_work(&qp->notify_work);

	siw_cq_forget(ibqp->send_cq, ibqp);
	siw_cq_forget(ibqp->recv_cq, ibqp);
	siw_ring_destroy(&qp->rq);
	siw_sendq_destroy(&qp->sq);
	return 0;
}

/* The attributes of an InfiniBand path mean nothing here, and are ignored. */
int siw_modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata)
{
	struct siw_qp *qp = to_siw_qp(ibqp);
	unsigned long flags;
	int err = 0;

	if (mask & ~IB_QP_ATTR_STANDARD_BITS)
		return -EOPNOTSUPP;
	if ((mask & IB_QP_CAP) ||
	    ((mask & IB_QP_MAX_QP_RD_ATOMIC) && attr->max_rd_atomic > SIW_MAX_READS) ||
	    ((mask & IB_QP_MAX_DEST_RD_ATOMIC) && attr->max_dest_rd_atomic > SIW_MAX_READS))
		return -EINVAL;

	if (mask & IB_QP_STATE) {
		/* iw_cm asks for SQD to disconnect. */
		if (attr->qp_state == IB_QPS_SQD || attr->qp_state == IB_QPS_SQE ||
		    attr->qp_state == IB_QPS_ERR) {
			siw_qp_stop(qp);
			return 0;
		}
		if (attr->qp_state == IB_QPS_RESET && READ_ONCE(qp->conn))
			siw_qp_stop(qp);
	}

	spin_lock_irqsave(&qp->lock, flags);
	if (mask & IB_QP_STATE)
		err = siw_qp_move(qp, attr->qp_state);
	if (!err && (mask & IB_QP_ACCESS_FLAGS))
		WRITE_ONCE(qp->access, attr->qp_access_flags);
	spin_unlock_irqrestore(&qp->lock, flags);
	return err;
}

int siw_query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		 struct ib_qp_init_attr *init)
{
	struct net_device *netdev = ib_device_get_netdev(ibqp->device, SIW_PORT);
	struct siw_qp *qp = to_siw_qp(ibqp);
	unsigned long flags;

	memset(attr, 0, sizeof(*attr));
	attr->port_num = SIW_PORT;
	attr->path_mtu = netdev ? ib_mtu_int_to_enum(READ_ONCE(netdev->mtu)) : IB_MTU_256;
	dev_put(netdev);
	report_caps(qp, &attr->cap);
	/* iWARP has no PSNs. With this, loom-sanitize can tell that the peer has written. */
	attr->rq_psn = READ_ONCE(qp->writes_taken) & 0xffffff;

	spin_lock_irqsave(&qp->lock, flags);
	attr->qp_state = qp->state;
	attr->cur_qp_state = qp->state;
	attr->qp_access_flags = qp->access;
	attr->max_rd_atomic = qp->ord;
	attr->max_dest_rd_atomic = qp->ird;
	spin_unlock_irqrestore(&qp->lock, flags);

	*init = (struct ib_qp_init_attr) {
		.qp_context = ibqp->qp_context,
		.send_cq = ibqp->send_cq,
		.recv_cq = ibqp->recv_cq,
		.srq = ibqp->srq,
		.cap = attr->cap,
		.sq_sig_type = qp->sq.signal_all ? IB_SIGNAL_ALL_WR : IB_SIGNAL_REQ_WR,
		.qp_type = IB_QPT_RC,
		.port_num = SIW_PORT,
	};
	return 0;
}
