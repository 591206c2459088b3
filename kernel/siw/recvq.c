// SPDX-License-Identifier: GPL-2.0
/* Receive queues, a QP's own or shared. The caller holds whatever guards the ring. */
#include "verbs.h"

static_assert(sizeof(struct siw_sge) == sizeof(struct ib_sge));

int siw_recvq_post(struct siw_ring *ring, const struct ib_recv_wr *wr,
		   const struct ib_recv_wr **bad_wr)
{
	for (; wr; wr = wr->next) {
		struct siw_rqe *rqe = siw_ring_at(ring, struct siw_rqe, ring->put);
		int err = 0;

		if (ring->mapping || wr->num_sge < 0 || wr->num_sge > SIW_MAX_SGE)
			err = -EINVAL;
		else if (smp_load_acquire(&rqe->flags)) /* pairs with siw_recvq_take() */
			err = -ENOMEM;
		if (err) {
			*bad_wr = wr;
			return err;
		}
		rqe->id = wr->wr_id;
		rqe->num_sge = wr->num_sge;
		memcpy(rqe->sge, wr->sg_list, wr->num_sge * sizeof(*wr->sg_list));
		/* The consumer that sees the flag sees the entry. */
		smp_store_release(&rqe->flags, SIW_WQE_VALID);
		ring->put++;
	}
	return 0;
}

bool siw_recvq_take(struct siw_ring *ring, struct siw_receive *receive)
{
	struct siw_rqe *rqe = siw_ring_at(ring, struct siw_rqe, ring->get);
	unsigned int i;

	/* Pairs with the producer's release of the entry. */
	if (!(smp_load_acquire(&rqe->flags) & SIW_WQE_VALID))
		return false;
	receive->taken = true;
	receive->status = SIW_WC_WR_FLUSH_ERR;
	receive->id = READ_ONCE(rqe->id);
	/* A count that cannot be leaves a receive with no room. */
	receive->count = READ_ONCE(rqe->num_sge);
	if (receive->count > SIW_MAX_SGE)
		receive->count = 0;
	for (i = 0; i < receive->count; i++)
		memcpy(&receive->sge[i], &rqe->sge[i], sizeof(receive->sge[i]));
	/* The copy is done before the producer may reuse the entry. */
	smp_store_release(&rqe->flags, 0);
	ring->get++;
	return true;
}

static void flush_taken(struct siw_qp *qp, bool report)
{
	struct siw_completion done = {
		.id = qp->receive.id,
		.opcode = SIW_OP_RECEIVE,
		.status = qp->receive.status,
	};

	if (report)
		siw_cq_push(qp->ibqp.recv_cq, qp, &done);
	qp->receive.taken = false;
}

/* One turn of the ring at most, however fast a program refills it. */
void siw_recvq_flush(struct siw_qp *qp, bool report)
{
	u32 left = qp->rq.depth;

	if (qp->receive.taken)
		flush_taken(qp, report);
	while (left-- && siw_recvq_take(&qp->rq, &qp->receive))
		flush_taken(qp, report);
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
