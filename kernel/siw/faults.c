// SPDX-License-Identifier: GPL-2.0
/* What the shared fault controls do to a link, and one more that takes its port down. */
#include "conn.h"
#include "cq.h"
#include "faults.h"
#include "port.h"

struct loom_fault *loom_fault_of(struct ib_device *ibdev)
{
	return &to_siw_device(ibdev)->fault;
}

static bool can_report(enum ib_wc_status status)
{
	return siw_status_from_ib(status) >= 0;
}

static int cut_qp(struct ib_device *ibdev, u32 qp_num)
{
	struct siw_device *dev = to_siw_device(ibdev);

	if (!xa_load(&dev->qps, qp_num))
		return -ENOENT;
	siw_conn_drop_all(dev, qp_num, true);
	return 0;
}

static int stall_qp(struct ib_device *ibdev, u32 qp_num, bool stalled)
{
	struct siw_qp *qp = siw_qp_find(to_siw_device(ibdev), qp_num);

	if (!qp)
		return -ENOENT;
	spin_lock_irq(&qp->lock);
	WRITE_ONCE(qp->stalled, stalled);
	if (qp->conn)
		siw_conn_kick(qp->conn);
	spin_unlock_irq(&qp->lock);
	siw_qp_put(qp);
	return 0;
}

const struct loom_fault_ops siw_fault_ops = {
	.can_report = can_report,
	.cut = cut_qp,
	.stall = stall_qp,
};

static ssize_t fault_port_down_show(struct device *device, struct device_attribute *attr,
				    char *page)
{
	return sysfs_emit(page, "%d\n", READ_ONCE(siw_device_of(device)->forced_down));
}

static ssize_t fault_port_down_store(struct device *device, struct device_attribute *attr,
				     const char *text, size_t len)
{
	struct siw_device *dev = siw_device_of(device);
	u32 down;

	if (loom_fault_parse(text, &down, 1) != 1 || down > 1)
		return -EINVAL;
	if (!ib_device_try_get(&dev->ibdev))
		return -ENODEV;
	WRITE_ONCE(dev->forced_down, down);
	siw_port_changed(dev);
	if (down)
		siw_conn_drop_all(dev, SIW_ALL_QPS, true);
	ib_device_put(&dev->ibdev);
	return len;
}

DEVICE_ATTR_ADMIN_RW(fault_port_down);
