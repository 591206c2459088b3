/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Memory regions for a software device, one that is registered with a NULL
 * DMA device so that a DMA address is a kernel address.
 *
 * All access goes through a span: a checked range that holds its region.
 * Deregistration waits for spans, so keep one only while copying, never while
 * waiting for a peer. A transfer that pauses opens a new span when it resumes,
 * and so notices a region that has gone.
 *
 * Invalidation and REG_MR wait for the open spans of a fast registration, and
 * softirqs are disabled while such a span is open. So never sleep or invalidate
 * within a span, and do none of this with interrupts off.
 *
 * Only the verbs that create and destroy regions sleep. The locks in here are
 * innermost.
 */
#ifndef LOOM_MEM_H
#define LOOM_MEM_H

#include <linux/completion.h>
#include <linux/refcount.h>
#include <linux/xarray.h>
#include <rdma/ib_verbs.h>

#include "../common/quota.h"
#include "../compat/mem.h"

#define LOOM_MAX_MR		(1 << 20)
#define LOOM_MAX_MR_SIZE	(1ULL << 39)
#define LOOM_MAX_FAST_REG_PAGES	512
#define LOOM_RECENT_MRS		256
#define LOOM_MR_PAGE_SIZES	(SZ_4K | PAGE_SIZE)
#define LOOM_LACKING_ACCESS	(IB_ZERO_BASED | IB_ACCESS_ON_DEMAND | IB_ACCESS_HUGETLB)

enum loom_mem_status {
	LOOM_MEM_OK,
	LOOM_MEM_BAD_KEY,	/* unknown, stale or invalidated */
	LOOM_MEM_BAD_DOMAIN,
	LOOM_MEM_BAD_ACCESS,
	LOOM_MEM_BAD_BOUNDS,
	LOOM_MEM_WRAP,		/* the range passes the end of the address space */
};

/* A device's regions, by the upper 24 bits of their keys. */
struct loom_mr_table {
	struct xarray regions;
	/* The newest region for each value of an index's low bits: a short cut past the tree. */
	struct loom_mr *recent[LOOM_RECENT_MRS];
	struct loom_quota quota;
	/* iWARP lets a user's region be invalidated. InfiniBand lets it be empty. */
	bool iwarp;
};

struct loom_mr {
	struct ib_mr ibmr;
	struct loom_mr_table *table;
	const struct ib_pd *pd;
	enum ib_mr_type type;
	struct ib_umem *umem;
	void **pages;
	u32 windows;		/* that are bound to it; the driver keeps and guards this */

	/* Fast registration: what map_mr_sg has prepared for the next REG_MR. */
	void **staged;
	u32 staged_count;
	u32 max_pages;
	rwlock_t fence;		/* read by each of its spans; outside @lock */

	/* Guards the fields below, for the only type where more than @valid changes: MEM_REG. */
	spinlock_t lock;
	bool valid;
	u8 page_shift;
	u32 key;
	u32 access;
	u64 iova;
	u64 length;

	refcount_t holds;	/* the table's, and one for each open span */
	struct completion idle;
	struct rcu_head rcu;
};

/* What is left of a checked range. Reading or writing consumes it from the front. */
struct loom_span {
	struct loom_mr *mr;
	void **page;		/* the page that follows the current run */
	void *at;
	size_t run;		/* bytes at @at that are known to be contiguous */
	size_t left;
	size_t page_size;
};

/* A scatter list, and what it is checked against. */
struct loom_sgl {
	struct loom_mr_table *table;
	const struct ib_pd *pd;
	const struct ib_sge *sge;
	unsigned int count;
};

static inline bool loom_mr_is_fast(const struct loom_mr *mr)
{
	return mr->type == IB_MR_TYPE_MEM_REG;
}

/* Each driver defines this. */
struct loom_mr_table *loom_mr_table_of(struct ib_device *ibdev);

void loom_mr_table_init(struct loom_mr_table *table, bool iwarp);
void loom_mr_table_destroy(struct loom_mr_table *table);

/* A key whose index no region will have until it is released; or 0. */
u32 loom_key_reserve(struct loom_mr_table *table);
void loom_key_release(struct loom_mr_table *table, u32 key);

/* These fit struct ib_device_ops as they are. */
struct ib_mr *loom_reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 iova, int access,
			       LOOM_DMA_HANDLE struct ib_udata *udata);
struct ib_mr *loom_get_dma_mr(struct ib_pd *pd, int access);
struct ib_mr *loom_alloc_mr(struct ib_pd *pd, enum ib_mr_type type, u32 max_pages);
int loom_map_mr_sg(struct ib_mr *ibmr, struct scatterlist *sg, int nents, unsigned int *offset);
int loom_dereg_mr(struct ib_mr *ibmr, struct ib_udata *udata);

