/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_AH_H
#define LOOMIB_AH_H

#include "hca.h"

struct loomib_ah {
	struct ib_ah ibah;
	struct loomib_address address;
	u32 number;		/* by which a program's requests name it; 0 for a kernel client */
};

static inline struct loomib_ah *loomib_ah_of(struct ib_ah *ibah)
{
	return container_of(ibah, struct loomib_ah, ibah);
}

extern const struct ib_device_ops loomib_ah_ops;

#endif
