/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_CM_TEARDOWN_H
#define LOOM_CM_TEARDOWN_H

#include <loom/cm.h>

struct lcm_id;

/* For teardowns and evictions. */
extern struct workqueue_struct *lcm_wq;

void lcm_id_detach(struct lcm_id *id);
bool lcm_teardown_is_behind(void);
void lcm_flush(void);
void lcm_destroy_id(struct loom_cm_id *pub);

#endif
