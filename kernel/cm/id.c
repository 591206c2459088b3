// SPDX-License-Identifier: GPL-2.0
/* An id, and the gate that keeps callbacks and destroy_id apart. */
#include <linux/memcontrol.h>
#include <linux/sched/mm.h>
#include <net/net_namespace.h>

#include "id.h"

static void lcm_id_free(struct kref *ref)
{
	struct lcm_id *id = container_of(ref, struct lcm_id, ref);

	mem_cgroup_put(id->memcg);
	put_net(id->net);
	mutex_destroy(&id->lock);
	kfree(id);
}

void lcm_id_put(struct lcm_id *id)
{
	kref_put(&id->ref, lcm_id_free);
}

/* Takes the id's lock if the id is in one of @states. */
int lcm_id_lock_in(struct lcm_id *id, unsigned int states)
{
	int ret;

	mutex_lock(&id->lock);
	if (states & BIT(id->state))
		return 0;
	ret = id->removed ? -ENODEV : -EINVAL;
	mutex_unlock(&id->lock);
	return ret;
}

void lcm_id_status(struct lcm_id *id, struct loom_cm_status *status)
{
	lockdep_assert_held(&id->lock);
	status->node_guid = id->dev ? id->pub.device->node_guid : 0;
	status->port = id->dev ? id->port : 0;
	status->state = id->state;
}

void lcm_query_id(struct loom_cm_id *pub, struct loom_cm_status *status)
{
	struct lcm_id *id = to_lcm(pub);

	mutex_lock(&id->lock);
	lcm_id_status(id, status);
	mutex_unlock(&id->lock);
}

void lcm_gate_enter(struct lcm_id *id)
{
	down(&id->gate);
	WRITE_ONCE(id->caller, current);
}

void lcm_gate_leave(struct lcm_id *id)
{
	WRITE_ONCE(id->caller, NULL);
	up(&id->gate);
}

/* The caller is inside the gate and has a reference, as the callback may destroy the id. */
void lcm_deliver(struct lcm_id *id, const struct loom_cm_event *event)
{
	struct mem_cgroup *old;

	if (id->dead)
		return;
	old = set_active_memcg(id->memcg);
	id->pub.callback(&id->pub, event);
	set_active_memcg(old);
}

struct loom_cm_id *lcm_create_id(struct net *net, loom_cm_callback callback, void *context)
{
	struct lcm_id *id;

	if (!net || !callback)
		return ERR_PTR(-EINVAL);
	id = kzalloc(sizeof(*id), GFP_KERNEL_ACCOUNT);
	if (!id)
		return ERR_PTR(-ENOMEM);
	id->pub.callback = callback;
	id->pub.context = context;
	id->net = get_net(net);
	id->memcg = get_mem_cgroup_from_mm(current->mm);
	kref_init(&id->ref);
	sema_init(&id->gate, 1);
	INIT_LIST_HEAD(&id->node);
	mutex_init(&id->lock);
	return &id->pub;
}
