// SPDX-License-Identifier: GPL-2.0
/* The life of the trunk. A session lasts while its interface has a carrier. */
#include <linux/if_arp.h>
#include <linux/nsproxy.h>
#include <linux/rtnetlink.h>

#include "inflow.h"
#include "outflow.h"
#include "training.h"
#include "trunk.h"

/* The RTNL guards this. .dev is held, or NULL once it has gone. */
static struct packet_type listener = {
	.type = htons(TRUNK_ETHERTYPE),
	.func = loomib_inflow_receive,
};

/* It changes under both the RTNL and loomib_lock(). */
static struct net_device *in_session;

static void tick(struct work_struct *work);
static DECLARE_DELAYED_WORK(tick_work, tick);

static void restart(struct net_device *netdev)
{
	loomib_training_leave();
	loomib_outflow_restart(netdev);
	loomib_training_restart();
}

/* The answer to a report makes up for a lost frame. QEMU keeps the carrier when the fabric ends. */
static void tick(struct work_struct *work)
{
	loomib_lock();
	if (!loomib_training_tick())
		restart(in_session);
	loomib_unlock();
	queue_delayed_work(ib_wq, &tick_work, round_jiffies_relative(HZ));
}

static void set_session(bool on)
{
	if (!!in_session == on)
		return;
	loomib_lock();
	in_session = on ? listener.dev : NULL;
	restart(in_session);
	loomib_unlock();
}

static void let_go(void)
{
	if (!listener.dev)
		return;
	dev_remove_pack(&listener);
	dev_put(listener.dev);
	listener.dev = NULL;
}

static int netdev_changed(struct notifier_block *block, unsigned long event, void *data)
{
	struct net_device *netdev = netdev_notifier_info_to_dev(data);

	if (netdev != listener.dev)
		return NOTIFY_DONE;
	/* The fabric learns the MTU at the start of a session. */
	if (event == NETDEV_CHANGEMTU)
		set_session(false);
	set_session(event != NETDEV_UNREGISTER && event != NETDEV_GOING_DOWN &&
		    netif_running(netdev) && netif_carrier_ok(netdev) && netdev->mtu >= TRUNK_MIN_MTU);
	if (event == NETDEV_UNREGISTER)
		let_go();
	return NOTIFY_DONE;
}

static struct notifier_block watcher = { .notifier_call = netdev_changed };

static int attach(const char *name)
{
	struct net_device *netdev = __dev_get_by_name(current->nsproxy->net_ns, name);

	if (!netdev || netdev->type != ARPHRD_ETHER) {
		pr_err("loom_ib: trunk= names no Ethernet interface\n");
		return -ENODEV;
	}
	if (!netif_running(netdev) || netdev->mtu < TRUNK_MIN_MTU) {
		pr_err("loom_ib: the trunk must be up, with an MTU of at least %d; %d is best\n",
		       TRUNK_MIN_MTU, TRUNK_MAX_MTU);
		return -ENETDOWN;
	}
	dev_hold(netdev);
	listener.dev = netdev;
	dev_add_pack(&listener);
	set_session(netif_carrier_ok(netdev));
	return 0;
}

int loomib_trunk_open(const char *name, u16 id)
{
	int err;

	loomib_training_init(id);
	loomib_inflow_init();
	err = register_netdevice_notifier(&watcher);
	if (err)
		return err;
	rtnl_lock();
	err = attach(name);
	rtnl_unlock();
	if (!err) {
		queue_delayed_work(ib_wq, &tick_work, HZ);
		err = loomib_training_wait();
	}
	if (err)
		loomib_trunk_close();
	return err;
}

int loomib_trunk_start(void)
{
	loomib_lock();
	loomib_inflow_start();
	loomib_unlock();
	return loomib_training_wait();
}

void loomib_trunk_close(void)
{
	cancel_delayed_work_sync(&tick_work);
	rtnl_lock();
	/* The last frame says that the HCAs are switched off. After it nothing uses the interface... */
	loomib_lock();
	loomib_training_leave();
	loomib_outflow_exit();
	loomib_task_stop(&loomib_report_task);
	loomib_unlock();
	/* ...and after this no frame comes. */
	let_go();
	rtnl_unlock();
	unregister_netdevice_notifier(&watcher);
	loomib_lock();
	loomib_inflow_exit();
	loomib_unlock();
}
