/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_SIW_POST_H
#define LOOM_SIW_POST_H

#include <rdma/ib_verbs.h>

int siw_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr,
		  const struct ib_send_wr **bad_wr);
int siw_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr,
		  const struct ib_recv_wr **bad_wr);

#endif
