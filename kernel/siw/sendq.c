// SPDX-License-Identifier: GPL-2.0
/* The send queue: posting, and completing each request once and in order. */
#include "cq.h"
#include "sendq.h"

int siw_sendq_create(struct siw_sendq *sq, struct ib_qp *ibqp, const struct ib_qp_init_attr *init,
		     struct ib_udata *udata)
{
	int err = siw_ring_create(&sq->ring, init->cap.max_send_wr, sizeof(struct siw_sqe), 0, udata);

	if (err)
		return err;
	sq->ibqp = ibqp;
	sq->signal_all = init->sq_sig_type == IB_SIGNAL_ALL_WR;
	sq->requests = kvmalloc_array(sq->ring.depth, sizeof(*sq->requests), GFP_KERNEL_ACCOUNT);
	return sq->requests ? 0 : -ENOMEM;
}

void siw_sendq_destroy(struct siw_sendq *sq)
{
	siw_ring_destroy(&sq->ring);
	kvfree(sq->requests);
}

/* The provider looks a completion's opcode up in a table, unchecked. */
static u8 completion_opcode(u8 opcode)
{
	return opcode < SIW_NUM_OPCODES && opcode != SIW_OP_RECEIVE ? opcode : SIW_OP_SEND;
}

/* Copies the next entry to @sqe. NULL if there is none, or no room to remember it. */
struct siw_request *siw_sendq_take(struct siw_sendq *sq, struct siw_sqe *sqe)
{
	struct siw_sqe *entry = siw_ring_at(&sq->ring, struct siw_sqe, sq->ring.get);
	struct siw_request *request;

	/* Pairs with the producer's release of the entry. */
	if (!(smp_load_acquire(&entry->flags) & SIW_WQE_VALID) ||
	    sq->ring.get - sq->retired == sq->ring.depth)
		return NULL;
	*sqe = *entry;
	/* The copy is done before the producer may reuse the entry. */
	smp_store_release(&entry->flags, 0);
	/* Either the provider sees this entry free and rings, or we see its next one. */
	smp_mb();

	request = siw_sendq_request(sq, sq->ring.get);
	WRITE_ONCE(sq->ring.get, sq->ring.get + 1);
	*request = (struct siw_request) {
		.id = sqe->id,
		.opcode = completion_opcode(sqe->opcode),
		.status = SIW_WC_WR_FLUSH_ERR,
		.signalled = (sqe->flags & SIW_WQE_SIGNALLED) || sq->signal_all,
	};
	return request;
}

static bool complete_request(struct siw_sendq *sq, const struct siw_request *request, u8 status)
{
	struct siw_completion done = {
		.id = request->id,
		.bytes = status ? 0 : request->bytes,
		.opcode = request->opcode,
		.status = status,
	};

	return siw_cq_push(sq->ibqp->send_cq, sq->ibqp, &done);
}

/*
 * Completes the requests before @end, as far as the first READ that still
 * awaits data. Returns false if the completion queue overflowed.
 */
bool siw_sendq_retire(struct siw_sendq *sq, u32 end)
{
	while (sq->retired != end) {
		const struct siw_request *request = siw_sendq_request(sq, sq->retired);

		if (request->awaits_data)
			break;
		sq->retired++;
		if (request->signalled && !complete_request(sq, request, SIW_WC_SUCCESS))
			return false;
	}
	return true;
}

/*
 * A program that posts during the flush may not ring, so go on while there are
 * entries. Each makes a completion, so the limit stops only a program that
 * reaps and posts as fast as we flush, with interrupts off.
 */
void siw_sendq_flush(struct siw_sendq *sq, bool report)
{
	u32 left = 2 * sq->ring.depth + SZ_1K;
	struct siw_sqe sqe;

	do {
		while (sq->retired != sq->ring.get) {
			const struct siw_request *request = siw_sendq_request(sq, sq->retired++);

			if (report)
				complete_request(sq, request, request->status);
		}
	} while (left-- && siw_sendq_take(sq, &sqe));
}

