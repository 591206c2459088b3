/* SPDX-License-Identifier: GPL-2.0 */
/* The subnet of one kernel: its HCAs, and the switch that they are cabled to, if it has one. */
#ifndef LOOM_IB_STAR_H
#define LOOM_IB_STAR_H

#include "forward.h"
#include "smp.h"

#define SUBNET_MAX_HCAS		64
#define SUBNET_MAX_HCA_PORTS	2
#define SUBNET_MAX_LINKS	(SUBNET_MAX_HCAS * SUBNET_MAX_HCA_PORTS)
#define STAR_SWITCH_GUID	(SUBNET_GUID_BASE | 0xff00)

struct star {
	struct subnet net;
	u8 hca_count;
	u8 link_count;
	struct subnet_node hcas[SUBNET_MAX_HCAS];
	struct subnet_port hca_ports[SUBNET_MAX_LINKS];		/* by their links, from 1 */

	struct subnet_node sw;
	struct subnet_port sw_ports[SUBNET_MAX_LINKS + 1];
	u8 unicast[SUBNET_FIRST_MLID];
	u16 multicast[SUBNET_MLIDS * (SUBNET_MAX_LINKS / 16 + 1)];
	u64 lane_maps[(SUBNET_MAX_LINKS + 1) * (SUBNET_MAX_LINKS + 1)];
};

static inline u64 star_hca_guid(u16 id, unsigned int index)
{
	return SUBNET_GUID_BASE | (u64)id << 16 | (index + 1) << 8;
}

/* @star begins zeroed. The HCA is switched off, and has no cable. */
struct subnet_node *star_add_hca(struct star *star, u64 guid, unsigned int ports);
/* Adds HCAs and the switch, with every cable in. */
void star_init(struct star *star, u16 id, unsigned int hcas, unsigned int ports);

/* The end port that a packet for @dlid reaches, or NULL if it is dropped. */
struct subnet_port *star_forward(struct star *star, struct subnet_port *from, u16 dlid);
/*
 * Carries @smp from an end port to the HCA port that is to receive it, or to
 * NULL. What is meant for the switch is answered on the way, and then it is the
 * answer that arrives.
 */
struct subnet_port *star_carry_smp(struct star *star, struct subnet_port *from, struct smp *smp,
				   struct smp_lids *lids, u64 now);

#endif
