// SPDX-License-Identifier: GPL-2.0
/* Receive queues. */
#include "recvq.h"

int loomib_recvq_make_ring(struct loomib_ring *ring, u32 depth, u32 max_sge,
			   struct ib_udata *udata)
{
	return loomib_ring_create(ring, depth,
				  sizeof(struct rxe_recv_wqe) + max_sge * sizeof(struct rxe_sge),
				  udata);
}

int loomib_recvq_create(struct loomib_recvq *queue, u32 depth, u32 max_sge, struct ib_udata *udata)
{
	queue->max_sge = max_sge;
	spin_lock_init(&queue->post_lock);
	return loomib_recvq_make_ring(&queue->ring, depth, max_sge, udata);
}

static int post_one(struct loomib_recvq *queue, const struct ib_recv_wr *wr)
{
	struct rxe_recv_wqe *wqe = loomib_ring_vacancy(&queue->ring);
	int i;

	if ((u32)wr->num_sge > queue->max_sge)
		return -EINVAL;
	if (!wqe)
		return -ENOMEM;
	wqe->wr_id = wr->wr_id;
	wqe->dma.num_sge = wr->num_sge;
	for (i = 0; i < wr->num_sge; i++) {
		const struct ib_sge *sge = &wr->sg_list[i];

		wqe->dma.sge[i] = (struct rxe_sge){ sge->addr, sge->length, sge->lkey };
	}
	loomib_ring_post(&queue->ring);
	return 0;
}

int loomib_recvq_post(struct loomib_recvq *queue, const struct ib_recv_wr *wr,
		      const struct ib_recv_wr **bad)
{
	unsigned long flags;
	int err = 0;

	spin_lock_irqsave(&queue->post_lock, flags);
	for (; wr; wr = wr->next) {
		err = post_one(queue, wr);
		if (err) {
			*bad = wr;
			break;
		}
	}
	spin_unlock_irqrestore(&queue->post_lock, flags);
	return err;
}

u32 loomib_recvq_peek(const struct loomib_recvq *queue, struct loomib_receive *receive)
{
	const struct rxe_recv_wqe *wqe = loomib_ring_at(&queue->ring, queue->ring.position);
	u32 posted = loomib_ring_posted(&queue->ring), count;

	if (!posted)
		return 0;
	count = READ_ONCE(wqe->dma.num_sge);
	receive->wr_id = READ_ONCE(wqe->wr_id);
	receive->sge_count = min(count, queue->max_sge);
	receive->room = loomib_copy_sges(receive->sge, wqe->dma.sge, receive->sge_count);
	return posted;
}
