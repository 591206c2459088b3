// SPDX-License-Identifier: GPL-2.0
/*
 * A program posts a receive without a call, so a failed QP has to be looked at.
 * One timer serves them all, and slows down while it finds nothing.
 */
#include "watch.h"

#define LONGEST_PAUSE	(HZ / 8UL)

static LIST_HEAD(watched);	/* loomib_lock() guards these two */
static unsigned long pause;

static void look(struct work_struct *work);
static DECLARE_DELAYED_WORK(watch_work, look);

static void look(struct work_struct *work)
{
	struct loomib_queues *queues;

	loomib_lock();
	pause = min(2 * pause, LONGEST_PAUSE);
	list_for_each_entry(queues, &watched, watch_link) {
		if (loomib_ring_posted(&queues->recvq.ring)) {
			loomib_task_wake(&queues->qp.send_task);
			pause = 1;
		}
	}
	if (!list_empty(&watched))
		queue_delayed_work(ib_wq, &watch_work, pause);
	loomib_unlock();
}

void loomib_watch(struct loomib_queues *queues)
{
	list_add_tail(&queues->watch_link, &watched);
	/* With a pause of one, a look is due already. */
	if (pause != 1 || !delayed_work_pending(&watch_work))
		mod_delayed_work(ib_wq, &watch_work, 1);
	pause = 1;
}

/* No QP is left, so the work does not queue itself again. */
void loomib_watch_exit(void)
{
	cancel_delayed_work_sync(&watch_work);
}
