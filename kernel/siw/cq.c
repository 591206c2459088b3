// SPDX-License-Identifier: GPL-2.0
/* Completion queues. */
#include "cq.h"

enum { OWES_COMPLETION, OWES_OVERFLOW, NOTIFYING };

static const enum ib_wc_opcode wc_opcodes[SIW_NUM_OPCODES] = {
	[SIW_OP_WRITE]			= IB_WC_RDMA_WRITE,
	[SIW_OP_READ]			= IB_WC_RDMA_READ,
	[SIW_OP_READ_LOCAL_INV]		= IB_WC_RDMA_READ,
	[SIW_OP_SEND]			= IB_WC_SEND,
	[SIW_OP_SEND_REMOTE_INV]	= IB_WC_SEND,
	[SIW_OP_RECEIVE]		= IB_WC_RECV,
	[SIW_OP_INVAL_STAG]		= IB_WC_LOCAL_INV,
	[SIW_OP_REG_MR]			= IB_WC_REG_MR,
};

static const enum ib_wc_status wc_statuses[SIW_NUM_WC_STATUS] = {
	[SIW_WC_SUCCESS]		= IB_WC_SUCCESS,
	[SIW_WC_LOC_LEN_ERR]		= IB_WC_LOC_LEN_ERR,
	[SIW_WC_LOC_PROT_ERR]		= IB_WC_LOC_PROT_ERR,
	[SIW_WC_LOC_QP_OP_ERR]		= IB_WC_LOC_QP_OP_ERR,
	[SIW_WC_WR_FLUSH_ERR]		= IB_WC_WR_FLUSH_ERR,
	[SIW_WC_BAD_RESP_ERR]		= IB_WC_BAD_RESP_ERR,
	[SIW_WC_LOC_ACCESS_ERR]		= IB_WC_LOC_ACCESS_ERR,
	[SIW_WC_REM_ACCESS_ERR]		= IB_WC_REM_ACCESS_ERR,
	[SIW_WC_REM_INV_REQ_ERR]	= IB_WC_REM_INV_REQ_ERR,
	[SIW_WC_GENERAL_ERR]		= IB_WC_GENERAL_ERR,
};

enum ib_wc_status siw_status_to_ib(enum siw_wc_status status)
{
	return wc_statuses[status];
}

/* Negative for a status that the provider's completions cannot express. */
int siw_status_from_ib(enum ib_wc_status status)
{
	int i;

	for (i = 0; i < SIW_NUM_WC_STATUS; i++)
		if (wc_statuses[i] == status)
			return i;
	return -EINVAL;
}

static struct siw_cqe *cq_entry(struct siw_cq *cq, u32 index)
{
	return siw_ring_at(&cq->ring, struct siw_cqe, index);
}

int siw_create_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr, loom_cq_attrs *attrs)
{
	struct siw_device *dev = to_siw_device(ibcq->device);
	struct ib_udata *udata = loom_cq_udata(attrs);
	struct siw_cq *cq = to_siw_cq(ibcq);
	int err;

	if (attr->flags)
		return -EOPNOTSUPP;
	if (attr->cqe < 1 || attr->cqe > SIW_MAX_CQE)
		return -EINVAL;
	if (loom_quota_take(&dev->cqs, SIW_MAX_OBJECTS))
		return -ENOMEM;

	spin_lock_init(&cq->lock);
	err = siw_ring_create(&cq->ring, attr->cqe, sizeof(struct siw_cqe), sizeof(*cq->armed),
			      udata);
	if (!err) {
		cq->armed = cq->ring.entries + cq->ring.depth * sizeof(struct siw_cqe);
		ibcq->cqe = cq->ring.depth;
	}
	if (!err && udata) {
		struct siw_uresp_create_cq reply = {
			.num_cqe = cq->ring.depth,
			.cq_key = rdma_user_mmap_get_offset(cq->ring.mapping),
		};

		err = loom_reply(udata, &reply, sizeof(reply));
	}
	if (err)
		siw_destroy_cq(ibcq, udata);
	return err;
}

int siw_destroy_cq(struct ib_cq *ibcq, struct ib_udata *udata)
{
	siw_ring_destroy(&to_siw_cq(ibcq)->ring);
	loom_quota_return(&to_siw_device(ibcq->device)->cqs);
	return 0;
}

static void cq_check_armed(struct siw_cq *cq, const struct siw_completion *done)
{
	u32 armed;

	/* The provider arms and then polls; we publish and then look. One sees the other. */
	smp_mb();
	armed = READ_ONCE(cq->armed->flags);
	if ((armed & SIW_NOTIFY_NEXT_COMPLETION) ||
	    ((armed & SIW_NOTIFY_SOLICITED) && (done->solicited || done->status))) {
		WRITE_ONCE(cq->armed->flags, SIW_NOTIFY_NOT);
		set_bit(OWES_COMPLETION, &cq->owed);
	}
}

/*
 * Returns false if the queue has overflowed, now or before. No handler runs
 * until siw_cq_notify(), so a batch wakes its reader once.
 */
