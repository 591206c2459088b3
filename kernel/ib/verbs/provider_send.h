/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_PROVIDER_SEND_H
#define LOOMIB_PROVIDER_SEND_H

#include "queues.h"

/* Returns a checked copy, which lasts until the next call. Hold loomib_lock(). */
const struct loomib_send *loomib_read_send(struct loomib_queues *queues,
					   const struct rxe_send_wqe *wqe);

#endif
