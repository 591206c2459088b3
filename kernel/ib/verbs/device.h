/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_DEVICE_H
#define LOOMIB_DEVICE_H

#include "hca.h"

/* The caller serialises these. Each does nothing if its work is done. */
int loomib_hca_add(struct loomib_hca *hca);
void loomib_hca_power_off(struct loomib_hca *hca);
void loomib_hca_remove(struct loomib_hca *hca);

#endif
