// SPDX-License-Identifier: GPL-2.0
/* Listening: each request is refused, or becomes a new id. */
#include <linux/sched/mm.h>

#include "device.h"
#include "event.h"
#include "id.h"
#include "listen.h"
#include "path.h"
#include "service.h"
#include "stock.h"
#include "teardown.h"

/* Returns the reason to reject a REQ that ib_cm lets through but we cannot serve, or 0. */
static int lcm_req_flaw(struct lcm_device *dev, const struct ib_cm_req_event_param *req)
{
	if (req->qp_type != IB_QPT_RC && req->qp_type != IB_QPT_UC)
		return IB_CM_REJ_INVALID_TRANSPORT_TYPE;
	if (req->primary_path->mtu < IB_MTU_256 || req->primary_path->mtu > IB_MTU_4096)
		return IB_CM_REJ_INVALID_MTU;
	/* ib_cm accepts the GID of any local device, but a QP lives on one. */
	if (!sa_path_is_roce(req->primary_path) &&
	    !lcm_device_has_gid(dev, &req->primary_path->sgid))
		return IB_CM_REJ_INVALID_GID;
	if (req->alternate_path && !lcm_device_has_gid(dev, &req->alternate_path->sgid))
		return IB_CM_REJ_INVALID_ALT_GID;
	return 0;
}

/* An error from a handler makes ib_cm destroy the request's stock id. */
static int lcm_refuse(struct ib_cm_id *stock, const struct ib_cm_event *in, int reason)
{
	struct ib_cm_sidr_rep_param unsupported = { .status = IB_SIDR_UNSUPPORTED };

	if (in->event == IB_CM_SIDR_REQ_RECEIVED)
		ib_send_cm_sidr_rep(stock, &unsupported);
	else
		ib_send_cm_rej(stock, reason, NULL, 0, NULL, 0);
	return -ECONNREFUSED;
}

/* Makes the request's id and hands it to the consumer. Inside the listener's gate. */
static int lcm_spawn(struct lcm_id *listener, struct lcm_device *dev, struct ib_cm_id *stock,
		     const struct ib_cm_event *in)
{
	struct mem_cgroup *old = set_active_memcg(listener->memcg);
	struct loom_cm_event event = {};
	struct loom_cm_id *pub;
	struct lcm_id *id;
	int ret;

	pub = lcm_create_id(listener->net, listener->pub.callback, listener->pub.context);
	set_active_memcg(old);
	if (IS_ERR(pub))
		return PTR_ERR(pub);
	id = to_lcm(pub);
	kref_get(&id->ref);

	lcm_gate_enter(id);
	mutex_lock(&id->lock);
	mutex_lock(&lcm_registry);
	ret = lcm_device_bind(dev, id);
	mutex_unlock(&lcm_registry);
	if (!ret) {
		lcm_stock_tie(id, stock);
		stock->cm_handler = lcm_stock_event;
		stock->context = NULL;
		lcm_event_take(id, in, &event);
	}
	mutex_unlock(&id->lock);

	if (ret) {
		lcm_destroy_id(pub);
	} else {
		pub->listener = &listener->pub;
		lcm_deliver(id, &event);
		pub->listener = NULL;
	}
	lcm_gate_leave(id);
	lcm_id_put(id);
	return ret;
}

/* ib_cm holds the stock listener meanwhile, which keeps the post. */
static int lcm_post_request(struct ib_cm_id *stock, const struct ib_cm_event *in)
{
	struct lcm_post *post = stock->context;
	struct lcm_id *listener;
	int ret;

	/* ib_cm drops a REQ on this error, and the peer's next try may fare better. */
	if (lcm_teardown_is_behind())
		return -ENOMEM;
	if (in->event == IB_CM_REQ_RECEIVED) {
		int reason = lcm_req_flaw(post->dev, &in->param.req_rcvd);

		if (reason)
			return lcm_refuse(stock, in, reason);
	}
	listener = lcm_post_match(post, in);
	if (!listener)
		return lcm_refuse(stock, in, IB_CM_REJ_INVALID_SERVICE_ID);

	lcm_gate_enter(listener);
	if (listener->dead)
		ret = lcm_refuse(stock, in, IB_CM_REJ_INVALID_SERVICE_ID);
	else
		ret = lcm_spawn(listener, post->dev, stock, in);
	lcm_gate_leave(listener);
	lcm_id_put(listener);
	return ret;
}

static bool lcm_listen_valid(const struct loom_cm_listen *listen)
{
	/* ib_cm hands out the IDs with this prefix itself, a different one on each device. */
	if ((cpu_to_be64(listen->service_id) & IB_SERVICE_ID_AGN_MASK) == IB_CM_ASSIGN_SERVICE_ID)
		return false;
	return lcm_is_zero(listen->reserved) && listen->compare_len <= LOOM_CM_MAX_COMPARE &&
	       listen->compare_offset + listen->compare_len <= LOOM_CM_SIDR_REQ_DATA &&
	       (listen->compare_len || !listen->compare_offset);
}

int lcm_listen(struct loom_cm_id *pub, const struct loom_cm_listen *listen)
{
	struct lcm_id *id = to_lcm(pub);
	struct lcm_service *service;
	int ret;

	if (!lcm_listen_valid(listen))
		return -EINVAL;
	ret = lcm_id_lock_in(id, LCM_IN(IDLE));
	if (ret)
		return ret;
	mutex_lock(&lcm_registry);
	service = lcm_service_get(listen->service_id, lcm_post_request);
	ret = service ? lcm_service_join(service, id, listen) : -ENOMEM;
	mutex_unlock(&lcm_registry);
	mutex_unlock(&id->lock);

	if (ret && service)
		lcm_service_put(service);
	return ret;
}
