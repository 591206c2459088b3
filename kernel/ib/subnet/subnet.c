// SPDX-License-Identifier: GPL-2.0
/* Links that train and fall, and the switch that forwards between them. */
#include <linux/string.h>

#include "subnet.h"

#define GUID_BASE	((u64)SUBNET_VENDOR_ID << 40 | 0x4dULL << 32)
#define SWITCH_GUID	0xff00
#define SA_GUID		0x0200000000000002ULL
#define TRAP_SENDS	8

#define SWITCH_CAPABILITIES	(SUBNET_CAP_TRAP | SUBNET_CAP_SYSTEM_GUID)
#define HCA_CAPABILITIES	(SWITCH_CAPABILITIES | SUBNET_CAP_MIGRATION | \
				 SUBNET_CAP_MASK_NOTICE | SUBNET_CAP_REREGISTER)

/* Forgets all that a subnet manager has set. The wiring stays. */
static void port_reset(struct subnet_port *port)
{
	const struct subnet_node *node = port->node;

	port->state = SUBNET_DOWN;
	port->disabled = false;
	port->down_default = SUBNET_POLLING;
	port->widths = SUBNET_WIDTHS;
	port->width = 2;
	port->speeds = SUBNET_SPEEDS;
	port->speed = 4;
	port->mtu = SUBNET_MTU_4096;
	memset((u8 *)port + offsetof(struct subnet_port, lid), 0,
	       sizeof(*port) - offsetof(struct subnet_port, lid));
	if (node->is_switch && port->number)
		return;
	port->capabilities = node->is_switch ? SWITCH_CAPABILITIES : HCA_CAPABILITIES;
	port->prefix = SUBNET_DEFAULT_PREFIX;
	port->guids[0] = node->guid + port->number;
	port->pkeys[0] = 0xffff;
}

static void port_wire(struct subnet_port *port, struct subnet_node *node, u8 number, u8 link,
		      struct subnet_port *peer)
{
	port->node = node;
	port->number = number;
	port->link = link;
	port->peer = peer;
	port_reset(port);
}

void subnet_init(struct subnet *net, u16 id, unsigned int hcas, unsigned int ports)
{
	static const char description[] = "loom_ib switch";
	u64 guids = GUID_BASE | (u64)id << 16;
	unsigned int i, number, link = 0;

	memset(net->unicast, SUBNET_NO_PORT, sizeof(net->unicast));
	memcpy(net->sw.description, description, sizeof(description));
	net->sw.guid = guids | SWITCH_GUID;
	net->sw.system_guid = net->sw.guid;
	net->sw.is_switch = true;
	net->sw.powered = true;
	net->sw.port_count = hcas * ports;
	net->sw.ports = net->sw_ports;
	port_wire(&net->sw_ports[0], &net->sw, 0, 0, NULL);
	net->sw_ports[0].state = SUBNET_ACTIVE;

	net->hca_count = hcas;
	for (i = 0; i < hcas; i++) {
		struct subnet_node *hca = &net->hcas[i];

		hca->guid = guids | (i + 1) << 8;
		hca->system_guid = hca->guid;
		hca->index = i;
		hca->port_count = ports;
		hca->ports = &net->hca_ports[link];
		for (number = 1; number <= ports; number++) {
			struct subnet_port *near = &net->hca_ports[link++];
			struct subnet_port *far = &net->sw_ports[link];

			port_wire(near, hca, number, link, far);
			port_wire(far, &net->sw, link, link, near);
		}
	}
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

void subnet_raise(struct subnet *net, struct subnet_port *port, enum subnet_event event)
{
	if (port->node->is_switch)
		return;
	port->events |= 1U << event;
	net->has_events = true;
}

static void raise_trap(struct subnet *net, struct subnet_port *port, u16 trap)
{
	if (!port->sm_lid)
		return;
	port->trap = trap;
	port->trap_tid++;
	port->trap_sends = TRAP_SENDS;
	net->has_traps = true;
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
		port->times_downed++;
	WRITE_ONCE(port->state, state);
}

static bool can_train(const struct subnet_port *port)
{
	return port->node->powered && !port->unplugged && !port->disabled;
}

/* The highest bit that both ends enable, or else the lowest of all. */
static u8 negotiate(u8 near, u8 far)
{
	u8 common = near & far;

	while (common & (common - 1))
		common &= common - 1;
	return common ?: 1;
}

static void train_end(struct subnet *net, struct subnet_port *port)
{
	port->width = negotiate(port->widths, port->peer->widths);
	port->speed = negotiate(port->speeds, port->peer->speeds);
	subnet_set_state(net, port, SUBNET_INIT);
}

void subnet_retrain(struct subnet *net, struct subnet_port *port)
{
	bool was_up = port->state != SUBNET_DOWN;
	bool trains = can_train(port) && can_train(port->peer);

	subnet_set_state(net, port, SUBNET_DOWN);
	subnet_set_state(net, port->peer, SUBNET_DOWN);
	if (trains) {
		train_end(net, port);
		train_end(net, port->peer);
	}
	if (was_up || trains) {
		net->port_state_changed = true;
		raise_trap(net, &net->sw_ports[0], SUBNET_TRAP_LINK);
	}
}

void subnet_plug(struct subnet *net, struct subnet_port *hca_port, bool in)
{
	if (hca_port->unplugged != in)
		return;
	hca_port->unplugged = !in;
	subnet_retrain(net, hca_port);
}

void subnet_power(struct subnet *net, struct subnet_node *hca, bool on)
{
	unsigned int i;

	hca->powered = on;
	for (i = 0; i < hca->port_count; i++)
		subnet_retrain(net, &hca->ports[i]);
}

void subnet_forget(struct subnet_node *hca)
{
	unsigned int i;

	for (i = 0; i < hca->port_count; i++)
		port_reset(&hca->ports[i]);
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

bool subnet_link_carries(const struct subnet_port *port, bool smp)
{
	return READ_ONCE(port->state) >= (smp ? SUBNET_INIT : SUBNET_ACTIVE) &&
	       READ_ONCE(port->peer->state) >= (smp ? SUBNET_INIT : SUBNET_ARMED);
}

struct subnet_port *subnet_forward(struct subnet *net, struct subnet_port *from, u16 dlid,
				   bool smp)
{
	struct subnet_port *to;
	u8 exit;

	if (subnet_owns_lid(from, dlid))
		return smp || READ_ONCE(from->state) == SUBNET_ACTIVE ? from : NULL;
	if (from->peer && !subnet_link_carries(from, smp))
		return NULL;
	/* The top is below SUBNET_FIRST_MLID. */
	if (dlid > READ_ONCE(net->unicast_top))
		return NULL;
	exit = READ_ONCE(net->unicast[dlid]);
	if (exit > net->sw.port_count)
		return NULL;
	to = &net->sw_ports[exit];
	if (exit) {
		if (!subnet_link_carries(to, smp))
			return NULL;
		to = to->peer;
	}
	return subnet_owns_lid(to, dlid) ? to : NULL;
}

struct subnet_port *subnet_replicate(struct subnet *net, u16 mlid, unsigned int link)
{
	unsigned int group = mlid - SUBNET_FIRST_MLID;
	struct subnet_port *exit = &net->sw_ports[link];

	if (group >= SUBNET_MLIDS || !(READ_ONCE(net->multicast[group][link / 16]) >> link % 16 & 1))
		return NULL;
	return subnet_link_carries(exit, false) ? exit->peer : NULL;
}
