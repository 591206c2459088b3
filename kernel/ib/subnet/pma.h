/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_IB_PMA_H
#define LOOM_IB_PMA_H

#include "subnet.h"

#define PMA_MAD_BYTES	256
#define PMA_QKEY	0x80010000

/*
 * The agent on a QP1 that serves only performance management, and refuses every
 * other class. It turns a request into its answer. False if that takes none.
 */
bool pma_answer(struct subnet_node *node, u8 *mad);
/* The P_Key with which @port answers a datagram for its QP1, or 0 once it has counted a fault. */
u16 pma_admit(struct subnet_port *port, u16 pkey, u32 qkey);

#endif
