/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_SRQ_H
#define LOOMIB_SRQ_H

#include "recvq.h"

u32 loomib_srq_max_sge(struct ib_srq *ibsrq);
/* Takes the oldest request, and frees its slot. Hold loomib_lock(). */
bool loomib_srq_take(struct ib_srq *ibsrq, struct loomib_receive *receive);

extern const struct ib_device_ops loomib_srq_ops;

#endif
