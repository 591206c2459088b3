// SPDX-License-Identifier: GPL-2.0
/*
 * Our HCAs bear rxe's driver id, by which libibverbs picks their provider. On
 * its way out rdma_rxe unregisters every device with that id, so we hold it.
 */
#include <linux/module.h>

#include "rxe_hold.h"

#define RXE "rdma_rxe"

static DEFINE_MUTEX(hold_mutex);	/* guards @held */
static struct module *held;

/* One that is still loading is held once it is live. False if it is being unloaded. */
static bool hold(struct module *rxe)
{
	bool safe;

	mutex_lock(&hold_mutex);
	if (!held && READ_ONCE(rxe->state) == MODULE_STATE_LIVE && try_module_get(rxe))
		held = rxe;
	safe = held || READ_ONCE(rxe->state) != MODULE_STATE_GOING;
	mutex_unlock(&hold_mutex);
	return safe;
}

static int module_changed(struct notifier_block *block, unsigned long state, void *data)
{
	struct module *module = data;

	if (state == MODULE_STATE_LIVE && !strcmp(module->name, RXE))
		hold(module);
	return NOTIFY_DONE;
}

static struct notifier_block watcher = { .notifier_call = module_changed };

/* It exports no symbol, so it is found through its folder in /sys/module, which keeps it there. */
static bool hold_if_loaded(void)
{
	struct kobject *folder = kset_find_obj(THIS_MODULE->mkobj.kobj.kset, RXE);
	struct module *rxe = folder ? container_of(folder, struct module_kobject, kobj)->mod : NULL;
	bool safe = !rxe || hold(rxe);

	kobject_put(folder);
	return safe;
}

int loomib_rxe_hold_init(void)
{
	int err = register_module_notifier(&watcher);

	if (err || hold_if_loaded())
		return err;
	pr_err("loom_ib: " RXE " is being unloaded; try again once it has gone\n");
	loomib_rxe_hold_exit();
	return -EBUSY;
}

void loomib_rxe_hold_exit(void)
{
	unregister_module_notifier(&watcher);
	module_put(held);
}
