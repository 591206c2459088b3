// SPDX-License-Identifier: GPL-2.0
/* The subnet's plain data in the kernel: its lock, and who hears of its changes. */
#include <linux/ktime.h>

#include "drop.h"
#include "state.h"

struct star loomib_subnet;
struct loomib_link_ops loomib_above;
struct delayed_work loomib_trap_work;
struct loomib_task loomib_report_task;

static DEFINE_SPINLOCK(subnet_lock);

static void announce(struct subnet_port *port)
{
	static const enum ib_event_type types[SUBNET_EVENTS] = {
		[SUBNET_EVENT_LOST] = IB_EVENT_PORT_ERR,
		[SUBNET_EVENT_LID] = IB_EVENT_LID_CHANGE,
		[SUBNET_EVENT_GID] = IB_EVENT_GID_CHANGE,
		[SUBNET_EVENT_PKEY] = IB_EVENT_PKEY_CHANGE,
		[SUBNET_EVENT_SM] = IB_EVENT_SM_CHANGE,
		[SUBNET_EVENT_REREGISTER] = IB_EVENT_CLIENT_REREGISTER,
		[SUBNET_EVENT_ACTIVE] = IB_EVENT_PORT_ACTIVE,
	};
	unsigned long pending = port->events;
	unsigned int i;

	port->events = 0;
	for_each_set_bit(i, &pending, SUBNET_EVENTS)
		loomib_above.port_event(port, types[i]);
	if (port->has_new_trap)
		mod_delayed_work(ib_wq, &loomib_trap_work, 0);
	port->has_new_trap = false;
	if (loomib_has_trunk())
		loomib_task_wake(&loomib_report_task);
}

unsigned long loomib_subnet_lock(void)
	__acquires(&subnet_lock)
{
	unsigned long flags;

	spin_lock_irqsave(&subnet_lock, flags);
	return flags;
}

void loomib_subnet_unlock(unsigned long flags)
	__releases(&subnet_lock)
{
	struct subnet_port *port;

	while ((port = subnet_next_changed(&loomib_subnet.net)))
		announce(port);
	spin_unlock_irqrestore(&subnet_lock, flags);
}

u64 loomib_subnet_now(void)
{
	return ktime_get_seconds() + 1;
}

void loomib_count_violation(u16 *counter)
{
	unsigned long flags = loomib_subnet_lock();

	if (*counter != U16_MAX)
		++*counter;
	loomib_subnet_unlock(flags);
}

void loomib_arrive(struct subnet_port *port, const struct loomib_packet *packet, const u8 *bytes)
{
	struct loom_span payload;

	if (!subnet_takes(port, packet->management)) {
		loomib_link_drop(packet, LOOM_WHY_CABLE, "the port that it reached is not active");
		return;
	}
	if (!subnet_owns_lid(port, packet->dlid) &&
	    (packet->management ? packet->dlid != SUBNET_PERMISSIVE_LID :
				  !subnet_is_multicast(packet->dlid))) {
		loomib_link_drop(packet, LOOM_WHY_LID, "it reached the port with LID %u",
				 READ_ONCE(port->lid));
		return;
	}
	loomib_count(port, SUBNET_RCV_WORDS, packet, loomib_packet_bytes(packet));
	loom_span_of(&payload, bytes, packet->length);
	loomib_above.receive(port, packet, &payload);
}
