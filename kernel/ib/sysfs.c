// SPDX-License-Identifier: GPL-2.0
/* An HCA's own files in sysfs: its type, and the fault controls. */
#include "qp.h"

static ssize_t hca_type_show(struct device *dev, struct device_attribute *attr, char *page)
{
	return sysfs_emit(page, "%s\n", KBUILD_MODNAME);
}

struct loom_fault *loom_fault_of(struct ib_device *ibdev)
{
	return &fab_hca_of(ibdev)->fault;
}

/* QP0 and QP1 are not for users to break. */
static struct fab_qp *find_victim(struct ib_device *ibdev, u32 qpn)
{
	return qpn > 1 ? fab_qp_find(fab_hca_of(ibdev), 0, qpn) : NULL;
}

static int cut_qp(struct ib_device *ibdev, u32 qpn)
{
	struct fab_qp *qp = find_victim(ibdev, qpn);
	bool connected;

	if (!qp)
		return -ENOENT;
	mutex_lock(&qp->recv_mutex);
	connected = fab_qp_receives(qp);
	if (connected)
		fab_qp_fail_with(qp, IB_EVENT_QP_FATAL);
	mutex_unlock(&qp->recv_mutex);
	fab_qp_put(qp);
	return connected ? 0 : -ENOTCONN;
}

static int stall_qp(struct ib_device *ibdev, u32 qpn, bool stalled)
{
	struct fab_qp *qp = find_victim(ibdev, qpn);

	if (!qp)
		return -ENOENT;
	/* With the mutex, nothing is still on its way when this returns. */
	mutex_lock(&qp->send_mutex);
	assign_bit(FAB_QP_STALLED, &qp->flags, stalled);
	mutex_unlock(&qp->send_mutex);
	fab_qp_kick(qp);
	fab_qp_put(qp);
	return 0;
}

const struct loom_fault_ops fab_fault_ops = { .cut = cut_qp, .stall = stall_qp };

static DEVICE_ATTR_RO(hca_type);

static struct attribute *device_attributes[] = {
	&dev_attr_hca_type.attr,
	&dev_attr_fault_fail_wr.attr,
	&dev_attr_fault_cut_qp.attr,
	&dev_attr_fault_stall_qp.attr,
	NULL
};

const struct attribute_group fab_device_group = { .attrs = device_attributes };
