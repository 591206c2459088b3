/* SPDX-License-Identifier: GPL-2.0 */
/* The network interface over which the HCAs' cables reach loom-fabric. */
#ifndef LOOMIB_TRUNK_H
#define LOOMIB_TRUNK_H

#include <linux/types.h>

/* When this succeeds, loomib_subnet has the HCAs that the fabric keeps for @id. */
int loomib_trunk_open(const char *name, u16 id);
/* The HCAs are ready for packets. When this succeeds, their links have been trained. */
int loomib_trunk_start(void);
void loomib_trunk_close(void);

#endif
