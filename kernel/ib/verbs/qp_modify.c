// SPDX-License-Identifier: GPL-2.0
/* A queue pair's states and attributes. */
#include "../transport/flight.h"
#include "../transport/migration.h"
#include "cq.h"
#include "qp_modify.h"
#include "watch.h"

#define MAX_TIMER	31
#define MAX_RETRIES	7
/* IB_MTU_256 is 1. */
#define MTU_TO_SHIFT	7

static bool alternate_is_valid(struct ib_device *ibdev, const struct ib_qp_attr *attr)
{
	return loomib_address_is_valid(&attr->alt_ah_attr) &&
	       rdma_is_port_valid(ibdev, attr->alt_port_num) &&
	       attr->alt_pkey_index < SUBNET_PKEYS && attr->alt_timeout <= MAX_TIMER;
}

static bool migration_is_valid(const struct loomib_qp *qp, const struct ib_qp_attr *attr, int mask)
{
	if (attr->path_mig_state == IB_MIG_MIGRATED)
		return true;
	return (attr->path_mig_state == IB_MIG_REARM || attr->path_mig_state == IB_MIG_ARMED) &&
	       (mask & IB_QP_ALT_PATH || qp->config.has_alternate);
}

/* What the mask does not name may be uninitialised. */
static bool values_are_valid(const struct loomib_qp *qp, const struct ib_qp_attr *attr, int mask)
{
	struct ib_device *ibdev = qp->ibqp->device;

#define HOLDS(name, condition) (!(mask & IB_QP_##name) || (condition))
	return HOLDS(CUR_STATE, attr->cur_qp_state == qp->state) &&
	       HOLDS(PORT, rdma_is_port_valid(ibdev, attr->port_num)) &&
	       HOLDS(PKEY_INDEX, attr->pkey_index < SUBNET_PKEYS) &&
	       HOLDS(ACCESS_FLAGS, !(attr->qp_access_flags & LOOM_LACKING_ACCESS)) &&
	       HOLDS(PATH_MTU, attr->path_mtu >= IB_MTU_256 && attr->path_mtu <= IB_MTU_4096) &&
	       HOLDS(DEST_QPN, attr->dest_qp_num <= LOOMIB_QPN_MASK) &&
	       HOLDS(TIMEOUT, attr->timeout <= MAX_TIMER) &&
	       HOLDS(MIN_RNR_TIMER, attr->min_rnr_timer <= MAX_TIMER) &&
	       HOLDS(RETRY_CNT, attr->retry_cnt <= MAX_RETRIES) &&
	       HOLDS(RNR_RETRY, attr->rnr_retry <= MAX_RETRIES) &&
	       HOLDS(MAX_QP_RD_ATOMIC, attr->max_rd_atomic <= LOOMIB_MAX_FETCHES) &&
	       HOLDS(MAX_DEST_RD_ATOMIC, attr->max_dest_rd_atomic <= LOOMIB_MAX_FETCHES) &&
	       HOLDS(AV, loomib_address_is_valid(&attr->ah_attr)) &&
	       HOLDS(ALT_PATH, alternate_is_valid(ibdev, attr)) &&
	       HOLDS(PATH_MIG_STATE, migration_is_valid(qp, attr, mask));
#undef HOLDS
}

static void set_paths(struct loomib_config *config, const struct ib_qp_attr *attr, int mask)
{
	struct loomib_path *path = &config->path, *alternate = &config->alternate;
	u8 port = mask & IB_QP_PORT ? attr->port_num : path->address.port;

	if (mask & IB_QP_AV)
		loomib_address_set(&path->address, &attr->ah_attr);
	path->address.port = port;
	if (mask & IB_QP_PKEY_INDEX)
		path->pkey_index = attr->pkey_index;
	if (mask & IB_QP_TIMEOUT)
		path->timeout = attr->timeout;

	if (mask & IB_QP_ALT_PATH) {
		loomib_address_set(&alternate->address, &attr->alt_ah_attr);
		alternate->address.port = attr->alt_port_num;
		alternate->pkey_index = attr->alt_pkey_index;
		alternate->timeout = attr->alt_timeout;
		config->has_alternate = true;
	}
}

static void set_values(struct loomib_qp *qp, const struct ib_qp_attr *attr, int mask)
{
	struct loomib_requester *requester = &qp->requester;
	struct loomib_config *config = &qp->config;

	if (mask & IB_QP_PATH_MTU)
		config->mtu_shift = attr->path_mtu + MTU_TO_SHIFT;
	if (mask & IB_QP_DEST_QPN)
		config->dest_qpn = attr->dest_qp_num;
	if (mask & IB_QP_QKEY)
		config->qkey = attr->qkey;
	if (mask & IB_QP_ACCESS_FLAGS)
		config->access = attr->qp_access_flags;
	if (mask & IB_QP_RETRY_CNT)
		config->retry_count = attr->retry_cnt;
	if (mask & IB_QP_RNR_RETRY)
		config->rnr_retry = attr->rnr_retry;
	if (mask & IB_QP_MIN_RNR_TIMER)
		config->min_rnr_timer = attr->min_rnr_timer;
	if (mask & IB_QP_MAX_QP_RD_ATOMIC)
		config->max_rd_atomic = attr->max_rd_atomic;
	if (mask & IB_QP_MAX_DEST_RD_ATOMIC)
		config->max_dest_rd_atomic = attr->max_dest_rd_atomic;
	if (mask & IB_QP_RQ_PSN)
		qp->responder.psn = attr->rq_psn & LOOMIB_PSN_MASK;
	if (mask & IB_QP_SQ_PSN) {
		requester->psn = attr->sq_psn;
		requester->acked = attr->sq_psn;
		requester->highest = attr->sq_psn;
	}
}

