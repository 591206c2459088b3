/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_CM_QP_ATTR_H
#define LOOM_CM_QP_ATTR_H

#include <loom/cm.h>

struct lcm_id;

void lcm_qp_attr_learn(struct lcm_id *id);
void lcm_qp_attr_requested(struct lcm_id *id, const struct loom_cm_req *req);
void lcm_qp_attr_replied(struct lcm_id *id, const struct loom_cm_rep *rep);
int lcm_get_qp_attr(struct loom_cm_id *pub, enum ib_qp_state state,
		    struct ib_qp_attr *attr, int *mask);
int lcm_get_alt_qp_attr(struct loom_cm_id *pub, struct ib_qp_attr *attr, int *mask);

#endif
