// SPDX-License-Identifier: GPL-2.0
/*
 * Races destroy_id against callbacks while it loads, on a path from one port to
 * itself. The counts are left in its parameters.
 */
#include <linux/delay.h>
#include <linux/module.h>
#include <linux/random.h>
#include <net/net_namespace.h>

#include "loopback.h"

#define SILENT_SERVICE 0x72616365
#define ABSENT_SERVICE (SILENT_SERVICE + 1)

static uint rounds, overlaps, forestalled, violations;
module_param(rounds, uint, 0444);
module_param(overlaps, uint, 0444);
MODULE_PARM_DESC(overlaps, "Rounds in which destroy_id met a running callback");
module_param(forestalled, uint, 0444);
MODULE_PARM_DESC(forestalled, "Rounds in which it came before the callback");
module_param(violations, uint, 0444);
MODULE_PARM_DESC(violations, "Callbacks that ran after it had returned");

/* The round whose id exists, and the last rounds whose callback began and ended. */
static unsigned long live, began, ended;
static DECLARE_WAIT_QUEUE_HEAD(news);
static struct loom_cm_id *unanswered;

static void race_event(struct loom_cm_id *id, const struct loom_cm_event *event)
{
	unsigned long round = (unsigned long)id->context;

	WRITE_ONCE(began, round);
	wake_up(&news);
	usleep_range(200, 400);
	if (READ_ONCE(live) != round)
		violations++;
	WRITE_ONCE(ended, round);
}

/* Leaves a request unanswered until the next comes, so that its sender times out. */
static void silent_event(struct loom_cm_id *id, const struct loom_cm_event *event)
{
	if (!id->listener)
		return;
	if (unanswered)
		cm->destroy_id(unanswered);
	unanswered = id;
}

/* The event is a rejection, the answer to a lookup or, more rarely, a timeout. */
static int race_provoke(struct loom_cm_id *id, unsigned long round)
{
	struct loom_cm_req req = {
		.service_id = ABSENT_SERVICE,
		.primary = path,
		.qp_num = 0x700000 + round % 0x100000,
		.qp_type = IB_QPT_RC,
		.remote_cm_response_timeout = 20,
		.max_cm_retries = 1,
	};
	struct loom_cm_sidr_req lookup = {
		.service_id = ABSENT_SERVICE,
		.path = path,
		.timeout_ms = 4000,
		.max_cm_retries = 1,
	};

	if (round % 2)
		return cm->send_req(id, &req, NULL, 0);
	if (round % 16 == 0) {
		lookup.service_id = SILENT_SERVICE;
		lookup.timeout_ms = 1;
	}
	return cm->send_sidr_req(id, &lookup, NULL, 0);
}

static int race_once(unsigned long round)
{
	struct loom_cm_id *id = cm->create_id(&init_net, race_event, (void *)round);
	int ret;

	if (IS_ERR(id))
		return PTR_ERR(id);
	WRITE_ONCE(live, round);
	ret = race_provoke(id, round);
	if (!ret && get_random_u32() % 2)
		wait_event_timeout(news, READ_ONCE(began) == round, 10 * HZ);
	else
		udelay(get_random_u32() % 500);

	overlaps += READ_ONCE(began) == round && READ_ONCE(ended) != round;
	cm->destroy_id(id);
	WRITE_ONCE(live, 0);
	forestalled += READ_ONCE(began) != round;
	return ret;
}

static int __init race_init(void)
{
	struct loom_cm_listen listen = { .service_id = SILENT_SERVICE };
	struct loom_cm_id *listener;
	unsigned long round;
	int ret;

	ret = loopback_init();
	if (ret)
		return ret;
	listener = cm->create_id(&init_net, silent_event, NULL);
	if (IS_ERR(listener))
		return PTR_ERR(listener);
	ret = cm->listen(listener, &listen);
	for (round = 1; !ret && round <= rounds; round++)
		ret = race_once(round);

	cm->destroy_id(listener);
	if (unanswered)
		cm->destroy_id(unanswered);
	cm->flush();
	return ret;
}

static void __exit race_exit(void)
{
}

module_init(race_init);
module_exit(race_exit);

MODULE_DESCRIPTION("Test of loom_cm's destroy_id");
MODULE_LICENSE("GPL");
