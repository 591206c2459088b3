/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_MIGRATION_H
#define LOOMIB_MIGRATION_H

#include "qp.h"

/* Moves the QP to its alternate path. False unless it was armed. */
bool loomib_migrate(struct loomib_qp *qp);
/* Has the packet come from the peer of this connected QP, by the right path? */
bool loomib_path_admits(struct loomib_qp *qp, struct subnet_port *port,
			const struct loomib_packet *packet);

#endif
