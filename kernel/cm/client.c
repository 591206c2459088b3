// SPDX-License-Identifier: GPL-2.0
/* Devices come and go. Removal never waits for a program. */
#include "client.h"
#include "device.h"
#include "id.h"
#include "mad.h"
#include "service.h"
#include "teardown.h"

static struct lcm_id *lcm_device_first_id(struct lcm_device *dev)
{
	struct lcm_id *id;

	mutex_lock(&lcm_registry);
	id = list_first_entry_or_null(&dev->ids, struct lcm_id, node);
	if (id)
		kref_get(&id->ref);
	mutex_unlock(&lcm_registry);
	return id;
}

static void lcm_device_evict_id(struct lcm_device *dev, struct lcm_id *id)
{
	struct loom_cm_event event = { .type = LOOM_CM_DEVICE_REMOVAL };
	bool bound;

	lcm_gate_enter(id);
	mutex_lock(&id->lock);
	/* A failed request or a teardown may have taken the id away meanwhile. */
	bound = id->dev == dev;
	if (bound) {
		id->removed = true;
		id->state = LOOM_CM_CLOSED;
		lcm_id_status(id, &event.status);
	}
	mutex_unlock(&id->lock);
	if (bound)
		lcm_deliver(id, &event);
	lcm_gate_leave(id);
	if (bound)
		lcm_id_detach(id);
}

/* A work item, because lcm_destroy_id() counts on callbacks being in one. */
static void lcm_device_evict(struct work_struct *work)
{
	struct lcm_device *dev = container_of(work, struct lcm_device, evict);
	struct lcm_id *id;

	while ((id = lcm_device_first_id(dev))) {
		lcm_device_evict_id(dev, id);
		lcm_id_put(id);
		cond_resched();
	}
}

static void lcm_device_free(struct lcm_device *dev)
{
	u32 port;

	rdma_for_each_port(dev->ib, port)
		if (dev->agents[port])
			ib_unregister_mad_agent(dev->agents[port]);
	kfree(dev);
}

static int lcm_device_add(struct ib_device *ib)
{
	struct lcm_device *dev;
	int ret = -EOPNOTSUPP;
	u32 port;

	dev = kzalloc(struct_size(dev, agents, rdma_end_port(ib) + 1), GFP_KERNEL);
	if (!dev)
		return -ENOMEM;
	dev->ib = ib;
	INIT_LIST_HEAD(&dev->ids);
	INIT_LIST_HEAD(&dev->posts);
	refcount_set(&dev->users, 1);
	init_completion(&dev->unused);
	INIT_WORK(&dev->evict, lcm_device_evict);

	rdma_for_each_port(ib, port) {
		struct ib_mad_agent *agent;

		if (!port || !rdma_cap_ib_cm(ib, port))
			continue;
		agent = lcm_agent_register(ib, port);
		ret = PTR_ERR_OR_ZERO(agent);
		if (ret)
			break;
		dev->agents[port] = agent;
	}
	if (ret) {
		lcm_device_free(dev);
		return ret;
	}

	ib_set_client_data(ib, &lcm_client, dev);
	mutex_lock(&lcm_registry);
	list_add_tail(&dev->node, &lcm_devices);
	lcm_services_add_device(dev);
	mutex_unlock(&lcm_registry);
	return 0;
}

static void lcm_device_remove(struct ib_device *ib, void *data)
{
	struct lcm_device *dev = data;

	/* After this no id or listener joins the device... */
	mutex_lock(&lcm_registry);
	list_del_init(&dev->node);
	mutex_unlock(&lcm_registry);

	/* ...so one pass over each is final... */
	lcm_services_remove_device(dev);
	queue_work(lcm_wq, &dev->evict);
	flush_work(&dev->evict);

	/* ...but for stock ids that other threads are destroying just now. */
	lcm_device_put(dev);
	wait_for_completion(&dev->unused);

	/* Unregistering flushes the MAD layer's queue, and any late handler in it. */
	lcm_device_free(dev);
}

struct ib_client lcm_client = {
	.name = "loom_cm",
	.add = lcm_device_add,
	.remove = lcm_device_remove,
};
