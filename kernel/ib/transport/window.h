/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_WINDOW_H
#define LOOMIB_WINDOW_H

#include "qp.h"

/* A memory window of type 1 or 2B. It is in its adapter's table under its key's index. */
struct loomib_window {
	struct ib_mw ibmw;
	u32 key;
	struct loom_mr *region;		/* NULL unless it is bound, and then the rest counts */
	u64 addr;
	u64 length;
	u32 access;
	u64 qp_serial;			/* type 2 answers only on the QP that bound it */
};

bool loomib_window_bind(struct loomib_qp *qp, const struct loomib_bind *bind);
void loomib_window_unbind(struct loomib_window *window);
/* Of a window or a fast registration. */
bool loomib_invalidate(struct loomib_qp *qp, u32 key, bool remote);

enum loom_mem_status loomib_window_open(struct loom_span *span, struct loomib_qp *qp, u32 key,
					u64 addr, size_t len, u32 access);

/* As loom_span_open(), for a key that a peer gave: a region's or a window's. */
static inline enum loom_mem_status loomib_remote_open(struct loom_span *span, struct loomib_qp *qp,
						      u32 key, u64 addr, size_t len, u32 access)
{
	enum loom_mem_status status;

	status = loom_span_open(span, &qp->adapter->regions, qp->pd, key, addr, len, access);
	if (likely(status != LOOM_MEM_BAD_KEY))
		return status;
	return loomib_window_open(span, qp, key, addr, len, access);
}

#endif
