// SPDX-License-Identifier: GPL-2.0
/* A refused access to memory, in words. */
#include "explain.h"

static const char *right_name(u32 access)
{
	if (access & IB_ACCESS_LOCAL_WRITE)
		return "LOCAL_WRITE";
	if (access & IB_ACCESS_REMOTE_WRITE)
		return "REMOTE_WRITE";
	if (access & IB_ACCESS_REMOTE_READ)
		return "REMOTE_READ";
	return access & IB_ACCESS_REMOTE_ATOMIC ? "REMOTE_ATOMIC" : "the right to flush";
}

static void explain_bounds(char *clause, struct loom_mr_table *table, u32 key, u64 addr, u64 len)
{
	struct loom_mr *mr = loom_mr_hold(table, key);
	u64 start = 0, length = 0;
	unsigned long flags;

	if (mr) {
		spin_lock_irqsave(&mr->lock, flags);
		if (mr->key == key) {
			start = mr->iova;
			length = mr->length;
		}
		spin_unlock_irqrestore(&mr->lock, flags);
		loom_mr_release(mr);
	}
	snprintf(clause, LOOM_CLAUSE,
		 "has a region of %llu bytes at 0x%llx under key 0x%x, which does not hold %llu bytes at 0x%llx",
		 length, start, key, len, addr);
}

static enum loom_mem_status try_open(struct loom_mr_table *table, const struct ib_pd *pd, u32 key,
				     u64 addr, u64 len, u32 access)
{
	enum loom_mem_status status;
	struct loom_span span;

	status = loom_span_open(&span, table, pd, key, addr, len, access);
	loom_span_close(&span);
	return status;
}

enum loom_cause loom_span_explain(char *clause, struct loom_mr_table *table, const struct ib_pd *pd,
				  u32 key, u64 addr, u64 len, u32 access)
{
	switch (try_open(table, pd, key, addr, len, access)) {
	case LOOM_MEM_BAD_DOMAIN:
		snprintf(clause, LOOM_CLAUSE, "is in another protection domain than key 0x%x", key);
		return LOOM_WHY_KEY;
	case LOOM_MEM_BAD_ACCESS:
		snprintf(clause, LOOM_CLAUSE, "has a region without %s under key 0x%x",
			 right_name(access), key);
		return LOOM_WHY_ACCESS;
	case LOOM_MEM_BAD_BOUNDS:
	case LOOM_MEM_WRAP:
		explain_bounds(clause, table, key, addr, len);
		return LOOM_WHY_BOUNDS;
	default:
		/* If it opens now, it has been registered since. */
		snprintf(clause, LOOM_CLAUSE, "has no region under key 0x%x", key);
		return LOOM_WHY_KEY;
	}
}

enum loom_cause loom_sgl_explain(char *clause, const struct loom_sgl *sgl, u32 access)
{
	const struct ib_sge *sge;

	for (sge = sgl->sge; sge < sgl->sge + sgl->count; sge++)
		if (try_open(sgl->table, sgl->pd, sge->lkey, sge->addr, sge->length, access))
			return loom_span_explain(clause, sgl->table, sgl->pd, sge->lkey, sge->addr,
						 sge->length, access);
	strscpy(clause, "has a scatter entry whose key was not valid", LOOM_CLAUSE);
	return LOOM_WHY_KEY;
}
