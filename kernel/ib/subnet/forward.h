/* SPDX-License-Identifier: GPL-2.0 */
/* What a port and a switch decide about a packet, and how they count it. */
#ifndef LOOM_IB_FORWARD_H
#define LOOM_IB_FORWARD_H

#include "subnet.h"

#define SUBNET_MANAGEMENT_LANE 15

/* SMPs need no more than Init, in either direction. */
static inline bool subnet_sends(const struct subnet_port *port, bool smp)
{
	return READ_ONCE(port->state) >= (smp ? SUBNET_INIT : SUBNET_ACTIVE);
}

static inline bool subnet_takes(const struct subnet_port *port, bool smp)
{
	return READ_ONCE(port->state) >= (smp ? SUBNET_INIT : SUBNET_ARMED);
}

static inline bool subnet_link_carries(const struct subnet_port *port, bool smp)
{
	return port->peer && subnet_sends(port, smp) && subnet_takes(port->peer, smp);
}

/* The port that a switch's table names, which may be port 0; or NULL. */
static inline struct subnet_port *subnet_exit(const struct subnet_node *node, u16 dlid)
{
	u8 entry;

	/* The top is below SUBNET_FIRST_MLID. */
	if (dlid > READ_ONCE(node->tables.unicast_top))
		return NULL;
	entry = READ_ONCE(node->tables.unicast[dlid]);
	return entry && entry - 1 <= node->port_count ? &node->ports[entry - 1] : NULL;
}

/* The port by which a switch passes on what is not for itself, or NULL. */
struct subnet_port *subnet_relay(const struct subnet_port *arrival, u16 dlid);
/* The port by which a node answers what came in through @arrival, or NULL. */
struct subnet_port *subnet_way_back(struct subnet_port *arrival, u16 dlid);

u16 *subnet_group_mask(const struct subnet_node *node, u32 group);
/* Does the switch's table send @mlid out of @exit? */
bool subnet_replicates(const struct subnet_port *exit, u16 mlid);

u64 *subnet_lane_map(const struct subnet_port *arrival, struct subnet_port *exit);
u8 subnet_lane(const struct subnet_port *arrival, struct subnet_port *exit, u8 sl);
/* May @pkey pass a switch's port? @direction is SUBNET_ENFORCE_IN or _OUT. */
bool subnet_partition_passes(const struct subnet_port *port, u16 pkey, u8 direction);

static inline void subnet_count(struct subnet_port *port, enum subnet_counter counter, u32 amount)
{
	port->counters[counter] += amount;
}

/* @words is SUBNET_XMIT_WORDS or SUBNET_RCV_WORDS. */
static inline void subnet_count_traffic(struct subnet_port *port, enum subnet_counter words,
					u16 dlid, u32 packets, u32 bytes)
{
	port->counters[words] += bytes / 4;
	port->counters[words + 1 + subnet_is_multicast(dlid)] += packets;
}

#endif
