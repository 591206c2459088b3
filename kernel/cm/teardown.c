// SPDX-License-Identifier: GPL-2.0
/* The end of an id, and of its connection. */
#include "device.h"
#include "id.h"
#include "mad.h"
#include "service.h"
#include "stock.h"
#include "teardown.h"

#define LCM_MAX_DYING 4096	/* ids awaiting teardown; past it requests are dropped */

struct workqueue_struct *lcm_wq;
static atomic_t lcm_dying;

/* ib_cm takes leave of the peer along the first path, which may be cut. */
static void lcm_id_say_goodbye(struct lcm_id *id)
{
	struct ib_mad_send_buf *msg;

	if (BIT(id->state) & LCM_CONNECTED)
		msg = lcm_mad_dreq(id, NULL, 0);
	else if (id->state == LOOM_CM_DREQ_RCVD)
		msg = lcm_mad_drep(id, NULL, 0);
	else
		return;
	if (!IS_ERR(msg))
		lcm_mad_post(msg);
}

/* Ends the id's connection and parts it from its device. A second call does nothing. */
void lcm_id_detach(struct lcm_id *id)
{
	struct lcm_device *dev;
	struct ib_cm_id *stock;

	mutex_lock(&id->lock);
	lcm_mad_cancel_request(id);
	/* Not every kernel's destroy cancels the REP here: see lcm_established(). */
	if (id->establishing && id->stock)
		ib_send_cm_dreq(id->stock, NULL, 0);
	if (id->migrated)
		lcm_id_say_goodbye(id);
	id->state = LOOM_CM_CLOSED;
	stock = lcm_stock_untie(id);
	dev = lcm_device_unbind(id);
	mutex_unlock(&id->lock);

	/* Handlers now ignore the stock id, and the device stays until it is gone. */
	if (stock)
		ib_destroy_cm_id(stock);
	if (dev)
		lcm_device_put(dev);
}

static void lcm_id_tear_down(struct lcm_id *id)
{
	lcm_id_detach(id);
	if (id->service)
		lcm_service_put(id->service);
	lcm_id_put(id);
}

static void lcm_id_tear_down_later(struct work_struct *work)
{
	struct lcm_id *id = container_of(work, struct lcm_id, teardown);

	/* lcm_flush() promises that the callback that destroyed the id has returned. */
	lcm_gate_enter(id);
	lcm_gate_leave(id);
	lcm_id_tear_down(id);
	atomic_dec(&lcm_dying);
}

bool lcm_teardown_is_behind(void)
{
	return atomic_read(&lcm_dying) >= LCM_MAX_DYING;
}

void lcm_flush(void)
{
	flush_workqueue(lcm_wq);
}

void lcm_destroy_id(struct loom_cm_id *pub)
{
	struct lcm_id *id = to_lcm(pub);
	bool inside = READ_ONCE(id->caller) == current;

	if (id->service)
		lcm_service_leave(id);

	/* This waits for a running callback, and lcm_deliver() starts no other. */
	if (!inside)
		lcm_gate_enter(id);
	id->dead = true;
	if (!inside)
		lcm_gate_leave(id);

	/*
	 * Teardown waits for work items of ib_cm and the MAD layer. A work item,
	 * and every callback is in one, might be the very one or be in its way.
	 */
	if (current_work()) {
		atomic_inc(&lcm_dying);
		INIT_WORK(&id->teardown, lcm_id_tear_down_later);
		queue_work(lcm_wq, &id->teardown);
	} else {
		lcm_id_tear_down(id);
	}
}
