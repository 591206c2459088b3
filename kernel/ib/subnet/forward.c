// SPDX-License-Identifier: GPL-2.0
/* A switch's tables, as packets meet them. */
#include "forward.h"

struct subnet_port *subnet_relay(const struct subnet_port *arrival, u16 dlid)
{
	struct subnet_port *exit = subnet_exit(arrival->node, dlid);

	/* A packet never goes back out where it came in. */
	return exit && exit->number && exit != arrival ? exit : NULL;
}

struct subnet_port *subnet_way_back(struct subnet_port *arrival, u16 dlid)
{
	return arrival->node->is_switch ? subnet_relay(subnet_end_port(arrival), dlid) : arrival;
}

u16 *subnet_group_mask(const struct subnet_node *node, u32 group)
{
	return &node->tables.multicast[group * subnet_mask_words(node)];
}

bool subnet_replicates(const struct subnet_port *exit, u16 mlid)
{
	u32 group = mlid - SUBNET_FIRST_MLID, number = exit->number;

	return group < SUBNET_MLIDS &&
	       READ_ONCE(subnet_group_mask(exit->node, group)[number / 16]) >> number % 16 & 1;
}

u64 *subnet_lane_map(const struct subnet_port *arrival, struct subnet_port *exit)
{
	const struct subnet_node *node = exit->node;

	if (!node->is_switch)
		return &exit->lane_map;
	return &node->tables.lane_maps[arrival->number * (node->port_count + 1) + exit->number];
}

u8 subnet_lane(const struct subnet_port *arrival, struct subnet_port *exit, u8 sl)
{
	return *subnet_lane_map(arrival, exit) >> (60 - 4 * sl) & 0xf;
}

/* On its way in, a packet may not claim more than its port's membership. */
bool subnet_partition_passes(const struct subnet_port *port, u16 pkey, u8 direction)
{
	unsigned int i;

	if (!(port->enforcement & direction))
		return true;
	if (direction == SUBNET_ENFORCE_OUT)
		return subnet_find_pkey(port, pkey) >= 0;
	for (i = 0; i < SUBNET_PKEYS && pkey & ~SUBNET_PKEY_FULL; i++)
		if (port->pkeys[i] == pkey || port->pkeys[i] == (pkey | SUBNET_PKEY_FULL))
			return true;
	return false;
}
