/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_CM_ALTPATH_H
#define LOOM_CM_ALTPATH_H

#include <loom/cm.h>

struct lcm_id;

int lcm_send_lap(struct loom_cm_id *pub, const struct loom_cm_lap *lap,
		 const void *data, size_t len);
bool lcm_apr_received(struct lcm_id *id, const struct loom_cm_apr *apr, __be64 tid);
bool lcm_lap_received(struct lcm_id *id, const struct loom_cm_lap *lap, __be64 tid);
int lcm_send_apr(struct loom_cm_id *pub, const struct loom_cm_apr *apr,
		 const void *data, size_t len);
int lcm_migrate(struct loom_cm_id *pub);

#endif
