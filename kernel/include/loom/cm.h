/* SPDX-License-Identifier: GPL-2.0 */
/*
 * InfiniBand connection management for modules that drive their own QPs.
 * docs/reference/cm.md gives the states in which each call is allowed.
 */
#ifndef LOOM_CM_H
#define LOOM_CM_H

#include <loom/cm_user.h>
#include <rdma/ib_sa.h>
#include <rdma/ib_verbs.h>

struct loom_cm_id;

/*
 * Runs in the CM's own work item, one event of an id at a time, and may sleep;
 * other connections wait meanwhile. So can the port's MAD timeouts: it must not
 * wait for a MAD, or unregister a MAD agent.
 *
 * It may make any call but flush(), on any id, but two callbacks must not destroy
 * each other's ids. The callback for a request also counts as its listener's.
 */
typedef void (*loom_cm_callback)(struct loom_cm_id *id, const struct loom_cm_event *event);

/**
 * struct loom_cm_id - a listener, or one connection or service lookup
 * @callback: A request's new id inherits this from the listener.
 * @context: Likewise. An id's callback may change both.
 * @listener: Set during the callback for the request that made this id, which
 *	the consumer owns from then on.
 * @device: Set from a request, sent or received, until the callback for
 *	LOOM_CM_DEVICE_REMOVAL returns. By then the consumer must have freed
 *	what it made on the device.
 */
struct loom_cm_id {
	loom_cm_callback callback;
	void *context;
	struct loom_cm_id *listener;
	struct ib_device *device;
};

/*
 * Every call may sleep. One in the wrong state, with a value out of range or
 * with too much private data returns -EINVAL and changes nothing.
 */
struct loom_cm_api {
	u16 version;

	/* The id sees the devices and addresses of @net. Returns an ERR_PTR on failure. */
	struct loom_cm_id *(*create_id)(struct net *net, loom_cm_callback callback, void *context);
	/* On return no callback of the id runs or will, other than the caller. */
	void (*destroy_id)(struct loom_cm_id *id);
	/* Waits for callbacks that destroyed their own ids. For a module's exit. */
	void (*flush)(void);
	void (*query_id)(struct loom_cm_id *id, struct loom_cm_status *status);

	int (*listen)(struct loom_cm_id *id, const struct loom_cm_listen *listen);

	int (*send_req)(struct loom_cm_id *id, const struct loom_cm_req *req,
			const void *data, size_t len);
	int (*send_rep)(struct loom_cm_id *id, const struct loom_cm_rep *rep,
			const void *data, size_t len);
	int (*send_rtu)(struct loom_cm_id *id, const void *data, size_t len);
	int (*send_rej)(struct loom_cm_id *id, const struct loom_cm_rej *rej,
			const void *data, size_t len);
	int (*send_mra)(struct loom_cm_id *id, const struct loom_cm_mra *mra,
			const void *data, size_t len);
	int (*send_dreq)(struct loom_cm_id *id, const void *data, size_t len);
	int (*send_drep)(struct loom_cm_id *id, const void *data, size_t len);
	int (*send_lap)(struct loom_cm_id *id, const struct loom_cm_lap *lap,
			const void *data, size_t len);
	int (*send_apr)(struct loom_cm_id *id, const struct loom_cm_apr *apr,
			const void *data, size_t len);
	int (*send_sidr_req)(struct loom_cm_id *id, const struct loom_cm_sidr_req *req,
			     const void *data, size_t len);
	int (*send_sidr_rep)(struct loom_cm_id *id, const struct loom_cm_sidr_rep *rep,
			     const void *data, size_t len);

	/* What ib_modify_qp() needs for the step to INIT, RTR or RTS. */
	int (*get_qp_attr)(struct loom_cm_id *id, enum ib_qp_state state,
			   struct ib_qp_attr *attr, int *mask);
	/* What it needs to load the alternate path into a QP that is in RTS. */
	int (*get_alt_qp_attr)(struct loom_cm_id *id, struct ib_qp_attr *attr, int *mask);

	/* The QP received data before the RTU came. */
	int (*established)(struct loom_cm_id *id);
	/* The QP moved to its alternate path. */
	int (*migrate)(struct loom_cm_id *id);
};

/*
 * Pass LOOM_CM_VERSION. Returns ERR_PTR(-EPROTONOSUPPORT) for another major
 * version, or for a minor version newer than the module's.
 */
const struct loom_cm_api *loom_cm_get_api(u16 version);

static inline void loom_cm_path_from_sa(struct loom_cm_path *path, struct sa_path_rec *rec)
{
	*path = (struct loom_cm_path){
		.flow_label = be32_to_cpu(rec->flow_label),
		.slid = be32_to_cpu(sa_path_get_slid(rec)),
		.dlid = be32_to_cpu(sa_path_get_dlid(rec)),
		.pkey = be16_to_cpu(rec->pkey),
		.sl = rec->sl,
		.mtu = rec->mtu,
		.rate = rec->rate,
		.packet_life_time = rec->packet_life_time,
		.hop_limit = rec->hop_limit,
		.traffic_class = rec->traffic_class,
	};
	memcpy(path->sgid, &rec->sgid, sizeof(path->sgid));
	memcpy(path->dgid, &rec->dgid, sizeof(path->dgid));
}

#endif
