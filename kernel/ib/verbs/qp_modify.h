/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_QP_MODIFY_H
#define LOOMIB_QP_MODIFY_H

#include "queues.h"

/* These fit struct ib_device_ops as they are. */
int loomib_modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata);
int loomib_query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		    struct ib_qp_init_attr *init);

/* Takes back all that the QP has left for its owner. Hold loomib_lock(). */
void loomib_queues_withdraw(struct loomib_queues *queues);

#endif
