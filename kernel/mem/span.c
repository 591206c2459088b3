// SPDX-License-Identifier: GPL-2.0
/* Checked access to the memory behind a key. */
#include "copy.h"
#include "mem.h"

static __always_inline enum loom_mem_status
span_aim(struct loom_span *span, const struct loom_mr *mr, const struct ib_pd *pd, u32 key,
	 u64 addr, size_t len, u32 access)
{
	u64 offset = addr - mr->iova;
	size_t mask;

	if (unlikely(key != mr->key || !READ_ONCE(mr->valid)))
		return LOOM_MEM_BAD_KEY;
	if (unlikely(pd != mr->pd))
		return LOOM_MEM_BAD_DOMAIN;
	if (unlikely(access & ~mr->access))
		return LOOM_MEM_BAD_ACCESS;
	if (unlikely(addr + (len - 1) < addr))
		return LOOM_MEM_WRAP;
	if (unlikely(addr < mr->iova || len > mr->length || offset > mr->length - len))
		return LOOM_MEM_BAD_BOUNDS;

	span->left = len;
	if (mr->type == IB_MR_TYPE_DMA) {
		span->at = (void *)(uintptr_t)addr;
		span->run = len;
		return LOOM_MEM_OK;
	}
	span->page_size = BIT(mr->page_shift);
	mask = span->page_size - 1;
	offset += mr->iova & mask;
	span->page = mr->pages + (offset >> mr->page_shift);
	span->at = READ_ONCE(*span->page++) + (offset & mask);
	span->run = span->page_size - (offset & mask);
	return LOOM_MEM_OK;
}

static noinline enum loom_mem_status
span_aim_fast(struct loom_span *span, struct loom_mr *mr, const struct ib_pd *pd, u32 key,
	      u64 addr, size_t len, u32 access)
{
	enum loom_mem_status status;
	unsigned long flags;

	read_lock_bh(&mr->fence);
	/* Sparse cannot follow a lock that only some regions have. */
	__release(&mr->fence);
	spin_lock_irqsave(&mr->lock, flags);
	status = span_aim(span, mr, pd, key, addr, len, access);
	spin_unlock_irqrestore(&mr->lock, flags);
	return status;
}

static __always_inline enum loom_mem_status
span_open(struct loom_span *span, struct loom_mr_table *table, const struct ib_pd *pd, u32 key,
	  u64 addr, size_t len, u32 access)
{
	enum loom_mem_status status;
	struct loom_mr *mr;

	span->mr = NULL;
	span->left = 0;
	if (!len)
		return LOOM_MEM_OK;
	mr = loom_mr_hold(table, key);
	if (unlikely(!mr))
		return LOOM_MEM_BAD_KEY;

	if (loom_mr_is_fast(mr))
		status = span_aim_fast(span, mr, pd, key, addr, len, access);
	else
		status = span_aim(span, mr, pd, key, addr, len, access);
	span->mr = mr;
	if (unlikely(status))
		loom_span_close(span);
	return status;
}

enum loom_mem_status loom_span_open(struct loom_span *span, struct loom_mr_table *table,
				    const struct ib_pd *pd, u32 key, u64 addr, size_t len,
				    u32 access)
{
	return span_open(span, table, pd, key, addr, len, access);
}

void loom_span_unfence(struct loom_mr *mr)
{
	__acquire(&mr->fence);
	read_unlock_bh(&mr->fence);
}

size_t loom_span_read(struct loom_span *from, void *to, size_t len)
{
	size_t done, run;

	len = min(len, from->left);
	for (done = 0; done < len; done += run) {
		const void *at;

		run = len - done;
		at = loom_span_next(from, &run);
		loom_copy(to + done, at, run);
	}
	return len;
}

size_t loom_span_write(struct loom_span *to, const void *from, size_t len)
{
	size_t done, run;

	len = min(len, to->left);
	for (done = 0; done < len; done += run) {
		void *at;

		run = len - done;
		at = loom_span_next(to, &run);
		loom_copy(at, from + done, run);
	}
	return len;
}

/* As on hardware, ranges that overlap end up with unspecified bytes. */
size_t loom_span_copy(struct loom_span *to, struct loom_span *from, size_t len)
{
	size_t done, run;

	len = min3(len, to->left, from->left);
	for (done = 0; done < len; done += run) {
		const void *at;

		run = len - done;
		at = loom_span_next(from, &run);
		loom_span_write(to, at, run);
	}
	return len;
}

atomic64_t *loom_span_atomic(struct loom_span *span)
{
	size_t len = sizeof(atomic64_t);
	void *at;

	if (span->left != len)
		return NULL;
	at = loom_span_next(span, &len);
	return IS_ALIGNED((uintptr_t)at, sizeof(atomic64_t)) ? at : NULL;
}

enum loom_mem_status loom_sgl_open(struct loom_span *span, const struct loom_sgl *sgl, u64 offset,
				   size_t len, u32 access)
{
	const struct ib_sge *sge;

	for (sge = sgl->sge; sge < sgl->sge + sgl->count; offset -= sge++->length)
		if (offset < sge->length)
			return span_open(span, sgl->table, sgl->pd, sge->lkey, sge->addr + offset,
					 min_t(u64, len, sge->length - offset), access);
	span->mr = NULL;
	span->left = 0;
	return len ? LOOM_MEM_BAD_BOUNDS : LOOM_MEM_OK;
}

enum loom_mem_status loom_sgl_check(const struct loom_sgl *sgl, u32 access)
{
	enum loom_mem_status status = LOOM_MEM_OK;
	const struct ib_sge *sge;
	struct loom_span span;

	for (sge = sgl->sge; !status && sge < sgl->sge + sgl->count; sge++) {
		status = loom_span_open(&span, sgl->table, sgl->pd, sge->lkey, sge->addr,
					sge->length, access);
		loom_span_close(&span);
	}
	return status;
}

enum loom_mem_status loom_sgl_read(const struct loom_sgl *from, u64 offset, void *to, size_t len)
{
	enum loom_mem_status status;
	struct loom_span span;
	size_t done = 0;

	while (done < len) {
		status = loom_sgl_open(&span, from, offset + done, len - done, 0);
		if (status)
			return status;
		done += loom_span_read(&span, to + done, span.left);
		loom_span_close(&span);
	}
	return LOOM_MEM_OK;
}

enum loom_mem_status loom_sgl_write(const struct loom_sgl *to, u64 offset, const void *from,
				    size_t len)
{
	enum loom_mem_status status;
	struct loom_span span;
	size_t done = 0;

	while (done < len) {
		status = loom_sgl_open(&span, to, offset + done, len - done, IB_ACCESS_LOCAL_WRITE);
		if (status)
			return status;
		done += loom_span_write(&span, from + done, span.left);
		loom_span_close(&span);
	}
	return LOOM_MEM_OK;
}
