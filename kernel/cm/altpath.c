// SPDX-License-Identifier: GPL-2.0
/*
 * Alternate paths: LAP, APR and migration.
 *
 * ib_cm receives LAP and APR but has no senders. So we send them, and stock.c
 * tells it which to let in.
 *
 * ib_cm is never told of a migration. It knows no path that our own LAP loaded,
 * keeps one that we refused, and miscounts GID references when it switches.
 */
#include "altpath.h"
#include "device.h"
#include "id.h"
#include "mad.h"
#include "path.h"
#include "stock.h"

static int lcm_lock_for_paths(struct lcm_id *id, unsigned int states)
{
	bool roce;

	mutex_lock(&id->lock);
	roce = id->dev && rdma_protocol_roce(id->dev->ib, id->port);
	mutex_unlock(&id->lock);
	return roce ? -EOPNOTSUPP : lcm_id_lock_in(id, states);
}

static bool lcm_stock_connected(struct lcm_id *id)
{
	return READ_ONCE(id->stock->state) == IB_CM_ESTABLISHED;
}

static bool lcm_lap_failed(struct lcm_id *id, struct loom_cm_event *event)
{
	if (id->state != LOOM_CM_LAP_SENT)
		return false;
	id->state = LOOM_CM_ESTABLISHED;
	lcm_stock_sync_lap(id);
	event->type = LOOM_CM_LAP_ERROR;
	lcm_id_status(id, &event->status);
	return true;
}

static int lcm_post_lap(struct lcm_id *id, const struct loom_cm_lap *lap,
			const void *data, size_t len)
{
	struct ib_mad_send_buf *msg;
	struct sa_path_rec rec;
	int ret;

	/* A LAP has no room for these two: both paths share them. */
	if (lap->path.pkey != id->pkey || lap->path.mtu != id->qp.path_mtu)
		return -EINVAL;
	ret = lcm_alternate_init(id, &lap->path, &rec, &id->proposed);
	if (ret)
		return ret;
	msg = lcm_mad_lap(id, lap, id->proposed.timeout, data, len);
	if (IS_ERR(msg))
		return PTR_ERR(msg);

	if (!lcm_stock_connected(id) || lcm_stock_holds_lap(id)) {
		lcm_mad_free(msg);
		return -EINVAL;
	}
	/* First, as the APR may come at once. */
	id->state = LOOM_CM_LAP_SENT;
	lcm_stock_sync_lap(id);
	ret = lcm_mad_post_request(id, msg, lap->cm_response_timeout, lcm_lap_failed);
	if (ret) {
		id->state = LOOM_CM_ESTABLISHED;
		lcm_stock_sync_lap(id);
	} else {
		id->had_lap = true;
	}
	return ret;
}

int lcm_send_lap(struct loom_cm_id *pub, const struct loom_cm_lap *lap,
		 const void *data, size_t len)
{
	struct lcm_id *id = to_lcm(pub);
	int ret;

	if (!lcm_is_zero(lap->reserved) || !lcm_path_valid(&lap->path) ||
	    lap->cm_response_timeout > LCM_MAX_TIME || !lcm_data_fits(data, len, LOOM_CM_LAP_DATA))
		return -EINVAL;
	ret = lcm_lock_for_paths(id, LCM_IN(ESTABLISHED));
	if (ret)
		return ret;
	ret = lcm_post_lap(id, lap, data, len);
	mutex_unlock(&id->lock);
	return ret;
}

/* Returns whether the consumer is to hear of the APR. */
bool lcm_apr_received(struct lcm_id *id, const struct loom_cm_apr *apr, __be64 tid)
{
	/* One that answers a LAP that timed out says nothing about this path. */
	if (id->state != LOOM_CM_LAP_SENT || tid != id->own_tid)
		return false;
	lcm_mad_cancel_request(id);
	if (apr->status == IB_CM_APR_SUCCESS)
		id->alternate = id->proposed;
	id->state = LOOM_CM_ESTABLISHED;
	return true;
}

static int lcm_post_apr(struct lcm_id *id, const struct loom_cm_apr *apr,
			const void *data, size_t len)
{
	struct ib_mad_send_buf *msg = lcm_mad_apr(id, apr, data, len);
	int ret;

	if (IS_ERR(msg))
		return PTR_ERR(msg);
	/* First, as the peer's next LAP may follow the APR at once. */
	lcm_stock_release_lap(id);
	ret = lcm_mad_post(msg);
	if (ret)
		lcm_stock_sync_lap(id);
	return ret;
}

/* Returns whether the consumer is to hear of the LAP. */
bool lcm_lap_received(struct lcm_id *id, const struct loom_cm_lap *lap, __be64 tid)
{
	struct loom_cm_apr refusal = {};
	struct sa_path_rec rec;
	int ret;

	if (id->state != LOOM_CM_ESTABLISHED) {
		/* It crossed our own LAP, or came too early or too late. The peer repeats it. */
		if (id->state != LOOM_CM_LAP_RCVD)
			lcm_stock_release_lap(id);
		return false;
	}
	id->peer_tid = tid;
	ret = lcm_alternate_init(id, &lap->path, &rec, &id->proposed);
	if (ret) {
		refusal.status = ret == -EINVAL ? IB_CM_APR_INVALID_LID : IB_CM_APR_INVALID_GID;
		if (lcm_post_apr(id, &refusal, NULL, 0))
			lcm_stock_release_lap(id);
		return false;
	}
	/* The sender has allowed for its adapter's delay already. */
	id->proposed.timeout = lap->path.packet_life_time + 1;
	id->state = LOOM_CM_LAP_RCVD;
	return true;
}

int lcm_send_apr(struct loom_cm_id *pub, const struct loom_cm_apr *apr,
		 const void *data, size_t len)
{
	struct lcm_id *id = to_lcm(pub);
	int ret;

	if (!lcm_is_zero(apr->reserved) || apr->info_len > LOOM_CM_MAX_INFO ||
	    !lcm_data_fits(data, len, LOOM_CM_APR_DATA))
		return -EINVAL;
	ret = lcm_lock_for_paths(id, LCM_IN(LAP_RCVD));
	if (ret)
		return ret;
	ret = lcm_stock_connected(id) ? lcm_post_apr(id, apr, data, len) : -EINVAL;
	if (!ret) {
		if (apr->status == IB_CM_APR_SUCCESS)
			id->alternate = id->proposed;
		id->state = LOOM_CM_ESTABLISHED;
	}
	mutex_unlock(&id->lock);
	return ret;
}

/* The peer's next LAP or its DREQ can overtake the QP's news of the migration. */
int lcm_migrate(struct loom_cm_id *pub)
{
	struct lcm_id *id = to_lcm(pub);
	int ret;

	ret = lcm_lock_for_paths(id, LCM_CONNECTED | LCM_IN(DREQ_RCVD));
	if (ret)
		return ret;
	if (lcm_has_route(&id->alternate)) {
		id->route = id->alternate;
		id->alternate = (struct lcm_route){};
		id->port = id->route.ah.port_num;
		id->migrated = true;
	} else {
		ret = -EINVAL;
	}
	mutex_unlock(&id->lock);
	return ret;
}
