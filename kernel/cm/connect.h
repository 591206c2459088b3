/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_CM_CONNECT_H
#define LOOM_CM_CONNECT_H

#include <loom/cm.h>

int lcm_send_req(struct loom_cm_id *pub, const struct loom_cm_req *req,
		 const void *data, size_t len);
int lcm_send_rep(struct loom_cm_id *pub, const struct loom_cm_rep *rep,
		 const void *data, size_t len);
int lcm_send_rtu(struct loom_cm_id *pub, const void *data, size_t len);
int lcm_established(struct loom_cm_id *pub);
int lcm_send_rej(struct loom_cm_id *pub, const struct loom_cm_rej *rej,
		 const void *data, size_t len);
int lcm_send_mra(struct loom_cm_id *pub, const struct loom_cm_mra *mra,
		 const void *data, size_t len);
int lcm_send_dreq(struct loom_cm_id *pub, const void *data, size_t len);
int lcm_send_drep(struct loom_cm_id *pub, const void *data, size_t len);
int lcm_send_sidr_req(struct loom_cm_id *pub, const struct loom_cm_sidr_req *req,
		      const void *data, size_t len);
int lcm_send_sidr_rep(struct loom_cm_id *pub, const struct loom_cm_sidr_rep *rep,
		      const void *data, size_t len);

#endif
