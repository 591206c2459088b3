// SPDX-License-Identifier: GPL-2.0
/* Sends a query's MADs, and sorts incoming ones to their query by transaction ID. */
#include <linux/random.h>
#include <linux/xarray.h>

#include "sa_query.h"

/* The open exchanges by the low half of their transaction ID; sa_lock. */
static DEFINE_XARRAY_ALLOC1(exchanges);

static struct sa_exchange *find_exchange(struct ib_mad_agent *agent, const struct ib_mad_hdr *hdr)
{
	struct sa_exchange *exchange = xa_load(&exchanges, lower_32_bits(be64_to_cpu(hdr->tid)));

	lockdep_assert_held(&sa_lock);
	return exchange && exchange->port->agent == agent ? exchange : NULL;
}

static void free_mad(struct ib_mad_send_buf *buf)
{
	/* The buffer pins the agent, and so the device that the path belongs to. */
	sa_path_put(buf->context[0]);
	ib_free_send_mad(buf);
}

/* A MAD that could not be sent is as good as lost, and the query's timer covers that. */
static void send_done(struct ib_mad_agent *agent, struct ib_mad_send_wc *wc)
{
	struct sa_exchange *exchange;

	mutex_lock(&sa_lock);
	exchange = find_exchange(agent, wc->send_buf->mad);
	if (exchange && exchange->request == wc->send_buf)
		exchange->request = NULL;
	mutex_unlock(&sa_lock);
	free_mad(wc->send_buf);
}

static void received(struct ib_mad_agent *agent, struct ib_mad_send_buf *request,
		     struct ib_mad_recv_wc *wc)
{
	struct sa_exchange *exchange;
	bool queued;

	mutex_lock(&sa_lock);
	exchange = find_exchange(agent, &wc->recv_buf.mad->mad_hdr);
	queued = exchange && kfifo_put(&exchange->inbox, wc);
	if (queued)
		mod_delayed_work(sa_wq, exchange->work, 0);
	mutex_unlock(&sa_lock);

	if (!queued)
		ib_free_recv_mad(wc);
}

/* With RMPP version 0 the MAD layer hands us each segment as it comes. */
struct ib_mad_agent *sa_register_agent(struct ib_device *device, u32 port_num)
{
	return ib_register_mad_agent(device, port_num, IB_QPT_GSI, NULL, 0, send_done, received,
				     NULL, 0);
}

int sa_exchange_open(struct sa_exchange *exchange)
{
	/* Whoever has not seen the request must not be able to guess its ID. */
	u32 next_tid = get_random_u32();
	int err;

	/* The MAD layer's workers wait for this lock, and storage clients for them. */
	mutex_lock(&sa_lock);
	err = xa_alloc_cyclic(&exchanges, &exchange->tid, exchange, xa_limit_32b, &next_tid,
			      GFP_NOIO);
	mutex_unlock(&sa_lock);
	return min(err, 0);
}

static void withdraw_request(struct sa_exchange *exchange)
{
	/* The lock keeps send_done() from freeing the request under us. */
	lockdep_assert_held(&sa_lock);
	if (exchange->request)
		ib_cancel_mad(exchange->request);
	exchange->request = NULL;
}

/* Harmless on an exchange that is not open. */
void sa_exchange_close(struct sa_exchange *exchange)
{
	struct ib_mad_recv_wc *wc;

	mutex_lock(&sa_lock);
	withdraw_request(exchange);
	if (exchange->tid)
		xa_erase(&exchanges, exchange->tid);
	exchange->tid = 0;
	mutex_unlock(&sa_lock);

	/* No handler can find the exchange now, so the inbox stays empty. */
	while (kfifo_get(&exchange->inbox, &wc))
		ib_free_recv_mad(wc);
}

static struct ib_mad_send_buf *create_mad(struct sa_exchange *exchange)
{
	struct ib_mad_agent *agent = exchange->port->agent;
	struct sa_path *path = exchange->path;
	struct ib_mad_send_buf *buf;
	struct ib_mad_hdr *hdr;

