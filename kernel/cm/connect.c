// SPDX-License-Identifier: GPL-2.0
/*
 * The calls that make, refuse and end connections, and service lookups.
 *
 * Our state lags the stock id's while an event is on its way. A call then passes
 * our check and fails ib_cm's, with the same -EINVAL.
 */
#include <rdma/ib_cache.h>

#include "../compat/cm.h"
#include "connect.h"
#include "device.h"
#include "event.h"
#include "id.h"
#include "mad.h"
#include "path.h"
#include "qp_attr.h"
#include "stock.h"

#define LCM_MAX_CM_RETRIES 15
#define LCM_MAX_RETRIES 7

/* Gives an idle id its device and its stock id. Always pair with lcm_open_end(). */
static int lcm_open(struct lcm_id *id, __be64 node_guid, const struct loom_cm_path *path,
		    struct lcm_source *source)
{
	struct ib_cm_id *stock;
	int ret;

	ret = lcm_source_get(id, node_guid, path, source);
	if (ret)
		return ret;
	stock = ib_create_cm_id(id->dev->ib, lcm_stock_event, NULL);
	if (IS_ERR(stock))
		return PTR_ERR(stock);
	lcm_stock_tie(id, stock);
	return 0;
}

/* A stock id is spoilt by a failed request, so the next try gets a new one. */
static void lcm_open_end(struct lcm_id *id, struct lcm_source *source, bool sent)
{
	struct lcm_device *dev;

	if (source->gid)
		rdma_put_gid_attr(source->gid);
	if (sent)
		return;
	if (id->stock)
		ib_destroy_cm_id(lcm_stock_untie(id));
	dev = lcm_device_unbind(id);
	if (dev)
		lcm_device_put(dev);
}

static bool lcm_req_valid(const struct loom_cm_req *req)
{
	if (!lcm_is_zero(req->alternate) &&
	    (!lcm_path_valid(&req->alternate) || req->alternate.pkey != req->primary.pkey ||
	     req->alternate.mtu != req->primary.mtu))
		return false;
	return lcm_is_zero(req->reserved) && lcm_path_valid(&req->primary) &&
	       (req->qp_type == IB_QPT_RC || req->qp_type == IB_QPT_UC) &&
	       req->qp_num <= LCM_MAX_24_BITS && req->starting_psn <= LCM_MAX_24_BITS &&
	       req->remote_cm_response_timeout <= LCM_MAX_TIME &&
	       req->local_cm_response_timeout <= LCM_MAX_TIME &&
	       req->max_cm_retries <= LCM_MAX_CM_RETRIES && req->retry_count <= LCM_MAX_RETRIES &&
	       req->rnr_retry_count <= LCM_MAX_RETRIES && req->flow_control <= 1 && req->srq <= 1;
}

static int lcm_post_req(struct lcm_id *id, const struct loom_cm_req *req,
			struct lcm_source *source, const void *data, size_t len)
{
	struct ib_cm_req_param param = {
		.primary_path = &source->rec,
		.ppath_sgid_attr = source->gid,
		.service_id = cpu_to_be64(req->service_id),
		.qp_num = req->qp_num,
		.qp_type = req->qp_type,
		.starting_psn = req->starting_psn,
		.private_data = data,
		.private_data_len = len,
		.responder_resources = req->responder_resources,
		.initiator_depth = req->initiator_depth,
		.remote_cm_response_timeout = req->remote_cm_response_timeout,
		.flow_control = req->flow_control,
		.local_cm_response_timeout = req->local_cm_response_timeout,
		.retry_count = req->retry_count,
		.rnr_retry_count = req->rnr_retry_count,
		.max_cm_retries = req->max_cm_retries,
		.srq = req->srq,
	};
	struct sa_path_rec alternate;
	struct lcm_route unused;
	int ret;

