// SPDX-License-Identifier: GPL-2.0
/* The module: `rdma link add`, interface events, and keeping the stock siw out. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>
#include <rdma/rdma_netlink.h>

#include "conn.h"
#include "device.h"
#include "outbox.h"
#include "port.h"
#include "qp_verbs.h"
#include "workqueue.h"

#define STOCK_MODULE	"siw"

static struct rdma_link_ops siw_link_ops = {
	.type = "siw",
	.newlink = siw_device_add,
};

static int on_netdev_event(struct notifier_block *block, unsigned long event, void *info)
{
	struct net_device *netdev = netdev_notifier_info_to_dev(info);
	struct ib_device *ibdev = ib_device_get_by_netdev(netdev, RDMA_DRIVER_SIW);

	if (!ibdev)
		return NOTIFY_DONE;
	/* An interface that only moves to another namespace stays registered, and keeps its link. */
	if (event == NETDEV_UNREGISTER && netdev->reg_state != NETREG_REGISTERED)
		ib_unregister_device_queued(ibdev);
	else if (event == NETDEV_UP || event == NETDEV_DOWN || event == NETDEV_CHANGE)
		siw_port_changed(to_siw_device(ibdev));
	else if (event == NETDEV_CHANGEADDR)
		siw_address_changed(to_siw_device(ibdev), netdev);
	ib_device_put(ibdev);
	return NOTIFY_OK;
}

static struct notifier_block siw_netdev_notifier = { .notifier_call = on_netdev_event };

/* This runs after rdma_cm has made the link join its listeners. */
static int on_device_arrival(struct ib_device *ibdev)
{
	if (ibdev->ops.driver_id != RDMA_DRIVER_SIW)
		return -EOPNOTSUPP;
	WRITE_ONCE(to_siw_device(ibdev)->unlisted, false);
	return 0;
}

/*
 * The core removes a device's clients newest first, and we load after rdma_cm
 * and ib_uverbs. So this runs before rdma_cm waits for handshakes to end, and
 * while programs' queues can still take their flushed requests.
 */
static void on_device_removal(struct ib_device *ibdev, void *data)
{
	struct siw_device *dev = to_siw_device(ibdev);
	unsigned long qp_num;
	void *entry;

	/* Pairs with siw_connect(). */
	smp_store_mb(dev->unlisted, true);
	siw_conn_drop_all(dev, SIW_ALL_QPS, false);
	xa_for_each(&dev->qps, qp_num, entry) {
		struct siw_qp *qp = siw_qp_find(dev, qp_num);

		if (qp) {
			siw_qp_stop(qp);
			siw_qp_put(qp);
		}
	}
}

static struct ib_client siw_client = {
	.name = KBUILD_MODNAME,
	.add = on_device_arrival,
	.remove = on_device_removal,
};

/* Each of the two drivers takes every device with their shared driver id for its own. */
static int on_module_event(struct notifier_block *block, unsigned long state, void *data)
{
	const struct module *module = data;

	if (state != MODULE_STATE_COMING || strcmp(module->name, STOCK_MODULE))
		return NOTIFY_DONE;
	pr_err("the stock siw cannot load beside this driver; run `rmmod loom_siw` first\n");
	return notifier_from_errno(-EBUSY);
}

static struct notifier_block siw_module_notifier = { .notifier_call = on_module_event };

static bool stock_is_present(void)
{
	struct kset *modules = THIS_MODULE->mkobj.kobj.kset;
	struct kobject *stock = modules ? kset_find_obj(modules, STOCK_MODULE) : NULL;

	kobject_put(stock);
	return stock || IS_BUILTIN(CONFIG_RDMA_SIW);
}

static int __init siw_init(void)
{
	int err = register_module_notifier(&siw_module_notifier);

	if (err)
		return err;
	if (stock_is_present()) {
		pr_err("cannot load beside the stock siw; run `rmmod siw` first\n");
		err = -EBUSY;
		goto unwatch_modules;
	}
	err = siw_workqueue_create();
	if (err)
		goto unwatch_modules;
	/* For on_device_removal(). We need none of its symbols, and insmod ignores a softdep. */
	request_module("ib_uverbs");
	err = ib_register_client(&siw_client);
	if (err)
		goto destroy_wq;
	err = register_netdevice_notifier(&siw_netdev_notifier);
	if (err)
		goto unregister_client;
	rdma_link_register(&siw_link_ops);
	return 0;

unregister_client:
	ib_unregister_client(&siw_client);
destroy_wq:
	siw_workqueue_destroy();
unwatch_modules:
	unregister_module_notifier(&siw_module_notifier);
	return err;
}

static void __exit siw_exit(void)
{
	/* After this no link is added... */
	rdma_link_unregister(&siw_link_ops);
	/* ...and each that goes waits for its sockets, so that only their last work is left. */
	ib_unregister_driver(RDMA_DRIVER_SIW);
	unregister_netdevice_notifier(&siw_netdev_notifier);
	ib_unregister_client(&siw_client);
	siw_workqueue_destroy();
	/* A socket that was never accepted may be in a listener's hook, in a softirq. */
	synchronize_net();
	siw_outbox_exit();
	unregister_module_notifier(&siw_module_notifier);
}

module_init(siw_init);
module_exit(siw_exit);

MODULE_DESCRIPTION("Software iWARP over TCP, for rdma-core's siw provider");
MODULE_LICENSE("GPL");
MODULE_ALIAS_RDMA_LINK("siw");
MODULE_SOFTDEP("pre: ib_uverbs");
