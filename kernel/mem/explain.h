/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_MEM_EXPLAIN_H
#define LOOM_MEM_EXPLAIN_H

#include "../common/why.h"
#include "mem.h"

/*
 * Once a span has failed to open: writes what is wrong to @clause, which has LOOM_CLAUSE
 * bytes and follows a QP's name. It gives no key but the one that was tried, and
 * nothing of a region of another domain.
 */
enum loom_cause loom_span_explain(char *clause, struct loom_mr_table *table, const struct ib_pd *pd,
				  u32 key, u64 addr, u64 len, u32 access);
/* The same for a list's first bad entry. */
enum loom_cause loom_sgl_explain(char *clause, const struct loom_sgl *sgl, u32 access);

#endif
