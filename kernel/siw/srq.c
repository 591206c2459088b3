// SPDX-License-Identifier: GPL-2.0
/* Shared receive queues. */
#include "srq.h"

/* Whether at least @count receives are posted; 1 <= @count <= depth. */
static bool srq_holds(struct siw_srq *srq, u32 count)
{
	struct siw_rqe *rqe = siw_ring_at(&srq->ring, struct siw_rqe, srq->ring.get + count - 1);

	return READ_ONCE(rqe->flags) & SIW_WQE_VALID;
}

int siw_create_srq(struct ib_srq *ibsrq, struct ib_srq_init_attr *init, struct ib_udata *udata)
{
	struct siw_srq *srq = to_siw_srq(ibsrq);
	struct ib_srq_attr *attr = &init->attr;
	int err;

	if (init->srq_type != IB_SRQT_BASIC)
		return -EOPNOTSUPP;
	if (!attr->max_wr || attr->max_wr > SIW_MAX_SRQ_WR || attr->max_sge > SIW_MAX_SGE ||
	    attr->srq_limit > attr->max_wr)
		return -EINVAL;
	if (loom_quota_take(&to_siw_device(ibsrq->device)->srqs, SIW_MAX_OBJECTS))
		return -ENOMEM;

	spin_lock_init(&srq->lock);
	srq->limit = attr->srq_limit;
	err = siw_ring_create(&srq->ring, attr->max_wr, sizeof(struct siw_rqe), 0, udata);
	if (!err && udata) {
		struct siw_uresp_create_srq reply = {
			.num_rqe = srq->ring.depth,
			.srq_key = rdma_user_mmap_get_offset(srq->ring.mapping),
		};

		err = loom_reply(udata, &reply, sizeof(reply));
	}
	if (err) {
		siw_destroy_srq(ibsrq, udata);
		return err;
	}
	return siw_query_srq(ibsrq, attr);
}

int siw_destroy_srq(struct ib_srq *ibsrq, struct ib_udata *udata)
{
	siw_ring_destroy(&to_siw_srq(ibsrq)->ring);
	loom_quota_return(&to_siw_device(ibsrq->device)->srqs);
	return 0;
}

/* Moves the posted receives to @other, and leaves the old ring there. */
static void srq_exchange_ring(struct siw_srq *srq, struct siw_ring *other)
{
	while (srq->ring.get != srq->ring.put)
		*siw_ring_at(other, struct siw_rqe, other->put++) =
			*siw_ring_at(&srq->ring, struct siw_rqe, srq->ring.get++);
	swap(srq->ring, *other);
}

int siw_modify_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr, enum ib_srq_attr_mask mask,
		   struct ib_udata *udata)
{
	struct siw_srq *srq = to_siw_srq(ibsrq);
	struct siw_ring other = {};
	unsigned long flags;
	int err = 0;
	u32 limit;

	if (mask & ~(IB_SRQ_MAX_WR | IB_SRQ_LIMIT))
		return -EOPNOTSUPP;
	if (mask & IB_SRQ_MAX_WR) {
		/* The provider maps a ring once, and cannot be told of another. */
		if (udata)
			return -EOPNOTSUPP;
		if (!attr->max_wr || attr->max_wr > SIW_MAX_SRQ_WR)
			return -EINVAL;
		err = siw_ring_create(&other, attr->max_wr, sizeof(struct siw_rqe), 0, NULL);
		if (err)
			return err;
	}

	spin_lock_irqsave(&srq->lock, flags);
	limit = mask & IB_SRQ_LIMIT ? attr->srq_limit : srq->limit;
	if (limit > (other.depth ?: srq->ring.depth) ||
	    (other.depth && srq->ring.put - srq->ring.get > attr->max_wr)) {
		err = -EINVAL;
	} else {
		if (other.depth)
			srq_exchange_ring(srq, &other);
		srq->limit = limit;
	}
	spin_unlock_irqrestore(&srq->lock, flags);
	siw_ring_destroy(&other);
	return err;
}

int siw_query_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr)
{
	struct siw_srq *srq = to_siw_srq(ibsrq);
	unsigned long flags;

	spin_lock_irqsave(&srq->lock, flags);
	attr->max_wr = srq->ring.depth;
	attr->max_sge = SIW_MAX_SGE;
	attr->srq_limit = srq->limit;
	spin_unlock_irqrestore(&srq->lock, flags);
	return 0;
}

int siw_post_srq_recv(struct ib_srq *ibsrq, const struct ib_recv_wr *wr,
		      const struct ib_recv_wr **bad_wr)
{
	struct siw_srq *srq = to_siw_srq(ibsrq);
	unsigned long flags;
	int err;

	spin_lock_irqsave(&srq->lock, flags);
	err = siw_recvq_post(&srq->ring, wr, bad_wr);
	spin_unlock_irqrestore(&srq->lock, flags);
	return err;
}

bool siw_srq_take(struct ib_srq *ibsrq, struct siw_receive *receive)
{
	struct siw_srq *srq = to_siw_srq(ibsrq);
	unsigned long flags;
	bool taken, low;

	spin_lock_irqsave(&srq->lock, flags);
	taken = siw_recvq_take(&srq->ring, receive);
	low = taken && srq->limit && !srq_holds(srq, srq->limit);
	if (low)
		srq->limit = 0;
	spin_unlock_irqrestore(&srq->lock, flags);

	if (low && ibsrq->event_handler) {
		struct ib_event event = {
			.device = ibsrq->device,
			.element.srq = ibsrq,
			.event = IB_EVENT_SRQ_LIMIT_REACHED,
		};

		ibsrq->event_handler(&event, ibsrq->srq_context);
	}
	return taken;
}
