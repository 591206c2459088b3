/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_SIW_COUNTERS_H
#define LOOM_SIW_COUNTERS_H

#include "siw.h"

struct rdma_hw_stats *siw_alloc_counters(struct ib_device *ibdev, u32 port);
int siw_get_counters(struct ib_device *ibdev, struct rdma_hw_stats *stats, u32 port, int index);

#endif
