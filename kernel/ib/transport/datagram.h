/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_DATAGRAM_H
#define LOOMIB_DATAGRAM_H

#include "qp.h"

/* The turn of the send queue of a UD QP, QP0 or QP1. Returns true if it wants another. */
bool loomib_send_datagrams(struct loomib_qp *qp);
void loomib_take_datagram(struct loomib_qp *qp, struct subnet_port *port,
			  const struct loomib_packet *packet, struct loom_span *payload);

#endif
