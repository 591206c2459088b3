/* SPDX-License-Identifier: GPL-2.0 */
/* How many objects of one kind a device has. Zeroed memory is a quota with none in use. */
#ifndef LOOM_COMMON_QUOTA_H
#define LOOM_COMMON_QUOTA_H

#include <linux/atomic.h>
#include <linux/errno.h>

struct loom_quota {
	atomic_t used;
};

static inline int loom_quota_take(struct loom_quota *quota, int limit)
{
	return atomic_add_unless(&quota->used, 1, limit) ? 0 : -ENOMEM;
}

static inline void loom_quota_return(struct loom_quota *quota)
{
	atomic_dec(&quota->used);
}

#endif
