/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_CM_LISTEN_H
#define LOOM_CM_LISTEN_H

#include <loom/cm.h>

int lcm_listen(struct loom_cm_id *pub, const struct loom_cm_listen *listen);

#endif
