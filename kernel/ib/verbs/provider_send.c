// SPDX-License-Identifier: GPL-2.0
/* A send request as rdma-core's rxe provider writes it, with the faults of its releases. */
#include "ah.h"
#include "provider_send.h"

static struct loomib_send copy;
static struct ib_sge copied_list[LOOMIB_MAX_SGE];

static bool read_payload(const struct ib_qp_cap *cap, const struct rxe_dma_info *dma)
{
	u32 count = READ_ONCE(dma->num_sge), length = READ_ONCE(dma->length);

	/* ibv_wr_set_inline_data() sets no flag: it leaves a length and no entries. */
	if (copy.flags & IB_SEND_INLINE || (!count && length)) {
		copy.flags |= IB_SEND_INLINE;
		copy.data = dma->inline_data;
		copy.length = length;
		return length <= cap->max_inline_data;
	}
	if (unlikely(count > cap->max_send_sge))
		return false;
	/* Before rdma-core 64, ibv_wr_set_sge_list() gets the length wrong. */
	copy.length = loomib_copy_sges(copied_list, dma->sge, count);
	copy.sge_count = count;
	return true;
}

/* A handle must outlive its requests, as the specification says. */
static noinline bool read_destination(struct ib_qp *ibqp, const struct rxe_send_wr *wr)
{
	const struct loomib_ah *ah = xa_load(&loomib_hca_of(ibqp->device)->handles,
					     READ_ONCE(wr->wr.ud.ah_num));

	if (!ah || ah->ibah.pd != ibqp->pd)
		return false;
	copy.datagram.address = ah->address;
	copy.datagram.qpn = READ_ONCE(wr->wr.ud.remote_qpn) & LOOMIB_QPN_MASK;
	copy.datagram.qkey = READ_ONCE(wr->wr.ud.remote_qkey);
	return true;
}

static void read_remote(const struct rxe_send_wr *wr, u32 length)
{
	copy.target.addr = READ_ONCE(wr->wr.rdma.remote_addr);
	copy.target.key = READ_ONCE(wr->wr.rdma.rkey);
	copy.target.length = length;
}

static void read_atomic(const struct rxe_send_wr *wr)
{
	u64 compare_add = READ_ONCE(wr->wr.atomic.compare_add);
	bool adds = copy.opcode == IB_WR_ATOMIC_FETCH_AND_ADD;

	copy.target = (struct loomib_target){
		.addr = READ_ONCE(wr->wr.atomic.remote_addr),
		.key = READ_ONCE(wr->wr.atomic.rkey),
		.operand = adds ? compare_add : READ_ONCE(wr->wr.atomic.swap),
		.compare = adds ? 0 : compare_add,
	};
}

static void read_bind(const struct rxe_send_wr *wr)
{
	copy.bind = (struct loomib_bind){
		.addr = READ_ONCE(wr->wr.mw.addr),
		.length = READ_ONCE(wr->wr.mw.length),
		.region_key = READ_ONCE(wr->wr.mw.mr_lkey),
		.window_key = READ_ONCE(wr->wr.mw.mw_rkey),
		.new_key = READ_ONCE(wr->wr.mw.rkey),
		.access = READ_ONCE(wr->wr.mw.access),
	};
}

/* The provider leaves the flush's own length at 0, and gives it as that of the payload. */
static bool read_flush(const struct rxe_send_wr *wr, u32 length)
{
	const struct loomib_flush flush = loomib_flush_of(wr);

	copy.target = (struct loomib_target){
		.addr = flush.addr,
		.key = flush.key,
		.length = length,
		.operand = flush.type | (flush.level ? LOOMIB_FLUSH_REGION : 0),
	};
	return flush.type <= LOOMIB_FLUSH_TYPES && flush.level <= 1;
}

/* For the opcodes that have no payload of their own. */
static noinline bool read_rare(const struct rxe_send_wqe *wqe)
{
	switch (copy.opcode) {
	case IB_WR_LOCAL_INV:
		copy.extra = READ_ONCE(wqe->wr.ex.invalidate_rkey);
		return true;
	case IB_WR_BIND_MW:
		read_bind(&wqe->wr);
		return true;
	case IB_WR_FLUSH:
		return read_flush(&wqe->wr, READ_ONCE(wqe->dma.length));
	case IB_WR_ATOMIC_WRITE:
		read_remote(&wqe->wr, sizeof(u64));
		copy.length = sizeof(u64);
		copy.target.operand = get_unaligned((const u64 *)wqe->dma.inline_data);
		return true;
	default:
		return false;
	}
}

static bool read_operands(struct loomib_queues *queues, const struct rxe_send_wqe *wqe)
{
	const struct rxe_send_wr *wr = &wqe->wr;

	if (unlikely(copy.opcode > IB_WR_ATOMIC_FETCH_AND_ADD) && copy.opcode != IB_WR_SEND_WITH_INV)
		return read_rare(wqe);
	if (!read_payload(&queues->cap, &wqe->dma))
		return false;
	copy.extra = copy.opcode == IB_WR_SEND_WITH_INV ? READ_ONCE(wr->ex.invalidate_rkey) :
							  be32_to_cpu(READ_ONCE(wr->ex.imm_data));
	if (queues->qp.service == LOOMIB_UD)
		return read_destination(&queues->ibqp, wr);
	if (copy.opcode == IB_WR_ATOMIC_CMP_AND_SWP || copy.opcode == IB_WR_ATOMIC_FETCH_AND_ADD)
		read_atomic(wr);
	else
		read_remote(wr, copy.length);
	return true;
}

const struct loomib_send *loomib_read_send(struct loomib_queues *queues,
					   const struct rxe_send_wqe *wqe)
{
	copy.wr_id = READ_ONCE(wqe->wr.wr_id);
	copy.opcode = READ_ONCE(wqe->wr.opcode);
	copy.flags = READ_ONCE(wqe->wr.send_flags);
	copy.length = 0;
	copy.sge_count = 0;
	copy.data = copied_list;
	if (unlikely(!read_operands(queues, wqe)))
		copy.opcode = LOOMIB_WR_FLAWED;
	return &copy;
}