	if (!lcm_is_zero(req->alternate)) {
		if (sa_path_is_roce(&source->rec))
			return -EOPNOTSUPP;
		ret = lcm_alternate_init(id, &req->alternate, &alternate, &unused);
		if (ret)
			return ret;
		param.alternate_path = &alternate;
	}
	return ib_send_cm_req(id->stock, &param);
}

int lcm_send_req(struct loom_cm_id *pub, const struct loom_cm_req *req,
		 const void *data, size_t len)
{
	struct lcm_id *id = to_lcm(pub);
	struct lcm_source source;
	int ret;

	if (!lcm_req_valid(req) || !lcm_data_fits(data, len, LOOM_CM_REQ_DATA))
		return -EINVAL;
	ret = lcm_id_lock_in(id, LCM_IN(IDLE));
	if (ret)
		return ret;
	ret = lcm_open(id, req->node_guid, &req->primary, &source);
	if (!ret)
		ret = lcm_post_req(id, req, &source, data, len);
	if (!ret) {
		id->state = LOOM_CM_REQ_SENT;
		id->pkey = req->primary.pkey;
		id->cm_timeout = req->remote_cm_response_timeout;
		id->cm_retries = req->max_cm_retries;
		lcm_qp_attr_requested(id, req);
	}
	lcm_open_end(id, &source, !ret);
	mutex_unlock(&id->lock);
	return ret;
}

static bool lcm_rep_valid(const struct loom_cm_rep *rep)
{
	return lcm_is_zero(rep->reserved) && rep->qp_num <= LCM_MAX_24_BITS &&
	       rep->starting_psn <= LCM_MAX_24_BITS && rep->failover <= LOOM_CM_FAILOVER_REJECTED &&
	       rep->rnr_retry_count <= LCM_MAX_RETRIES && rep->flow_control <= 1 && rep->srq <= 1;
}

int lcm_send_rep(struct loom_cm_id *pub, const struct loom_cm_rep *rep,
		 const void *data, size_t len)
{
	struct ib_cm_rep_param param = {
		.qp_num = rep->qp_num,
		.starting_psn = rep->starting_psn,
		.private_data = data,
		.private_data_len = len,
		.responder_resources = rep->responder_resources,
		.initiator_depth = rep->initiator_depth,
		.failover_accepted = rep->failover,
		.flow_control = rep->flow_control,
		.rnr_retry_count = rep->rnr_retry_count,
		.srq = rep->srq,
	};
	struct lcm_id *id = to_lcm(pub);
	int ret;

	if (!lcm_rep_valid(rep) || !lcm_data_fits(data, len, LOOM_CM_REP_DATA))
		return -EINVAL;
	ret = lcm_id_lock_in(id, LCM_IN(REQ_RCVD));
	if (ret)
		return ret;
	ret = ib_send_cm_rep(id->stock, &param);
	if (!ret) {
		id->state = LOOM_CM_REP_SENT;
		lcm_qp_attr_replied(id, rep);
	}
	mutex_unlock(&id->lock);
	return ret;
}

int lcm_send_rtu(struct loom_cm_id *pub, const void *data, size_t len)
{
	struct lcm_id *id = to_lcm(pub);
	int ret;

	if (!lcm_data_fits(data, len, LOOM_CM_RTU_DATA))
		return -EINVAL;
	ret = lcm_id_lock_in(id, LCM_IN(REP_RCVD));
	if (ret)
		return ret;
	ret = ib_send_cm_rtu(id->stock, data, len);
	if (!ret)
		id->state = LOOM_CM_ESTABLISHED;
	mutex_unlock(&id->lock);
	return ret;
}

/*
 * ib_cm cancels the REP only when it raises the event for this. If the connection
 * ends before, the REP lives on, and destroying the id waits out all its retries.
 * But ib_cm does cancel the pending message if it takes that for a LAP.
 */
