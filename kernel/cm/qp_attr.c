// SPDX-License-Identifier: GPL-2.0
/*
 * QP attributes. They are copied from ib_cm while the connection is made: later
 * any LAP from the peer, accepted or not, changes what ib_cm would answer.
 */
#include "id.h"
#include "qp_attr.h"

#define LCM_ALT_MASK (IB_QP_ALT_PATH | IB_QP_PATH_MIG_STATE)
#define LCM_PEER_KNOWN (LCM_IN(REQ_RCVD) | LCM_IN(REP_SENT) | LCM_IN(REP_RCVD) | LCM_CONNECTED)

static void lcm_route_learn(struct lcm_route *route, const struct rdma_ah_attr *ah,
			    u16 pkey_index, u8 timeout)
{
	route->ah = *ah;
	/* ib_cm lends this without a reference; verbs find the GID by its index. */
	route->ah.grh.sgid_attr = NULL;
	route->pkey_index = pkey_index;
	route->timeout = min_t(u8, timeout, LCM_MAX_TIME);
}

/* A step that ib_cm cannot describe, yet or any more, gets an empty mask. */
void lcm_qp_attr_learn(struct lcm_id *id)
{
	struct ib_qp_attr *qp = &id->qp;
	int state;

	for (state = IB_QPS_INIT; state <= IB_QPS_RTS; state++) {
		qp->qp_state = state;
		if (ib_cm_init_qp_attr(id->stock, qp, &id->qp_masks[state]))
			id->qp_masks[state] = 0;
	}
	lcm_route_learn(&id->route, &qp->ah_attr, qp->pkey_index, qp->timeout);
	if (id->qp_masks[IB_QPS_RTR] & IB_QP_ALT_PATH)
		lcm_route_learn(&id->alternate, &qp->alt_ah_attr, qp->alt_pkey_index,
				qp->alt_timeout);
	qp->alt_ah_attr = (struct rdma_ah_attr){};
}

void lcm_qp_attr_requested(struct lcm_id *id, const struct loom_cm_req *req)
{
	/* Our own messages need the round trip's time, which ib_cm gives only for RC. */
	id->qp.timeout = min(req->primary.packet_life_time + 1, 31);
	lcm_qp_attr_learn(id);
}

void lcm_qp_attr_replied(struct lcm_id *id, const struct loom_cm_rep *rep)
{
	id->qp.rq_psn = rep->starting_psn;
	id->qp.max_dest_rd_atomic = rep->responder_resources;
	id->qp.max_rd_atomic = rep->initiator_depth;
	if (rep->responder_resources)
		id->qp.qp_access_flags |= IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_ATOMIC;
	else
		id->qp.qp_access_flags = IB_ACCESS_REMOTE_WRITE;
	if (rep->failover != LOOM_CM_FAILOVER_ACCEPTED)
		id->alternate = (struct lcm_route){};
}

static void lcm_put_alternate(struct ib_qp_attr *attr, const struct lcm_route *route)
{
	attr->alt_ah_attr = route->ah;
	attr->alt_port_num = route->ah.port_num;
	attr->alt_pkey_index = route->pkey_index;
	attr->alt_timeout = route->timeout;
	attr->path_mig_state = lcm_has_route(route) ? IB_MIG_REARM : IB_MIG_MIGRATED;
}

int lcm_get_qp_attr(struct loom_cm_id *pub, enum ib_qp_state state,
		    struct ib_qp_attr *attr, int *mask)
{
	struct lcm_id *id = to_lcm(pub);
	int ret;

	if (state != IB_QPS_INIT && state != IB_QPS_RTR && state != IB_QPS_RTS)
		return -EINVAL;
	ret = lcm_id_lock_in(id, LCM_PEER_KNOWN | (state == IB_QPS_INIT ? LCM_IN(REQ_SENT) : 0));
	if (ret)
		return ret;
	if (!id->qp_masks[state]) {
		ret = -EINVAL;
		goto unlock;
	}

	*attr = id->qp;
	attr->qp_state = state;
	attr->ah_attr = id->route.ah;
	attr->port_num = id->port;
	attr->pkey_index = id->route.pkey_index;
	attr->timeout = id->route.timeout;
	lcm_put_alternate(attr, &id->alternate);

	*mask = id->qp_masks[state] & ~LCM_ALT_MASK;
	if (lcm_has_route(&id->alternate) && state == IB_QPS_RTR)
		*mask |= IB_QP_ALT_PATH;
	if (lcm_has_route(&id->alternate) && state == IB_QPS_RTS)
		*mask |= LCM_ALT_MASK;
unlock:
	mutex_unlock(&id->lock);
	return ret;
}

/* The receiver of a LAP loads the path on offer before it answers. */
int lcm_get_alt_qp_attr(struct loom_cm_id *pub, struct ib_qp_attr *attr, int *mask)
{
	struct lcm_id *id = to_lcm(pub);
	const struct lcm_route *route;
	int ret;

	ret = lcm_id_lock_in(id, LCM_CONNECTED);
	if (ret)
		return ret;
	route = id->state == LOOM_CM_LAP_RCVD ? &id->proposed : &id->alternate;
	if (lcm_has_route(route)) {
		*attr = (struct ib_qp_attr){ .qp_state = IB_QPS_RTS };
		lcm_put_alternate(attr, route);
		*mask = LCM_ALT_MASK;
	} else {
		ret = -EINVAL;
	}
	mutex_unlock(&id->lock);
	return ret;
}
