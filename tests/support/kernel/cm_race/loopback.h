/* SPDX-License-Identifier: GPL-2.0 */
/* What each module of this folder starts from: the table, and a path from one port to itself. */
#ifndef LOOM_CM_LOOPBACK_H
#define LOOM_CM_LOOPBACK_H

#include <linux/inet.h>
#include <linux/module.h>
#include <loom/cm.h>

static char *gid = "";
static ushort lid;
module_param(gid, charp, 0444);
module_param(lid, ushort, 0444);

static const struct loom_cm_api *cm;
static struct loom_cm_path path = { .pkey = 0xffff, .mtu = IB_MTU_1024 };

static inline int loopback_init(void)
{
	if (!in6_pton(gid, -1, path.sgid, -1, NULL))
		return -EINVAL;
	memcpy(path.dgid, path.sgid, sizeof(path.dgid));
	path.slid = lid;
	path.dlid = lid;

	cm = loom_cm_get_api(LOOM_CM_VERSION);
	return PTR_ERR_OR_ZERO(cm);
}

#endif
