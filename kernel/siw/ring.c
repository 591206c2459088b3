// SPDX-License-Identifier: GPL-2.0
/* The memory of a queue, and its mapping into a program. */
#include <linux/mm.h>
#include <linux/vmalloc.h>
#include <rdma/uverbs_ioctl.h>

#include "ring.h"

/* The provider takes the offset SIW_INVAL_UOBJ_KEY to mean "no queue", so start above it. */
#define FIRST_PGOFF	((SIW_INVAL_UOBJ_KEY >> PAGE_SHIFT) + 1)

/* It owns the memory, because an mmap() can overlap the queue's destruction. */
struct siw_mapping {
	struct rdma_user_mmap_entry entry;
	void *memory;
};

static void *mappable_alloc(size_t size)
{
	const gfp_t gfp = GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN;

	return size == PAGE_SIZE ? (void *)__get_free_page(gfp) : __vmalloc(size, gfp);
}

static void mappable_free(void *memory)
{
	if (is_vmalloc_addr(memory))
		vfree(memory);
	else
		free_page((unsigned long)memory);
}

static int ring_create_mapped(struct siw_ring *ring, size_t size, struct ib_udata *udata)
{
	struct ib_ucontext *context =
		container_of(udata, struct uverbs_attr_bundle, driver_udata)->context;
	struct siw_mapping *mapping = kzalloc(sizeof(*mapping), GFP_KERNEL_ACCOUNT);
	int err = -ENOMEM;

	if (!mapping)
		return -ENOMEM;
	mapping->memory = mappable_alloc(size);
	if (mapping->memory)
		err = rdma_user_mmap_entry_insert_range(context, &mapping->entry, size, FIRST_PGOFF,
							U32_MAX);
	if (err) {
		siw_mmap_free(&mapping->entry);
		return err;
	}
	ring->entries = mapping->memory;
	ring->mapping = &mapping->entry;
	return 0;
}

/* The provider cannot map an empty ring, so there is always one entry. @extra bytes follow. */
int siw_ring_create(struct siw_ring *ring, u32 wanted, size_t entry_size, size_t extra,
		    struct ib_udata *udata)
{
	size_t size;

	*ring = (struct siw_ring) { .depth = roundup_pow_of_two(max(wanted, 1U)) };
	size = ring->depth * entry_size + extra;
	if (udata)
		return ring_create_mapped(ring, PAGE_ALIGN(size), udata);
	ring->entries = kvzalloc(size, GFP_KERNEL);
	return ring->entries ? 0 : -ENOMEM;
}

void siw_ring_destroy(struct siw_ring *ring)
{
	if (ring->mapping)
		rdma_user_mmap_entry_remove(ring->mapping);
	else
		kvfree(ring->entries);
}

/*
 * The program's page tables hold the pages, so it can still read its flushed
 * completions after the device has gone.
 */
int siw_mmap(struct ib_ucontext *context, struct vm_area_struct *vma)
{
	struct rdma_user_mmap_entry *entry = rdma_user_mmap_entry_get(context, vma);
	unsigned long addr;
	int err = 0;
	void *at;

	if (!entry)
		return -EINVAL;
	at = container_of(entry, struct siw_mapping, entry)->memory;
	for (addr = vma->vm_start; !err && addr < vma->vm_end; addr += PAGE_SIZE, at += PAGE_SIZE)
		err = vm_insert_page(vma, addr,
				     is_vmalloc_addr(at) ? vmalloc_to_page(at) : virt_to_page(at));
	rdma_user_mmap_entry_put(entry);
	return err;
}

void siw_mmap_free(struct rdma_user_mmap_entry *entry)
{
	struct siw_mapping *mapping = container_of(entry, struct siw_mapping, entry);

	mappable_free(mapping->memory);
	kfree(mapping);
}
