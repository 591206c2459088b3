/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_ADDRESS_H
#define LOOMIB_ADDRESS_H

#include "../link/link.h"

/* An address vector, without the reference to a GID entry that rdma_ah_attr holds. */
struct loomib_address {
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
	struct loomib_gid dgid;
};

struct loomib_gid loomib_gid_from(const union ib_gid *gid);

bool loomib_address_is_valid(const struct rdma_ah_attr *attr);
void loomib_address_set(struct loomib_address *address, const struct rdma_ah_attr *attr);
void loomib_address_get(const struct loomib_address *address, struct rdma_ah_attr *attr);
/* Fills in the route headers and the P_Key of a packet that leaves @from. */
void loomib_address_packet(const struct loomib_address *address, const struct subnet_port *from,
			   u16 pkey_index, struct loomib_packet *packet);

#endif
