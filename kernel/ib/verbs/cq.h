/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_CQ_H
#define LOOMIB_CQ_H

#include "ring.h"

/* Hold loomib_lock() for these. The first returns false if the CQ has overrun. */
bool loomib_cq_push(struct ib_cq *ibcq, struct ib_qp *ibqp, const struct loomib_completion *done);
/* Takes back a QP's completions that have not been polled, where that is safe. */
void loomib_cq_purge(struct ib_cq *ibcq, const struct ib_qp *ibqp);

extern const struct ib_device_ops loomib_cq_ops;

#endif