int lcm_established(struct loom_cm_id *pub)
{
	struct lcm_id *id = to_lcm(pub);
	int ret;

	ret = lcm_id_lock_in(id, LCM_IN(REP_SENT));
	if (ret)
		return ret;
	if (id->establishing) {
		ret = -EINVAL;
		goto unlock;
	}
	id->establishing = true;
	lcm_stock_sync_lap(id);
	ret = ib_cm_notify(id->stock, IB_EVENT_COMM_EST);
	if (ret) {
		id->establishing = false;
		lcm_stock_sync_lap(id);
	}
unlock:
	mutex_unlock(&id->lock);
	return ret == -EISCONN ? -EINVAL : ret;
}

/* ib_cm takes the step of a DREQ or DREP even if it then fails to send it. */
static bool lcm_stock_stepped(struct lcm_id *id, int ret, enum ib_cm_state from)
{
	return !ret || (ret != -EINVAL && READ_ONCE(id->stock->state) != from);
}

/*
 * Only answers a message. ib_cm would also reject its own REQ or REP, but goes on
 * repeating that and cannot be destroyed meanwhile; destroy_id withdraws them.
 */
int lcm_send_rej(struct loom_cm_id *pub, const struct loom_cm_rej *rej,
		 const void *data, size_t len)
{
	struct lcm_id *id = to_lcm(pub);
	int ret;

	if (!lcm_is_zero(rej->reserved) || rej->info_len > LOOM_CM_MAX_INFO ||
	    !lcm_data_fits(data, len, LOOM_CM_REJ_DATA))
		return -EINVAL;
	ret = lcm_id_lock_in(id, LCM_IN(REQ_RCVD) | LCM_IN(REP_RCVD));
	if (ret)
		return ret;
	ret = ib_send_cm_rej(id->stock, rej->reason, (void *)rej->info, rej->info_len, data, len);
	if (ret != -EINVAL)
		id->state = LOOM_CM_CLOSED;
	mutex_unlock(&id->lock);
	return ret;
}

/* Newer kernels send an MRA only when a message is repeated, so the first is ours. */
int lcm_send_mra(struct loom_cm_id *pub, const struct loom_cm_mra *mra,
		 const void *data, size_t len)
{
	struct lcm_id *id = to_lcm(pub);
	struct ib_mad_send_buf *msg;
	int ret;

	if (!lcm_is_zero(mra->reserved) || mra->service_timeout > LCM_MAX_TIME ||
	    !lcm_data_fits(data, len, LOOM_CM_MRA_DATA))
		return -EINVAL;
	ret = lcm_id_lock_in(id, LCM_IN(REQ_RCVD) | LCM_IN(REP_RCVD) | LCM_IN(LAP_RCVD));
	if (ret)
		return ret;
	msg = lcm_mad_mra(id, mra, data, len);
	ret = PTR_ERR_OR_ZERO(msg);
	if (ret)
		goto unlock;
	ret = lcm_stock_prepare_mra(id->stock, mra->service_timeout, data, len);
	if (ret)
		lcm_mad_free(msg);
	else
		ret = lcm_mad_post(msg);
unlock:
	mutex_unlock(&id->lock);
	return ret;
}

/*
 * After a migration the DREQ and the DREP go out twice: ib_cm's along the first
 * path, ours along the one in use. A peer that gets both takes one for a repeat.
 */
int lcm_send_dreq(struct loom_cm_id *pub, const void *data, size_t len)
{
	struct lcm_id *id = to_lcm(pub);
	struct ib_mad_send_buf *copy;
	int ret;

	if (!lcm_data_fits(data, len, LOOM_CM_DREQ_DATA))
		return -EINVAL;
	ret = lcm_id_lock_in(id, LCM_CONNECTED);
	if (ret)
		return ret;
	copy = id->migrated ? lcm_mad_dreq(id, data, len) : NULL;
	ret = PTR_ERR_OR_ZERO(copy);
	if (ret)
		goto unlock;

	ret = ib_send_cm_dreq(id->stock, data, len);
	if (lcm_stock_stepped(id, ret, IB_CM_ESTABLISHED)) {
		lcm_mad_cancel_request(id);
		id->state = ret ? LOOM_CM_TIMEWAIT : LOOM_CM_DREQ_SENT;
	}
	if (copy && ret)
		lcm_mad_free(copy);
	else if (copy)
		lcm_mad_post_request(id, copy, id->cm_timeout, NULL);
unlock:
	mutex_unlock(&id->lock);
	return ret;
}

