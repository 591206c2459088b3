// SPDX-License-Identifier: GPL-2.0
/* Completion queues. */
#include <linux/sched/signal.h>

#include "cq.h"

/* libibverbs numbers this flag otherwise than the kernel, and the provider copies it as it is. */
#define USER_WC_WITH_INVALIDATE	BIT(3)
/* What a failed completion has where hardware leaves garbage. No opcode has these values. */
#define POISON			0x5a5a5a5a
#define NOT_A_RECEIVE		0x5a
#define NOT_A_SEND		(IB_WC_RECV | 0x5a)
/* The engine waits while a purge goes through a program's unread entries. */
#define MAX_PURGE		32768

enum { OWES_COMPLETION, OWES_OVERRUN };

struct loomib_cq {
	struct ib_cq ibcq;
	struct loomib_notice notice;
	const struct mm_struct *owner;	/* only ever compared */
	atomic_t armed;			/* enum ib_cq_notify_flags */
	spinlock_t poll_lock;		/* a kernel client's end of the ring */
	struct mutex resize_mutex;	/* outside loomib_lock(); keeps the ring in its place */

	/* loomib_lock() guards the rest. */
	struct loomib_ring ring;	/* of struct ib_uverbs_wc if mapped, or else ib_wc */
	u32 since_solicited;		/* the entries after the last solicited or failed one */
	u32 since_event;		/* those after the last event, up to the depth */
	bool overrun;
};

static struct loomib_cq *to_cq(struct ib_cq *ibcq)
{
	return container_of(ibcq, struct loomib_cq, ibcq);
}

static u32 unread(const struct loomib_cq *cq)
{
	/* Pairs with the poller's release of an entry. */
	return (cq->ring.position - smp_load_acquire(&cq->ring.shared->consumer_index)) &
	       cq->ring.mask;
}

static void give_notice(struct loomib_notice *notice, unsigned long events)
{
	struct ib_cq *ibcq = &container_of(notice, struct loomib_cq, notice)->ibcq;

	if (events & BIT(OWES_COMPLETION) && ibcq->comp_handler)
		ibcq->comp_handler(ibcq, ibcq->cq_context);
	if (events & BIT(OWES_OVERRUN) && ibcq->event_handler) {
		struct ib_event event = {
			.device = ibcq->device,
			.element.cq = ibcq,
			.event = IB_EVENT_CQ_ERR,
		};

		ibcq->event_handler(&event, ibcq->cq_context);
	}
}

static void notify_if_armed(struct loomib_cq *cq, bool solicited)
{
	int armed = atomic_read(&cq->armed);

	if (armed & IB_CQ_NEXT_COMP || (armed && solicited)) {
		atomic_set(&cq->armed, 0);
		cq->since_event = 0;
		loomib_notice_add(&cq->notice, OWES_COMPLETION);
	}
}

static void write_for_program(struct ib_uverbs_wc *wc, const struct ib_qp *ibqp,
			      const struct loomib_completion *done)
{
	wc->wr_id = done->wr_id;
	wc->status = done->status;
	wc->opcode = done->opcode;
	wc->vendor_err = 0;
	wc->byte_len = done->length;
	wc->qp_num = ibqp->qp_num;
	wc->src_qp = done->source_qpn;
	wc->pkey_index = done->pkey_index;
	wc->slid = done->slid;
	wc->sl = done->sl;
	wc->dlid_path_bits = done->path_bits;
	if (unlikely(done->flags & IB_WC_WITH_INVALIDATE)) {
		wc->wc_flags = USER_WC_WITH_INVALIDATE;
		wc->ex.invalidate_rkey = done->extra;
	} else {
		wc->wc_flags = done->flags;
		wc->ex.imm_data = cpu_to_be32(done->extra);
	}
}

static noinline void write_for_kernel(struct ib_wc *wc, struct ib_qp *ibqp,
				      const struct loomib_completion *done)
{
	*wc = (struct ib_wc){
		.wr_id = done->wr_id,
		.status = done->status,
		.opcode = done->opcode,
		.byte_len = done->length,
		.qp = ibqp,
		.ex.invalidate_rkey = done->extra,
		.src_qp = done->source_qpn,
		.slid = done->slid,
		.wc_flags = done->flags,
		.pkey_index = done->pkey_index,
		.sl = done->sl,
		.dlid_path_bits = done->path_bits,
		.port_num = done->port,
	};
	if (done->flags & IB_WC_WITH_IMM)
		wc->ex.imm_data = cpu_to_be32(done->extra);
}

