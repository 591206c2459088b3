// SPDX-License-Identifier: GPL-2.0
/* The memory of a queue. */
#include <linux/mm.h>

#include "ring.h"

static size_t size_of(const struct loomib_ring *ring)
{
	return sizeof(*ring->shared) + ((size_t)(ring->mask + 1) << ring->shift);
}

/* One slot always stays empty. The provider fills it before it looks whether it may. */
int loomib_ring_create(struct loomib_ring *ring, u32 depth, size_t entry_size,
		       struct ib_udata *udata)
{
	*ring = (struct loomib_ring){
		.mask = roundup_pow_of_two(depth + 1) - 1,
		.shift = order_base_2(entry_size),
		.depth = depth,
	};
	ring->shared = udata ? loom_mapping_create(udata, size_of(ring), 0, &ring->mapping) :
			       kvzalloc(size_of(ring), GFP_KERNEL | __GFP_NOWARN);
	if (!ring->shared)
		return -ENOMEM;
	ring->shared->log2_elem_size = ring->shift;
	ring->shared->index_mask = ring->mask;
	loomib_ring_free_to(ring, 0);
	return 0;
}

/* Harmless for a ring that is zeroed, or whose creation failed. */
void loomib_ring_destroy(struct loomib_ring *ring)
{
	if (ring->mapping)
		rdma_user_mmap_entry_remove(ring->mapping);
	else
		kvfree(ring->shared);
}

struct mminfo loomib_ring_describe(const struct loomib_ring *ring)
{
	if (!ring->mapping)
		return (struct mminfo){};
	return (struct mminfo){
		.offset = rdma_user_mmap_get_offset(ring->mapping),
		.size = PAGE_ALIGN(size_of(ring)),
	};
}
