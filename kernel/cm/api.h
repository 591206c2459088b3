/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_CM_API_H
#define LOOM_CM_API_H

#include <loom/cm.h>

extern const struct loom_cm_api lcm_api;

#endif
