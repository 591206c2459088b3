/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The fault controls that every loom device has in /sys/class/infiniband/DEV:
 *
 *   fault_fail_wr   "N STATUS [QPN]"  the Nth send request from now fails; "0" disarms
 *   fault_cut_qp    "QPN"             the QP's connection breaks
 *   fault_stall_qp  "QPN 1|0"         the QP stops, or resumes, sending
 */
#ifndef LOOM_COMMON_FAULT_H
#define LOOM_COMMON_FAULT_H

#include <linux/spinlock.h>
#include <rdma/ib_verbs.h>

/* What the controls ask of a driver. The last two may sleep, and return 0 or an errno. */
struct loom_fault_ops {
	/* Optional: whether a completion can have this status. */
	bool (*can_report)(enum ib_wc_status status);
	int (*cut)(struct ib_device *ibdev, u32 qpn);
	int (*stall)(struct ib_device *ibdev, u32 qpn, bool stalled);
};

struct loom_fault {
	const struct loom_fault_ops *ops;
	spinlock_t lock;	/* innermost; guards the rest */
	u32 countdown;		/* 0: off */
	u32 qpn;		/* 0: every QP that belongs to a program */
	enum ib_wc_status status;
};

/* Each driver defines this, and lists the three files in its device's attribute group. */
struct loom_fault *loom_fault_of(struct ib_device *ibdev);

extern struct device_attribute dev_attr_fault_fail_wr, dev_attr_fault_cut_qp,
			       dev_attr_fault_stall_qp;

void loom_fault_init(struct loom_fault *fault, const struct loom_fault_ops *ops);
void loom_fault_disarm(struct loom_fault *fault);
int loom_fault_parse(const char *text, u32 *numbers, int max);
enum ib_wc_status loom_fault_count(struct loom_fault *fault, const struct ib_qp *qp);

/* Call once for each send request. Returns the status to fail it with, or IB_WC_SUCCESS. */
static inline enum ib_wc_status loom_fault_next(struct loom_fault *fault, const struct ib_qp *qp)
{
	return unlikely(READ_ONCE(fault->countdown)) ? loom_fault_count(fault, qp) : IB_WC_SUCCESS;
}

#endif
