/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_SIW_QP_VERBS_H
#define LOOM_SIW_QP_VERBS_H

#include "qp.h"

int siw_create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init, struct ib_udata *udata);
int siw_modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata);
int siw_query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		 struct ib_qp_init_attr *init);
int siw_destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata);
void siw_qp_stop(struct siw_qp *qp);

#endif
