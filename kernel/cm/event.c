// SPDX-License-Identifier: GPL-2.0
/* Turns ib_cm's events into ours, and moves the id's state with them. */
#include <rdma/ib_mad.h>
#include <rdma/ibta_vol1_c12.h>

#include "altpath.h"
#include "event.h"
#include "id.h"
#include "mad.h"
#include "qp_attr.h"
#include "stock.h"

#define LCM_STAYS 0xff

/* For each stock event: ours, the state after it, and its private data's size. */
static const struct {
	u8 type, next, data_len;
} lcm_events[] = {
#define MESSAGE(name, next) \
	[IB_CM_##name##_RECEIVED] = { LOOM_CM_##name##_RECEIVED, next, LOOM_CM_##name##_DATA }
#define NEWS(name, next) \
	[IB_CM_##name] = { LOOM_CM_##name, next, 0 }
	MESSAGE(REQ, LOOM_CM_REQ_RCVD),
	MESSAGE(REP, LOOM_CM_REP_RCVD),
	MESSAGE(RTU, LOOM_CM_ESTABLISHED),
	MESSAGE(REJ, LOOM_CM_CLOSED),
	MESSAGE(MRA, LCM_STAYS),
	MESSAGE(DREQ, LOOM_CM_DREQ_RCVD),
	MESSAGE(DREP, LOOM_CM_TIMEWAIT),
	MESSAGE(LAP, LCM_STAYS),
	MESSAGE(APR, LCM_STAYS),
	MESSAGE(SIDR_REQ, LOOM_CM_SIDR_REQ_RCVD),
	MESSAGE(SIDR_REP, LOOM_CM_CLOSED),
	NEWS(REQ_ERROR, LOOM_CM_CLOSED),
	NEWS(REP_ERROR, LOOM_CM_CLOSED),
	NEWS(DREQ_ERROR, LOOM_CM_TIMEWAIT),
	NEWS(LAP_ERROR, LCM_STAYS),
	NEWS(SIDR_REQ_ERROR, LOOM_CM_CLOSED),
	NEWS(USER_ESTABLISHED, LOOM_CM_ESTABLISHED),
	NEWS(TIMEWAIT_EXIT, LOOM_CM_CLOSED),
};

/*
 * An event omits the transaction ID and a few fields that our answers need. Its
 * private data points into the received MAD, and ends where that does.
 */
static const void *lcm_mad_of(const struct ib_cm_event *in)
{
	return in->private_data + lcm_events[in->event].data_len - sizeof(struct ib_mad);
}

static __be64 lcm_tid_of(const struct ib_cm_event *in)
{
	return ((const struct ib_mad_hdr *)lcm_mad_of(in))->tid;
}

/* The peer chose @len. */
static u8 lcm_copy_info(u8 *to, const void *from, u8 len)
{
	len = min_t(u8, len, LOOM_CM_MAX_INFO);
	memcpy(to, from, len);
	return len;
}

static void lcm_take_req(struct lcm_id *id, const struct ib_cm_event *in, struct loom_cm_req *req)
{
	const struct ib_cm_req_event_param *from = &in->param.req_rcvd;

	req->service_id = be64_to_cpu(id->stock->service_id);
	req->node_guid = from->remote_ca_guid;
	loom_cm_path_from_sa(&req->primary, from->primary_path);
	if (from->alternate_path)
		loom_cm_path_from_sa(&req->alternate, from->alternate_path);
	req->qp_num = from->remote_qpn;
	req->starting_psn = from->starting_psn;
	req->qp_type = from->qp_type;
	req->responder_resources = from->responder_resources;
	req->initiator_depth = from->initiator_depth;
	req->flow_control = from->flow_control;
	req->remote_cm_response_timeout = from->remote_cm_response_timeout;
	req->local_cm_response_timeout = from->local_cm_response_timeout;
	req->max_cm_retries = IBA_GET(CM_REQ_MAX_CM_RETRIES, lcm_mad_of(in));
	req->retry_count = from->retry_count;
	req->rnr_retry_count = from->rnr_retry_count;
	req->srq = from->srq;

	id->port = from->port;
	id->pkey = req->primary.pkey;
	id->cm_timeout = req->remote_cm_response_timeout;
	id->cm_retries = req->max_cm_retries;
	id->peer_tid = lcm_tid_of(in);
	lcm_qp_attr_requested(id, req);
}

static void lcm_take_rep(struct lcm_id *id, const struct ib_cm_event *in, struct loom_cm_rep *rep)
{
	const struct ib_cm_rep_event_param *from = &in->param.rep_rcvd;

	rep->qp_num = from->remote_qpn;
	rep->starting_psn = from->starting_psn;
	rep->responder_resources = from->responder_resources;
	rep->initiator_depth = from->initiator_depth;
	rep->failover = from->failover_accepted;
	rep->flow_control = from->flow_control;
	rep->rnr_retry_count = from->rnr_retry_count;
	rep->srq = from->srq;

	id->peer_tid = lcm_tid_of(in);
	lcm_qp_attr_learn(id);
	if (rep->failover != LOOM_CM_FAILOVER_ACCEPTED)
		id->alternate = (struct lcm_route){};
}

static void lcm_take_sidr_rep(const struct ib_cm_sidr_rep_event_param *from,
			      struct loom_cm_sidr_rep *rep)
{
	rep->qp_num = from->qpn;
	rep->qkey = from->qkey;
	rep->status = from->status;
	/* ib_cm sends the information without its length. */
	rep->info_len = lcm_copy_info(rep->info, from->info, LOOM_CM_MAX_INFO);
}

/* Fills the zeroed @event. Returns whether the consumer is to hear of it. */
bool lcm_event_take(struct lcm_id *id, const struct ib_cm_event *in, struct loom_cm_event *event)
{
	u8 next = lcm_events[in->event].next;

	switch (in->event) {
	case IB_CM_REQ_RECEIVED:
		lcm_take_req(id, in, &event->req);
		break;
	case IB_CM_REP_RECEIVED:
		lcm_take_rep(id, in, &event->rep);
		break;
	case IB_CM_REJ_RECEIVED:
		event->rej.reason = in->param.rej_rcvd.reason;
		event->rej.info_len = lcm_copy_info(event->rej.info, in->param.rej_rcvd.ari,
						    in->param.rej_rcvd.ari_length);
		if (READ_ONCE(id->stock->state) == IB_CM_TIMEWAIT)
			next = LOOM_CM_TIMEWAIT;
		break;
	case IB_CM_MRA_RECEIVED:
		event->mra.service_timeout = in->param.mra_rcvd.service_timeout;
		break;
	case IB_CM_DREQ_RECEIVED:
		id->peer_tid = lcm_tid_of(in);
		break;
	case IB_CM_LAP_RECEIVED:
		loom_cm_path_from_sa(&event->lap.path, in->param.lap_rcvd.alternate_path);
		event->lap.cm_response_timeout =
			IBA_GET(CM_LAP_REMOTE_CM_RESPONSE_TIMEOUT, lcm_mad_of(in));
		if (!lcm_lap_received(id, &event->lap, lcm_tid_of(in)))
			return false;
		break;
	case IB_CM_APR_RECEIVED:
		event->apr.status = in->param.apr_rcvd.ap_status;
		event->apr.info_len = lcm_copy_info(event->apr.info, in->param.apr_rcvd.apr_info,
						    in->param.apr_rcvd.info_len);
		if (!lcm_apr_received(id, &event->apr, lcm_tid_of(in)))
			return false;
		break;
	case IB_CM_SIDR_REQ_RECEIVED:
		event->sidr_req.service_id = be64_to_cpu(in->param.sidr_req_rcvd.service_id);
		event->sidr_req.path.pkey = in->param.sidr_req_rcvd.pkey;
		id->port = in->param.sidr_req_rcvd.port;
		break;
	case IB_CM_SIDR_REP_RECEIVED:
		lcm_take_sidr_rep(&in->param.sidr_rep_rcvd, &event->sidr_rep);
		break;
	case IB_CM_USER_ESTABLISHED:
		/* The REP is cancelled, and need no longer pass for a LAP. */
		id->establishing = false;
		break;
	case IB_CM_REQ_ERROR:
	case IB_CM_REP_ERROR:
	case IB_CM_DREQ_ERROR:
	case IB_CM_SIDR_REQ_ERROR:
		event->error = lcm_mad_errno(in->param.send_status);
		break;
	default:
		break;
	}

	if (next != LCM_STAYS) {
		/* Whatever we were repeating belonged to the old state. */
		lcm_mad_cancel_request(id);
		id->state = next;
	}
	event->type = lcm_events[in->event].type;
	event->data_len = lcm_events[in->event].data_len;
	if (event->data_len)
		memcpy(event->data, in->private_data, event->data_len);
	lcm_id_status(id, &event->status);
	return true;
}

static void lcm_handle(struct lcm_id *id, struct ib_cm_id *stock, const struct ib_cm_event *in)
{
	struct loom_cm_event event = {};
	bool report = false;

	mutex_lock(&id->lock);
	if (id->state != LOOM_CM_CLOSED && lcm_stock_owns_event(id, stock, in->event)) {
		report = lcm_event_take(id, in, &event);
		lcm_stock_sync_lap(id);
	}
	mutex_unlock(&id->lock);
	if (report)
		lcm_deliver(id, &event);
}

/* @stock may have been freed: see stock.c. */
int lcm_stock_event(struct ib_cm_id *stock, const struct ib_cm_event *in)
{
	static const struct ib_cm_event dreq_timeout = {
		.event = IB_CM_DREQ_ERROR,
		.param.send_status = IB_WC_RESP_TIMEOUT_ERR,
	};
	struct lcm_id *id;

	if (in->event >= ARRAY_SIZE(lcm_events))
		return 0;
	id = lcm_stock_find(stock);
	if (!id)
		return 0;
	lcm_gate_enter(id);
	/* Timeouts come by another queue, so a short time-wait can overtake its cause. */
	if (in->event == IB_CM_TIMEWAIT_EXIT)
		lcm_handle(id, stock, &dreq_timeout);
	lcm_handle(id, stock, in);
	lcm_gate_leave(id);
	lcm_id_put(id);
	return 0;
}
