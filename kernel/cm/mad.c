// SPDX-License-Identifier: GPL-2.0
/*
 * The CM messages that we send ourselves, through an agent that is registered
 * for no class. Answers go to ib_cm like all other CM messages. The caller of
 * each function that takes an id holds its lock.
 */
#include <rdma/ib_mad.h>
#include <rdma/ibta_vol1_c12.h>

#include "device.h"
#include "id.h"
#include "mad.h"

#define LCM_CLASS_VERSION 2

enum { LCM_MRA_FOR_REQ, LCM_MRA_FOR_REP, LCM_MRA_FOR_LAP };

static atomic_t lcm_last_tid;

u32 lcm_mad_errno(enum ib_wc_status status)
{
	return status == IB_WC_RESP_TIMEOUT_ERR ? ETIMEDOUT : EIO;
}

void lcm_mad_free(struct ib_mad_send_buf *msg)
{
	rdma_destroy_ah(msg->ah, RDMA_DESTROY_AH_SLEEPABLE);
	ib_free_send_mad(msg);
}

/* The MAD layer is done with a request of our own: a LAP, or the copy of a DREQ. */
static void lcm_request_ended(struct lcm_id *id, struct ib_mad_send_buf *msg,
			      enum ib_wc_status status)
{
	struct loom_cm_event event = { .error = lcm_mad_errno(status) };
	lcm_request_failed failed = msg->context[1];
	bool report = false;
	bool cancelled;

	/* The callback of whatever cancelled it may still run. The port's MADs must not wait. */
	mutex_lock(&id->lock);
	cancelled = id->request != msg;
	mutex_unlock(&id->lock);
	if (cancelled)
		return;

	lcm_gate_enter(id);
	mutex_lock(&id->lock);
	if (id->request == msg) {
		id->request = NULL;
		report = failed && failed(id, &event);
	}
	mutex_unlock(&id->lock);
	if (report)
		lcm_deliver(id, &event);
	lcm_gate_leave(id);
}

static void lcm_mad_sent(struct ib_mad_agent *agent, struct ib_mad_send_wc *wc)
{
	struct ib_mad_send_buf *msg = wc->send_buf;
	struct lcm_id *id = msg->context[0];

	if (id) {
		lcm_request_ended(id, msg, wc->status);
		lcm_id_put(id);
	}
	lcm_mad_free(msg);
}

/* Nothing should come, but older kernels time messages only for an agent that receives. */
static void lcm_mad_received(struct ib_mad_agent *agent, struct ib_mad_send_buf *msg,
			     struct ib_mad_recv_wc *wc)
{
	ib_free_recv_mad(wc);
}

struct ib_mad_agent *lcm_agent_register(struct ib_device *device, u32 port)
{
	return ib_register_mad_agent(device, port, IB_QPT_GSI, NULL, 0, lcm_mad_sent,
				     lcm_mad_received, NULL, 0);
}

/* Frees the message, at once if it fails. */
int lcm_mad_post(struct ib_mad_send_buf *msg)
{
	int ret = ib_post_send_mad(msg, NULL);

	if (ret)
		lcm_mad_free(msg);
	return ret;
}

static unsigned int lcm_time_to_ms(u8 time)
{
	return DIV_ROUND_UP_ULL(4096ULL << time, NSEC_PER_MSEC);
}

/* Likewise, and repeats it until it is cancelled or the connection's retries are spent. */
int lcm_mad_post_request(struct lcm_id *id, struct ib_mad_send_buf *msg, u8 timeout,
			 lcm_request_failed failed)
{
	__be64 tid = ((struct ib_mad_hdr *)msg->mad)->tid;
	int ret;

	msg->timeout_ms = lcm_time_to_ms(timeout) + lcm_time_to_ms(id->route.timeout);
	msg->retries = id->cm_retries;
	msg->context[0] = id;
	msg->context[1] = failed;
	kref_get(&id->ref);
	ret = lcm_mad_post(msg);
	if (ret) {
		lcm_id_put(id);
		return ret;
	}
	id->request = msg;
	id->own_tid = tid;
	return 0;
}

void lcm_mad_cancel_request(struct lcm_id *id)
{
	lockdep_assert_held(&id->lock);
	if (id->request)
		ib_cancel_mad(id->request);
	id->request = NULL;
}

/*
 * Each of these messages starts with the two communication IDs and ends with
 * @room bytes of private data.
 */
static struct ib_mad_send_buf *lcm_mad_alloc(struct lcm_id *id, __be16 attribute, size_t room,
					     const void *data, size_t len)
{
	struct ib_mad_agent *agent = id->dev->agents[id->port];
	struct ib_mad_send_buf *msg;
	struct ib_mad *mad;
	struct ib_ah *ah;

	lockdep_assert_held(&id->lock);
	if (!lcm_has_route(&id->route))
		return ERR_PTR(-EINVAL);
	ah = rdma_create_ah(agent->qp->pd, &id->route.ah, RDMA_CREATE_AH_SLEEPABLE);
	if (IS_ERR(ah))
		return ERR_CAST(ah);
	msg = ib_create_send_mad(agent, id->stock->remote_cm_qpn, id->route.pkey_index, 0,
				 IB_MGMT_MAD_HDR, IB_MGMT_MAD_DATA, GFP_KERNEL_ACCOUNT,
				 IB_MGMT_BASE_VERSION);
	if (IS_ERR(msg)) {
		rdma_destroy_ah(ah, RDMA_DESTROY_AH_SLEEPABLE);
		return msg;
	}
	msg->ah = ah;

	mad = msg->mad;
	mad->mad_hdr = (struct ib_mad_hdr){
		.base_version = IB_MGMT_BASE_VERSION,
		.mgmt_class = IB_MGMT_CLASS_CM,
		.class_version = LCM_CLASS_VERSION,
		.method = IB_MGMT_METHOD_SEND,
		.tid = id->peer_tid,
		.attr_id = attribute,
	};
	if (attribute == CM_LAP_ATTR_ID || attribute == CM_DREQ_ATTR_ID)
		mad->mad_hdr.tid = cpu_to_be64((u64)agent->hi_tid << 32 |
					       (u32)atomic_inc_return(&lcm_last_tid));
	IBA_SET(CM_MRA_LOCAL_COMM_ID, msg->mad, be32_to_cpu(id->stock->local_id));
	IBA_SET(CM_MRA_REMOTE_COMM_ID, msg->mad, be32_to_cpu(id->stock->remote_id));
	if (len)
		memcpy(mad->data + sizeof(mad->data) - room, data, len);
	return msg;
}