/* The REG_MR request, and local or remote invalidation, on a QP of @pd. */
enum loom_mem_status loom_mr_fast_reg(struct ib_mr *ibmr, const struct ib_pd *pd, u32 key,
				      u32 access);
enum loom_mem_status loom_mr_invalidate(struct loom_mr_table *table, const struct ib_pd *pd,
					u32 key, bool remote);

static inline u32 loom_key_index(u32 key)
{
	return key >> 8;
}

static inline struct loom_mr **loom_recent_mr(struct loom_mr_table *table, u32 key)
{
	return &table->recent[loom_key_index(key) % LOOM_RECENT_MRS];
}

static __always_inline struct loom_mr *loom_mr_hold(struct loom_mr_table *table, u32 key)
{
	struct loom_mr *mr;

	/* A grace period waits for this kind too, and it takes no call. */
	rcu_read_lock_sched();
	mr = READ_ONCE(*loom_recent_mr(table, key));
	if (!mr || loom_key_index(READ_ONCE(mr->key) ^ key))
		mr = xa_load(&table->regions, loom_key_index(key));
	if (mr && !refcount_inc_not_zero(&mr->holds))
		mr = NULL;
	rcu_read_unlock_sched();
	return mr;
}

static inline void loom_mr_release(struct loom_mr *mr)
{
	if (refcount_dec_and_test(&mr->holds))
		complete(&mr->idle);
}

/*
 * @access is the IB_ACCESS_ bits needed: none for a local read. An empty range
 * is valid under any key. Closing a span that failed to open is harmless.
 */
enum loom_mem_status loom_span_open(struct loom_span *span, struct loom_mr_table *table,
				    const struct ib_pd *pd, u32 key, u64 addr, size_t len,
				    u32 access);

/* A span of the caller's own bytes, to read from. It needs no closing. */
static inline void loom_span_of(struct loom_span *span, const void *bytes, size_t len)
{
	span->mr = NULL;
	span->at = (void *)bytes;
	span->run = len;
	span->left = len;
}

void loom_span_unfence(struct loom_mr *mr);

static inline void loom_span_close(struct loom_span *span)
{
	if (!span->mr)
		return;
	if (loom_mr_is_fast(span->mr))
		loom_span_unfence(span->mr);
	loom_mr_release(span->mr);
	span->mr = NULL;
}

/*
 * Consumes the next contiguous run, of at most *@len bytes, and stores its
 * length there. The run may cross pages. The span must not be empty.
 */
static inline void *loom_span_next(struct loom_span *span, size_t *len)
{
	size_t want = min(*len, span->left);
	void *at;

	if (!span->run) {
		span->at = READ_ONCE(*span->page++);
		span->run = span->page_size;
	}
	at = span->at;
	while (span->run < want && READ_ONCE(*span->page) == at + span->run) {
		span->page++;
		span->run += span->page_size;
	}
	*len = min(want, span->run);
	span->at += *len;
	span->run -= *len;
	span->left -= *len;
	return at;
}

/* Each moves @len bytes, or as many as the spans have left, and returns the count. */
size_t loom_span_read(struct loom_span *from, void *to, size_t len);
size_t loom_span_write(struct loom_span *to, const void *from, size_t len);
size_t loom_span_copy(struct loom_span *to, struct loom_span *from, size_t len);

/* The word behind a span of 8 bytes, for atomic64_*(); NULL if it is not aligned. */
atomic64_t *loom_span_atomic(struct loom_span *span);

/*
 * Opens the part of [@offset, @offset + @len) that lies in one entry of the
 * list; span->left says how much that is. Past the list's end: BAD_BOUNDS.
 */
enum loom_mem_status loom_sgl_open(struct loom_span *span, const struct loom_sgl *sgl, u64 offset,
				   size_t len, u32 access);
/* Checks every entry without touching its memory. */
enum loom_mem_status loom_sgl_check(const struct loom_sgl *sgl, u32 access);
enum loom_mem_status loom_sgl_read(const struct loom_sgl *from, u64 offset, void *to, size_t len);
enum loom_mem_status loom_sgl_write(const struct loom_sgl *to, u64 offset, const void *from,
				    size_t len);

static inline u64 loom_sge_bytes(const struct ib_sge *sge, unsigned int count)
{
	u64 bytes = 0;

	while (count--)
		bytes += sge++->length;
	return bytes;
}

#endif
