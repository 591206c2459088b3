// SPDX-License-Identifier: GPL-2.0
/* The memory of a queue. */
#include <linux/mm.h>

#include "ring.h"

/* The provider takes the offset SIW_INVAL_UOBJ_KEY to mean "no queue", so start above it. */
#define FIRST_PGOFF	((SIW_INVAL_UOBJ_KEY >> PAGE_SHIFT) + 1)

/* The provider cannot map an empty ring, so there is always one entry. @extra bytes follow. */
int siw_ring_create(struct siw_ring *ring, u32 wanted, size_t entry_size, size_t extra,
		    struct ib_udata *udata)
{
	size_t size;

	*ring = (struct siw_ring) { .depth = roundup_pow_of_two(max(wanted, 1U)) };
	size = ring->depth * entry_size + extra;
	ring->entries = udata ? loom_mapping_create(udata, size, FIRST_PGOFF, &ring->mapping) :
				kvzalloc(size, GFP_KERNEL);
	return ring->entries ? 0 : -ENOMEM;
}

void siw_ring_destroy(struct siw_ring *ring)
{
	if (ring->mapping)
		rdma_user_mmap_entry_remove(ring->mapping);
	else
		kvfree(ring->entries);
}
