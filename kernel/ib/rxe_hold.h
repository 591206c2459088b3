/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_RXE_HOLD_H
#define LOOMIB_RXE_HOLD_H

/* Between these, rdma_rxe cannot be unloaded. */
int loomib_rxe_hold_init(void);
void loomib_rxe_hold_exit(void);

#endif
