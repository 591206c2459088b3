/* SPDX-License-Identifier: GPL-2.0 */
/* Why a port or the built-in switch has dropped a packet. */
#ifndef LOOMIB_DROP_H
#define LOOMIB_DROP_H

#include "../subnet/forward.h"
#include "../why.h"
#include "packet.h"

/* The text goes on from "... sent a SEND to QP 0x12 with DLID 3; ". */
__cold __printf(3, 4)
void loomib_link_drop(const struct loomib_packet *packet, enum loom_cause cause, const char *fmt, ...);
/* It may not leave @port, which is not active or has too small an MTU. */
__cold void loomib_link_drop_at(const struct subnet_port *port, const struct loomib_packet *packet);

#endif
