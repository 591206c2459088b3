/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_COMPLETER_H
#define LOOMIB_COMPLETER_H

#include "qp.h"

/*
 * Takes every PSN before @psn as acknowledged, and completes what that ends.
 * Returns false if it had to stop at an answer that has not come.
 */
bool loomib_acknowledge(struct loomib_qp *qp, u32 psn);
void loomib_take_response(struct loomib_qp *qp, const struct loomib_packet *packet,
			  struct loom_span *payload);

#endif
