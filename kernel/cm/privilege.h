/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_CM_PRIVILEGE_H
#define LOOM_CM_PRIVILEGE_H

#include <loom/cm.h>

bool lcm_may_listen(const struct loom_cm_listen *listen);
bool lcm_may_send_req(const struct loom_cm_req *req);
bool lcm_may_send_sidr_req(const struct loom_cm_sidr_req *req);
bool lcm_may_send_mra(const struct loom_cm_mra *mra);
bool lcm_may_send_lap(const struct loom_cm_lap *lap);

#endif
