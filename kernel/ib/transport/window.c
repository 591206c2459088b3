// SPDX-License-Identifier: GPL-2.0
/* Memory windows: binding them, invalidating them, and access through them. */
#include "window.h"

#define KEY_BYTE	0xffU
#define WRITING		(IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC)
/* LOCAL_WRITE means nothing for a window, but programs pass their region's flags. */
#define BIND_ACCESS	(WRITING | IB_ACCESS_REMOTE_READ | IB_ACCESS_LOCAL_WRITE | IB_ZERO_BASED)

static struct loomib_window *find(struct loomib_qp *qp, u32 key)
{
	return xa_load(&qp->adapter->windows, loom_key_index(key));
}

static bool holds(u64 start, u64 size, u64 addr, u64 len)
{
	return addr >= start && len <= size && addr - start <= size - len;
}

static bool answers_on(const struct loomib_window *window, const struct loomib_qp *qp)
{
	return window->ibmw.type == IB_MW_TYPE_1 || window->qp_serial == qp->serial;
}

void loomib_window_unbind(struct loomib_window *window)
{
	if (window->region)
		window->region->windows--;
	window->region = NULL;
}

/* A region that is valid now stays until its last window has left. */
static struct loom_mr *region_for(struct loomib_qp *qp, const struct loomib_bind *bind)
{
	u32 needed = IB_ACCESS_MW_BIND | (bind->access & WRITING ? IB_ACCESS_LOCAL_WRITE : 0);
	struct loom_mr *region = loom_mr_hold(&qp->adapter->regions, bind->region_key);
	bool suits;

	if (!region)
		return NULL;
	suits = region->type == IB_MR_TYPE_USER && region->valid &&
		region->key == bind->region_key && region->pd == qp->pd &&
		!(needed & ~region->access) &&
		holds(region->iova, region->length, bind->addr, bind->length);
	loom_mr_release(region);
	return suits ? region : NULL;
}

/* Type 1 is bound anew at will, and unbound by a length of 0. Type 2 must be invalidated. */
bool loomib_window_bind(struct loomib_qp *qp, const struct loomib_bind *bind)
{
	struct loomib_window *window = find(qp, bind->window_key);
	struct loom_mr *region = NULL;

	if (!window || window->ibmw.pd != qp->pd || bind->access & ~BIND_ACCESS)
		return false;
	if (window->ibmw.type == IB_MW_TYPE_1 ? bind->access & IB_ZERO_BASED :
						window->region || !bind->length)
		return false;
	if (bind->length) {
		region = region_for(qp, bind);
		if (!region)
			return false;
		region->windows++;
	}
	loomib_window_unbind(window);
	window->key = (window->key & ~KEY_BYTE) | (bind->new_key & KEY_BYTE);
	window->region = region;
	window->addr = bind->addr;
	window->length = bind->length;
	window->access = bind->access;
	window->qp_serial = qp->serial;
	return true;
}

bool loomib_invalidate(struct loomib_qp *qp, u32 key, bool remote)
{
	struct loomib_window *window = find(qp, key);

	if (!window)
		return !loom_mr_invalidate(&qp->adapter->regions, qp->pd, key, remote);
	if (window->ibmw.type != IB_MW_TYPE_2 || window->key != key || window->ibmw.pd != qp->pd ||
	    (remote && !answers_on(window, qp)))
		return false;
	loomib_window_unbind(window);
	return true;
}

enum loom_mem_status loomib_window_open(struct loom_span *span, struct loomib_qp *qp, u32 key,
					u64 addr, size_t len, u32 access)
{
	const struct loomib_window *window = find(qp, key);
	u64 start;

	if (!window || window->key != key || !window->region)
		return LOOM_MEM_BAD_KEY;
	if (window->ibmw.pd != qp->pd || !answers_on(window, qp))
		return LOOM_MEM_BAD_DOMAIN;
	if (access & ~window->access)
		return LOOM_MEM_BAD_ACCESS;
	start = window->access & IB_ZERO_BASED ? 0 : window->addr;
	if (!holds(start, window->length, addr, len))
		return LOOM_MEM_BAD_BOUNDS;
	return loom_span_open(span, &qp->adapter->regions, qp->pd, window->region->key,
			      window->addr + (addr - start), len, 0);
}
