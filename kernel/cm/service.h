/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_CM_SERVICE_H
#define LOOM_CM_SERVICE_H

#include <loom/cm.h>
#include <rdma/ib_cm.h>

struct lcm_device;
struct lcm_id;
struct lcm_service;

/* The lists are under lcm_registry. */
struct lcm_post {
	struct lcm_service *service;
	struct lcm_device *dev;
	struct ib_cm_id *stock;
	struct list_head service_node, device_node;
};

struct lcm_id *lcm_post_match(struct lcm_post *post, const struct ib_cm_event *in);
void lcm_services_add_device(struct lcm_device *dev);
void lcm_services_remove_device(struct lcm_device *dev);
struct lcm_service *lcm_service_get(u64 service_id, ib_cm_handler on_request);
void lcm_service_put(struct lcm_service *service);
int lcm_service_join(struct lcm_service *service, struct lcm_id *id,
		     const struct loom_cm_listen *listen);
void lcm_service_leave(struct lcm_id *id);

#endif
