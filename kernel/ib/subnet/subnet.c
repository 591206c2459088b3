// SPDX-License-Identifier: GPL-2.0
/* Ports, and the links between them, which train and fall. */
#include <linux/string.h>

#include "subnet.h"

#define SA_GUID		0x0200000000000002ULL
#define TRAP_SENDS	8

#define SWITCH_CAPABILITIES	(SUBNET_CAP_TRAP | SUBNET_CAP_SL_MAP | SUBNET_CAP_SYSTEM_GUID)
#define HCA_CAPABILITIES	(SWITCH_CAPABILITIES | SUBNET_CAP_MIGRATION | \
				 SUBNET_CAP_MASK_NOTICE | SUBNET_CAP_REREGISTER)

/* The highest bit, or else the lowest of all. */
static u8 fastest(u8 speeds)
{
	while (speeds & (speeds - 1))
		speeds &= speeds - 1;
	return speeds ?: SUBNET_SDR;
}

/* 2X came last, and so has the highest bit. */
static u8 widest(u8 widths)
{
	return fastest(widths & ~(SUBNET_1X | SUBNET_2X) ?: widths);
}

static void announce_abilities(struct subnet_port *end, const struct subnet_port *port)
{
	end->more_capabilities |= (port->widths_supported & SUBNET_2X ? SUBNET_CAP2_2X : 0) |
				  (port->speeds_supported & SUBNET_HDR ? SUBNET_CAP2_HDR : 0) |
				  (port->speeds_supported & SUBNET_NDR ? SUBNET_CAP2_NDR : 0);
	end->capabilities |= (port->speeds_supported >= SUBNET_FDR ? SUBNET_CAP_FAST : 0) |
			     (end->more_capabilities ? SUBNET_CAP_MORE : 0);
}

static void reset_port(struct subnet_port *port)
{
	bool is_switch = port->node->is_switch;
	u64 guid = port->guids[0];

	memset((u8 *)port + offsetof(struct subnet_port, state), 0,
	       sizeof(*port) - offsetof(struct subnet_port, state));
	port->state = is_switch && !port->number ? SUBNET_ACTIVE : SUBNET_DOWN;
	port->down_default = SUBNET_POLLING;
	port->widths = port->widths_supported;
	port->width = widest(port->widths);
	port->speeds = port->speeds_supported;
	port->speed = fastest(port->speeds);
	port->mtu = SUBNET_MTU_4096;
	port->lanes = SUBNET_EIGHT_LANES;
	port->pkeys[0] = 0xffff;
	if (port == subnet_end_port(port)) {
		port->capabilities = is_switch ? SWITCH_CAPABILITIES : HCA_CAPABILITIES;
		port->prefix = SUBNET_DEFAULT_PREFIX;
		port->guids[0] = guid;
	}
	announce_abilities(subnet_end_port(port), port);
}

void subnet_reset(struct subnet_node *node)
{
	unsigned int i;

	for (i = 0; i < node->port_count + (unsigned int)node->is_switch; i++)
		reset_port(&node->ports[i]);
}

struct subnet_port *subnet_port(struct subnet_node *node, u32 number)
{
	if (number > node->port_count || (!number && !node->is_switch))
		return NULL;
	return &node->ports[node->is_switch ? number : number - 1];
}

enum subnet_phys subnet_phys_state(const struct subnet_port *port)
{
	if (port->state != SUBNET_DOWN)
		return SUBNET_LINK_UP;
	return port->disabled ? SUBNET_DISABLED : SUBNET_POLLING;
}

void subnet_mark_changed(struct subnet *net, struct subnet_port *port)
{
	if (port->is_changed)
		return;
	port->is_changed = true;
	port->next_changed = net->changed;
	net->changed = port;
}

struct subnet_port *subnet_next_changed(struct subnet *net)
{
	struct subnet_port *port = net->changed;

	if (port) {
		net->changed = port->next_changed;
		port->is_changed = false;
	}
	return port;
}

