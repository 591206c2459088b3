// SPDX-License-Identifier: GPL-2.0
/* A kernel client's posts, which may come in any context, and a program's doorbell. */
#include "ah.h"
#include "post.h"

static bool is_local(const struct ib_send_wr *wr)
{
	return wr->opcode == IB_WR_REG_MR || wr->opcode == IB_WR_LOCAL_INV;
}

static bool is_valid(const struct loomib_queues *queues, const struct ib_send_wr *wr)
{
	const struct loomib_qp *qp = &queues->qp;
	u32 opcode = wr->opcode;
	const struct ib_ah *ah;

	/* The kernel's requests have no fields for windows, flushes and atomic writes. */
	if (opcode > IB_WR_ATOMIC_FETCH_AND_ADD && opcode != IB_WR_SEND_WITH_INV && !is_local(wr))
		return false;
	if (!loomib_send_is_legal(qp->service, opcode, wr->send_flags))
		return false;
	if (is_local(wr))
		return true;
	if ((u32)wr->num_sge > queues->cap.max_send_sge ||
	    (wr->send_flags & IB_SEND_INLINE &&
	     loom_sge_bytes(wr->sg_list, wr->num_sge) > queues->cap.max_inline_data))
		return false;
	if (qp->service != LOOMIB_UD)
		return true;

	/* The MAD layer's clients make their address handles in any domain of the device. */
	ah = ud_wr(wr)->ah;
	if (qp->number <= 1)
		return ah && (!qp->number || ud_wr(wr)->pkey_index < SUBNET_PKEYS);
	return ah && ah->pd == qp->pd;
}

static void copy_payload(struct loomib_send *send, const struct ib_send_wr *wr)
{
	const struct ib_sge *sge;
	void *data = send + 1;

	send->data = data;
	send->length = loom_sge_bytes(wr->sg_list, wr->num_sge);
	if (!(wr->send_flags & IB_SEND_INLINE)) {
		send->sge_count = wr->num_sge;
		memcpy(data, wr->sg_list, wr->num_sge * sizeof(*sge));
		return;
	}
	for (sge = wr->sg_list; sge < wr->sg_list + wr->num_sge; data += sge++->length)
		memcpy(data, (void *)(uintptr_t)sge->addr, sge->length);
}

static void copy_destination(struct loomib_send *send, const struct ib_ud_wr *wr)
{
	send->datagram.address = loomib_ah_of(wr->ah)->address;
	send->datagram.qpn = wr->remote_qpn & LOOMIB_QPN_MASK;
	send->datagram.qkey = wr->remote_qkey;
	send->datagram.pkey_index = wr->pkey_index;
}

static void copy_operands(struct loomib_send *send, const struct ib_send_wr *wr)
{
	bool adds = wr->opcode == IB_WR_ATOMIC_FETCH_AND_ADD;

	switch (wr->opcode) {
	case IB_WR_RDMA_WRITE:
	case IB_WR_RDMA_WRITE_WITH_IMM:
	case IB_WR_RDMA_READ:
		send->target.addr = rdma_wr(wr)->remote_addr;
		send->target.key = rdma_wr(wr)->rkey;
		send->target.length = send->length;
		break;
	case IB_WR_ATOMIC_CMP_AND_SWP:
	case IB_WR_ATOMIC_FETCH_AND_ADD:
		send->target.addr = atomic_wr(wr)->remote_addr;
		send->target.key = atomic_wr(wr)->rkey;
		send->target.operand = adds ? atomic_wr(wr)->compare_add : atomic_wr(wr)->swap;
		send->target.compare = adds ? 0 : atomic_wr(wr)->compare_add;
		break;
	case IB_WR_REG_MR:
		send->reg.key = reg_wr(wr)->key;
		send->reg.access = reg_wr(wr)->access;
		break;
	case IB_WR_LOCAL_INV:
	case IB_WR_SEND_WITH_INV:
		send->extra = wr->ex.invalidate_rkey;
		break;
	default:
		break;
	}
}

static int post_one(struct loomib_queues *queues, const struct ib_send_wr *wr)
{
	struct loomib_send *send = loomib_ring_vacancy(&queues->sendq);
	enum ib_qp_state state = READ_ONCE(queues->qp.state);
	bool valid = is_valid(queues, wr);

	/* ib_drain_sq() posts a WRITE to any kind of QP, just to see it flushed. */
	if (state < IB_QPS_RTS || (!valid && state != IB_QPS_ERR))
		return -EINVAL;
	if (!send)
		return -ENOMEM;

	*send = (struct loomib_send){
		.wr_id = wr->wr_id,
		.opcode = valid ? wr->opcode : LOOMIB_WR_FLAWED,
		.flags = wr->send_flags,
		.extra = be32_to_cpu(wr->ex.imm_data),
	};
	if (valid && !is_local(wr))
		copy_payload(send, wr);
	if (valid && queues->qp.service == LOOMIB_UD)
		copy_destination(send, ud_wr(wr));
	else if (valid)
		copy_operands(send, wr);
	loomib_ring_post(&queues->sendq);
	return 0;
}

static noinline int post_for_kernel(struct loomib_queues *queues, const struct ib_send_wr *wr,
				    const struct ib_send_wr **bad)
{
	unsigned long flags;
	int err = 0;

	spin_lock_irqsave(&queues->post_lock, flags);
	for (; wr; wr = wr->next) {
		err = post_one(queues, wr);
		if (err) {
			*bad = wr;
			break;
		}
	}
	spin_unlock_irqrestore(&queues->post_lock, flags);
	/* The MAD layer owns its buffers, so a delay would show nobody a bug. */
	if (queues->qp.number <= 1)
		loomib_task_wake(&queues->qp.send_task);
	else
		loomib_task_ring(&queues->qp.send_task, false);
	return err;
}

/* The provider has queued the requests already. They must not go out once the QP is ready. */
static noinline int refuse_if_early(struct loomib_queues *queues)
{
	bool early;

	loomib_lock();
	early = queues->qp.state < IB_QPS_RTS;
	if (early)
		loomib_queues_drop_sends(queues);
	loomib_unlock();
	return early ? -EINVAL : 0;
}

int loomib_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	struct loomib_queues *queues = loomib_queues_of(ibqp);

	if (!queues->sendq.mapping)
		return post_for_kernel(queues, wr, bad);
	/* A doorbell is a post of nothing. */
	if (unlikely(wr)) {
		*bad = wr;
		return -EOPNOTSUPP;
	}
	if (unlikely(READ_ONCE(queues->qp.state) < IB_QPS_RTS) && refuse_if_early(queues))
		return -EINVAL;
	loomib_task_ring(&queues->qp.send_task, true);
	return 0;
}

/* Only a kernel client comes here. */
int loomib_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad)
{
	struct loomib_queues *queues = loomib_queues_of(ibqp);
	int err;

	if (ibqp->srq || READ_ONCE(queues->qp.state) == IB_QPS_RESET) {
		*bad = wr;
		return -EINVAL;
	}
	err = loomib_recvq_post(&queues->recvq, wr, bad);
	/* The transport sets the state and then flushes. One of us sees the other. */
	smp_mb();
	if (READ_ONCE(queues->qp.state) == IB_QPS_ERR)
		loomib_task_wake(&queues->qp.send_task);
	return err;
}
