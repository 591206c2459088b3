/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_HOST_H
#define LOOMIB_HOST_H

#include "queues.h"

extern const struct loomib_host_ops loomib_host;

/* The notice of a struct loomib_queues. */
void loomib_host_give_events(struct loomib_notice *notice, unsigned long events);

#endif
