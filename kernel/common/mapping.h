/* SPDX-License-Identifier: GPL-2.0 */
/* What a driver hands to its provider: the memory of queues, and the replies to commands. */
#ifndef LOOM_COMMON_MAPPING_H
#define LOOM_COMMON_MAPPING_H

#include <rdma/ib_verbs.h>

/*
 * Returns zeroed memory that the caller of @udata's command can map, at a page
 * offset from @first_pgoff up; or NULL. Removing *@entry frees it.
 */
void *loom_mapping_create(struct ib_udata *udata, size_t size, u32 first_pgoff,
			  struct rdma_user_mmap_entry **entry);

/* These fit struct ib_device_ops as they are. */
int loom_mmap(struct ib_ucontext *context, struct vm_area_struct *vma);
void loom_mmap_free(struct rdma_user_mmap_entry *entry);

static inline int loom_reply(struct ib_udata *udata, void *reply, size_t len)
{
	return udata->outlen < len ? -EINVAL : ib_copy_to_udata(udata, reply, len);
}

#endif
