/* SPDX-License-Identifier: GPL-2.0 */
/* The link layer: packets out of the HCAs' ports, and through loomib_link_ops into them. */
#ifndef LOOMIB_LINK_H
#define LOOMIB_LINK_H

#include "state.h"

/* The way to one LID, found once for all the packets of a turn. */
struct loomib_route {
	struct subnet_port *from;
	struct subnet_port *to;		/* NULL unless it leads plainly through the switch */
	u32 mtu;
};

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

bool loomib_trunk_holds(struct subnet_port *from, u16 dlid, bool datagram,
			struct loomib_task *task);

/* Must a payload wait for room on its way? Then @task, whose turn it is, has been parked. */
static inline bool loomib_link_holds(struct subnet_port *from, u16 dlid, bool datagram,
				     struct loomib_task *task)
{
	return !from->peer && loomib_trunk_holds(from, dlid, datagram, task);
}

/*
 * Another guest may be short of CPU for longer than any timeout. The echo of a
 * probe comes once it has answered all that reached it before. False if the way
 * leads to no other guest. Like a packet, a probe can be lost.
 */
bool loomib_link_probe(struct subnet_port *from, u16 dlid, u32 far_qpn, u32 qpn, u32 ticket);

#endif
