// SPDX-License-Identifier: GPL-2.0
/* The one workqueue of all links. */
#include "workqueue.h"

struct workqueue_struct *siw_wq;

int siw_workqueue_create(void)
{
	/* Storage clients wait for its work in order to free memory. */
	siw_wq = alloc_workqueue(KBUILD_MODNAME, WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	return siw_wq ? 0 : -ENOMEM;
}

void siw_workqueue_destroy(void)
{
	destroy_workqueue(siw_wq);
}
