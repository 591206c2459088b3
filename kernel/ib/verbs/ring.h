/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A queue in the layout of rdma-core's rxe provider, also for kernel clients.
 * A mapped one belongs to its program: no index in it is trusted, an entry is
 * read once, and only the copy is checked and used.
 */
#ifndef LOOMIB_RING_H
#define LOOMIB_RING_H

#include <rdma/rdma_user_rxe.h>

#include "hca.h"

struct loomib_ring {
	struct rxe_queue_buf *shared;
	struct rdma_user_mmap_entry *mapping;	/* NULL for a kernel client */
	u32 mask;				/* one less than its slots */
	u32 shift;
	u32 depth;				/* how many it may hold */
	/* Our end, which runs freely: a work queue's oldest slot in use, or a CQ's next. */
	u32 position;
};

int loomib_ring_create(struct loomib_ring *ring, u32 depth, size_t entry_size,
		       struct ib_udata *udata);
void loomib_ring_destroy(struct loomib_ring *ring);
/* What the provider maps it by. */
struct mminfo loomib_ring_describe(const struct loomib_ring *ring);

static inline void *loomib_ring_at(const struct loomib_ring *ring, u32 position)
{
	return ring->shared->data + ((size_t)(position & ring->mask) << ring->shift);
}

/* The two have entries of one size. They may be the same ring, but not the same slot. */
static inline void loomib_ring_copy(struct loomib_ring *to, u32 to_position,
				    const struct loomib_ring *from, u32 from_position)
{
	memcpy(loomib_ring_at(to, to_position), loomib_ring_at(from, from_position), BIT(to->shift));
}

static inline void loomib_ring_produce(struct loomib_ring *ring, u32 position)
{
	/* Whoever sees the index sees the entries before it. */
	smp_store_release(&ring->shared->producer_index, position & ring->mask);
}

/* The rest is for work queues, which we consume. */

static inline u32 loomib_ring_posted(const struct loomib_ring *ring)
{
	/* Pairs with the poster's release. */
	u32 producer = smp_load_acquire(&ring->shared->producer_index);

	return min((producer - ring->position) & ring->mask, ring->depth);
}

/*
 * To a poster the queue is full when its next index would be the consumer's. So
 * that index is set to leave exactly the depth free, however many slots there are.
 */
static inline void loomib_ring_free_to(struct loomib_ring *ring, u32 position)
{
	ring->position = position;
	/* We have read the slots before anyone fills them again. */
	smp_store_release(&ring->shared->consumer_index, (position + ring->depth + 1) & ring->mask);
}

static inline void loomib_ring_discard(struct loomib_ring *ring)
{
	loomib_ring_free_to(ring, READ_ONCE(ring->shared->producer_index));
}

/* The slot for a kernel client's next request, or NULL. The caller keeps other posters out. */
static inline void *loomib_ring_vacancy(const struct loomib_ring *ring)
{
	u32 producer = ring->shared->producer_index;
	/* Pairs with loomib_ring_free_to(). */
	u32 consumer = smp_load_acquire(&ring->shared->consumer_index);

	return ((producer + 1) & ring->mask) == consumer ? NULL : loomib_ring_at(ring, producer);
}

static inline void loomib_ring_post(struct loomib_ring *ring)
{
	loomib_ring_produce(ring, ring->shared->producer_index + 1);
}

/* @count has been checked. */
static inline u64 loomib_copy_sges(struct ib_sge *to, const struct rxe_sge *from, u32 count)
{
	u64 bytes = 0;

	for (; count; count--, from++, to++) {
		to->addr = READ_ONCE(from->addr);
		to->length = READ_ONCE(from->length);
		to->lkey = READ_ONCE(from->lkey);
		bytes += to->length;
	}
	return bytes;
}

#endif
