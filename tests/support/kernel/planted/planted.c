// SPDX-License-Identifier: GPL-2.0
/* Commits the fault that its parameter names, to show that the harness notices. */
#include <linux/module.h>
#include <linux/mutex.h>
#include <linux/slab.h>

static char *fault = "";
module_param(fault, charp, 0);
MODULE_PARM_DESC(fault, "warning, oops, use-after-free, inversion or leak");

static DEFINE_MUTEX(first);
static DEFINE_MUTEX(second);
static u8 *stray;

static void lock_both(struct mutex *outer, struct mutex *inner)
{
	mutex_lock(outer);
	mutex_lock(inner);
	mutex_unlock(inner);
	mutex_unlock(outer);
}

static int __init planted_init(void)
{
	int i;

	if (!strcmp(fault, "warning")) {
		WARN_ON(1);
	} else if (!strcmp(fault, "oops")) {
		WRITE_ONCE(*READ_ONCE(stray), 1);
	} else if (!strcmp(fault, "use-after-free")) {
		WRITE_ONCE(stray, kzalloc(64, GFP_KERNEL | __GFP_NOFAIL));
		kfree(stray);
		pr_info("read %u\n", READ_ONCE(*READ_ONCE(stray)));
	} else if (!strcmp(fault, "inversion")) {
		lock_both(&first, &second);
		lock_both(&second, &first);
	} else if (!strcmp(fault, "leak")) {
		/* Several, since a stale word on some stack can hide one. */
		for (i = 0; i < 16; i++)
			WRITE_ONCE(stray, kzalloc(64, GFP_KERNEL));
	} else {
		return -EINVAL;
	}
	return 0;
}

static void __exit planted_exit(void)
{
}

module_init(planted_init);
module_exit(planted_exit);
MODULE_DESCRIPTION("Planted faults for the tests of the rdma-loom harness");
MODULE_LICENSE("GPL");
