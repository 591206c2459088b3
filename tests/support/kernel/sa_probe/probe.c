// SPDX-License-Identifier: GPL-2.0
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/netdevice.h>
#include <linux/uaccess.h>

#include <loom/sa.h>

#include "probe.h"

/* The lock guards the query. The result and the records are the callback's until it is done. */
struct probe {
	struct mutex lock;
	struct loom_sa_query *query;
	bool started;
	bool release_in_callback;
	struct completion done;
	struct sa_probe_result result;
	u8 *records;
};

static void probe_callback(int status, const struct loom_sa_service_rec *recs, unsigned int count,
			   void *context)
{
	struct probe *probe = context;
	unsigned int i;

	if (probe->result.callbacks++)
		return;
	probe->records = kvmalloc_array(count, LOOM_SA_SERVICE_REC_SIZE, GFP_KERNEL);
	probe->result.status = probe->records ? status : -ENOMEM;
	probe->result.count = probe->records ? count : 0;
	for (i = 0; i < probe->result.count; i++)
		loom_sa_pack_service(&recs[i], probe->records + i * LOOM_SA_SERVICE_REC_SIZE);

	if (probe->release_in_callback) {
		mutex_lock(&probe->lock);
		loom_sa_release(probe->query);
		probe->query = NULL;
		mutex_unlock(&probe->lock);
	}
	complete_all(&probe->done);
}

static int probe_start(struct probe *probe, const struct sa_probe_request *request)
{
	ib_sa_comp_mask mask = (__force ib_sa_comp_mask)cpu_to_be64(request->comp_mask);
	struct loom_sa_service_rec match;
	struct loom_sa_query *query;
	struct ib_device *device;
	struct net_device *netdev;

	if (probe->started)
		return -EALREADY;
	netdev = dev_get_by_index(&init_net, request->ifindex);
	device = netdev ? ib_device_get_by_netdev(netdev, RDMA_DRIVER_UNKNOWN) : NULL;
	dev_put(netdev);
	if (!device)
		return -ENXIO;

	loom_sa_unpack_service(request->match, &match);
	probe->release_in_callback = request->release_in_callback;
	query = loom_sa_get_services(device, request->port_num, &match, mask, request->timeout_ms,
				     probe_callback, probe);
	ib_device_put(device);
	if (IS_ERR(query))
		return PTR_ERR(query);
	probe->query = query;
	probe->started = true;
	return 0;
}

static ssize_t probe_write(struct file *file, const char __user *buf, size_t len, loff_t *pos)
{
	struct probe *probe = file->private_data;
	struct sa_probe_request request;
	int err = 0;

	if (len != 1 && len != sizeof(request))
		return -EINVAL;
	if (copy_from_user(&request, buf, len))
		return -EFAULT;

	mutex_lock(&probe->lock);
	if (len != 1)
		err = probe_start(probe, &request);
	else if (probe->query)
		loom_sa_cancel(probe->query);
	mutex_unlock(&probe->lock);
	return err ?: len;
}

static void probe_release_query(struct probe *probe)
{
	struct loom_sa_query *query;

	mutex_lock(&probe->lock);
	query = probe->query;
	probe->query = NULL;
	mutex_unlock(&probe->lock);
	loom_sa_release(query);
}

static ssize_t probe_read(struct file *file, char __user *buf, size_t len, loff_t *pos)
{
	struct probe *probe = file->private_data;
	size_t bytes;

	if (wait_for_completion_interruptible(&probe->done))
		return -ERESTARTSYS;
	probe_release_query(probe);

	bytes = probe->result.count * LOOM_SA_SERVICE_REC_SIZE;
	if (len < sizeof(probe->result) + bytes)
		return -ENOSPC;
	if (copy_to_user(buf, &probe->result, sizeof(probe->result)) ||
	    copy_to_user(buf + sizeof(probe->result), probe->records, bytes))
		return -EFAULT;
	return sizeof(probe->result) + bytes;
}

static int probe_open(struct inode *inode, struct file *file)
{
	struct probe *probe = kzalloc(sizeof(*probe), GFP_KERNEL);

	if (!probe)
		return -ENOMEM;
	mutex_init(&probe->lock);
	init_completion(&probe->done);
	file->private_data = probe;
	return stream_open(inode, file);
}

static int probe_close(struct inode *inode, struct file *file)
{
	struct probe *probe = file->private_data;

	probe_release_query(probe);
	if (probe->started) {
		/* Only a callback that released its own query can still be running. */
		if (probe->release_in_callback)
			wait_for_completion(&probe->done);
		WARN_ON(probe->result.callbacks != 1);
	}
	kvfree(probe->records);
	kfree(probe);
	return 0;
}

static const struct file_operations probe_fops = {
	.owner = THIS_MODULE,
	.open = probe_open,
	.release = probe_close,
	.read = probe_read,
	.write = probe_write,
};

static struct miscdevice probe_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "loom_sa_probe",
	.fops = &probe_fops,
};
module_misc_device(probe_device);

MODULE_DESCRIPTION("Test access to the kernel API of loom_sa");
MODULE_LICENSE("GPL");
