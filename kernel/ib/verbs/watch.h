/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_WATCH_H
#define LOOMIB_WATCH_H

#include "queues.h"

/* Hold loomib_lock(). Has the receives that a program posts to a failed QP flushed. */
void loomib_watch(struct loomib_queues *queues);

static inline void loomib_unwatch(struct loomib_queues *queues)
{
	list_del_init(&queues->watch_link);
}

void loomib_watch_exit(void);

#endif
