// SPDX-License-Identifier: GPL-2.0
/* The devices that have a CM, and the ids that are bound to each. */
#include "device.h"
#include "id.h"

DEFINE_MUTEX(lcm_registry);
LIST_HEAD(lcm_devices);

void lcm_device_put(struct lcm_device *dev)
{
	if (refcount_dec_and_test(&dev->users))
		complete(&dev->unused);
}

int lcm_device_bind(struct lcm_device *dev, struct lcm_id *id)
{
	lockdep_assert_held(&id->lock);
	lockdep_assert_held(&lcm_registry);
	if (list_empty(&dev->node))
		return -ENODEV;
	refcount_inc(&dev->users);
	list_add_tail(&id->node, &dev->ids);
	id->dev = dev;
	id->pub.device = dev->ib;
	return 0;
}

/* Hands the id's reference to its device, if it has one, to the caller. */
struct lcm_device *lcm_device_unbind(struct lcm_id *id)
{
	struct lcm_device *dev = id->dev;

	lockdep_assert_held(&id->lock);
	if (!dev)
		return NULL;
	mutex_lock(&lcm_registry);
	list_del_init(&id->node);
	mutex_unlock(&lcm_registry);
	id->dev = NULL;
	id->pub.device = NULL;
	return dev;
}
