/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_RETRY_H
#define LOOMIB_RETRY_H

#include "qp.h"

enum loomib_timing { LOOMIB_GO_ON, LOOMIB_SLEEP, LOOMIB_YIELD };

/* Something new has been acknowledged. */
void loomib_retry_progress(struct loomib_qp *qp);
/* A packet has been lost, as a NAK or a gap among the responses shows. */
void loomib_retry_lost(struct loomib_qp *qp);
/* The responder has no receive, and asks for a pause of this code. */
void loomib_retry_not_ready(struct loomib_qp *qp, u8 code);
/* Looks at the clock, at the start of the turn of an RC requester. */
enum loomib_timing loomib_retry_timing(struct loomib_qp *qp);
/* The way is clear, so the timeout that sent the probe counts. */
void loomib_retry_echo(struct loomib_qp *qp, u32 ticket);

#endif
