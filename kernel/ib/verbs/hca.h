/* SPDX-License-Identifier: GPL-2.0 */
/*
 * loom_ib: InfiniBand HCAs in software. Calls go down through verbs/,
 * transport/, link/ and subnet/. engine.h gives the lock order.
 */
#ifndef LOOMIB_HCA_H
#define LOOMIB_HCA_H

#include "../../common/mapping.h"
#include "../../common/quota.h"
#include "../transport/transport.h"

/* The sizes are a ConnectX's, so that what fits here fits there. */
#define LOOMIB_MAX_OBJECTS	(1 << 16)	/* of each kind, on each HCA */
#define LOOMIB_MAX_SGE		30
#define LOOMIB_MAX_INLINE	512
#define LOOMIB_MAX_CQE		((1 << 22) - 1)
#define LOOMIB_MAX_SRQ_WR	32767
#define LOOMIB_MAX_SRQ_SGE	31

/* Programs cannot use up the address handles that SMP replies and the CM need. */
enum loomib_object {
	LOOMIB_PD, LOOMIB_AH, LOOMIB_KERNEL_AH, LOOMIB_MW, LOOMIB_CQ, LOOMIB_SRQ, LOOMIB_QP,
	LOOMIB_OBJECTS
};

/* A slot for an HCA. It lasts as long as the module, while devices come and go. */
struct loomib_hca {
	struct loomib_adapter *adapter;
	struct ib_device *ibdev;	/* who hears port events; written under the subnet's lock */
	char description[SUBNET_DESC_SIZE];	/* that a topology gave it */
	struct loom_quota objects[LOOMIB_OBJECTS];
	struct xarray handles;		/* programs' address handles, by number */
	u32 next_handle;
};

struct loomib_device {
	struct ib_device ibdev;
	struct loomib_hca *hca;
};

extern struct loomib_hca loomib_hcas[SUBNET_MAX_HCAS];

void loomib_hcas_init(void);
void loomib_hcas_exit(void);
/* Fits struct loomib_link_ops. */
void loomib_hca_port_event(const struct subnet_port *port, enum ib_event_type type);

static inline struct loomib_hca *loomib_hca_of(struct ib_device *ibdev)
{
	return container_of(ibdev, struct loomib_device, ibdev)->hca;
}

static inline struct loomib_adapter *loomib_adapter_of(struct ib_device *ibdev)
{
	return loomib_hca_of(ibdev)->adapter;
}

static inline int loomib_claim(struct ib_device *ibdev, enum loomib_object kind)
{
	return loom_quota_take(&loomib_hca_of(ibdev)->objects[kind], LOOMIB_MAX_OBJECTS);
}

static inline void loomib_unclaim(struct ib_device *ibdev, enum loomib_object kind)
{
	loom_quota_return(&loomib_hca_of(ibdev)->objects[kind]);
}

#endif
