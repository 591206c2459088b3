/* SPDX-License-Identifier: GPL-2.0 */
/* Why a QP has refused a packet, or failed a request. */
#ifndef LOOMIB_TRANSPORT_WHY_H
#define LOOMIB_TRANSPORT_WHY_H

#include "../why.h"
#include "qp.h"

/* Each text goes on from the QP's name. In the second, what the sender sent comes before that. */
__cold __printf(3, 4)
void loomib_why_qp(const struct loomib_qp *qp, enum loom_cause cause, const char *fmt, ...);
__cold __printf(4, 5)
void loomib_why_refused(const struct loomib_qp *qp, const struct loomib_packet *packet,
			enum loom_cause cause, const char *fmt, ...);

/* The packet names memory that is not the peer's to use, or the receive does. */
__cold void loomib_why_target(struct loomib_qp *qp, const struct loomib_packet *packet,
			      const struct loomib_target *target, u32 len, u32 access);
__cold void loomib_why_receive(struct loomib_qp *qp, const struct loomib_packet *packet);
/* Its P_Key is not that of the QP's entry @index in the port's table. */
__cold void loomib_why_pkey(const struct loomib_qp *qp, const struct loomib_packet *packet,
			    const struct subnet_port *port, u16 index);
/* The oldest flight is about to fail. This uses up what send_at() last gave. */
__cold void loomib_why_failed(struct loomib_qp *qp, enum ib_wc_status status);

#endif
