/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_STATE_H
#define LOOMIB_STATE_H

#include <linux/workqueue.h>

#include "../../mem/mem.h"
#include "../subnet/subnet.h"
#include "packet.h"

/* All that goes up from the link layer. */
struct loomib_link_ops {
	/* Under loomib_lock(). It may consume @payload, and close it. */
	void (*receive)(struct subnet_port *port, const struct loomib_packet *packet,
			struct loom_span *payload);
	/* Under loomib_subnet_lock(). */
	void (*port_event)(const struct subnet_port *port, enum ib_event_type type);
};

extern struct subnet loomib_subnet;
extern struct loomib_link_ops loomib_above;
/* Falls due when a port has a new trap. */
extern struct delayed_work loomib_trap_work;

/* Guards changes to loomib_subnet. Unlocking announces them. */
unsigned long loomib_subnet_lock(void);
void loomib_subnet_unlock(unsigned long flags);
/* The time as the subnet's agents take it. */
u64 loomib_subnet_now(void);
void loomib_count_violation(u16 *counter);

#endif