	buf = ib_create_send_mad(agent, 1, path->pkey_index, 0, IB_MGMT_SA_HDR, IB_MGMT_SA_DATA,
				 GFP_KERNEL_ACCOUNT, IB_MGMT_BASE_VERSION);
	if (IS_ERR(buf))
		return buf;

	kref_get(&path->ref);
	buf->context[0] = path;
	buf->ah = path->ah;

	hdr = buf->mad;
	hdr->base_version = IB_MGMT_BASE_VERSION;
	hdr->mgmt_class = IB_MGMT_CLASS_SUBN_ADM;
	hdr->class_version = IB_SA_CLASS_VERSION;
	hdr->method = IB_SA_METHOD_GET_TABLE;
	hdr->tid = cpu_to_be64((u64)agent->hi_tid << 32 | exchange->tid);
	hdr->attr_id = cpu_to_be16(IB_SA_ATTR_SERVICE_REC);
	return buf;
}

/* The MAD layer passes on a reply without RMPP only while its request has time left. */
int sa_send_request(struct sa_exchange *exchange, const struct loom_sa_service_rec *match,
		    ib_sa_comp_mask comp_mask, unsigned int timeout_ms)
{
	struct ib_mad_send_buf *buf = create_mad(exchange);
	struct ib_sa_mad *mad;
	int err;

	if (IS_ERR(buf))
		return PTR_ERR(buf);
	mad = buf->mad;
	mad->sa_hdr.comp_mask = comp_mask;
	loom_sa_pack_service(match, mad->data);
	buf->timeout_ms = timeout_ms;

	mutex_lock(&sa_lock);
	withdraw_request(exchange);
	err = ib_post_send_mad(buf, NULL);
	if (!err)
		exchange->request = buf;
	mutex_unlock(&sa_lock);

	if (!err)
		return 0;
	free_mad(buf);
	return err == -ENOMEM ? err : -EIO;
}

static void send_control(struct sa_exchange *exchange, u8 type, u8 status, u32 segment,
			 u32 window_end)
{
	struct ib_mad_send_buf *buf = create_mad(exchange);
	struct ib_rmpp_hdr *rmpp;

	if (IS_ERR(buf))
		return;
	rmpp = &((struct ib_sa_mad *)buf->mad)->rmpp_hdr;
	rmpp->rmpp_version = IB_MGMT_RMPP_VERSION;
	rmpp->rmpp_type = type;
	rmpp->rmpp_status = status;
	rmpp->seg_num = cpu_to_be32(segment);
	rmpp->paylen_newwin = cpu_to_be32(window_end);
	ib_set_rmpp_resptime(rmpp, IB_MGMT_RMPP_NO_RESPTIME);
	ib_set_rmpp_flags(rmpp, IB_MGMT_RMPP_FLAG_ACTIVE);

	if (ib_post_send_mad(buf, NULL))
		free_mad(buf);
}

void sa_send_ack(struct sa_exchange *exchange, u32 segment, u32 window_end)
{
	send_control(exchange, IB_MGMT_RMPP_TYPE_ACK, 0, segment, window_end);
}

/* Tells the SA to send no more of its reply. */
void sa_send_abort(struct sa_exchange *exchange, int error)
{
	if (error == -EMSGSIZE || error == -ENOMEM)
		send_control(exchange, IB_MGMT_RMPP_TYPE_STOP, IB_MGMT_RMPP_STATUS_RESX, 0, 0);
	else if (error == -ETIMEDOUT)
		send_control(exchange, IB_MGMT_RMPP_TYPE_ABORT, IB_MGMT_RMPP_STATUS_T2L, 0, 0);
	else
		send_control(exchange, IB_MGMT_RMPP_TYPE_ABORT, IB_MGMT_RMPP_STATUS_UNSPEC, 0, 0);
}
