/* SPDX-License-Identifier: GPL-2.0 */
/* The link layer: packets out of the HCAs' ports, and through loomib_link_ops into them. */
#ifndef LOOMIB_LINK_H
#define LOOMIB_LINK_H

#include "state.h"

struct loomib_traffic;

/* The way to one LID, found once for all the packets of a turn. */
struct loomib_route {
	struct subnet_port *from;
	struct subnet_port *to;		/* NULL unless it leads plainly through the switch */
	struct loomib_traffic *legs[2];
	u32 mtu;
};

void loomib_link_init(const struct loomib_link_ops *ops, u16 id, unsigned int hcas,
		      unsigned int ports);
void loomib_link_exit(void);

/*
 * Hold loomib_lock(). The packet may be received, even by the sender, before
 * this returns. @payload holds packet->length bytes; the caller closes it.
 */
void loomib_link_send(struct subnet_port *from, const struct loomib_packet *packet,
		      struct loom_span *payload);

/* The same, by a route. That is good until the lock is let go. */
void loomib_route_find(struct loomib_route *route, struct subnet_port *from, u16 dlid);
void loomib_route_send(const struct loomib_route *route, const struct loomib_packet *packet,
		       struct loom_span *payload);

#endif
