// SPDX-License-Identifier: GPL-2.0
/* Port counters, and the performance management agent that reports them. */
#include <rdma/ib_pma.h>

#include "counters.h"

enum counter {
	XMIT_WORDS, RCV_WORDS, XMIT_PACKETS, RCV_PACKETS,
	XMIT_UNICAST, RCV_UNICAST, XMIT_MULTICAST, RCV_MULTICAST,
	LINK_DOWNED, RELAY_ERRORS, XMIT_DISCARDS,
	COUNTERS
};

/* The bit of CounterSelect that clears each, in PortCounters and in PortCountersExtended. */
static const u16 basic_select[COUNTERS] = {
	[XMIT_WORDS] = BIT(12), [RCV_WORDS] = BIT(13),
	[XMIT_PACKETS] = BIT(14), [RCV_PACKETS] = BIT(15),
	[LINK_DOWNED] = BIT(2), [RELAY_ERRORS] = BIT(5), [XMIT_DISCARDS] = BIT(6),
};

static const u16 extended_select[COUNTERS] = {
	[XMIT_WORDS] = BIT(0), [RCV_WORDS] = BIT(1),
	[XMIT_PACKETS] = BIT(2), [RCV_PACKETS] = BIT(3),
	[XMIT_UNICAST] = BIT(4), [RCV_UNICAST] = BIT(5),
	[XMIT_MULTICAST] = BIT(6), [RCV_MULTICAST] = BIT(7),
};

struct loomib_traffic loomib_traffic[SUBNET_MAX_LINKS + 1][2];

/* Clearing a counter moves its baseline. The subnet's lock guards these. */
static u64 baselines[SUBNET_MAX_LINKS + 1][2][COUNTERS];

/* Clears the counters whose bit in @select is in @clear, then reads them all. */
static void read_counters(const struct subnet_port *port, const u16 *select, u16 clear, u64 *value)
{
	struct loomib_traffic *near = loomib_traffic_from(port), *far = loomib_traffic_to(port);
	u64 *baseline = baselines[port->link][port->node->is_switch];
	unsigned long flags = loomib_subnet_lock();
	unsigned int i;

	value[XMIT_WORDS] = atomic64_read(&near->words);
	value[RCV_WORDS] = atomic64_read(&far->words);
	value[XMIT_UNICAST] = atomic64_read(&near->unicast);
	value[RCV_UNICAST] = atomic64_read(&far->unicast);
	value[XMIT_MULTICAST] = atomic64_read(&near->multicast);
	value[RCV_MULTICAST] = atomic64_read(&far->multicast);
	value[XMIT_PACKETS] = value[XMIT_UNICAST] + value[XMIT_MULTICAST];
	value[RCV_PACKETS] = value[RCV_UNICAST] + value[RCV_MULTICAST];
	value[LINK_DOWNED] = port->times_downed;
	value[RELAY_ERRORS] = atomic64_read(&near->relay_errors);
	value[XMIT_DISCARDS] = atomic64_read(&near->discards);
	for (i = 0; i < COUNTERS; i++) {
		if (clear & select[i])
			baseline[i] = value[i];
		value[i] -= baseline[i];
	}
	loomib_subnet_unlock(flags);
}

/* These stop at their maximum. */
static void report_basic(const u64 *value, struct ib_pma_portcounters *out)
{
	out->link_downed_counter = min_t(u64, value[LINK_DOWNED], U8_MAX);
	out->port_rcv_switch_relay_errors = cpu_to_be16(min_t(u64, value[RELAY_ERRORS], U16_MAX));
	out->port_xmit_discards = cpu_to_be16(min_t(u64, value[XMIT_DISCARDS], U16_MAX));
	out->port_xmit_data = cpu_to_be32(min_t(u64, value[XMIT_WORDS], U32_MAX));
	out->port_rcv_data = cpu_to_be32(min_t(u64, value[RCV_WORDS], U32_MAX));
	out->port_xmit_packets = cpu_to_be32(min_t(u64, value[XMIT_PACKETS], U32_MAX));
	out->port_rcv_packets = cpu_to_be32(min_t(u64, value[RCV_PACKETS], U32_MAX));
}

static void report_extended(const u64 *value, struct ib_pma_portcounters_ext *out)
{
	out->port_xmit_data = cpu_to_be64(value[XMIT_WORDS]);
	out->port_rcv_data = cpu_to_be64(value[RCV_WORDS]);
	out->port_xmit_packets = cpu_to_be64(value[XMIT_PACKETS]);
	out->port_rcv_packets = cpu_to_be64(value[RCV_PACKETS]);
	out->port_unicast_xmit_packets = cpu_to_be64(value[XMIT_UNICAST]);
	out->port_unicast_rcv_packets = cpu_to_be64(value[RCV_UNICAST]);
	out->port_multicast_xmit_packets = cpu_to_be64(value[XMIT_MULTICAST]);
	out->port_multicast_rcv_packets = cpu_to_be64(value[RCV_MULTICAST]);
}

static u16 port_counters(struct subnet_node *node, struct ib_pma_mad *mad, bool extended)
{
	/* Both attributes begin with the same two fields. */
	struct ib_pma_portcounters *head = (void *)mad->data;
	struct subnet_port *port = subnet_port(node, head->port_select);
	u16 clear = mad->mad_hdr.method == IB_MGMT_METHOD_SET ?
		    be16_to_cpu(head->counter_select) : 0;
	size_t kept = offsetofend(typeof(*head), counter_select);
	u64 value[COUNTERS];

	if (!port)
		return IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE;
	memset(mad->data + kept, 0, sizeof(mad->data) - kept);
	read_counters(port, extended ? extended_select : basic_select, clear, value);
	if (extended)
		report_extended(value, (void *)mad->data);
	else
		report_basic(value, head);
	return 0;
}

static u16 class_port_info(struct ib_pma_mad *mad)
{
	struct ib_class_port_info info = {
		.base_version = 1,
		.class_version = 1,
		.capability_mask = IB_PMA_CLASS_CAP_EXT_WIDTH,
	};

	ib_set_cpi_resp_time(&info, 18);
	memset(mad->data, 0, sizeof(mad->data));
	memcpy(mad->data, &info, sizeof(info));
	return 0;
}

static u16 run_query(struct subnet_node *node, struct ib_pma_mad *mad)
{
	const struct ib_mad_hdr *header = &mad->mad_hdr;

	if (header->mgmt_class != IB_MGMT_CLASS_PERF_MGMT)
		return IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB;
	if (header->class_version != 1)
		return IB_MGMT_MAD_STATUS_BAD_VERSION;
	if (header->attr_id == IB_PMA_CLASS_PORT_INFO && header->method == IB_MGMT_METHOD_GET)
		return class_port_info(mad);
	if (header->attr_id == IB_PMA_PORT_COUNTERS || header->attr_id == IB_PMA_PORT_COUNTERS_EXT)
		return port_counters(node, mad, header->attr_id == IB_PMA_PORT_COUNTERS_EXT);
	return IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB;
}

bool loomib_answer_pma(struct subnet_node *node, struct ib_mad *mad)
{
	struct ib_mad_hdr *header = &mad->mad_hdr;

	if (header->method != IB_MGMT_METHOD_GET && header->method != IB_MGMT_METHOD_SET)
		return false;
	header->status = cpu_to_be16(run_query(node, (struct ib_pma_mad *)mad));
	header->method = IB_MGMT_METHOD_GET_RESP;
	return true;
}
