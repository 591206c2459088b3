// SPDX-License-Identifier: GPL-2.0
/* The subnet management agent of every node, HCA or switch. */
#include <linux/string.h>

#include "forward.h"
#include "smp.h"

#define NODE_TYPE_HCA		1
#define NODE_TYPE_SWITCH	2
#define NODE_TYPE_ROUTER	3
#define PORT_STATE_CHANGE	0x04
#define CAN_ENFORCE		0xc0		/* inbound and outbound */
#define EXTENDED_SPEEDS		0x80000000	/* in PortInfo's modifier */

/* One Get or Set. A handler applies @set, if any, and then writes the attribute to @out. */
struct query {
	struct subnet *net;
	struct subnet_node *node;
	struct subnet_port *arrival;
	struct subnet_port *end_port;	/* whose keys and GUIDs apply */
	u32 modifier;
	bool hide_mkey;
	const union smp_data *set;
	union smp_data *out;
};

static u8 node_type(const struct subnet_node *node)
{
	if (node->is_router)
		return NODE_TYPE_ROUTER;
	return node->is_switch ? NODE_TYPE_SWITCH : NODE_TYPE_HCA;
}

/* An HCA's tables are those of the port that was asked, whatever the modifier says. */
static struct subnet_port *owner_of_table(struct query *q, u32 number)
{
	return q->node->is_switch ? subnet_port(q->node, number) : q->arrival;
}

static enum smp_status node_description(struct query *q)
{
	if (q->set)
		return SMP_BAD_ATTRIBUTE;
	memcpy(q->out->bytes, q->node->description, SUBNET_DESC_SIZE);
	return SMP_OK;
}

static enum smp_status node_info(struct query *q)
{
	struct smp_node_info *info = &q->out->node;

	if (q->set)
		return SMP_BAD_ATTRIBUTE;
	info->base_version = 1;
	info->class_version = 1;
	info->type = node_type(q->node);
	info->port_count = q->node->port_count;
	info->system_guid = cpu_to_be64(q->node->system_guid);
	info->node_guid = cpu_to_be64(q->node->guid);
	info->port_guid = cpu_to_be64(q->end_port->guids[0]);
	info->partition_cap = cpu_to_be16(SUBNET_PKEYS);
	info->device_id = cpu_to_be16(q->node->device);
	info->port_and_vendor = cpu_to_be32((u32)q->arrival->number << 24 | q->node->vendor);
	return SMP_OK;
}

static enum smp_status port_info(struct query *q)
{
	u32 number = q->modifier & ~EXTENDED_SPEEDS;
	struct subnet_port *port = number ? subnet_port(q->node, number) : q->end_port;
	enum smp_status status = SMP_OK;

	if (!port)
		return SMP_BAD_VALUE;
	if (q->set)
		status = sma_set_port_info(q->net, port, &q->set->port);
	sma_get_port_info(port, q->arrival, &q->out->port);
	if (q->set && !status)
		q->out->port.reregister_and_timeout |=
			q->set->port.reregister_and_timeout & SMP_REREGISTER;
	if (q->hide_mkey)
		q->out->port.mkey = 0;
	return status;
}

static enum smp_status guid_info(struct query *q)
{
	struct subnet_port *port = q->end_port;
	unsigned int i;

	if (q->modifier)
		return SMP_BAD_VALUE;
	for (i = 0; i < SUBNET_GUIDS; i++) {
		/* The first is the maker's. */
		if (q->set && i && port->guids[i] != be64_to_cpu(q->set->guids[i])) {
			WRITE_ONCE(port->guids[i], be64_to_cpu(q->set->guids[i]));
			subnet_raise(q->net, port, SUBNET_EVENT_GID);
		}
		q->out->guids[i] = cpu_to_be64(port->guids[i]);
	}
	return SMP_OK;
}

static enum smp_status pkey_table(struct query *q)
{
	struct subnet_port *port = owner_of_table(q, q->modifier >> 16);
	unsigned int i;

	if (!port || q->modifier & 0xffff || (port != q->end_port && !q->node->tables.can_enforce))
		return SMP_BAD_VALUE;
	for (i = 0; i < SUBNET_PKEYS; i++) {
		if (q->set && port->pkeys[i] != be16_to_cpu(q->set->words[i])) {
			WRITE_ONCE(port->pkeys[i], be16_to_cpu(q->set->words[i]));
			subnet_raise(q->net, port, SUBNET_EVENT_PKEY);
		}
		q->out->words[i] = cpu_to_be16(port->pkeys[i]);
	}
	return SMP_OK;
}

static enum smp_status lane_map(struct query *q)
{
	struct subnet_port *in = owner_of_table(q, q->modifier >> 8 & 0xff);
	struct subnet_port *out = owner_of_table(q, q->modifier & 0xff);
	u64 *map;