static __always_inline void write_entry(struct loomib_ring *ring, struct ib_qp *ibqp,
					const struct loomib_completion *done)
{
	if (ring->mapping)
		write_for_program(loomib_ring_at(ring, ring->position), ibqp, done);
	else
		write_for_kernel(loomib_ring_at(ring, ring->position), ibqp, done);
}

/* Of a failed completion only the id, the status and the QP mean anything. */
static noinline void write_failure(struct loomib_ring *ring, struct ib_qp *ibqp,
				   const struct loomib_completion *done)
{
	const struct loomib_completion spoiled = {
		.wr_id = done->wr_id,
		.status = done->status,
		.port = done->port,
		.opcode = done->opcode & IB_WC_RECV ? NOT_A_RECEIVE : NOT_A_SEND,
		.length = POISON,
		.extra = POISON,
		.source_qpn = POISON,
		.slid = POISON & U16_MAX,
	};

	write_entry(ring, ibqp, &spoiled);
}

bool loomib_cq_push(struct ib_cq *ibcq, struct ib_qp *ibqp, const struct loomib_completion *done)
{
	bool solicited = done->solicited || done->status;
	struct loomib_cq *cq = to_cq(ibcq);
	struct loomib_ring *ring = &cq->ring;

	if (unlikely(cq->overrun || unread(cq) == ring->depth)) {
		if (!cq->overrun)
			loomib_notice_add(&cq->notice, OWES_OVERRUN);
		cq->overrun = true;
		return false;
	}
	if (unlikely(done->status))
		write_failure(ring, ibqp, done);
	else
		write_entry(ring, ibqp, done);
	loomib_ring_produce(ring, ++ring->position);
	cq->since_solicited = solicited ? 0 : cq->since_solicited + 1;
	cq->since_event += cq->since_event < ring->depth;
	/* A kernel client arms and then looks; we publish and then look. One sees the other. */
	smp_mb();
	notify_if_armed(cq, solicited);
	return true;
}

static void remove_entries(struct loomib_cq *cq, const struct ib_qp *ibqp, u32 count)
{
	struct loomib_ring *ring = &cq->ring;
	u32 from = ring->position - count, to = from;

	for (; from != ring->position; from++) {
		const void *entry = loomib_ring_at(ring, from);

		if (ring->mapping ? ((const struct ib_uverbs_wc *)entry)->qp_num == ibqp->qp_num :
				    ((const struct ib_wc *)entry)->qp == ibqp)
			continue;
		if (to != from)
			loomib_ring_copy(ring, to, ring, from);
		to++;
	}
	/* A solicited entry may now be nearer the end. An event too many does no harm. */
	cq->since_solicited -= min(cq->since_solicited, from - to);
	ring->position = to;
	loomib_ring_produce(ring, to);
}

/*
 * A program polls under a lock that we cannot take, so it is kept out only if it
 * is the caller. The specification lets the entries stay.
 */
void loomib_cq_purge(struct ib_cq *ibcq, const struct ib_qp *ibqp)
{
	struct loomib_cq *cq = to_cq(ibcq);
	u32 count;

	if (!cq->ring.mapping) {
		spin_lock_irq(&cq->poll_lock);
		remove_entries(cq, ibqp, unread(cq));
		spin_unlock_irq(&cq->poll_lock);
		return;
	}
	count = unread(cq);
	if (current->mm == cq->owner && get_nr_threads(current) == 1 && count <= MAX_PURGE)
		remove_entries(cq, ibqp, count);
}

/* Only a kernel client comes here. */
static int poll_cq(struct ib_cq *ibcq, int most, struct ib_wc *wc)
{
	struct loomib_cq *cq = to_cq(ibcq);
	struct rxe_queue_buf *shared = cq->ring.shared;
	u32 producer, consumer;
	unsigned long flags;
	int count;

	spin_lock_irqsave(&cq->poll_lock, flags);
	/* Pairs with loomib_ring_produce(). */
	producer = smp_load_acquire(&shared->producer_index);
	consumer = shared->consumer_index;
	for (count = 0; count < most && consumer != producer; count++) {
		wc[count] = *(struct ib_wc *)loomib_ring_at(&cq->ring, consumer);
		consumer = (consumer + 1) & cq->ring.mask;
	}
	/* Pairs with unread(). */
	smp_store_release(&shared->consumer_index, consumer);
	spin_unlock_irqrestore(&cq->poll_lock, flags);
	return count;
}

/*
 * As on a ConnectX, unread entries raise the event at once, which UCX relies on;
 * but not those that an event has announced, which perftest relies on.
 */
static void arm_for_program(struct loomib_cq *cq, int wanted)
{
	u32 count;

	loomib_lock();
	atomic_or(wanted, &cq->armed);
	count = min(unread(cq), cq->since_event);
	if (count)
		notify_if_armed(cq, count > cq->since_solicited);
	loomib_unlock();
	loomib_engine_hurry();
}