void subnet_raise(struct subnet *net, struct subnet_port *port, enum subnet_event event)
{
	if (port->node->is_switch)
		return;
	port->events |= 1U << event;
	subnet_mark_changed(net, port);
}

static void raise_trap(struct subnet *net, struct subnet_port *port, u16 trap)
{
	if (!port->sm_lid)
		return;
	port->trap = trap;
	port->trap_tid++;
	port->trap_sends = TRAP_SENDS;
	port->has_new_trap = true;
	subnet_mark_changed(net, port);
}

void subnet_set_capabilities(struct subnet *net, struct subnet_port *port, u32 capabilities)
{
	if (port->capabilities == capabilities)
		return;
	port->capabilities = capabilities;
	raise_trap(net, port, SUBNET_TRAP_CAPABILITY);
}

void subnet_set_state(struct subnet *net, struct subnet_port *port, enum subnet_state state)
{
	if (port->state == state)
		return;
	if (port->state == SUBNET_ACTIVE)
		subnet_raise(net, port, SUBNET_EVENT_LOST);
	if (state == SUBNET_ACTIVE)
		subnet_raise(net, port, SUBNET_EVENT_ACTIVE);
	if (state == SUBNET_DOWN)
		port->counters[SUBNET_LINK_DOWNED]++;
	WRITE_ONCE(port->state, state);
}

bool subnet_can_train(const struct subnet_port *port)
{
	return port->node->powered && !port->unplugged && !port->disabled;
}

static void retrain_end(struct subnet *net, struct subnet_port *port, bool trains)
{
	bool was_up = port->state != SUBNET_DOWN;

	subnet_set_state(net, port, SUBNET_DOWN);
	port->trainings++;
	subnet_mark_changed(net, port);
	if (trains) {
		port->width = widest(port->widths & port->peer->widths);
		port->speed = fastest(port->speeds & port->peer->speeds);
		subnet_set_state(net, port, SUBNET_INIT);
	}
	if (port->node->is_switch && (was_up || trains)) {
		port->node->tables.port_state_changed = true;
		raise_trap(net, subnet_end_port(port), SUBNET_TRAP_LINK);
	}
}

void subnet_retrain(struct subnet *net, struct subnet_port *port)
{
	bool trains = port->peer && subnet_can_train(port) && subnet_can_train(port->peer);

	retrain_end(net, port, trains);
	if (port->peer)
		retrain_end(net, port->peer, trains);
}

void subnet_plug(struct subnet *net, struct subnet_port *port, bool in)
{
	if (port->unplugged != in)
		return;
	port->unplugged = !in;
	subnet_retrain(net, port);
}

void subnet_power(struct subnet *net, struct subnet_node *hca, bool on)
{
	unsigned int i;

	hca->powered = on;
	for (i = 0; i < hca->port_count; i++)
		subnet_retrain(net, &hca->ports[i]);
}

bool subnet_owns_lid(const struct subnet_port *port, u16 lid)
{
	u16 base = READ_ONCE(port->lid);

	return base && !((base ^ lid) >> READ_ONCE(port->lmc));
}

bool subnet_owns_gid(const struct subnet_port *port, u64 prefix, u64 guid)
{
	unsigned int i;

	if (!guid || (prefix != READ_ONCE(port->prefix) && prefix != SUBNET_DEFAULT_PREFIX))
		return false;
	for (i = 0; i < SUBNET_GUIDS; i++)
		if (guid == READ_ONCE(port->guids[i]))
			return true;
	return guid == SA_GUID;
}

int subnet_find_pkey(const struct subnet_port *port, u16 pkey)
{
	int i, found = -1;

	for (i = 0; i < SUBNET_PKEYS; i++) {
		u16 entry = READ_ONCE(port->pkeys[i]);

		if (!subnet_pkeys_match(entry, pkey))
			continue;
		if (entry & SUBNET_PKEY_FULL)
			return i;
		found = i;
	}
	return found;
}
