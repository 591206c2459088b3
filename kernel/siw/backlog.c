// SPDX-License-Identifier: GPL-2.0
/* A listener's connections, from TCP's accept until each has been offered to iw_cm. */
#include "backlog.h"

static void unlink_conn(struct siw_conn *conn)
{
	list_del(&conn->backlog_node);
	conn->backlog->count--;
	WRITE_ONCE(conn->backlog, NULL);
}

/* Its worker closes a half-open connection that is in no backlog. */
static void drop_oldest(struct siw_backlog *backlog)
{
	struct siw_conn *conn = list_first_entry(&backlog->conns, struct siw_conn, backlog_node);

	unlink_conn(conn);
	/* It cannot be freed before siw_backlog_leave() has had the lock that we hold. */
	siw_conn_kick(conn);
}

void siw_backlog_leave(struct siw_conn *conn)
{
	spin_lock_bh(&conn->dev->lock);
	if (conn->backlog)
		unlink_conn(conn);
	spin_unlock_bh(&conn->dev->lock);
}

/* Returns -ENOMEM while the user's backlog is full, and -ENOENT without a listener. */
int siw_backlog_offer(struct siw_conn *conn, struct iw_cm_event *event)
{
	int err = -ENOENT;

	spin_lock_bh(&conn->dev->lock);
	if (conn->backlog)
		err = conn->backlog->cm_id->event_handler(conn->backlog->cm_id, event);
	if (!err)
		unlink_conn(conn);
	spin_unlock_bh(&conn->dev->lock);
	return err;
}

void siw_backlog_add(struct siw_backlog *backlog, struct siw_conn *conn)
{
	struct siw_device *dev = conn->dev;

	spin_lock_bh(&dev->lock);
	/* The oldest goes, so that silent peers cannot shut out the rest. */
	while (backlog->count >= siw_setting(dev, SIW_SET_MAX_HANDSHAKES))
		drop_oldest(backlog);
	conn->backlog = backlog;
	list_add_tail(&conn->backlog_node, &backlog->conns);
	backlog->count++;
	spin_unlock_bh(&dev->lock);
}

void siw_backlog_clear(struct siw_backlog *backlog)
{
	struct siw_device *dev = to_siw_device(backlog->cm_id->device);

	spin_lock_bh(&dev->lock);
	while (backlog->count)
		drop_oldest(backlog);
	spin_unlock_bh(&dev->lock);
}
