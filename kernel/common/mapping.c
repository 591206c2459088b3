// SPDX-License-Identifier: GPL-2.0
/* The memory of a queue, and its mapping into a program. */
#include <linux/mm.h>
#include <linux/vmalloc.h>
#include <rdma/uverbs_ioctl.h>

#include "mapping.h"

/* It owns the memory, because an mmap() can overlap the queue's destruction. */
struct mapping {
	struct rdma_user_mmap_entry entry;
	void *memory;
};

void *loom_mapping_create(struct ib_udata *udata, size_t size, u32 first_pgoff,
			  struct rdma_user_mmap_entry **entry)
{
	struct ib_ucontext *context =
		container_of(udata, struct uverbs_attr_bundle, driver_udata)->context;
	struct mapping *mapping = kzalloc(sizeof(*mapping), GFP_KERNEL_ACCOUNT);
	const gfp_t gfp = GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN;

	if (!mapping)
		return NULL;
	size = PAGE_ALIGN(size);
	mapping->memory = size == PAGE_SIZE ? (void *)__get_free_page(gfp) : __vmalloc(size, gfp);
	if (!mapping->memory ||
	    rdma_user_mmap_entry_insert_range(context, &mapping->entry, size, first_pgoff,
					      U32_MAX)) {
		loom_mmap_free(&mapping->entry);
		return NULL;
	}
	*entry = &mapping->entry;
	return mapping->memory;
}

/*
 * The program's page tables hold the pages, so it can still read its flushed
 * completions after the device has gone.
 */
int loom_mmap(struct ib_ucontext *context, struct vm_area_struct *vma)
{
	struct rdma_user_mmap_entry *entry = rdma_user_mmap_entry_get(context, vma);
	unsigned long addr;
	int err = 0;
	void *at;

	if (!entry)
		return -EINVAL;
	at = container_of(entry, struct mapping, entry)->memory;
	for (addr = vma->vm_start; !err && addr < vma->vm_end; addr += PAGE_SIZE, at += PAGE_SIZE) {
		err = vm_insert_page(vma, addr,
				     is_vmalloc_addr(at) ? vmalloc_to_page(at) : virt_to_page(at));
		cond_resched();
	}
	rdma_user_mmap_entry_put(entry);
	return err;
}

void loom_mmap_free(struct rdma_user_mmap_entry *entry)
{
	struct mapping *mapping = container_of(entry, struct mapping, entry);

	if (is_vmalloc_addr(mapping->memory))
		vfree(mapping->memory);
	else
		free_page((unsigned long)mapping->memory);
	kfree(mapping);
}
