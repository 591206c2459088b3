/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_REQUESTER_H
#define LOOMIB_REQUESTER_H

#include "qp.h"

/* The turn of an RC or UC send queue. Returns true if it wants another. */
bool loomib_send_requests(struct loomib_qp *qp);

#endif