/* Only a packet from the peer can make it ARMED. */
static void set_migration(struct loomib_qp *qp, enum ib_mig_state wanted)
{
	if (wanted == IB_MIG_MIGRATED)
		loomib_migrate(qp);
	qp->config.migration = wanted == IB_MIG_MIGRATED ? IB_MIG_MIGRATED : IB_MIG_REARM;
	qp->config.bad_migration_reported = false;
}

void loomib_queues_withdraw(struct loomib_queues *queues)
{
	struct ib_qp *ibqp = &queues->ibqp;

	loomib_unwatch(queues);
	loomib_notice_withdraw(&queues->notice);
	loomib_cq_purge(ibqp->send_cq, ibqp);
	if (ibqp->recv_cq != ibqp->send_cq)
		loomib_cq_purge(ibqp->recv_cq, ibqp);
}

/* Nothing that the old connection had pending may reach the next one. */
static void reset(struct loomib_queues *queues)
{
	loomib_queues_withdraw(queues);
	loomib_queues_drop_sends(queues);
	if (!queues->ibqp.srq)
		loomib_ring_discard(&queues->recvq.ring);
}

static int modify(struct loomib_queues *queues, const struct ib_qp_attr *attr, int mask)
{
	struct loomib_qp *qp = &queues->qp;
	enum ib_qp_state state = mask & IB_QP_STATE ? attr->qp_state : qp->state;
	bool draining = qp->requester.draining && qp->requester.oldest != qp->requester.begun;

	if (!ib_modify_qp_is_ok(qp->state, state, queues->ibqp.qp_type, mask) ||
	    !values_are_valid(qp, attr, mask))
		return -EINVAL;
	if (qp->state == IB_QPS_SQD && draining && state != IB_QPS_RESET && state != IB_QPS_ERR)
		return -EINVAL;
	set_paths(&qp->config, attr, mask);
	set_values(qp, attr, mask);
	if (mask & IB_QP_PATH_MIG_STATE)
		set_migration(qp, attr->path_mig_state);
	if (qp->state == IB_QPS_RTS)
		qp->requester.reports_drain = mask & IB_QP_EN_SQD_ASYNC_NOTIFY &&
					      attr->en_sqd_async_notify;
	if (state == IB_QPS_RESET)
		reset(queues);
	loomib_qp_enter(qp, state);
	return 0;
}

int loomib_modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata)
{
	struct loomib_queues *queues = loomib_queues_of(ibqp);
	u32 batches = LOOMIB_MAX_WR / LOOMIB_FLUSH_BATCH;
	int err;

	if (mask & ~IB_QP_ATTR_STANDARD_BITS)
		return -EOPNOTSUPP;
	loomib_lock();
	/* What was posted behind a failed request must not go out once the queue works again. */
	while (queues->qp.state == IB_QPS_SQE && batches-- && loomib_flight_flush(&queues->qp)) {
		loomib_unlock();
		cond_resched();
		loomib_lock();
	}
	err = modify(queues, attr, mask);
	loomib_unlock();
	return err;
}

static void get_paths(const struct loomib_config *config, struct ib_qp_attr *attr)
{
	loomib_address_get(&config->path.address, &attr->ah_attr);
	attr->port_num = config->path.address.port;
	attr->pkey_index = config->path.pkey_index;
	attr->timeout = config->path.timeout;
	loomib_address_get(&config->alternate.address, &attr->alt_ah_attr);
	attr->alt_port_num = config->alternate.address.port;
	attr->alt_pkey_index = config->alternate.pkey_index;
	attr->alt_timeout = config->alternate.timeout;
}

int loomib_query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		    struct ib_qp_init_attr *init)
{
	const struct loomib_queues *queues = loomib_queues_of(ibqp);
	const struct loomib_qp *qp = &queues->qp;
	const struct loomib_config *config = &qp->config;

	loomib_lock();
	*attr = (struct ib_qp_attr){
		.qp_state = qp->state,
		.cur_qp_state = qp->state,
		.path_mtu = config->mtu_shift ? config->mtu_shift - MTU_TO_SHIFT : 0,
		.path_mig_state = config->migration,
		.qkey = config->qkey,
		.rq_psn = qp->responder.psn,
		.sq_psn = qp->requester.highest & LOOMIB_PSN_MASK,
		.dest_qp_num = config->dest_qpn,
		.qp_access_flags = config->access,
		.cap = queues->cap,
		.sq_draining = qp->state == IB_QPS_SQD && qp->requester.draining,
		.max_rd_atomic = config->max_rd_atomic,
		.max_dest_rd_atomic = config->max_dest_rd_atomic,
		.min_rnr_timer = config->min_rnr_timer,
		.retry_cnt = config->retry_count,
		.rnr_retry = config->rnr_retry,
	};
	get_paths(config, attr);
	loomib_unlock();

	*init = (struct ib_qp_init_attr){
		.qp_context = ibqp->qp_context,
		.send_cq = ibqp->send_cq,
		.recv_cq = ibqp->recv_cq,
		.srq = ibqp->srq,
		.cap = queues->cap,
		.sq_sig_type = qp->signal_all ? IB_SIGNAL_ALL_WR : IB_SIGNAL_REQ_WR,
		.qp_type = ibqp->qp_type,
		.port_num = attr->port_num,
	};
	return 0;
}
