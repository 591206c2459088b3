/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_TRANSPORT_H
#define LOOMIB_TRANSPORT_H

#include "qp.h"

extern struct loomib_adapter loomib_adapters[SUBNET_MAX_HCAS];

/* Do not hold the lock for these four. */
void loomib_transport_init(const struct loom_fault_ops *fault_ops);
void loomib_transport_exit(void);
/*
 * Gives @qp its number, and lets packets find it. The caller has set its host,
 * adapter and ibqp, and the rest is zero. Its receives have @receive_sges at most.
 */
int loomib_qp_add(struct loomib_qp *qp, const struct ib_qp_init_attr *init, u32 receive_sges);
/* On return no host operation is running for @qp, and none will. */
void loomib_qp_remove(struct loomib_qp *qp);

/* An ordinary QP, or NULL. It lasts while the lock is held. */
struct loomib_qp *loomib_qp_find(struct loomib_adapter *adapter, u32 qpn);
/* The transition has been checked, and its attributes set. */
void loomib_qp_enter(struct loomib_qp *qp, enum ib_qp_state state);
/* Fits struct loomib_link_ops. */
void loomib_transport_receive(struct subnet_port *port, const struct loomib_packet *packet,
			      struct loom_span *payload);
void loomib_transport_probed(struct subnet_port *port, u32 qpn);
void loomib_transport_echo(struct subnet_port *port, u32 qpn, u32 ticket);

#endif
