/* SPDX-License-Identifier: GPL-2.0 */
/* What goes out on the trunk. Hold loomib_lock() for all of these. */
#ifndef LOOMIB_OUTFLOW_H
#define LOOMIB_OUTFLOW_H

#include <linux/netdevice.h>

#include "frame.h"
#include "state.h"

/* Begins a new session on @netdev, which the caller holds; or with NULL only ends the old one. */
void loomib_outflow_restart(struct net_device *netdev);
void loomib_outflow_exit(void);
/* The longest frame, or 0 if there is no session. */
u32 loomib_outflow_mtu(void);

/* Returns the room for a record's body, or NULL. It leaves once the ready tasks have had a turn. */
void *loomib_outflow_add(enum trunk_kind kind, const struct subnet_port *port, u32 length);
void loomib_outflow_send(struct subnet_port *from, const struct loomib_packet *run,
			 struct loom_span *payload);

/* Whoever is told so parks its task, and is resumed. */
bool loomib_outflow_blocks(u16 dlid, bool datagram);
void loomib_outflow_pause(const struct trunk_pause *pause);

/* Takes a frame's credit. False if the frame is not of this session. */
bool loomib_outflow_accepts(const struct trunk_header *header);
/* The frame has been dealt with, and the answers to its packets are on their way. */
void loomib_outflow_credit(const struct trunk_header *header);

#endif