int lcm_send_drep(struct loom_cm_id *pub, const void *data, size_t len)
{
	struct lcm_id *id = to_lcm(pub);
	struct ib_mad_send_buf *copy;
	int ret;

	if (!lcm_data_fits(data, len, LOOM_CM_DREP_DATA))
		return -EINVAL;
	ret = lcm_id_lock_in(id, LCM_IN(DREQ_RCVD));
	if (ret)
		return ret;
	copy = id->migrated ? lcm_mad_drep(id, data, len) : NULL;
	ret = PTR_ERR_OR_ZERO(copy);
	if (ret)
		goto unlock;

	ret = ib_send_cm_drep(id->stock, data, len);
	if (lcm_stock_stepped(id, ret, IB_CM_DREQ_RCVD))
		id->state = LOOM_CM_TIMEWAIT;
	if (copy && ret)
		lcm_mad_free(copy);
	else if (copy)
		lcm_mad_post(copy);
unlock:
	mutex_unlock(&id->lock);
	return ret;
}

int lcm_send_sidr_req(struct loom_cm_id *pub, const struct loom_cm_sidr_req *req,
		      const void *data, size_t len)
{
	struct lcm_id *id = to_lcm(pub);
	struct lcm_source source;
	struct ib_cm_sidr_req_param param = {
		.path = &source.rec,
		.service_id = cpu_to_be64(req->service_id),
		.timeout_ms = req->timeout_ms,
		.private_data = data,
		.private_data_len = len,
		.max_cm_retries = req->max_cm_retries,
	};
	int ret;

	if (!lcm_is_zero(req->reserved) || !lcm_path_valid(&req->path) || !req->timeout_ms ||
	    req->timeout_ms > LOOM_CM_MAX_SIDR_TIMEOUT_MS ||
	    req->max_cm_retries > LCM_MAX_CM_RETRIES ||
	    !lcm_data_fits(data, len, LOOM_CM_SIDR_REQ_DATA))
		return -EINVAL;
	ret = lcm_id_lock_in(id, LCM_IN(IDLE));
	if (ret)
		return ret;
	ret = lcm_open(id, req->node_guid, &req->path, &source);
	if (!ret) {
		param.sgid_attr = source.gid;
		ret = ib_send_cm_sidr_req(id->stock, &param);
	}
	if (!ret)
		id->state = LOOM_CM_SIDR_REQ_SENT;
	lcm_open_end(id, &source, !ret);
	mutex_unlock(&id->lock);
	return ret;
}

int lcm_send_sidr_rep(struct loom_cm_id *pub, const struct loom_cm_sidr_rep *rep,
		      const void *data, size_t len)
{
	struct ib_cm_sidr_rep_param param = {
		.qp_num = rep->qp_num,
		.qkey = rep->qkey,
		.status = rep->status,
		.info = rep->info,
		.info_length = rep->info_len,
		.private_data = data,
		.private_data_len = len,
	};
	struct lcm_id *id = to_lcm(pub);
	int ret;

	if (!lcm_is_zero(rep->reserved) || rep->qp_num > LCM_MAX_24_BITS ||
	    rep->info_len > LOOM_CM_MAX_INFO || !lcm_data_fits(data, len, LOOM_CM_SIDR_REP_DATA))
		return -EINVAL;
	ret = lcm_id_lock_in(id, LCM_IN(SIDR_REQ_RCVD));
	if (ret)
		return ret;
	ret = ib_send_cm_sidr_rep(id->stock, &param);
	if (!ret)
		id->state = LOOM_CM_CLOSED;
	mutex_unlock(&id->lock);
	return ret;
}
