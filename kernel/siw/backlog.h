/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_SIW_BACKLOG_H
#define LOOM_SIW_BACKLOG_H

#include "conn.h"

struct siw_backlog {
	struct iw_cm_id *cm_id;
	/* Under dev->lock: the half-open connections, oldest first. */
	struct list_head conns;
	u32 count;
};

static inline void siw_backlog_init(struct siw_backlog *backlog, struct iw_cm_id *cm_id)
{
	backlog->cm_id = cm_id;
	INIT_LIST_HEAD(&backlog->conns);
	backlog->count = 0;
}

void siw_backlog_add(struct siw_backlog *backlog, struct siw_conn *conn);
int siw_backlog_offer(struct siw_conn *conn, struct iw_cm_event *event);
void siw_backlog_leave(struct siw_conn *conn);
void siw_backlog_clear(struct siw_backlog *backlog);

#endif