	if (!in || !out)
		return SMP_BAD_VALUE;
	map = subnet_lane_map(in, out);
	if (q->set)
		*map = be64_to_cpu(q->set->guids[0]);
	q->out->guids[0] = cpu_to_be64(*map);
	return SMP_OK;
}

/* Blocks 1 and 3 begin the tables for low and high priority. Neither reaches the next block. */
static enum smp_status arbiter_table(struct query *q)
{
	struct subnet_port *port = owner_of_table(q, q->modifier & 0xffff);
	u32 block = q->modifier >> 16;

	if (!port || (block != 1 && block != 3))
		return SMP_BAD_VALUE;
	if (q->set)
		memcpy(port->arbiter[block / 2], q->set->bytes, sizeof(port->arbiter[0]));
	memcpy(q->out->bytes, port->arbiter[block / 2], sizeof(port->arbiter[0]));
	return SMP_OK;
}

/* Only this attribute tells FDR10 from QDR. */
static enum smp_status mellanox_port_info(struct query *q)
{
	struct subnet_port *port = q->modifier ? subnet_port(q->node, q->modifier) : q->end_port;
	enum { SUPPORTED = 7, ENABLED = 11, ACTIVE = 15 };

	if (!port)
		return SMP_BAD_VALUE;
	if (q->set) {
		port->speeds = (port->speeds & ~SUBNET_FDR10) |
			       (q->set->bytes[ENABLED] & 1 ? port->speeds_supported & SUBNET_FDR10 : 0);
		subnet_mark_changed(q->net, port);
	}
	q->out->bytes[SUPPORTED] = !!(port->speeds_supported & SUBNET_FDR10);
	q->out->bytes[ENABLED] = !!(port->speeds & SUBNET_FDR10);
	q->out->bytes[ACTIVE] = port->speed == SUBNET_FDR10;
	return SMP_OK;
}

static enum smp_status switch_info(struct query *q)
{
	struct smp_switch_info *info = &q->out->sw;
	struct subnet_tables *tables = &q->node->tables;

	if (q->set) {
		u16 top = be16_to_cpu(q->set->sw.unicast_top);

		if (top >= SUBNET_FIRST_MLID)
			return SMP_BAD_VALUE;
		WRITE_ONCE(tables->unicast_top, top);
		tables->lifetime = q->set->sw.lifetime_and_change >> 3;
		if (q->set->sw.lifetime_and_change & PORT_STATE_CHANGE)
			tables->port_state_changed = false;
	}
	info->unicast_cap = cpu_to_be16(SUBNET_FIRST_MLID);
	info->multicast_cap = cpu_to_be16(SUBNET_MLIDS);
	info->unicast_top = cpu_to_be16(tables->unicast_top);
	info->lifetime_and_change = tables->lifetime << 3 |
				    (tables->port_state_changed ? PORT_STATE_CHANGE : 0);
	if (tables->can_enforce) {
		info->partition_cap = cpu_to_be16(SUBNET_PKEYS);
		info->enforcement_caps = CAN_ENFORCE;
	}
	return SMP_OK;
}

static enum smp_status unicast_table(struct query *q)
{
	const unsigned int per_block = sizeof(q->out->bytes);
	unsigned int i;
	u8 *block;

	if (q->modifier >= SUBNET_FIRST_MLID / per_block)
		return SMP_BAD_VALUE;
	block = &q->node->tables.unicast[q->modifier * per_block];
	for (i = 0; i < per_block; i++) {
		if (q->set)
			WRITE_ONCE(block[i], q->set->bytes[i] + 1);
		q->out->bytes[i] = block[i] - 1;
	}
	return SMP_OK;
}

/* A block holds one word of the port mask for each of 32 groups. */
static enum smp_status multicast_table(struct query *q)
{
	const unsigned int per_block = sizeof(q->out->words) / sizeof(__be16);
	unsigned int word = q->modifier >> 28, first = (q->modifier & 0x1ff) * per_block;
	unsigned int i;

	if (word >= subnet_mask_words(q->node) || first >= SUBNET_MLIDS)
		return SMP_BAD_VALUE;
	for (i = 0; i < per_block; i++) {
		u16 *mask = &subnet_group_mask(q->node, first + i)[word];

		if (q->set)
			WRITE_ONCE(*mask, be16_to_cpu(q->set->words[i]));
		q->out->words[i] = cpu_to_be16(*mask);
	}
	return SMP_OK;
}

