/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_COUNTERS_H
#define LOOMIB_COUNTERS_H

#include <rdma/ib_mad.h>

#include "state.h"

/* What one end of a link has sent and dropped. What it has received, the other end has sent. */
struct loomib_traffic {
	atomic64_t words, unicast, multicast, relay_errors, discards;
};

extern struct loomib_traffic loomib_traffic[SUBNET_MAX_LINKS + 1][2];

static inline struct loomib_traffic *loomib_traffic_from(const struct subnet_port *port)
{
	return &loomib_traffic[port->link][port->node->is_switch];
}

/* That of the other end. Port 0 of the switch has one too. */
static inline struct loomib_traffic *loomib_traffic_to(const struct subnet_port *port)
{
	return &loomib_traffic[port->link][!port->node->is_switch];
}

static inline void loomib_count_sent(struct loomib_traffic *sender,
				     const struct loomib_packet *packet, u32 bytes)
{
	atomic64_add(packet->count,
		     subnet_is_multicast(packet->dlid) ? &sender->multicast : &sender->unicast);
	atomic64_add(bytes / 4, &sender->words);
}

/* Turns a performance management request into its answer. False if it takes none. */
bool loomib_answer_pma(struct subnet_node *node, struct ib_mad *mad);

#endif
