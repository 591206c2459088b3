// SPDX-License-Identifier: GPL-2.0
/*
 * The paths of a connection. A QP goes from MIGRATED to REARM when its owner has
 * loaded an alternate, and its packets then lack the MigReq bit. Such a packet
 * from the peer makes it ARMED. It is MIGRATED again when its retries run out,
 * its owner says so, or a packet with the bit comes by the alternate.
 */
#include "migration.h"
#include "why.h"

bool loomib_migrate(struct loomib_qp *qp)
{
	struct loomib_config *config = &qp->config;

	if (config->migration != IB_MIG_ARMED)
		return false;
	config->migration = IB_MIG_MIGRATED;
	swap(config->path, config->alternate);
	qp->host->event(qp, IB_EVENT_PATH_MIG);
	qp->requester.moved = true;
	loomib_task_wake(&qp->send_task);
	return true;
}

bool loomib_path_admits(struct loomib_qp *qp, struct subnet_port *port,
			const struct loomib_packet *packet)
{
	struct loomib_config *config = &qp->config;
	bool follow = config->migration == IB_MIG_ARMED && packet->migrated;
	const struct loomib_path *path = follow ? &config->alternate : &config->path;

	if (unlikely(port->number != path->address.port || packet->slid != path->address.dlid)) {
		if (follow && !config->bad_migration_reported) {
			config->bad_migration_reported = true;
			qp->host->event(qp, IB_EVENT_PATH_MIG_ERR);
		}
		loomib_why_refused(qp, packet, LOOM_WHY_LID,
				   "expects it from LID %u on port %u, and it came from LID %u on port %u",
				   path->address.dlid, path->address.port, packet->slid, port->number);
		return false;
	}
	if (unlikely(!subnet_pkeys_match(packet->pkey, READ_ONCE(port->pkeys[path->pkey_index])))) {
		loomib_count_violation(&port->pkey_violations);
		loomib_why_pkey(qp, packet, port, path->pkey_index);
		return false;
	}
	if (unlikely(follow))
		loomib_migrate(qp);
	else if (unlikely(config->migration == IB_MIG_REARM) && !packet->migrated)
		config->migration = IB_MIG_ARMED;
	return true;
}
