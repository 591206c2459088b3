/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_RESPONDER_H
#define LOOMIB_RESPONDER_H

#include "qp.h"

void loomib_take_request(struct loomib_qp *qp, const struct loomib_packet *packet,
			 struct loom_span *payload);

#endif
