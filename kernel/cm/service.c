// SPDX-License-Identifier: GPL-2.0
/*
 * The listeners on one service ID form a service, which has a stock listener,
 * its post, on every device. Private data picks the listener for a request.
 */
#include <linux/hashtable.h>

#include "device.h"
#include "id.h"
#include "path.h"
#include "service.h"

#define LCM_MAX_SHARERS 1024	/* listeners on one service ID */

/* All under lcm_registry. */
struct lcm_service {
	u64 service_id;
	ib_cm_handler on_request;
	struct hlist_node node;
	struct list_head listeners;
	struct list_head posts;
	unsigned int users;	/* listeners, until their teardown */
};

static DEFINE_HASHTABLE(lcm_services, 10);

static bool lcm_compare_matches(const struct loom_cm_listen *listen, const u8 *data, size_t len)
{
	return listen->compare_offset + listen->compare_len <= len &&
	       !memcmp(data + listen->compare_offset, listen->compare, listen->compare_len);
}

/* One request could match both, unless they want different values of some byte. */
static bool lcm_compares_clash(const struct loom_cm_listen *a, const struct loom_cm_listen *b)
{
	int from = max(a->compare_offset, b->compare_offset);
	int to = min(a->compare_offset + a->compare_len, b->compare_offset + b->compare_len);

	return from >= to || !memcmp(a->compare + (from - a->compare_offset),
				     b->compare + (from - b->compare_offset), to - from);
}

/* Returns a reference to the listener for a request, or NULL. */
struct lcm_id *lcm_post_match(struct lcm_post *post, const struct ib_cm_event *in)
{
	bool sidr = in->event == IB_CM_SIDR_REQ_RECEIVED;
	size_t len = sidr ? LOOM_CM_SIDR_REQ_DATA : LOOM_CM_REQ_DATA;
	const struct ib_gid_attr *gid = sidr ? in->param.sidr_req_rcvd.sgid_attr :
					       in->param.req_rcvd.ppath_sgid_attr;
	struct lcm_id *id, *found = NULL;

	mutex_lock(&lcm_registry);
	if (list_empty(&post->service_node))
		goto unlock;
	list_for_each_entry(id, &post->service->listeners, node) {
		if (lcm_compare_matches(&id->listen, in->private_data, len) &&
		    rdma_dev_access_netns(post->dev->ib, id->net) &&
		    (!gid || lcm_gid_in_net(gid, id->net))) {
			kref_get(&id->ref);
			found = id;
			break;
		}
	}
unlock:
	mutex_unlock(&lcm_registry);
	return found;
}

static int lcm_post_open(struct lcm_service *service, struct lcm_device *dev)
{
	struct lcm_post *post;
	int ret;

	list_for_each_entry(post, &service->posts, service_node)
		if (post->dev == dev)
			return 0;

	post = kzalloc(sizeof(*post), GFP_KERNEL_ACCOUNT);
	if (!post)
		return -ENOMEM;
	post->service = service;
	post->dev = dev;
	post->stock = ib_create_cm_id(dev->ib, service->on_request, post);
	if (IS_ERR(post->stock)) {
		ret = PTR_ERR(post->stock);
		goto free;
	}
	ret = ib_cm_listen(post->stock, cpu_to_be64(service->service_id));
	if (ret) {
		ib_destroy_cm_id(post->stock);
		goto free;
	}
	refcount_inc(&dev->users);
	list_add_tail(&post->service_node, &service->posts);
	list_add_tail(&post->device_node, &dev->posts);
	return 0;

free:
	kfree(post);
	return ret == -EBUSY ? -EADDRINUSE : ret;
}

/* From here on the post's handler does not look at the service, which may be freed. */
static void lcm_post_withdraw(struct lcm_post *post, struct list_head *closing)
{
	lockdep_assert_held(&lcm_registry);
	list_del_init(&post->service_node);
	list_move_tail(&post->device_node, closing);
}

static void lcm_posts_close(struct list_head *closing)
{
	struct lcm_post *post, *next;

	list_for_each_entry_safe(post, next, closing, device_node) {
		ib_destroy_cm_id(post->stock);
		lcm_device_put(post->dev);
		kfree(post);
	}
}

void lcm_services_add_device(struct lcm_device *dev)
{
	struct lcm_service *service;
	int bucket, ret;

	lockdep_assert_held(&lcm_registry);
	hash_for_each(lcm_services, bucket, service, node) {
		ret = lcm_post_open(service, dev);
		if (ret)
			ibdev_warn_ratelimited(dev->ib, "loom_cm cannot listen on %#llx: %pe\n",
					       service->service_id, ERR_PTR(ret));
	}
}

void lcm_services_remove_device(struct lcm_device *dev)
{
	struct lcm_post *post, *next;
	LIST_HEAD(closing);

	mutex_lock(&lcm_registry);
	list_for_each_entry_safe(post, next, &dev->posts, device_node)
		lcm_post_withdraw(post, &closing);
	mutex_unlock(&lcm_registry);
	lcm_posts_close(&closing);
}

/* @on_request is called with a new stock id, whose context is the post. */
struct lcm_service *lcm_service_get(u64 service_id, ib_cm_handler on_request)
{
	struct lcm_service *service;

	lockdep_assert_held(&lcm_registry);
	hash_for_each_possible(lcm_services, service, node, service_id) {
		if (service->service_id == service_id) {
			service->users++;
			return service;
		}
	}
	service = kzalloc(sizeof(*service), GFP_KERNEL_ACCOUNT);
	if (!service)
		return NULL;
	service->service_id = service_id;
	service->on_request = on_request;
	service->users = 1;
	INIT_LIST_HEAD(&service->listeners);
	INIT_LIST_HEAD(&service->posts);
	hash_add(lcm_services, &service->node, service_id);
	return service;
}

void lcm_service_put(struct lcm_service *service)
{
	struct lcm_post *post, *next;
	LIST_HEAD(closing);

	mutex_lock(&lcm_registry);
	if (!--service->users) {
		hash_del(&service->node);
		list_for_each_entry_safe(post, next, &service->posts, service_node)
			lcm_post_withdraw(post, &closing);
		kfree(service);
	}
	mutex_unlock(&lcm_registry);
	lcm_posts_close(&closing);
}

int lcm_service_join(struct lcm_service *service, struct lcm_id *id,
		     const struct loom_cm_listen *listen)
{
	unsigned int sharers = 0;
	struct lcm_device *dev;
	struct lcm_id *other;
	int ret;

	lockdep_assert_held(&lcm_registry);
	list_for_each_entry(other, &service->listeners, node) {
		if (lcm_compares_clash(&other->listen, listen))
			return -EADDRINUSE;
		sharers++;
	}
	if (sharers >= LCM_MAX_SHARERS)
		return -ENOSPC;
	list_for_each_entry(dev, &lcm_devices, node) {
		ret = lcm_post_open(service, dev);
		if (ret)
			return ret;
	}
	id->listen = *listen;
	id->service = service;
	id->state = LOOM_CM_LISTEN;
	list_add_tail(&id->node, &service->listeners);
	return 0;
}

/* Frees the listener's compare for others at once; its posts go with its teardown. */
void lcm_service_leave(struct lcm_id *id)
{
	mutex_lock(&lcm_registry);
	list_del_init(&id->node);
	mutex_unlock(&lcm_registry);
}
