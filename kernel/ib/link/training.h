/* SPDX-License-Identifier: GPL-2.0 */
/* The links of a trunk: loom-fabric trains them, and says what HCAs they belong to. */
#ifndef LOOMIB_TRAINING_H
#define LOOMIB_TRAINING_H

#include "frame.h"

void loomib_training_init(u16 id);
/* Waits until the fabric has answered all that our ports have asked for. */
int loomib_training_wait(void);

/* Hold loomib_lock() for the rest. */
void loomib_training_take(const struct trunk_wiring *wiring);
/* Takes our end of every link down, as a session begins or ends. */
void loomib_training_restart(void);
/* Has the fabric take them down. */
void loomib_training_leave(void);
/* For each second. False once the fabric has been silent for too long. */
bool loomib_training_tick(void);

#endif
