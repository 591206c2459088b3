// SPDX-License-Identifier: GPL-2.0
/* The fault controls' files: their syntax, and the countdown to a failed request. */
#include <linux/string.h>
#include <linux/sysfs.h>

#include "fault.h"

void loom_fault_init(struct loom_fault *fault, const struct loom_fault_ops *ops)
{
	*fault = (struct loom_fault) { .ops = ops };
	spin_lock_init(&fault->lock);
}

static void arm(struct loom_fault *fault, u32 countdown, enum ib_wc_status status, u32 qpn)
{
	spin_lock_irq(&fault->lock);
	fault->status = status;
	fault->qpn = qpn;
	WRITE_ONCE(fault->countdown, countdown);
	spin_unlock_irq(&fault->lock);
}

void loom_fault_disarm(struct loom_fault *fault)
{
	arm(fault, 0, IB_WC_SUCCESS, 0);
}

enum ib_wc_status loom_fault_count(struct loom_fault *fault, const struct ib_qp *qp)
{
	enum ib_wc_status status = IB_WC_SUCCESS;
	unsigned long flags;

	spin_lock_irqsave(&fault->lock, flags);
	if (fault->countdown && (fault->qpn ? fault->qpn == qp->qp_num : !!qp->uobject)) {
		WRITE_ONCE(fault->countdown, fault->countdown - 1);
		if (!fault->countdown)
			status = fault->status;
	}
	spin_unlock_irqrestore(&fault->lock, flags);
	return status;
}

/* Reads up to @max numbers, decimal or 0x. Returns how many, or -EINVAL. */
int loom_fault_parse(const char *text, u32 *numbers, int max)
{
	char word[12];
	int count = 0;
	size_t len;

	for (text = skip_spaces(text); *text; text = skip_spaces(text + len)) {
		len = strcspn(text, " \t\r\n");
		if (count == max || len >= sizeof(word))
			return -EINVAL;
		strscpy(word, text, len + 1);
		if (kstrtou32(word, 0, &numbers[count++]))
			return -EINVAL;
	}
	return count;
}

/* In other network namespaces @dev is a stand-in, and no part of the ib_device. */
static struct loom_fault *fault_of(struct device *dev)
{
	return loom_fault_of(rdma_device_to_ibdev(dev));
}

static ssize_t fault_fail_wr_show(struct device *dev, struct device_attribute *attr, char *page)
{
	struct loom_fault *fault = fault_of(dev);
	ssize_t len;

	spin_lock_irq(&fault->lock);
	if (fault->countdown)
		len = sysfs_emit(page, "%u %u %u\n", fault->countdown, fault->status, fault->qpn);
	else
		len = sysfs_emit(page, "0\n");
	spin_unlock_irq(&fault->lock);
	return len;
}

/* STATUS is a value of enum ibv_wc_status. */
static ssize_t fault_fail_wr_store(struct device *dev, struct device_attribute *attr,
				   const char *text, size_t len)
{
	struct loom_fault *fault = fault_of(dev);
	u32 arg[3] = {};
	int count = loom_fault_parse(text, arg, ARRAY_SIZE(arg));

	if (count < 1 || (arg[0] && arg[1] == IB_WC_SUCCESS) || arg[1] > IB_WC_GENERAL_ERR ||
	    (fault->ops->can_report && !fault->ops->can_report(arg[1])))
		return -EINVAL;
	arm(fault, arg[0], arg[1], arg[2]);
	return len;
}

static ssize_t fault_cut_qp_store(struct device *dev, struct device_attribute *attr,
				  const char *text, size_t len)
{
	u32 qpn;

	if (loom_fault_parse(text, &qpn, 1) != 1)
		return -EINVAL;
	return fault_of(dev)->ops->cut(rdma_device_to_ibdev(dev), qpn) ?: (ssize_t)len;
}

static ssize_t fault_stall_qp_store(struct device *dev, struct device_attribute *attr,
				    const char *text, size_t len)
{
	u32 arg[2];

	if (loom_fault_parse(text, arg, 2) != 2 || arg[1] > 1)
		return -EINVAL;
	return fault_of(dev)->ops->stall(rdma_device_to_ibdev(dev), arg[0], arg[1]) ?: (ssize_t)len;
}

DEVICE_ATTR_ADMIN_RW(fault_fail_wr);
DEVICE_ATTR_WO(fault_cut_qp);
DEVICE_ATTR_WO(fault_stall_qp);