static int req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags notify)
{
	struct loomib_cq *cq = to_cq(ibcq);
	const struct rxe_queue_buf *shared;

	if (ibcq->uobject) {
		arm_for_program(cq, notify & IB_CQ_SOLICITED_MASK);
		return 0;
	}
	atomic_or(notify & IB_CQ_SOLICITED_MASK, &cq->armed);
	/* Pairs with loomib_cq_push(). */
	smp_mb__after_atomic();
	shared = cq->ring.shared;
	return notify & IB_CQ_REPORT_MISSED_EVENTS &&
	       READ_ONCE(shared->producer_index) != READ_ONCE(shared->consumer_index);
}

/* It holds one less than a power of two, as a ConnectX's does. */
static int make_ring(struct loomib_ring *ring, u32 size, struct ib_udata *udata)
{
	struct rxe_create_cq_resp reply;
	int err;

	if (size < 1 || size > LOOMIB_MAX_CQE)
		return -EINVAL;
	err = loomib_ring_create(ring, roundup_pow_of_two(size + 1) - 1,
				 udata ? sizeof(struct ib_uverbs_wc) : sizeof(struct ib_wc), udata);
	if (err || !udata)
		return err;
	/* The reply to a resize has the same layout. */
	reply.mi = loomib_ring_describe(ring);
	err = loom_reply(udata, &reply, sizeof(reply));
	if (err)
		loomib_ring_destroy(ring);
	return err;
}

static int create_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr, loom_cq_attrs *attrs)
{
	struct loomib_cq *cq = to_cq(ibcq);
	int err;

	if (attr->flags)
		return -EOPNOTSUPP;
	err = loomib_claim(ibcq->device, LOOMIB_CQ);
	if (err)
		return err;
	err = make_ring(&cq->ring, attr->cqe, loom_cq_udata(attrs));
	if (err) {
		loomib_unclaim(ibcq->device, LOOMIB_CQ);
		return err;
	}
	cq->notice.give = give_notice;
	cq->owner = current->mm;
	spin_lock_init(&cq->poll_lock);
	mutex_init(&cq->resize_mutex);
	ibcq->cqe = cq->ring.depth;
	return 0;
}

/*
 * The provider keeps its pollers out meanwhile. The entries that are there at
 * first may be millions, and are copied without holding up the engine.
 */
static int move_to(struct loomib_cq *cq, struct loomib_ring *fresh, u32 most)
{
	u32 first, count, copied;

	loomib_lock();
	count = unread(cq);
	first = cq->ring.position - count;
	loomib_unlock();
	for (copied = 0; copied < min(count, most); copied++) {
		loomib_ring_copy(fresh, copied, &cq->ring, first + copied);
		cond_resched();
	}

	loomib_lock();
	count = cq->ring.position - first;
	if (count <= most) {
		for (; copied < count; copied++)
			loomib_ring_copy(fresh, copied, &cq->ring, first + copied);
		fresh->position = count;
		loomib_ring_produce(fresh, count);
		swap(cq->ring, *fresh);
		cq->ibcq.cqe = cq->ring.depth;
	}
	loomib_unlock();
	return count <= most ? 0 : -EINVAL;
}

static int resize_cq(struct ib_cq *ibcq, LOOMIB_CQ_SIZE size, struct ib_udata *udata)
{
	struct loomib_cq *cq = to_cq(ibcq);
	struct loomib_ring ring;
	int err;

	err = udata ? make_ring(&ring, size, udata) : -EOPNOTSUPP;
	if (err)
		return err;
	mutex_lock(&cq->resize_mutex);
	err = move_to(cq, &ring, size);
	mutex_unlock(&cq->resize_mutex);
	loomib_ring_destroy(&ring);
	return err;
}

/* Its last QP has gone, so nothing adds a notice again. */
static int destroy_cq(struct ib_cq *ibcq, struct ib_udata *udata)
{
	struct loomib_cq *cq = to_cq(ibcq);

	loomib_notice_cancel(&cq->notice);
	loomib_ring_destroy(&cq->ring);
	loomib_unclaim(ibcq->device, LOOMIB_CQ);
	return 0;
}

const struct ib_device_ops loomib_cq_ops = {
	.create_cq = create_cq,
	.destroy_cq = destroy_cq,
	.poll_cq = poll_cq,
	.req_notify_cq = req_notify_cq,
	.LOOMIB_RESIZE_CQ = resize_cq,
	INIT_RDMA_OBJ_SIZE(ib_cq, loomib_cq, ibcq),
};
