/* SPDX-License-Identifier: GPL-2.0 */
/*
 * loom_ib: InfiniBand HCAs on one switch, in software.
 *
 * There are no packets. A QP's requester asks the subnet where its message
 * would arrive, and then runs the responder of the QP there, which copies from
 * region to region. That always happens in process context: within the post
 * for a program's short messages, and on a workqueue otherwise.
 *
 * Lock order:
 *
 *   presence_mutex (configfs.c)
 *     fab_qp.send_mutex		of one QP
 *       fab_hca.group_mutex	of one HCA
 *         fab_qp.recv_mutex	of one QP, any
 *           fab_cq.handler_lock
 *             fab_qp.lock, fab_rq.lock, fab_cq.lock, fab_lock: never two at once
 *
 * These last four disable interrupts, and no payload is copied under them beyond
 * the inline data of one request.
 *
 * loom_mr.fence comes after the mutexes, and none of the locks above is taken
 * within it. A copy reads two fences, in either order. That cannot deadlock:
 * with softirqs off a reader passes a waiting writer, and a writer holds only one.
 */
#ifndef LOOM_IB_FABRIC_H
#define LOOM_IB_FABRIC_H

#include <rdma/ib_mad.h>
#include <rdma/ib_verbs.h>

#include "../common/fault.h"
#include "../common/quota.h"
#include "../compat/ib.h"
#include "../mem/mem.h"
#include "subnet.h"

#define FAB_MAX_OBJECTS		(1 << 16)	/* of each kind, on each HCA */
#define FAB_MAX_WR		(1 << 15)
#define FAB_MAX_SGE		32
#define FAB_MAX_INLINE		512
#define FAB_MAX_CQE		(1 << 17)
#define FAB_MAX_RD_ATOMIC	128
#define FAB_MAX_MESSAGE		(1U << 31)
#define FAB_MAX_ATTACHMENTS	4096

/* Programs cannot use up the address handles that SMP replies and the CM need. */
enum fab_kind { FAB_PD, FAB_AH, FAB_KERNEL_AH, FAB_CQ, FAB_SRQ, FAB_QP, FAB_KINDS };

/* The last lookup for each value of an index's low bits: a short cut past the tree. */
#define FAB_RECENT_QPS		64

struct fab_recent_qp {
	struct fab_qp *qp;
	u32 index;
};

/* A slot for an HCA. It lasts as long as the module, while devices come and go. */
struct fab_hca {
	struct subnet_node *node;
	struct ib_device *ibdev;	/* who hears port events; written under fab_lock */
	struct loom_quota objects[FAB_KINDS];
	struct loom_mr_table regions;
	struct loom_fault fault;

	struct xarray qps;		/* its lock guards @recent, and taking a reference to a QP */
	struct fab_recent_qp recent[FAB_RECENT_QPS];
	u32 next_qpn;

	struct mutex group_mutex;	/* guards the two below */
	struct list_head attachments;
	unsigned int attachment_count;
};

struct fab_device {
	struct ib_device ibdev;
	struct fab_hca *hca;
};

extern struct subnet fab_subnet;
extern struct fab_hca fab_hcas[SUBNET_MAX_HCAS];
/* Programs have their own queue, so that their traffic cannot hold up MADs or the kernel's. */
extern struct workqueue_struct *fab_workqueue, *fab_user_workqueue;

static inline struct fab_hca *fab_hca_of(struct ib_device *ibdev)
{
	return container_of(ibdev, struct fab_device, ibdev)->hca;
}

static inline struct fab_hca *fab_hca_at(const struct subnet_port *port)
{
	return &fab_hcas[port->node->index];
}

static inline int fab_claim(struct fab_hca *hca, enum fab_kind kind)
{
	return loom_quota_take(&hca->objects[kind], FAB_MAX_OBJECTS);
}

static inline void fab_unclaim(struct fab_hca *hca, enum fab_kind kind)
{
	loom_quota_return(&hca->objects[kind]);
}

/* fabric.c: fab_lock guards changes to fab_subnet. Unlocking announces them. */
struct smp;
struct smp_lids;

unsigned long fab_lock(void);
void fab_unlock(unsigned long flags);
int fab_init(u16 id, unsigned int hcas, unsigned int ports);
void fab_exit(void);
void fab_count_violation(u16 *counter);
void fab_send_smp(struct subnet_port *from, struct smp *smp, struct smp_lids *lids);
int fab_process_mad(struct ib_device *ibdev, int flags, u32 port, const struct ib_wc *wc,
		    const struct ib_grh *grh, const struct ib_mad *in, struct ib_mad *out,
		    size_t *out_size, u16 *out_pkey_index);

/* counters.c: @bytes includes headers. A NULL @to means that the packets were dropped. */
void fab_count(const struct subnet_port *from, const struct subnet_port *to, u32 packets,
	       u64 bytes);
void fab_count_multicast(const struct subnet_port *sender, u32 bytes);
/* Turns a performance management request into its answer. False if it takes none. */
bool fab_answer_pma(struct subnet_node *node, struct ib_mad *mad);

/* device.c: the caller serialises these. Each does nothing if its work is done. */
int fab_hca_add(struct fab_hca *hca);
void fab_hca_power_off(struct fab_hca *hca);
void fab_hca_remove(struct fab_hca *hca);

/* port.c */
extern const struct ib_device_ops fab_port_ops;

/* sysfs.c */
extern const struct attribute_group fab_device_group;
extern const struct loom_fault_ops fab_fault_ops;

/* configfs.c */
int fab_configfs_init(void);
void fab_configfs_exit(void);

#endif
