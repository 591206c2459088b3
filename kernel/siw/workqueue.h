/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_SIW_WORKQUEUE_H
#define LOOM_SIW_WORKQUEUE_H

#include <linux/workqueue.h>

extern struct workqueue_struct *siw_wq;

int siw_workqueue_create(void);
void siw_workqueue_destroy(void);

#endif
