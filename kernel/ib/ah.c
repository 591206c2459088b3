// SPDX-License-Identifier: GPL-2.0
/* Address vectors and address handles. */
#include "ah.h"

/* ib_core has checked the port and the source GID. A LID that leads nowhere is no error. */
bool fab_address_is_valid(const struct rdma_ah_attr *attr)
{
	return rdma_ah_get_sl(attr) < 16 && (!(rdma_ah_get_ah_flags(attr) & IB_AH_GRH) ||
					     rdma_ah_read_grh(attr)->sgid_index < SUBNET_GUIDS);
}

void fab_address_set(struct fab_address *address, const struct rdma_ah_attr *attr)
{
	const struct ib_global_route *grh = rdma_ah_read_grh(attr);

	*address = (struct fab_address){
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
	address->dgid = grh->dgid;
}

void fab_address_get(const struct fab_address *address, struct rdma_ah_attr *attr)
{
	union ib_gid dgid = address->dgid;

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

struct subnet_port *fab_address_reach(const struct fab_address *address, struct subnet_port *from)
{
	struct subnet_port *to = subnet_forward(&fab_subnet, from, address->dlid, false);

	if (to && address->global &&
	    !subnet_owns_gid(to, be64_to_cpu(address->dgid.global.subnet_prefix),
			     be64_to_cpu(address->dgid.global.interface_id)))
		return NULL;
	return to;
}

static int fab_create_ah(struct ib_ah *ibah, struct rdma_ah_init_attr *init, struct ib_udata *udata)
{
	struct fab_ah *ah = container_of(ibah, struct fab_ah, ibah);

	if (!fab_address_is_valid(init->ah_attr))
		return -EINVAL;
	fab_address_set(&ah->address, init->ah_attr);
	ah->kind = udata ? FAB_AH : FAB_KERNEL_AH;
	return fab_claim(fab_hca_of(ibah->device), ah->kind);
}

static int fab_query_ah(struct ib_ah *ibah, struct rdma_ah_attr *attr)
{
	fab_address_get(fab_address_of(ibah), attr);
	return 0;
}

/* Requests carry a copy of the address. */
static int fab_destroy_ah(struct ib_ah *ibah, u32 flags)
{
	fab_unclaim(fab_hca_of(ibah->device), container_of(ibah, struct fab_ah, ibah)->kind);
	return 0;
}

const struct ib_device_ops fab_ah_ops = {
	.create_ah = fab_create_ah,
	.create_user_ah = fab_create_ah,
	.destroy_ah = fab_destroy_ah,
	.query_ah = fab_query_ah,
	INIT_RDMA_OBJ_SIZE(ib_ah, fab_ah, ibah),
};
