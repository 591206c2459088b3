/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_IB_AH_H
#define LOOM_IB_AH_H

#include "fabric.h"

/* An address vector, without the reference to a GID entry that rdma_ah_attr holds. */
struct fab_address {
	u16 dlid;
	u8 port;
	u8 sl;
	u8 path_bits;
	u8 rate;
	bool global;		/* the rest counts */
	u8 sgid_index;
	u8 hop_limit;
	u8 traffic_class;
	u32 flow_label;
	union ib_gid dgid;
};

struct fab_ah {
	struct ib_ah ibah;
	struct fab_address address;
	enum fab_kind kind;
};

static inline const struct fab_address *fab_address_of(struct ib_ah *ibah)
{
	return &container_of(ibah, struct fab_ah, ibah)->address;
}

bool fab_address_is_valid(const struct rdma_ah_attr *attr);
void fab_address_set(struct fab_address *address, const struct rdma_ah_attr *attr);
void fab_address_get(const struct fab_address *address, struct rdma_ah_attr *attr);
/* The end port that takes in a unicast packet with this address, or NULL. */
struct subnet_port *fab_address_reach(const struct fab_address *address, struct subnet_port *from);

extern const struct ib_device_ops fab_ah_ops;

#endif
