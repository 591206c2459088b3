// SPDX-License-Identifier: GPL-2.0
/* Loading and unloading. */
#include <linux/module.h>

#include "chardev.h"
#include "client.h"
#include "teardown.h"

static int __init lcm_init(void)
{
	int ret;

	lcm_wq = alloc_workqueue("loom_cm", WQ_UNBOUND, 0);
	if (!lcm_wq)
		return -ENOMEM;
	ret = ib_register_client(&lcm_client);
	if (ret)
		goto free_queue;
	ret = misc_register(&lcm_misc);
	if (ret)
		goto unregister;
	return 0;

unregister:
	ib_unregister_client(&lcm_client);
free_queue:
	destroy_workqueue(lcm_wq);
	return ret;
}

static void __exit lcm_exit(void)
{
	/* Files and consumers pin the module, so only deferred teardowns are left. */
	misc_deregister(&lcm_misc);
	ib_unregister_client(&lcm_client);
	destroy_workqueue(lcm_wq);
}

module_init(lcm_init);
module_exit(lcm_exit);

MODULE_DESCRIPTION("InfiniBand connection management without rdma_cm");
MODULE_LICENSE("GPL");
