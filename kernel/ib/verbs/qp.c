// SPDX-License-Identifier: GPL-2.0
/* The life of a queue pair. */
#include "../transport/multicast.h"
#include "host.h"
#include "post.h"
#include "qp.h"
#include "qp_modify.h"
#include "srq.h"

static int check_init_attr(struct ib_device *ibdev, const struct ib_qp_init_attr *init, bool user)
{
	const struct ib_qp_cap *cap = &init->cap;

	switch (init->qp_type) {
	case IB_QPT_SMI:
	case IB_QPT_GSI:
		if (user || !rdma_is_port_valid(ibdev, init->port_num))
			return -EINVAL;
		break;
	case IB_QPT_RC:
	case IB_QPT_UC:
	case IB_QPT_UD:
		break;
	default:
		return -EOPNOTSUPP;
	}
	if (init->create_flags || init->rwq_ind_tbl)
		return -EOPNOTSUPP;
	if (!init->send_cq || !init->recv_cq || cap->max_send_wr > LOOMIB_MAX_WR ||
	    cap->max_send_sge > LOOMIB_MAX_SGE || cap->max_inline_data > LOOMIB_MAX_INLINE)
		return -EINVAL;
	if (!init->srq && (cap->max_recv_wr > LOOMIB_MAX_WR || cap->max_recv_sge > LOOMIB_MAX_SGE))
		return -EINVAL;
	return 0;
}

/* Each is granted exactly what was asked for. */
static int make_queues(struct loomib_queues *queues, bool has_recvq, struct ib_udata *udata)
{
	const struct ib_qp_cap *cap = &queues->cap;
	/* The operand of an atomic write lies where inline data would. */
	size_t tail = max3(cap->max_send_sge * sizeof(struct ib_sge), (size_t)cap->max_inline_data,
			   sizeof(u64));
	size_t head = udata ? sizeof(struct rxe_send_wqe) : sizeof(struct loomib_send);
	struct rxe_create_qp_resp reply;
	int err;

	err = loomib_ring_create(&queues->sendq, cap->max_send_wr, head + tail, udata);
	if (!err && has_recvq)
		err = loomib_recvq_create(&queues->recvq, cap->max_recv_wr, cap->max_recv_sge, udata);
	if (err || !udata)
		return err;
	reply.sq_mi = loomib_ring_describe(&queues->sendq);
	reply.rq_mi = loomib_ring_describe(&queues->recvq.ring);
	return loom_reply(udata, &reply, sizeof(reply));
}

static void free_queues(struct loomib_queues *queues)
{
	loomib_ring_destroy(&queues->recvq.ring);
	loomib_ring_destroy(&queues->sendq);
	loomib_unclaim(queues->ibqp.device, LOOMIB_QP);
}

static int create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	struct loomib_queues *queues = loomib_queues_of(ibqp);
	u32 receive_sges = init->srq ? loomib_srq_max_sge(init->srq) : init->cap.max_recv_sge;
	int err;

	err = check_init_attr(ibqp->device, init, udata) ?: loomib_claim(ibqp->device, LOOMIB_QP);
	if (err)
		return err;
	if (init->srq) {
		init->cap.max_recv_wr = 0;
		init->cap.max_recv_sge = 0;
	}
	queues->cap = init->cap;
	queues->notice.give = loomib_host_give_events;
	spin_lock_init(&queues->post_lock);
	INIT_LIST_HEAD(&queues->watch_link);
	queues->qp.host = &loomib_host;
	queues->qp.adapter = loomib_adapter_of(ibqp->device);
	queues->qp.ibqp = ibqp;

	err = make_queues(queues, !init->srq, udata) ?:
	      loomib_qp_add(&queues->qp, init, receive_sges);
	if (err)
		free_queues(queues);
	else
		ibqp->qp_num = queues->qp.number;
	return err;
}

static int destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata)
{
	struct loomib_queues *queues = loomib_queues_of(ibqp);

	/* After this the transport makes no more completions and events... */
	loomib_qp_remove(&queues->qp);
	loomib_lock();
	loomib_queues_withdraw(queues);
	loomib_unlock();
	/* ...and after this no handler is still busy with an earlier one. */
	loomib_notice_cancel(&queues->notice);
	free_queues(queues);
	return 0;
}

static int attach_mcast(struct ib_qp *ibqp, union ib_gid *gid, u16 lid)
{
	return loomib_multicast_attach(&loomib_queues_of(ibqp)->qp, loomib_gid_from(gid));
}

static int detach_mcast(struct ib_qp *ibqp, union ib_gid *gid, u16 lid)
{
	return loomib_multicast_detach(&loomib_queues_of(ibqp)->qp, loomib_gid_from(gid));
}

const struct ib_device_ops loomib_qp_ops = {
	.attach_mcast = attach_mcast,
	.create_qp = create_qp,
	.destroy_qp = destroy_qp,
	.detach_mcast = detach_mcast,
	.modify_qp = loomib_modify_qp,
	.post_recv = loomib_post_recv,
	.post_send = loomib_post_send,
	.query_qp = loomib_query_qp,
	INIT_RDMA_OBJ_SIZE(ib_qp, loomib_queues, ibqp),
};
