// SPDX-License-Identifier: GPL-2.0
/* The life of a memory region: its key, its pages, its invalidation. */
#include <linux/random.h>
#include <linux/slab.h>

#include "mem.h"

#define KEY_INDEX_MAX	loom_key_index(U32_MAX)
#define REMOTE_ACCESS	(IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC)

static struct loom_mr *to_mr(struct ib_mr *ibmr)
{
	return container_of(ibmr, struct loom_mr, ibmr);
}

void loom_mr_table_init(struct loom_mr_table *table, bool iwarp)
{
	memset(table, 0, sizeof(*table));
	xa_init_flags(&table->regions, XA_FLAGS_ACCOUNT);
	table->iwarp = iwarp;
}

void loom_mr_table_destroy(struct loom_mr_table *table)
{
	WARN_ON(!xa_empty(&table->regions));
	xa_destroy(&table->regions);
}

static struct loom_mr *mr_new(struct ib_pd *pd, enum ib_mr_type type, u32 access)
{
	struct loom_mr_table *table = loom_mr_table_of(pd->device);
	struct loom_mr *mr;

	if (loom_quota_take(&table->quota, LOOM_MAX_MR))
		return NULL;
	mr = kzalloc(sizeof(*mr), GFP_KERNEL_ACCOUNT);
	if (!mr) {
		loom_quota_return(&table->quota);
		return NULL;
	}
	mr->table = table;
	mr->pd = pd;
	mr->type = type;
	mr->access = access;
	mr->valid = type != IB_MR_TYPE_MEM_REG;
	rwlock_init(&mr->fence);
	spin_lock_init(&mr->lock);
	refcount_set(&mr->holds, 1);
	init_completion(&mr->idle);
	return mr;
}

static void mr_free(struct loom_mr *mr)
{
	loom_quota_return(&mr->table->quota);
	ib_umem_release(mr->umem);
	kvfree(mr->pages);
	/* A lookup may still be trying for a hold. */
	kfree_rcu(mr, rcu);
}

static struct ib_mr *mr_abandon(struct loom_mr *mr, int err)
{
	mr_free(mr);
	return ERR_PTR(err);
}

/* Keys are random, so that a peer cannot guess one from another. Index 0 is never used. */
u32 loom_key_reserve(struct loom_mr_table *table)
{
	u32 key;
	int err;

	/* The table is at most an eighth full, so this ends soon. */
	do {
		key = get_random_u32();
		err = -EBUSY;
		if (loom_key_index(key) && loom_key_index(key) != KEY_INDEX_MAX)
			err = xa_insert(&table->regions, loom_key_index(key), NULL,
					GFP_KERNEL_ACCOUNT);
	} while (err == -EBUSY);
	return err ? 0 : key;
}

void loom_key_release(struct loom_mr_table *table, u32 key)
{
	xa_erase(&table->regions, loom_key_index(key));
}

static struct ib_mr *mr_publish(struct loom_mr *mr)
{
	mr->key = loom_key_reserve(mr->table);
	if (!mr->key)
		return mr_abandon(mr, -ENOMEM);
	/* A reserved index takes no more memory. */
	xa_store(&mr->table->regions, loom_key_index(mr->key), mr, GFP_KERNEL_ACCOUNT);

	/* Whoever finds it there sees it whole. */
	smp_store_release(loom_recent_mr(mr->table, mr->key), mr);
	mr->ibmr.lkey = mr->key;
	mr->ibmr.rkey = mr->key;
	return &mr->ibmr;
}

struct ib_mr *loom_reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 iova, int access,
			       LOOM_DMA_HANDLE struct ib_udata *udata)
{
	struct sg_page_iter iter;
	struct ib_umem *umem;
	struct loom_mr *mr;
	size_t count, i = 0;

	if (loom_reg_mr_has_dma_handle() || access & LOOM_LACKING_ACCESS)
		return ERR_PTR(-EOPNOTSUPP);
	if (length > LOOM_MAX_MR_SIZE || offset_in_page(start) != offset_in_page(iova) ||
	    (length ? iova + (length - 1) < iova : loom_mr_table_of(pd->device)->iwarp))
		return ERR_PTR(-EINVAL);

	mr = mr_new(pd, IB_MR_TYPE_USER, access);
	if (!mr)
		return ERR_PTR(-ENOMEM);
	if (!length)
		return mr_publish(mr);
	umem = ib_umem_get(pd->device, start, length, access);
	if (IS_ERR(umem))
		return mr_abandon(mr, PTR_ERR(umem));
	mr->umem = umem;

	count = ib_umem_num_pages(umem);
	mr->pages = kvmalloc_array(count, sizeof(*mr->pages), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!mr->pages)
		return mr_abandon(mr, -ENOMEM);
	for_each_sgtable_page(&umem->sgt_append.sgt, &iter, 0) {
		if (i == count)
			break;
		mr->pages[i++] = page_address(sg_page_iter_page(&iter));
	}
	if (i != count)
		return mr_abandon(mr, -EFAULT);

	mr->page_shift = PAGE_SHIFT;
	mr->iova = iova;
	mr->length = length;
	return mr_publish(mr);
}

struct ib_mr *loom_get_dma_mr(struct ib_pd *pd, int access)
{
	struct loom_mr *mr = mr_new(pd, IB_MR_TYPE_DMA, access);

	if (!mr)
		return ERR_PTR(-ENOMEM);
	mr->length = ULONG_MAX;
	return mr_publish(mr);
}

struct ib_mr *loom_alloc_mr(struct ib_pd *pd, enum ib_mr_type type, u32 max_pages)
{
	struct loom_mr *mr;