static enum smp_status run_query(struct query *q, u16 attribute)
{
	switch (attribute) {
	case SMP_NODE_DESCRIPTION:
		return node_description(q);
	case SMP_NODE_INFO:
		return node_info(q);
	case SMP_PORT_INFO:
		return port_info(q);
	case SMP_GUID_INFO:
		return guid_info(q);
	case SMP_PKEY_TABLE:
		return pkey_table(q);
	case SMP_LANE_MAP:
		return lane_map(q);
	case SMP_ARBITER_TABLE:
		return arbiter_table(q);
	case SMP_MELLANOX_PORT_INFO:
		return mellanox_port_info(q);
	case SMP_SWITCH_INFO:
		return q->node->is_switch ? switch_info(q) : SMP_BAD_ATTRIBUTE;
	case SMP_UNICAST_TABLE:
		return q->node->is_switch ? unicast_table(q) : SMP_BAD_ATTRIBUTE;
	case SMP_MULTICAST_TABLE:
		return q->node->is_switch ? multicast_table(q) : SMP_BAD_ATTRIBUTE;
	default:
		return SMP_BAD_ATTRIBUTE;
	}
}

/*
 * A wrong key starts the lease. If the rightful manager does not show itself
 * before that ends, the port lets anyone read its key.
 */
static bool mkey_admits(struct query *q, const struct smp *smp, u64 now)
{
	struct subnet_port *port = q->end_port;

	if (port->mkey_expiry && now >= port->mkey_expiry) {
		port->mkey_expiry = 0;
		port->mkey_protection = 0;
	}
	if (!port->mkey || port->mkey == be64_to_cpu(smp->mkey)) {
		port->mkey_expiry = 0;
		return true;
	}
	if (smp->method == SMP_GET && port->mkey_protection < 2) {
		q->hide_mkey = port->mkey_protection;
		return true;
	}
	if (port->mkey_violations != 0xffff)
		port->mkey_violations++;
	if (port->mkey_lease && !port->mkey_expiry)
		port->mkey_expiry = now + port->mkey_lease;
	return false;
}

static enum sma_verdict reply(struct smp *smp, enum smp_status status)
{
	smp->method = SMP_GET_RESPONSE;
	smp->status = cpu_to_be16(status |
				  (smp->mgmt_class == SMP_CLASS_DIRECTED ? SMP_RETURNING : 0));
	return SMA_REPLY;
}

enum sma_verdict sma_process(struct subnet *net, struct subnet_port *arrival, struct smp *smp,
			     u64 now)
{
	u16 attribute = be16_to_cpu(smp->attribute);
	union smp_data given = smp->data;
	struct query q = {
		.net = net,
		.node = arrival->node,
		.arrival = arrival,
		.end_port = subnet_end_port(arrival),
		.modifier = be32_to_cpu(smp->modifier),
		.set = smp->method == SMP_SET ? &given : NULL,
		.out = &smp->data,
	};

	if (smp->method & 0x80 || smp->method == SMP_TRAP)
		return SMA_FOR_SM;
	if (smp->base_version != 1 || smp->class_version != 1)
		return reply(smp, SMP_BAD_VERSION);
	if (smp->method != SMP_GET && smp->method != SMP_SET && smp->method != SMP_TRAP_REPRESS)
		return reply(smp, SMP_BAD_METHOD);
	if (!mkey_admits(&q, smp, now))
		return SMA_DROP;
	if (smp->method == SMP_TRAP_REPRESS) {
		if ((u32)be64_to_cpu(smp->tid) == q.end_port->trap_tid)
			q.end_port->trap_sends = 0;
		return SMA_DROP;
	}
	if (attribute == SMP_SM_INFO && q.end_port->capabilities & SUBNET_CAP_SM)
		return SMA_FOR_SM;

	memset(&smp->data, 0, sizeof(smp->data));
	return reply(smp, run_query(&q, attribute));
}

bool sma_next_trap(struct subnet_port *port, struct smp *smp)
{
	const u32 generic = 0x80, urgent = 1, informational = 4;
	struct smp_notice *notice = &smp->data.notice;
	u32 type = port->trap == SUBNET_TRAP_LINK ? urgent : informational;

	if (!port->trap_sends)
		return false;
	port->trap_sends--;

	memset(smp, 0, sizeof(*smp));
	smp->base_version = 1;
	smp->mgmt_class = SMP_CLASS_LID_ROUTED;
	smp->class_version = 1;
	smp->method = SMP_TRAP;
	smp->tid = cpu_to_be64(port->trap_tid);
	smp->attribute = cpu_to_be16(SMP_NOTICE);
	notice->type_and_producer = cpu_to_be32((generic | type) << 24 | node_type(port->node));
	notice->trap = cpu_to_be16(port->trap);
	notice->issuer_lid = cpu_to_be16(port->lid);
	if (port->trap == SUBNET_TRAP_LINK) {
		notice->switch_lid = notice->issuer_lid;
	} else {
		notice->port_lid = notice->issuer_lid;
		notice->capabilities = cpu_to_be32(port->capabilities);
	}
	return true;
}
