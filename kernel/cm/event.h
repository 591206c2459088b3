/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_CM_EVENT_H
#define LOOM_CM_EVENT_H

#include <loom/cm.h>
#include <rdma/ib_cm.h>

struct lcm_id;

bool lcm_event_take(struct lcm_id *id, const struct ib_cm_event *in, struct loom_cm_event *event);
int lcm_stock_event(struct ib_cm_id *stock, const struct ib_cm_event *in);

#endif
