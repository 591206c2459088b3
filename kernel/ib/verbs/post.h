/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_POST_H
#define LOOMIB_POST_H

#include "queues.h"

/* These fit struct ib_device_ops as they are. */
int loomib_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr,
		     const struct ib_send_wr **bad);
int loomib_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr,
		     const struct ib_recv_wr **bad);

#endif
