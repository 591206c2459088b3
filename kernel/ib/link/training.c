// SPDX-License-Identifier: GPL-2.0
/*
 * A port's state and keys are kept here, and its cable in the fabric. Whatever
 * would retrain a link takes our end down and is reported. The answer brings it up.
 */
#include "outflow.h"
#include "training.h"

#define PATIENCE_SECONDS 30

static DECLARE_WAIT_QUEUE_HEAD(answered);

/* loomib_lock() guards these. */
static u16 own_id;
static u32 serial, answered_serial;
static u32 silent_seconds;
static u8 refusal;
static u32 seen_trainings[TRUNK_MAX_PORTS];

static void report(bool stays)
{
	struct trunk_status *status = loomib_outflow_add(TRUNK_STATUS, NULL, sizeof(*status));
	unsigned long flags;
	unsigned int i;

	serial++;
	if (!status)
		return;
	*status = (struct trunk_status){
		.serial = cpu_to_be32(serial),
		.id = cpu_to_be16(own_id),
		.mtu = cpu_to_be16(loomib_outflow_mtu()),
	};
	flags = loomib_subnet_lock();
	for (i = 0; i < loomib_subnet.link_count; i++) {
		const struct subnet_port *port = &loomib_subnet.hca_ports[i];

		status->ports[i] = (struct trunk_port_status){
			cpu_to_be32(port->trainings), stays && subnet_can_train(port),
			port->widths, port->speeds
		};
	}
	loomib_subnet_unlock(flags);
}

static bool report_turn(struct loomib_task *task)
{
	report(true);
	return false;
}

static void add_hca(const struct trunk_hca *given, const struct trunk_wiring *wiring)
{
	struct subnet_node *hca;
	unsigned int i;

	hca = star_add_hca(&loomib_subnet, be64_to_cpu(given->guid),
			   clamp_t(u8, given->port_count, 1, SUBNET_MAX_HCA_PORTS));
	hca->system_guid = be64_to_cpu(given->system_guid);
	hca->vendor = be32_to_cpu(given->vendor) & 0xffffff;
	hca->device = be16_to_cpu(given->device);
	memcpy(hca->description, given->description, SUBNET_DESC_SIZE);
	for (i = 0; i < hca->port_count; i++) {
		const struct trunk_port_wiring *port = &wiring->ports[hca->ports[i].link - 1];

		hca->ports[i].guids[0] = be64_to_cpu(port->guid);
		hca->ports[i].widths_supported = port->widths;
		hca->ports[i].speeds_supported = port->speeds;
	}
	subnet_reset(hca);
}

static void train(struct subnet_port *port, const struct trunk_port_wiring *wiring)
{
	u32 trainings = be32_to_cpu(wiring->trainings), *seen = &seen_trainings[port->link - 1];

	/* Another answer is on its way. */
	if (be32_to_cpu(wiring->asked) != port->trainings)
		return;
	if (trainings != *seen)
		subnet_set_state(&loomib_subnet.net, port, SUBNET_DOWN);
	*seen = trainings;
	if (port->state != SUBNET_DOWN || !subnet_can_train(port) ||
	    !is_power_of_2(wiring->width) || !is_power_of_2(wiring->speed))
		return;
	port->width = wiring->width;
	port->speed = wiring->speed;
	subnet_set_state(&loomib_subnet.net, port, SUBNET_INIT);
}

void loomib_training_take(const struct trunk_wiring *wiring)
{
	unsigned long flags = loomib_subnet_lock();
	unsigned int i;

	static_assert(ARRAY_SIZE(wiring->ports) == TRUNK_MAX_HCAS * SUBNET_MAX_HCA_PORTS);
	refusal = wiring->hca_count ? TRUNK_WELCOME : wiring->refusal ?: TRUNK_NO_SUCH_NODE;
	/* The HCAs are those of the first welcome, which the module's init waits for. */
	if (!loomib_subnet.hca_count)
		for (i = 0; i < min_t(u8, wiring->hca_count, TRUNK_MAX_HCAS); i++)
			add_hca(&wiring->hcas[i], wiring);
	for (i = 0; i < loomib_subnet.link_count; i++)
		train(&loomib_subnet.hca_ports[i], &wiring->ports[i]);
	loomib_subnet_unlock(flags);
	silent_seconds = 0;
	answered_serial = be32_to_cpu(wiring->serial);
	wake_up(&answered);
}

void loomib_training_restart(void)
{
	unsigned long flags = loomib_subnet_lock();
	unsigned int i;

	for (i = 0; i < loomib_subnet.link_count; i++)
		subnet_retrain(&loomib_subnet.net, &loomib_subnet.hca_ports[i]);
	loomib_subnet_unlock(flags);
	silent_seconds = 0;
	report(true);
}

void loomib_training_leave(void)
{
	report(false);
}

bool loomib_training_tick(void)
{
	report(true);
	return ++silent_seconds <= PATIENCE_SECONDS;
}

int loomib_training_wait(void)
{
	long left;
	u32 asked;

	loomib_lock();
	report(true);
	asked = serial;
	loomib_unlock();
	left = wait_event_killable_timeout(answered, (s32)(READ_ONCE(answered_serial) - asked) >= 0,
					   PATIENCE_SECONDS * HZ);
	if (left < 0)
		return -EINTR;
	if (!left) {
		pr_err("loom_ib: no loom-fabric has answered on the trunk in %d s\n", PATIENCE_SECONDS);
		return -ETIMEDOUT;
	}
	if (READ_ONCE(refusal) == TRUNK_WELCOME)
		return 0;
	if (READ_ONCE(refusal) == TRUNK_NODE_IS_TAKEN) {
		pr_err("loom_ib: another machine is on the fabric with id=%u\n", own_id);
		return -EADDRINUSE;
	}
	pr_err("loom_ib: the fabric has no place for id=%u; the first node has 0\n", own_id);
	return -ENODEV;
}

void loomib_training_init(u16 id)
{
	own_id = id;
	loomib_report_task.turn = report_turn;
}
