/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_CM_STOCK_H
#define LOOM_CM_STOCK_H

#include <rdma/ib_cm.h>

struct lcm_id;

struct lcm_id *lcm_stock_find(const struct ib_cm_id *stock);

/* The caller of each of these holds the id's lock. */
void lcm_stock_tie(struct lcm_id *id, struct ib_cm_id *stock);
struct ib_cm_id *lcm_stock_untie(struct lcm_id *id);
bool lcm_stock_owns_event(struct lcm_id *id, const struct ib_cm_id *stock,
			  enum ib_cm_event_type event);
bool lcm_stock_holds_lap(struct lcm_id *id);
void lcm_stock_sync_lap(struct lcm_id *id);
void lcm_stock_release_lap(struct lcm_id *id);

#endif
