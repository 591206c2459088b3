// SPDX-License-Identifier: GPL-2.0
#include <linux/module.h>

#include "fabric.h"

static unsigned int hcas = 2;
module_param(hcas, uint, 0444);
MODULE_PARM_DESC(hcas, "Number of HCAs on the switch, 1 to 64 (default 2)");

static unsigned int ports = 1;
module_param(ports, uint, 0444);
MODULE_PARM_DESC(ports, "Ports on each HCA, 1 or 2 (default 1)");

static ushort id;
module_param(id, ushort, 0444);
MODULE_PARM_DESC(id, "Part of every GUID, to tell machines apart, 0 to 65535 (default 0)");

static void remove_hcas(void)
{
	unsigned int i;

	/* All links fall together, so that no client waits for a subnet manager that has gone. */
	for (i = 0; i < hcas; i++)
		fab_hca_power_off(&fab_hcas[i]);
	for (i = 0; i < hcas; i++)
		fab_hca_remove(&fab_hcas[i]);
}

static int __init loom_ib_init(void)
{
	unsigned int i;
	int err;

	if (hcas < 1 || hcas > SUBNET_MAX_HCAS || ports < 1 || ports > SUBNET_MAX_HCA_PORTS) {
		pr_err("loom_ib: hcas must be from 1 to %d, and ports 1 or 2\n", SUBNET_MAX_HCAS);
		return -EINVAL;
	}
	err = fab_init(id, hcas, ports);
	if (err)
		return err;
	for (i = 0; i < hcas && !err; i++)
		err = fab_hca_add(&fab_hcas[i]);
	if (!err)
		err = fab_configfs_init();
	if (err) {
		remove_hcas();
		fab_exit();
	}
	return err;
}

static void __exit loom_ib_exit(void)
{
	/* After this nobody can add an HCA or touch a cable. */
	fab_configfs_exit();
	remove_hcas();
	fab_exit();
}

module_init(loom_ib_init);
module_exit(loom_ib_exit);

MODULE_DESCRIPTION("A software InfiniBand fabric: HCAs on one switch");
MODULE_LICENSE("GPL");
