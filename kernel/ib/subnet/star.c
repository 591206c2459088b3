// SPDX-License-Identifier: GPL-2.0
/* HCAs around one switch. */
#include <linux/string.h>

#include "star.h"

static void init_port(struct subnet_port *port, struct subnet_node *node, u8 number, u8 link)
{
	port->node = node;
	port->number = number;
	port->link = link;
	port->widths_supported = SUBNET_1X | SUBNET_4X;
	port->speeds_supported = SUBNET_SDR | SUBNET_DDR | SUBNET_QDR;
	port->guids[0] = node->guid + number;
}

static void init_node(struct subnet_node *node, u64 guid, struct subnet_port *ports, u8 count)
{
	node->guid = guid;
	node->system_guid = guid;
	node->vendor = SUBNET_VENDOR_ID;
	node->ports = ports;
	node->port_count = count;
}

struct subnet_node *star_add_hca(struct star *star, u64 guid, unsigned int ports)
{
	struct subnet_node *hca = &star->hcas[star->hca_count];
	unsigned int i;

	init_node(hca, guid, &star->hca_ports[star->link_count], ports);
	hca->index = star->hca_count++;
	for (i = 0; i < ports; i++)
		init_port(&hca->ports[i], hca, i + 1, ++star->link_count);
	subnet_reset(hca);
	return hca;
}

void star_init(struct star *star, u16 id, unsigned int hcas, unsigned int ports)
{
	static const char description[] = "loom_ib switch";
	struct subnet_node *sw = &star->sw;
	unsigned int i;

	for (i = 0; i < hcas; i++)
		star_add_hca(star, star_hca_guid(id, i), ports);

	init_node(sw, STAR_SWITCH_GUID | (u64)id << 16, star->sw_ports, star->link_count);
	memcpy(sw->description, description, sizeof(description));
	sw->is_switch = true;
	sw->powered = true;
	sw->tables.unicast = star->unicast;
	sw->tables.multicast = star->multicast;
	sw->tables.lane_maps = star->lane_maps;
	for (i = 0; i <= sw->port_count; i++)
		init_port(&sw->ports[i], sw, i, i);
	for (i = 0; i < sw->port_count; i++) {
		sw->ports[i + 1].peer = &star->hca_ports[i];
		star->hca_ports[i].peer = &sw->ports[i + 1];
	}
	subnet_reset(sw);
}

struct subnet_port *star_forward(struct star *star, struct subnet_port *from, u16 dlid)
{
	struct subnet_port *to;

	if (subnet_owns_lid(from, dlid))
		return subnet_sends(from, false) ? from : NULL;
	if (from->number && !subnet_link_carries(from, false))
		return NULL;
	to = subnet_exit(&star->sw, dlid);
	if (to && to->number)
		to = subnet_link_carries(to, false) ? to->peer : NULL;
	return to && subnet_owns_lid(to, dlid) ? to : NULL;
}

struct subnet_port *star_carry_smp(struct star *star, struct subnet_port *from, struct smp *smp,
				   struct smp_lids *lids, u64 now)
{
	struct subnet_port *exit;

	if (from->node->is_switch)
		exit = subnet_relay(from, lids->destination);
	else if (subnet_link_carries(from, true))
		exit = smp_pass(&star->net, from->peer, smp, lids, now);
	else
		return NULL;
	if (!exit || !subnet_link_carries(exit, true))
		return NULL;
	return lids->destination == SUBNET_PERMISSIVE_LID ||
	       subnet_owns_lid(exit->peer, lids->destination) ? exit->peer : NULL;
}
