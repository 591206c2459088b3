// SPDX-License-Identifier: GPL-2.0
/* Shared receive queues. */
#include <linux/uaccess.h>

#include "srq.h"

struct loomib_srq {
	struct ib_srq ibsrq;
	struct loomib_notice notice;
	struct loomib_recvq queue;
	u32 limit;		/* 0 unless its event is armed; guarded by loomib_lock() */
};

static struct loomib_srq *to_srq(struct ib_srq *ibsrq)
{
	return container_of(ibsrq, struct loomib_srq, ibsrq);
}

u32 loomib_srq_max_sge(struct ib_srq *ibsrq)
{
	return to_srq(ibsrq)->queue.max_sge;
}

static void report_limit(struct loomib_notice *notice, unsigned long events)
{
	struct ib_srq *ibsrq = &container_of(notice, struct loomib_srq, notice)->ibsrq;
	struct ib_event event = {
		.device = ibsrq->device,
		.element.srq = ibsrq,
		.event = IB_EVENT_SRQ_LIMIT_REACHED,
	};

	if (ibsrq->event_handler)
		ibsrq->event_handler(&event, ibsrq->srq_context);
}

bool loomib_srq_take(struct ib_srq *ibsrq, struct loomib_receive *receive)
{
	struct loomib_srq *srq = to_srq(ibsrq);
	u32 posted = loomib_recvq_peek(&srq->queue, receive);

	if (!posted)
		return false;
	loomib_recvq_pop(&srq->queue);
	if (posted <= srq->limit) {
		srq->limit = 0;
		loomib_notice_add(&srq->notice, 0);
	}
	return true;
}

/* Its last QP has gone, so nothing adds a notice again. */
static int destroy_srq(struct ib_srq *ibsrq, struct ib_udata *udata)
{
	struct loomib_srq *srq = to_srq(ibsrq);

	loomib_notice_cancel(&srq->notice);
	loomib_ring_destroy(&srq->queue.ring);
	loomib_unclaim(ibsrq->device, LOOMIB_SRQ);
	return 0;
}

static bool depth_is_valid(u32 depth)
{
	return depth && depth <= LOOMIB_MAX_SRQ_WR;
}

static int create_srq(struct ib_srq *ibsrq, struct ib_srq_init_attr *init, struct ib_udata *udata)
{
	struct loomib_srq *srq = to_srq(ibsrq);
	int err;

	if (init->srq_type != IB_SRQT_BASIC)
		return -EOPNOTSUPP;
	if (!depth_is_valid(init->attr.max_wr) || init->attr.max_sge > LOOMIB_MAX_SRQ_SGE)
		return -EINVAL;
	err = loomib_claim(ibsrq->device, LOOMIB_SRQ);
	if (err)
		return err;
	srq->notice.give = report_limit;
	err = loomib_recvq_create(&srq->queue, init->attr.max_wr, init->attr.max_sge, udata);
	if (!err && udata) {
		struct rxe_create_srq_resp reply = { loomib_ring_describe(&srq->queue.ring) };

		err = loom_reply(udata, &reply, sizeof(reply));
	}
	if (err)
		destroy_srq(ibsrq, udata);
	return err;
}

/* The command has no reply, so it says where the provider wants to be told. */
static int tell_provider(struct ib_udata *udata, const struct loomib_ring *ring)
{
	const struct mminfo info = loomib_ring_describe(ring);
	struct rxe_modify_srq_cmd command;

	if (udata->inlen < sizeof(command))
		return -EINVAL;
	if (ib_copy_from_udata(&command, udata, sizeof(command)) ||
	    copy_to_user(u64_to_user_ptr(command.mmap_info_addr), &info, sizeof(info)))
		return -EFAULT;
	return 0;
}

/* The provider keeps its posters out meanwhile, and the lock a kernel client's. */
static int move_to(struct loomib_recvq *queue, struct loomib_ring *fresh)
{
	u32 posted, i;
	bool fits;

	spin_lock_irq(&queue->post_lock);
	posted = loomib_ring_posted(&queue->ring);
	fits = posted <= fresh->depth;
	if (fits) {
		for (i = 0; i < posted; i++)
			loomib_ring_copy(fresh, i, &queue->ring, queue->ring.position + i);
		loomib_ring_produce(fresh, posted);
		swap(queue->ring, *fresh);
	}
	spin_unlock_irq(&queue->post_lock);
	return fits ? 0 : -EINVAL;
}

static int modify_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr, enum ib_srq_attr_mask mask,
		      struct ib_udata *udata)
{
	struct loomib_srq *srq = to_srq(ibsrq);
	bool resize = mask & IB_SRQ_MAX_WR;
	struct loomib_ring ring = {};
	int err = 0;
	u32 limit;

	if (mask & ~(IB_SRQ_MAX_WR | IB_SRQ_LIMIT) || (resize && !depth_is_valid(attr->max_wr)))
		return -EINVAL;
	if (resize)
		err = loomib_recvq_make_ring(&ring, attr->max_wr, srq->queue.max_sge, udata) ?:
		      udata ? tell_provider(udata, &ring) : 0;
	if (!err) {
		loomib_lock();
		limit = mask & IB_SRQ_LIMIT ? attr->srq_limit : srq->limit;
		if (limit > (resize ? ring.depth : srq->queue.ring.depth))
			err = -EINVAL;
		else if (resize)
			err = move_to(&srq->queue, &ring);
		if (!err)
			srq->limit = limit;
		loomib_unlock();
	}
	loomib_ring_destroy(&ring);
	return err;
}

static int query_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr)
{
	struct loomib_srq *srq = to_srq(ibsrq);

	loomib_lock();
	attr->max_wr = srq->queue.ring.depth;
	attr->max_sge = srq->queue.max_sge;
	attr->srq_limit = srq->limit;
	loomib_unlock();
	return 0;
}

static int post_srq_recv(struct ib_srq *ibsrq, const struct ib_recv_wr *wr,
			 const struct ib_recv_wr **bad)
{
	return loomib_recvq_post(&to_srq(ibsrq)->queue, wr, bad);
}

const struct ib_device_ops loomib_srq_ops = {
	.create_srq = create_srq,
	.destroy_srq = destroy_srq,
	.modify_srq = modify_srq,
	.post_srq_recv = post_srq_recv,
	.query_srq = query_srq,
	INIT_RDMA_OBJ_SIZE(ib_srq, loomib_srq, ibsrq),
};
