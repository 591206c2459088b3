/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_CM_PATH_H
#define LOOM_CM_PATH_H

#include <loom/cm.h>

struct lcm_device;
struct lcm_id;
struct lcm_route;

/* A path as ib_cm needs it. */
struct lcm_source {
	struct sa_path_rec rec;
	const struct ib_gid_attr *gid;
};

bool lcm_path_valid(const struct loom_cm_path *path);
bool lcm_gid_in_net(const struct ib_gid_attr *gid, struct net *net);
bool lcm_device_has_gid(struct lcm_device *dev, const union ib_gid *gid);
int lcm_source_get(struct lcm_id *id, __be64 node_guid, const struct loom_cm_path *path,
		   struct lcm_source *source);
int lcm_alternate_init(struct lcm_id *id, const struct loom_cm_path *path,
		       struct sa_path_rec *rec, struct lcm_route *route);

#endif
