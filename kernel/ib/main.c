// SPDX-License-Identifier: GPL-2.0
#include <linux/module.h>

#include "configfs.h"
#include "link/management.h"
#include "link/tap.h"
#include "link/trunk.h"
#include "rxe_hold.h"
#include "verbs/device.h"
#include "verbs/sysfs.h"
#include "verbs/watch.h"

static unsigned int hcas = 2;
module_param(hcas, uint, 0444);
MODULE_PARM_DESC(hcas, "Number of HCAs on the switch, 1 to 64 (default 2)");

static unsigned int ports = 1;
module_param(ports, uint, 0444);
MODULE_PARM_DESC(ports, "Ports on each HCA, 1 or 2 (default 1)");

static ushort id;
module_param(id, ushort, 0444);
MODULE_PARM_DESC(id, "Part of every GUID, to tell machines apart, 0 to 65535 (default 0)");

static char *trunk;
module_param(trunk, charp, 0444);
MODULE_PARM_DESC(trunk, "Network interface to loom-fabric, which then says what HCAs there are");

static const struct loomib_link_ops link_ops = {
	.receive = loomib_transport_receive,
	.probed = loomib_transport_probed,
	.echo = loomib_transport_echo,
	.port_event = loomib_hca_port_event,
};

static int link_up(void)
{
	int err = 0;

	loomib_above = link_ops;
	loomib_engine_init();
	loomib_management_init();
	if (trunk)
		err = loomib_trunk_open(trunk, id);
	else
		star_init(&loomib_subnet, id, hcas, ports);
	if (err)
		loomib_engine_exit();
	else
		loomib_tap_init();
	return err;
}

static void shut_down(void)
{
	unsigned int i;

	/* All links fall together, so that no client waits for a subnet manager that has gone. */
	for (i = 0; i < loomib_subnet.hca_count; i++)
		loomib_hca_power_off(&loomib_hcas[i]);
	for (i = 0; i < loomib_subnet.hca_count; i++)
		loomib_hca_remove(&loomib_hcas[i]);

	/* Every QP has gone with its device. Traps and the trunk may still look for one. */
	loomib_watch_exit();
	loomib_tap_exit();
	loomib_management_exit();
	if (trunk)
		loomib_trunk_close();
	loomib_engine_exit();
	loomib_hcas_exit();
	loomib_transport_exit();
	loomib_rxe_hold_exit();
}

static int __init loom_ib_init(void)
{
	unsigned int i;
	int err;

	if (hcas < 1 || hcas > SUBNET_MAX_HCAS || ports < 1 || ports > SUBNET_MAX_HCA_PORTS) {
		pr_err("loom_ib: hcas must be from 1 to %d, and ports 1 or 2\n", SUBNET_MAX_HCAS);
		return -EINVAL;
	}
	err = loomib_rxe_hold_init();
	if (err)
		return err;
	err = link_up();
	if (err) {
		loomib_rxe_hold_exit();
		return err;
	}
	loomib_transport_init(&loomib_fault_ops);
	loomib_hcas_init();
	for (i = 0; i < loomib_subnet.hca_count && !err; i++)
		err = loomib_hca_add(&loomib_hcas[i]);
	if (!err && trunk)
		err = loomib_trunk_start();
	if (!err)
		err = loomib_configfs_init();
	if (err)
		shut_down();
	return err;
}

static void __exit loom_ib_exit(void)
{
	/* After this nobody can add an HCA or touch a cable. */
	loomib_configfs_exit();
	shut_down();
}

module_init(loom_ib_init);
module_exit(loom_ib_exit);

MODULE_DESCRIPTION("Software InfiniBand HCAs, on a switch of their own or on loom-fabric");
MODULE_LICENSE("GPL");
