// SPDX-License-Identifier: GPL-2.0
/*
 * Automatic path migration. A QP goes from MIGRATED to REARM when its owner has
 * loaded an alternate path, to ARMED when its peer has done the same, and back
 * to MIGRATED when its retries run out, its owner says so, or its peer has moved.
 */
#include "qp.h"

void fab_migrate(struct fab_qp *qp)
{
	bool armed;

	spin_lock_irq(&qp->lock);
	armed = qp->migration == IB_MIG_ARMED;
	if (armed) {
		WRITE_ONCE(qp->migration, IB_MIG_MIGRATED);
		WRITE_ONCE(qp->primary, !qp->primary);
	}
	spin_unlock_irq(&qp->lock);
	if (!armed)
		return;
	fab_qp_event(qp, IB_EVENT_PATH_MIG);
	/* A request that waits on the old path need wait no more. */
	fab_qp_kick(qp);
}

static void arm(struct fab_qp *qp)
{
	spin_lock_irq(&qp->lock);
	if (qp->migration == IB_MIG_REARM)
		WRITE_ONCE(qp->migration, IB_MIG_ARMED);
	spin_unlock_irq(&qp->lock);
}

void fab_arm_pair(struct fab_qp *qp, struct fab_qp *peer)
{
	if (READ_ONCE(qp->migration) == IB_MIG_MIGRATED ||
	    READ_ONCE(peer->migration) == IB_MIG_MIGRATED)
		return;
	arm(qp);
	arm(peer);
}

static bool leads_to(struct fab_qp *qp, const struct fab_qp *other)
{
	struct fab_qp *peer;

	if (!fab_qp_is_connected(qp) || !fab_qp_receives(qp))
		return false;
	peer = fab_qp_find_peer(qp);
	if (peer)
		fab_qp_put(peer);
	return peer == other;
}

/* Not so while one of the two has migrated and the other has yet to follow. */
static bool reaches_port_of(struct fab_qp *qp, struct fab_qp *other)
{
	const struct fab_path *path = fab_qp_path(qp);

	return fab_address_reach(&path->address, fab_path_port(qp, path)) ==
	       fab_path_port(other, fab_qp_path(other));
}

/* Hardware waits for the next message. Not waiting protects an idle connection too. */
void fab_try_to_arm(struct fab_qp *qp)
{
	struct fab_qp *peer;

	if (READ_ONCE(qp->migration) != IB_MIG_REARM || !fab_qp_receives(qp))
		return;
	peer = fab_qp_find_peer(qp);
	if (!peer)
		return;
	mutex_lock(&peer->recv_mutex);
	if (leads_to(peer, qp) && reaches_port_of(peer, qp) && reaches_port_of(qp, peer))
		fab_arm_pair(qp, peer);
	mutex_unlock(&peer->recv_mutex);
	fab_qp_put(peer);
}
