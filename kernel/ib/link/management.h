/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_MANAGEMENT_H
#define LOOMIB_MANAGEMENT_H

#include <rdma/ib_mad.h>

#include "state.h"

/* The agents of an HCA. Returns the IB_MAD_RESULT_ flags that go with SUCCESS. */
int loomib_management_process(struct subnet_port *arrival, const struct ib_mad *in,
			      struct ib_mad *out);
void loomib_management_init(void);
void loomib_management_exit(void);

#endif
