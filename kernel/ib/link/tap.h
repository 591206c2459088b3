/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_TAP_H
#define LOOMIB_TAP_H

#include "state.h"

struct loomib_tap;

/* By the number of the link; NULL unless its file is open. loomib_lock() guards them. */
extern struct loomib_tap *loomib_taps[SUBNET_MAX_LINKS + 1];

void loomib_tap_init(void);
void loomib_tap_exit(void);
void loomib_tap_send(struct loomib_tap *tap, const struct loomib_packet *run,
		     struct loom_span *payload);

#endif
