/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_STATE_H
#define LOOMIB_STATE_H

#include <linux/workqueue.h>

#include "../../mem/mem.h"
#include "../engine.h"
#include "../subnet/star.h"
#include "packet.h"

/* All that goes up from the link layer. */
struct loomib_link_ops {
	/* Under loomib_lock(). It may consume @payload, and close it. */
	void (*receive)(struct subnet_port *port, const struct loomib_packet *packet,
			struct loom_span *payload);
	/* Both under loomib_lock(). See loomib_link_probe(). */
	void (*probed)(struct subnet_port *port, u32 qpn);
	void (*echo)(struct subnet_port *port, u32 qpn, u32 ticket);
	/* Under loomib_subnet_lock(). */
	void (*port_event)(const struct subnet_port *port, enum ib_event_type type);
};

extern struct star loomib_subnet;
extern struct loomib_link_ops loomib_above;
/* Falls due when a port has a new trap. */
extern struct delayed_work loomib_trap_work;
/* With a trunk: woken when a port has changed. */
extern struct loomib_task loomib_report_task;

/* Guards changes to loomib_subnet. Unlocking announces them. */
unsigned long loomib_subnet_lock(void);
void loomib_subnet_unlock(unsigned long flags);
/* The time as the subnet's agents take it. */
u64 loomib_subnet_now(void);
void loomib_count_violation(u16 *counter);

/* Do the cables lead to loom-fabric, and not to the built-in switch? */
static inline bool loomib_has_trunk(void)
{
	return !loomib_subnet.sw.port_count;
}

/* Hold loomib_lock(), which guards the counters of traffic. */
static inline void loomib_count(struct subnet_port *port, enum subnet_counter words,
				const struct loomib_packet *packet, u32 bytes)
{
	subnet_count_traffic(port, words, packet->dlid, packet->count, bytes);
}

/* A single packet has come along the port's cable. Hold loomib_lock(). */
void loomib_arrive(struct subnet_port *port, const struct loomib_packet *packet, const u8 *bytes);

#endif