bool siw_cq_push(struct ib_cq *ibcq, struct ib_qp *ibqp, const struct siw_completion *done)
{
	struct siw_cq *cq = to_siw_cq(ibcq);
	u8 valid = SIW_WQE_VALID;
	unsigned long flags;
	struct siw_cqe *cqe;

	spin_lock_irqsave(&cq->lock, flags);
	cqe = cq_entry(cq, cq->ring.put);
	/* Pairs with the reader's release of the entry. */
	if (unlikely(smp_load_acquire(&cqe->flags) || cq->overflowed)) {
		if (!cq->overflowed)
			set_bit(OWES_OVERFLOW, &cq->owed);
		cq->overflowed = true;
		spin_unlock_irqrestore(&cq->lock, flags);
		return false;
	}

	cqe->id = done->id;
	cqe->opcode = done->opcode;
	cqe->status = done->status;
	cqe->bytes = done->bytes;
	cqe->inval_stag = done->invalidated;
	if (done->invalidated)
		valid |= SIW_WQE_REM_INVAL;
	if (cq->ring.mapping)
		cqe->qp_id = ibqp->qp_num;
	else
		cqe->base_qp = ibqp;
	/* The reader that sees the flag sees the entry. */
	smp_store_release(&cqe->flags, valid);
	cq->ring.put++;
	cq_check_armed(cq, done);
	spin_unlock_irqrestore(&cq->lock, flags);
	return true;
}

static void call_handlers(struct siw_cq *cq)
{
	struct ib_cq *ibcq = &cq->ibcq;

	if (test_and_clear_bit(OWES_COMPLETION, &cq->owed) && ibcq->comp_handler)
		ibcq->comp_handler(ibcq, ibcq->cq_context);
	if (test_and_clear_bit(OWES_OVERFLOW, &cq->owed) && ibcq->event_handler) {
		struct ib_event event = {
			.device = ibcq->device,
			.element.cq = ibcq,
			.event = IB_EVENT_CQ_ERR,
		};

		ibcq->event_handler(&event, ibcq->cq_context);
	}
}

/* A queue's handlers run one at a time: whoever is in one makes the calls that fall due. */
void siw_cq_call_owed(struct siw_cq *cq)
{
	while ((READ_ONCE(cq->owed) & ~BIT(NOTIFYING)) && !test_and_set_bit(NOTIFYING, &cq->owed)) {
		call_handlers(cq);
		clear_bit_unlock(NOTIFYING, &cq->owed);
	}
}

/* A kernel client's completions point to their QP, so they must go when it does. */
void siw_cq_forget(struct ib_cq *ibcq, struct ib_qp *ibqp)
{
	struct siw_cq *cq = to_siw_cq(ibcq);
	unsigned long flags;
	u32 from, to;

	if (cq->ring.mapping)
		return;
	spin_lock_irqsave(&cq->lock, flags);
	for (from = cq->ring.get, to = from; from != cq->ring.put; from++)
		if (cq_entry(cq, from)->base_qp != ibqp)
			*cq_entry(cq, to++) = *cq_entry(cq, from);
	while (cq->ring.put != to)
		cq_entry(cq, --cq->ring.put)->flags = 0;
	spin_unlock_irqrestore(&cq->lock, flags);
}

int siw_poll_cq(struct ib_cq *ibcq, int max, struct ib_wc *wc)
{
	struct siw_cq *cq = to_siw_cq(ibcq);
	unsigned long flags;
	int count;

	if (cq->ring.mapping)
		return -EOPNOTSUPP;
	spin_lock_irqsave(&cq->lock, flags);
	for (count = 0; count < max && cq->ring.get != cq->ring.put; count++) {
		struct siw_cqe *cqe = cq_entry(cq, cq->ring.get++);

		wc[count] = (struct ib_wc) {
			.wr_id = cqe->id,
			.status = wc_statuses[cqe->status],
			.opcode = wc_opcodes[cqe->opcode],
			.byte_len = cqe->bytes,
			.qp = cqe->base_qp,
			.ex.invalidate_rkey = cqe->inval_stag,
			.wc_flags = cqe->flags & SIW_WQE_REM_INVAL ? IB_WC_WITH_INVALIDATE : 0,
			.port_num = SIW_PORT,
		};
		cqe->flags = 0;
	}
	spin_unlock_irqrestore(&cq->lock, flags);
	return count;
}

int siw_req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags notify)
{
	struct siw_cq *cq = to_siw_cq(ibcq);
	unsigned long flags;
	bool missed;

	spin_lock_irqsave(&cq->lock, flags);
	cq->armed->flags |= (notify & IB_CQ_SOLICITED_MASK) == IB_CQ_SOLICITED ?
			    SIW_NOTIFY_SOLICITED : SIW_NOTIFY_NEXT_COMPLETION;
	missed = cq->ring.get != cq->ring.put;
	spin_unlock_irqrestore(&cq->lock, flags);
	return missed && (notify & IB_CQ_REPORT_MISSED_EVENTS);
}
