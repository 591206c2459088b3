// SPDX-License-Identifier: GPL-2.0
/*
 * Plays ib_cm's part in races that are too narrow to provoke, by calling the handler
 * that loom_cm gave it. The path is from one port to itself. Loading fails if the scene does.
 */
#include <linux/module.h>
#include <linux/random.h>
#include <net/net_namespace.h>
#include <rdma/ib_mad.h>

#include "../../../../kernel/cm/id.h"
#include "loopback.h"

#define SERVICE 0x6c617465
#define MINUTE 24

#define REQUIRE(condition) ({						\
	bool met = (condition);						\
									\
	if (!met)							\
		pr_err("loom_cm_late: not true: %s\n", #condition);	\
	met;								\
})

static char *scene = "";
module_param(scene, charp, 0444);

static struct loom_cm_id *client, *server;

/* The types of event that either end has had, and that nobody has waited for. */
static unsigned long heard;
static DECLARE_WAIT_QUEUE_HEAD(news);

static const struct ib_cm_event timeout = {
	.event = IB_CM_REQ_ERROR,
	.param.send_status = IB_WC_RESP_TIMEOUT_ERR,
};

static void late_event(struct loom_cm_id *id, const struct loom_cm_event *event)
{
	if (id->listener)
		server = id;
	/* Pairs with the test_and_clear_bit() in hear(). */
	smp_mb__before_atomic();
	set_bit(event->type, &heard);
	wake_up(&news);
}

static bool hear(enum loom_cm_event_type type)
{
	return wait_event_timeout(news, test_and_clear_bit(type, &heard), 30 * HZ);
}

/* ib_cm takes a number that it has seen lately for a stale connection. */
static u32 fresh_qpn(void)
{
	return 0x800000 | (get_random_u32() & 0x7fffff);
}

static bool request(void)
{
	struct loom_cm_req req = {
		.service_id = SERVICE,
		.primary = path,
		.qp_num = fresh_qpn(),
		.qp_type = IB_QPT_RC,
		.remote_cm_response_timeout = MINUTE,
		.local_cm_response_timeout = MINUTE,
	};

	return REQUIRE(!cm->send_req(client, &req, NULL, 0)) && REQUIRE(hear(LOOM_CM_REQ_RECEIVED));
}

static bool answer(void)
{
	struct loom_cm_rep rep = { .qp_num = fresh_qpn() };

	return REQUIRE(!cm->send_rep(server, &rep, NULL, 0)) &&
	       REQUIRE(hear(LOOM_CM_REP_RECEIVED)) && REQUIRE(!cm->send_rtu(client, NULL, 0)) &&
	       REQUIRE(hear(LOOM_CM_RTU_RECEIVED));
}

/* The consumer's callback, if there is to be one, has returned when this does. */
static bool report(const struct ib_cm_event *event)
{
	struct ib_cm_id *stock = to_lcm(client)->stock;

	return REQUIRE(!stock->cm_handler(stock, event));
}

/* ib_cm lets go of its id before it reports a timeout. Here any read of the id faults. */
static bool timeout_of_a_freed_id(void)
{
	return request() && REQUIRE(!to_lcm(client)->stock->cm_handler(ZERO_SIZE_PTR, &timeout)) &&
	       REQUIRE(!heard) && answer();
}

/* The same, but the memory has gone to another id, whose REQ is still waiting. */
static bool timeout_of_a_reused_id(void)
{
	return request() && report(&timeout) && REQUIRE(!heard) && answer();
}

static bool report_apr(__be64 tid)
{
	struct ib_mad mad = { .mad_hdr.tid = tid };
	struct ib_cm_event event = {
		.event = IB_CM_APR_RECEIVED,
		.param.apr_rcvd.apr_info = mad.data,
		.private_data = mad.data + sizeof(mad.data) - LOOM_CM_APR_DATA,
	};

	return report(&event);
}

/*
 * ib_cm takes the APR for one LAP just as that times out. The consumer sends another,
 * and ib_cm takes its APR too before the event for the first has had its turn.
 */
static bool two_aprs_in_a_row(void)
{
	struct loom_cm_lap lap = { .path = path, .cm_response_timeout = MINUTE };
	struct lcm_id *id = to_lcm(client);

	if (!request() || !answer() || !REQUIRE(!cm->send_lap(client, &lap, NULL, 0)) ||
	    !REQUIRE(hear(LOOM_CM_LAP_RECEIVED)))
		return false;
	WRITE_ONCE(id->stock->lap_state, IB_CM_LAP_IDLE);
	return report_apr(~id->own_tid) && REQUIRE(!heard) &&
	       report_apr(id->own_tid) && REQUIRE(hear(LOOM_CM_APR_RECEIVED)) &&
	       REQUIRE(READ_ONCE(id->stock->lap_state) == IB_CM_LAP_IDLE) &&
	       REQUIRE(!cm->send_lap(client, &lap, NULL, 0));
}

static bool play(void)
{
	if (!strcmp(scene, "timeout_of_a_freed_id"))
		return timeout_of_a_freed_id();
	if (!strcmp(scene, "timeout_of_a_reused_id"))
		return timeout_of_a_reused_id();
	return REQUIRE(!strcmp(scene, "two_aprs_in_a_row")) && two_aprs_in_a_row();
}

static void destroy(struct loom_cm_id *id)
{
	if (!IS_ERR_OR_NULL(id))
		cm->destroy_id(id);
}

static int __init late_init(void)
{
	struct loom_cm_listen listen = { .service_id = SERVICE };
	struct loom_cm_id *listener;
	bool passed;
	int ret;

	ret = loopback_init();
	if (ret)
		return ret;
	listener = cm->create_id(&init_net, late_event, NULL);
	client = cm->create_id(&init_net, late_event, NULL);
	passed = REQUIRE(!IS_ERR(listener) && !IS_ERR(client)) &&
		 REQUIRE(!cm->listen(listener, &listen)) && play();
	destroy(listener);
	destroy(client);
	destroy(server);
	return passed ? 0 : -EPROTO;
}

static void __exit late_exit(void)
{
}

module_init(late_init);
module_exit(late_exit);

MODULE_DESCRIPTION("Test of loom_cm with late events");
MODULE_LICENSE("GPL");
