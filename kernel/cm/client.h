/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_CM_CLIENT_H
#define LOOM_CM_CLIENT_H

#include <rdma/ib_verbs.h>

extern struct ib_client lcm_client;

#endif
