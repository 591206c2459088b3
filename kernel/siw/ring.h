/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A queue's entries have the layout of rdma-core's siw provider, also for
 * kernel clients, and an entry belongs to the consumer while SIW_WQE_VALID is
 * set. A mapped entry is read once, and only the copy is checked and used.
 */
#ifndef LOOM_SIW_RING_H
#define LOOM_SIW_RING_H

#include "siw.h"

struct siw_ring {
	void *entries;
	struct rdma_user_mmap_entry *mapping;	/* NULL for a kernel client */
	u32 depth;				/* a power of two */
	u32 get;
	u32 put;
};

#define siw_ring_at(ring, type, index) \
	((type *)(ring)->entries + ((index) & ((ring)->depth - 1)))

int siw_ring_create(struct siw_ring *ring, u32 wanted, size_t entry_size, size_t extra,
		    struct ib_udata *udata);
void siw_ring_destroy(struct siw_ring *ring);

#endif
