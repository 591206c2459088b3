// SPDX-License-Identifier: GPL-2.0
/* An HCA's own files in sysfs: its type, and the fault controls. */
#include "sysfs.h"

static ssize_t hca_type_show(struct device *dev, struct device_attribute *attr, char *page)
{
	return sysfs_emit(page, "%s\n", KBUILD_MODNAME);
}

static int cut_qp(struct ib_device *ibdev, u32 qpn)
{
	struct loomib_qp *qp;
	int err;

	loomib_lock();
	qp = loomib_qp_find(loomib_adapter_of(ibdev), qpn);
	err = !qp ? -ENOENT : !loomib_qp_receives(qp) ? -ENOTCONN : 0;
	if (!err)
		loomib_qp_break(qp, LOOM_WHY_FAULT, "was cut by an injected fault");
	loomib_unlock();
	return err;
}

static int stall_qp(struct ib_device *ibdev, u32 qpn, bool stalled)
{
	struct loomib_qp *qp;

	loomib_lock();
	qp = loomib_qp_find(loomib_adapter_of(ibdev), qpn);
	if (qp) {
		qp->stalled = stalled;
		loomib_task_wake(&qp->send_task);
	}
	loomib_unlock();
	return qp ? 0 : -ENOENT;
}

const struct loom_fault_ops loomib_fault_ops = { .cut = cut_qp, .stall = stall_qp };

static DEVICE_ATTR_RO(hca_type);

static struct attribute *device_attributes[] = {
	&dev_attr_hca_type.attr,
	&dev_attr_fault_fail_wr.attr,
	&dev_attr_fault_cut_qp.attr,
	&dev_attr_fault_stall_qp.attr,
	NULL
};

const struct attribute_group loomib_device_group = { .attrs = device_attributes };
