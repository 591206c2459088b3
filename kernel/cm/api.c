// SPDX-License-Identifier: GPL-2.0
/* The table of calls. */
#include <linux/export.h>

#include "altpath.h"
#include "api.h"
#include "connect.h"
#include "id.h"
#include "listen.h"
#include "qp_attr.h"
#include "teardown.h"

const struct loom_cm_api lcm_api = {
	.version = LOOM_CM_VERSION,
	.create_id = lcm_create_id,
	.destroy_id = lcm_destroy_id,
	.flush = lcm_flush,
	.query_id = lcm_query_id,
	.listen = lcm_listen,
	.send_req = lcm_send_req,
	.send_rep = lcm_send_rep,
	.send_rtu = lcm_send_rtu,
	.send_rej = lcm_send_rej,
	.send_mra = lcm_send_mra,
	.send_dreq = lcm_send_dreq,
	.send_drep = lcm_send_drep,
	.send_lap = lcm_send_lap,
	.send_apr = lcm_send_apr,
	.send_sidr_req = lcm_send_sidr_req,
	.send_sidr_rep = lcm_send_sidr_rep,
	.get_qp_attr = lcm_get_qp_attr,
	.get_alt_qp_attr = lcm_get_alt_qp_attr,
	.established = lcm_established,
	.migrate = lcm_migrate,
};

const struct loom_cm_api *loom_cm_get_api(u16 version)
{
	if (version >> 8 != LOOM_CM_VERSION >> 8 || version > LOOM_CM_VERSION)
		return ERR_PTR(-EPROTONOSUPPORT);
	return &lcm_api;
}
EXPORT_SYMBOL_GPL(loom_cm_get_api);
