/* SPDX-License-Identifier: GPL-2.0 */
/* The built-in switch. Hold loomib_lock() for these. */
#ifndef LOOMIB_SWITCH_H
#define LOOMIB_SWITCH_H

#include "state.h"

/* Can the packets leave @port? They cannot if one is longer than its link's MTU. */
static inline bool loomib_fits_link(const struct subnet_port *port,
				    const struct loomib_packet *packet)
{
	return min(packet->length, packet->stride) <= subnet_mtu_bytes(port);
}

/* @bytes is what loomib_packet_bytes() gives. */
static inline void loomib_count_crossing(struct subnet_port *from,
					 const struct loomib_packet *packet, u32 bytes)
{
	loomib_count(from, SUBNET_XMIT_WORDS, packet, bytes);
	loomib_count(from->peer, SUBNET_RCV_WORDS, packet, bytes);
}

void loomib_switch_forward(struct subnet_port *arrival, const struct loomib_packet *packet,
			   struct loom_span *payload, u32 bytes);
/* Carries an SMP all the way from an end port. */
void loomib_switch_carry_smp(struct subnet_port *from, const struct loomib_packet *sent,
			     struct loom_span *payload);

#endif
