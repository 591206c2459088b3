// SPDX-License-Identifier: GPL-2.0
/* Address vectors. */
#include "address.h"

struct loomib_gid loomib_gid_from(const union ib_gid *gid)
{
	return (struct loomib_gid){ be64_to_cpu(gid->global.subnet_prefix),
				    be64_to_cpu(gid->global.interface_id) };
}

/* ib_core has checked the port and the source GID. A LID that leads nowhere is no error. */
bool loomib_address_is_valid(const struct rdma_ah_attr *attr)
{
	return rdma_ah_get_sl(attr) < 16 && (!(rdma_ah_get_ah_flags(attr) & IB_AH_GRH) ||
					     rdma_ah_read_grh(attr)->sgid_index < SUBNET_GUIDS);
}

void loomib_address_set(struct loomib_address *address, const struct rdma_ah_attr *attr)
{
	const struct ib_global_route *grh = rdma_ah_read_grh(attr);

	*address = (struct loomib_address){
		.dlid = rdma_ah_get_dlid(attr),
		.port = rdma_ah_get_port_num(attr),
		.sl = rdma_ah_get_sl(attr),
		.path_bits = rdma_ah_get_path_bits(attr),
		.rate = rdma_ah_get_static_rate(attr),
		.global = rdma_ah_get_ah_flags(attr) & IB_AH_GRH,
	};
	if (!address->global)
		return;
	address->sgid_index = grh->sgid_index;
	address->hop_limit = grh->hop_limit;
	address->traffic_class = grh->traffic_class;
	address->flow_label = grh->flow_label & IB_GRH_FLOWLABEL_MASK;
	address->dgid = loomib_gid_from(&grh->dgid);
}

void loomib_address_get(const struct loomib_address *address, struct rdma_ah_attr *attr)
{
	union ib_gid dgid = {
		.global = { cpu_to_be64(address->dgid.prefix), cpu_to_be64(address->dgid.guid) },
	};

	*attr = (struct rdma_ah_attr){ .type = RDMA_AH_ATTR_TYPE_IB };
	rdma_ah_set_dlid(attr, address->dlid);
	rdma_ah_set_port_num(attr, address->port);
	rdma_ah_set_sl(attr, address->sl);
	rdma_ah_set_path_bits(attr, address->path_bits);
	rdma_ah_set_static_rate(attr, address->rate);
	if (address->global)
		rdma_ah_set_grh(attr, &dgid, address->flow_label, address->sgid_index,
				address->hop_limit, address->traffic_class);
}

void loomib_address_packet(const struct loomib_address *address, const struct subnet_port *from,
			   u16 pkey_index, struct loomib_packet *packet)
{
	packet->dlid = address->dlid;
	packet->slid = subnet_source_lid(from, address->path_bits);
	packet->pkey = READ_ONCE(from->pkeys[pkey_index]);
	packet->sl = address->sl;
	packet->global = address->global;
	if (!address->global)
		return;
	packet->grh = (struct loomib_grh){
		.source = { READ_ONCE(from->prefix), READ_ONCE(from->guids[address->sgid_index]) },
		.destination = address->dgid,
		.flow_label = address->flow_label,
		.traffic_class = address->traffic_class,
		.hop_limit = address->hop_limit,
	};
}