	if (type != IB_MR_TYPE_MEM_REG)
		return ERR_PTR(-EOPNOTSUPP);
	if (!max_pages || max_pages > LOOM_MAX_FAST_REG_PAGES)
		return ERR_PTR(-EINVAL);

	mr = mr_new(pd, type, 0);
	if (!mr)
		return ERR_PTR(-ENOMEM);
	/*
	 * Two lists, because clients map the next buffer while the region is
	 * still valid for the last one.
	 */
	mr->pages = kvcalloc(2 * max_pages, sizeof(*mr->pages), GFP_KERNEL_ACCOUNT);
	if (!mr->pages)
		return mr_abandon(mr, -ENOMEM);
	mr->staged = mr->pages + max_pages;
	mr->max_pages = max_pages;
	return mr_publish(mr);
}

static int mr_stage_page(struct ib_mr *ibmr, u64 addr)
{
	struct loom_mr *mr = to_mr(ibmr);

	if (mr->staged_count == mr->max_pages)
		return -ENOMEM;
	mr->staged[mr->staged_count++] = (void *)(uintptr_t)addr;
	return 0;
}

int loom_map_mr_sg(struct ib_mr *ibmr, struct scatterlist *sg, int nents, unsigned int *offset)
{
	struct loom_mr *mr = to_mr(ibmr);

	if (!loom_mr_is_fast(mr) || !is_power_of_2(ibmr->page_size))
		return -EINVAL;
	mr->staged_count = 0;
	return ib_sg_to_pages(ibmr, sg, nents, offset, mr_stage_page);
}

/* Other QPs of the domain may be copying. Once the change is made, none of them is. */
static unsigned long mr_lock_for_change(struct loom_mr *mr)
	__acquires(&mr->lock)
{
	unsigned long flags;

	if (loom_mr_is_fast(mr)) {
		write_lock_bh(&mr->fence);
		__release(&mr->fence);
	}
	spin_lock_irqsave(&mr->lock, flags);
	return flags;
}

static void mr_unlock_after_change(struct loom_mr *mr, unsigned long flags)
	__releases(&mr->lock)
{
	spin_unlock_irqrestore(&mr->lock, flags);
	if (loom_mr_is_fast(mr)) {
		__acquire(&mr->fence);
		write_unlock_bh(&mr->fence);
	}
}

/* As on hardware, a region must be invalidated before it is registered again. */
enum loom_mem_status loom_mr_fast_reg(struct ib_mr *ibmr, const struct ib_pd *pd, u32 key,
				      u32 access)
{
	struct loom_mr *mr = to_mr(ibmr);
	u64 iova = ibmr->iova, length = ibmr->length;
	u32 count = mr->staged_count, page_size = ibmr->page_size;
	unsigned long flags;

	if (!loom_mr_is_fast(mr) || loom_key_index(key ^ READ_ONCE(mr->key)))
		return LOOM_MEM_BAD_KEY;
	if (mr->pd != pd)
		return LOOM_MEM_BAD_DOMAIN;
	if (!count || length > (u64)count * page_size - (iova & (page_size - 1)))
		return LOOM_MEM_BAD_BOUNDS;

	flags = mr_lock_for_change(mr);
	if (mr->valid) {
		mr_unlock_after_change(mr, flags);
		return LOOM_MEM_BAD_KEY;
	}
	while (count--)
		WRITE_ONCE(mr->pages[count], mr->staged[count]);
	mr->page_shift = ilog2(page_size);
	mr->iova = iova;
	mr->length = length;
	mr->access = access;
	WRITE_ONCE(mr->key, key);
	WRITE_ONCE(mr->valid, true);
	mr_unlock_after_change(mr, flags);
	return LOOM_MEM_OK;
}

static enum loom_mem_status mr_invalidate_locked(struct loom_mr *mr, const struct ib_pd *pd,
						 u32 key, bool remote)
{
	/* The region may be invalid already: a peer can have done that unknown to its owner. */
	if (key != mr->key)
		return LOOM_MEM_BAD_KEY;
	if (mr->pd != pd)
		return LOOM_MEM_BAD_DOMAIN;
	if (mr->type == IB_MR_TYPE_DMA || (remote && !(mr->access & REMOTE_ACCESS)))
		return LOOM_MEM_BAD_ACCESS;
	if (mr->type == IB_MR_TYPE_USER && !mr->table->iwarp)
		return LOOM_MEM_BAD_ACCESS;
	WRITE_ONCE(mr->valid, false);
	return LOOM_MEM_OK;
}

enum loom_mem_status loom_mr_invalidate(struct loom_mr_table *table, const struct ib_pd *pd,
					u32 key, bool remote)
{
	struct loom_mr *mr = loom_mr_hold(table, key);
	enum loom_mem_status status;
	unsigned long flags;

	if (!mr)
		return LOOM_MEM_BAD_KEY;
	flags = mr_lock_for_change(mr);
	status = mr_invalidate_locked(mr, pd, key, remote);
	mr_unlock_after_change(mr, flags);
	loom_mr_release(mr);
	return status;
}

int loom_dereg_mr(struct ib_mr *ibmr, struct ib_udata *udata)
{
	struct loom_mr *mr = to_mr(ibmr);

	/* After this no span can open... */
	cmpxchg(loom_recent_mr(mr->table, mr->key), mr, NULL);
	loom_key_release(mr->table, mr->key);
	/* ...so once the open ones have closed, nothing touches the pages. */
	loom_mr_release(mr);
	wait_for_completion(&mr->idle);
	mr_free(mr);
	return 0;
}
