/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_MULTICAST_H
#define LOOMIB_MULTICAST_H

#include "qp.h"

#define LOOMIB_MAX_ATTACHMENTS	4096
#define LOOMIB_MAX_MEMBERS	240	/* of one group, on one HCA */

/* These two take the lock themselves, and may sleep. */
int loomib_multicast_attach(struct loomib_qp *qp, struct loomib_gid group);
int loomib_multicast_detach(struct loomib_qp *qp, struct loomib_gid group);

void loomib_take_multicast(struct loomib_adapter *adapter, struct subnet_port *port,
			   const struct loomib_packet *packet, const struct loom_span *payload);

#endif