static int encode_inline(struct siw_sqe *sqe, const struct ib_send_wr *wr)
{
	u8 *to = (u8 *)sqe + offsetof(struct siw_sqe, sge[1]);
	u64 bytes = loom_sge_bytes(wr->sg_list, wr->num_sge);
	int i;

	if (bytes > SIW_MAX_INLINE)
		return -EINVAL;
	sqe->sge[0].length = bytes;
	for (i = 0; i < wr->num_sge; to += wr->sg_list[i++].length)
		memcpy(to, (void *)(uintptr_t)wr->sg_list[i].addr, wr->sg_list[i].length);
	return 0;
}

/* Fills in all but the flags, which it returns; or returns an errno. */
static int encode(struct siw_sqe *sqe, const struct ib_send_wr *wr)
{
	int flags = SIW_WQE_VALID |
		    (wr->send_flags & IB_SEND_SIGNALED ? SIW_WQE_SIGNALLED : 0) |
		    (wr->send_flags & IB_SEND_SOLICITED ? SIW_WQE_SOLICITED : 0) |
		    (wr->send_flags & IB_SEND_FENCE ? SIW_WQE_READ_FENCE : 0);
	bool may_inline = true;

	sqe->id = wr->wr_id;
	switch (wr->opcode) {
	case IB_WR_SEND:
		sqe->opcode = SIW_OP_SEND;
		break;
	case IB_WR_SEND_WITH_INV:
		sqe->opcode = SIW_OP_SEND_REMOTE_INV;
		sqe->rkey = wr->ex.invalidate_rkey;
		break;
	case IB_WR_RDMA_WRITE:
	case IB_WR_RDMA_READ:
	case IB_WR_RDMA_READ_WITH_INV:
		sqe->opcode = wr->opcode == IB_WR_RDMA_WRITE ? SIW_OP_WRITE :
			      wr->opcode == IB_WR_RDMA_READ ? SIW_OP_READ : SIW_OP_READ_LOCAL_INV;
		sqe->rkey = rdma_wr(wr)->rkey;
		sqe->raddr = rdma_wr(wr)->remote_addr;
		may_inline = wr->opcode == IB_WR_RDMA_WRITE;
		break;
	case IB_WR_LOCAL_INV:
		sqe->opcode = SIW_OP_INVAL_STAG;
		sqe->rkey = wr->ex.invalidate_rkey;
		return flags;
	case IB_WR_REG_MR:
		sqe->opcode = SIW_OP_REG_MR;
		sqe->rkey = reg_wr(wr)->key;
		sqe->access = reg_wr(wr)->access;
		return flags;
	default:
		return -EINVAL;
	}

	if (wr->num_sge < 0 || wr->num_sge > SIW_MAX_SGE)
		return -EINVAL;
	if (may_inline && (wr->send_flags & IB_SEND_INLINE))
		return encode_inline(sqe, wr) ?: flags | SIW_WQE_INLINE;
	sqe->num_sge = wr->num_sge;
	memcpy(sqe->sge, wr->sg_list, wr->num_sge * sizeof(*wr->sg_list));
	return flags;
}

/* For a kernel client. */
int siw_sendq_post(struct siw_sendq *sq, const struct ib_send_wr *wr)
{
	struct siw_ring *ring = &sq->ring;
	struct siw_sqe *sqe = siw_ring_at(ring, struct siw_sqe, ring->put);
	int flags;

	/* Pairs with siw_sendq_take(). */
	if (smp_load_acquire(&sqe->flags))
		return -ENOMEM;
	flags = encode(sqe, wr);
	if (flags < 0)
		return flags;
	/* The consumer that sees the flag sees the entry. */
	smp_store_release(&sqe->flags, flags);
	ring->put++;
	return 0;
}
