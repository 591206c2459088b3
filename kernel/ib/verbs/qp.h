/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_VERBS_QP_H
#define LOOMIB_VERBS_QP_H

#include "hca.h"

extern const struct ib_device_ops loomib_qp_ops;

#endif