struct ib_mad_send_buf *lcm_mad_mra(struct lcm_id *id, const struct loom_cm_mra *mra,
				    const void *data, size_t len)
{
	struct ib_mad_send_buf *msg;
	u8 subject = LCM_MRA_FOR_LAP;

	if (id->state == LOOM_CM_REQ_RCVD)
		subject = LCM_MRA_FOR_REQ;
	else if (id->state == LOOM_CM_REP_RCVD)
		subject = LCM_MRA_FOR_REP;

	msg = lcm_mad_alloc(id, CM_MRA_ATTR_ID, LOOM_CM_MRA_DATA, data, len);
	if (IS_ERR(msg))
		return msg;
	IBA_SET(CM_MRA_MESSAGE_MRAED, msg->mad, subject);
	IBA_SET(CM_MRA_SERVICE_TIMEOUT, msg->mad, mra->service_timeout);
	return msg;
}

struct ib_mad_send_buf *lcm_mad_lap(struct lcm_id *id, const struct loom_cm_lap *lap,
				    u8 ack_timeout, const void *data, size_t len)
{
	const struct loom_cm_path *path = &lap->path;
	struct ib_mad_send_buf *msg;
	struct cm_lap_msg *out;

	msg = lcm_mad_alloc(id, CM_LAP_ATTR_ID, LOOM_CM_LAP_DATA, data, len);
	if (IS_ERR(msg))
		return msg;
	out = msg->mad;
	IBA_SET(CM_LAP_REMOTE_QPN_EECN, out, id->qp.dest_qp_num);
	IBA_SET(CM_LAP_REMOTE_CM_RESPONSE_TIMEOUT, out, lap->cm_response_timeout);
	IBA_SET(CM_LAP_ALTERNATE_LOCAL_PORT_LID, out, path->slid);
	IBA_SET(CM_LAP_ALTERNATE_REMOTE_PORT_LID, out, path->dlid);
	memcpy(IBA_GET_MEM_PTR(CM_LAP_ALTERNATE_LOCAL_PORT_GID, out), path->sgid,
	       sizeof(path->sgid));
	memcpy(IBA_GET_MEM_PTR(CM_LAP_ALTERNATE_REMOTE_PORT_GID, out), path->dgid,
	       sizeof(path->dgid));
	IBA_SET(CM_LAP_ALTERNATE_FLOW_LABEL, out, path->flow_label);
	IBA_SET(CM_LAP_ALTERNATE_TRAFFIC_CLASS, out, path->traffic_class);
	IBA_SET(CM_LAP_ALTERNATE_HOP_LIMIT, out, path->hop_limit);
	IBA_SET(CM_LAP_ALTERNATE_PACKET_RATE, out, path->rate);
	IBA_SET(CM_LAP_ALTERNATE_SL, out, path->sl);
	IBA_SET(CM_LAP_ALTERNATE_SUBNET_LOCAL, out, path->hop_limit <= 1);
	IBA_SET(CM_LAP_ALTERNATE_LOCAL_ACK_TIMEOUT, out, ack_timeout);
	return msg;
}

struct ib_mad_send_buf *lcm_mad_apr(struct lcm_id *id, const struct loom_cm_apr *apr,
				    const void *data, size_t len)
{
	struct ib_mad_send_buf *msg;

	msg = lcm_mad_alloc(id, CM_APR_ATTR_ID, LOOM_CM_APR_DATA, data, len);
	if (IS_ERR(msg))
		return msg;
	IBA_SET(CM_APR_AR_STATUS, msg->mad, apr->status);
	IBA_SET(CM_APR_ADDITIONAL_INFORMATION_LENGTH, msg->mad, apr->info_len);
	memcpy(IBA_GET_MEM_PTR(CM_APR_ADDITIONAL_INFORMATION, msg->mad), apr->info, apr->info_len);
	return msg;
}

struct ib_mad_send_buf *lcm_mad_dreq(struct lcm_id *id, const void *data, size_t len)
{
	struct ib_mad_send_buf *msg;

	msg = lcm_mad_alloc(id, CM_DREQ_ATTR_ID, LOOM_CM_DREQ_DATA, data, len);
	if (!IS_ERR(msg))
		IBA_SET(CM_DREQ_REMOTE_QPN_EECN, msg->mad, id->qp.dest_qp_num);
	return msg;
}

struct ib_mad_send_buf *lcm_mad_drep(struct lcm_id *id, const void *data, size_t len)
{
	return lcm_mad_alloc(id, CM_DREP_ATTR_ID, LOOM_CM_DREP_DATA, data, len);
}
