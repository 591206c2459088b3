/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_CM_DEVICE_H
#define LOOM_CM_DEVICE_H

#include <rdma/ib_mad.h>

struct lcm_id;

/* Guards the lists of devices and services, and the lists in each. */
extern struct mutex lcm_registry;
extern struct list_head lcm_devices;

struct lcm_device {
	struct ib_device *ib;
	struct list_head node;		/* in lcm_devices; empty once removal starts */
	struct list_head ids;
	struct list_head posts;		/* its stock listeners */
	refcount_t users;		/* one for each stock id, and one until removal */
	struct completion unused;
	struct work_struct evict;
	struct ib_mad_agent *agents[];	/* by port number; NULL where there is no CM */
};

void lcm_device_put(struct lcm_device *dev);
int lcm_device_bind(struct lcm_device *dev, struct lcm_id *id);
struct lcm_device *lcm_device_unbind(struct lcm_id *id);

#endif
