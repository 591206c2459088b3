// SPDX-License-Identifier: GPL-2.0
/* Receive queues, a QP's own or shared. The caller holds whatever guards the ring. */
#include "recvq.h"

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
