// SPDX-License-Identifier: GPL-2.0
/* An HCA as an ib_device: what it can do, and how it comes and goes. */
#include <linux/kmemleak.h>
#include <linux/module.h>
#include <linux/pci.h>

#include "../transport/multicast.h"
#include "ah.h"
#include "cq.h"
#include "device.h"
#include "memory.h"
#include "port.h"
#include "qp.h"
#include "srq.h"
#include "sysfs.h"

/* Of HCAs that have been removed. Those who add and remove HCAs take turns. */
static LIST_HEAD(old_parents);

struct loomib_context {
	struct ib_ucontext ibcontext;
};

static int query_device(struct ib_device *ibdev, struct ib_device_attr *attr,
			struct ib_udata *udata)
{
	/* Programs tune themselves to a vendor, so this one is ours whatever the topology says. */
	*attr = (struct ib_device_attr){
		.sys_image_guid = cpu_to_be64(loomib_adapter_of(ibdev)->node->system_guid),
		.vendor_id = SUBNET_VENDOR_ID,
		.device_cap_flags = IB_DEVICE_BAD_PKEY_CNTR | IB_DEVICE_BAD_QKEY_CNTR |
				    IB_DEVICE_AUTO_PATH_MIG | IB_DEVICE_CHANGE_PHY_PORT |
				    IB_DEVICE_CURR_QP_STATE_MOD | IB_DEVICE_PORT_ACTIVE_EVENT |
				    IB_DEVICE_SYS_IMAGE_GUID | IB_DEVICE_RC_RNR_NAK_GEN |
				    IB_DEVICE_SRQ_RESIZE | IB_DEVICE_MEM_MGT_EXTENSIONS |
				    IB_DEVICE_MEM_WINDOW | IB_DEVICE_MEM_WINDOW_TYPE_2B |
				    IB_DEVICE_FLUSH_GLOBAL | IB_DEVICE_ATOMIC_WRITE,
		.max_mr = LOOM_MAX_MR,
		.max_mr_size = LOOM_MAX_MR_SIZE,
		.page_size_cap = LOOM_MR_PAGE_SIZES,
		.max_fast_reg_page_list_len = LOOM_MAX_FAST_REG_PAGES,
		.max_mw = LOOMIB_MAX_OBJECTS,
		.max_pd = LOOMIB_MAX_OBJECTS,
		.max_ah = LOOMIB_MAX_OBJECTS,
		.max_cq = LOOMIB_MAX_OBJECTS,
		.max_cqe = LOOMIB_MAX_CQE,
		.max_qp = LOOMIB_MAX_OBJECTS,
		.max_qp_wr = LOOMIB_MAX_WR,
		.max_send_sge = LOOMIB_MAX_SGE,
		.max_recv_sge = LOOMIB_MAX_SGE,
		.max_sge_rd = LOOMIB_MAX_SGE,
		.max_srq = LOOMIB_MAX_OBJECTS,
		.max_srq_wr = LOOMIB_MAX_SRQ_WR,
		.max_srq_sge = LOOMIB_MAX_SRQ_SGE,
		.max_qp_rd_atom = LOOMIB_MAX_FETCHES,
		.max_qp_init_rd_atom = LOOMIB_MAX_FETCHES,
		.max_res_rd_atom = LOOMIB_MAX_FETCHES * LOOMIB_MAX_OBJECTS,
		.atomic_cap = IB_ATOMIC_HCA,
		.max_mcast_grp = LOOMIB_MAX_ATTACHMENTS,
		.max_mcast_qp_attach = LOOMIB_MAX_MEMBERS,
		.max_total_mcast_qp_attach = LOOMIB_MAX_ATTACHMENTS,
		.max_pkeys = SUBNET_PKEYS,
	};
	return 0;
}

static void describe(struct ib_device *ibdev, const char *description)
{
	unsigned long flags = loomib_subnet_lock();

	memcpy(ibdev->node_desc, description, SUBNET_DESC_SIZE);
	memcpy(loomib_adapter_of(ibdev)->node->description, description, SUBNET_DESC_SIZE);
	loomib_subnet_unlock(flags);
}

static int modify_device(struct ib_device *ibdev, int mask, struct ib_device_modify *modify)
{
	if (mask != IB_DEVICE_MODIFY_NODE_DESC)
		return -EOPNOTSUPP;
	describe(ibdev, modify->node_desc);
	return 0;
}

static int alloc_ucontext(struct ib_ucontext *context, struct ib_udata *udata)
{
	return 0;
}

/* Offering disassociation is what lets removal go ahead of programs. */
static void forget_ucontext(struct ib_ucontext *context)
{
}

static const struct ib_device_ops loomib_device_ops = {
	.owner = THIS_MODULE,
	/* For rdma-core's rxe provider. Never set a netdev, or rdma_rxe takes us for its own. */
	.driver_id = RDMA_DRIVER_RXE,
	.uverbs_abi_ver = 2,
	.device_group = &loomib_device_group,

	.alloc_ucontext = alloc_ucontext,
	.dealloc_ucontext = forget_ucontext,
	.disassociate_ucontext = forget_ucontext,
	.mmap = loom_mmap,
	.mmap_free = loom_mmap_free,
	.modify_device = modify_device,
	.query_device = query_device,

	INIT_RDMA_OBJ_SIZE(ib_ucontext, loomib_context, ibcontext),
};

static void init_device(struct ib_device *ibdev, const struct subnet_node *node)
{
	ibdev->node_type = RDMA_NODE_IB_CA;
	ibdev->node_guid = cpu_to_be64(node->guid);
	ibdev->phys_port_cnt = node->port_count;
	ibdev->num_comp_vectors = num_possible_cpus();
	ibdev->uverbs_cmd_mask |= BIT_ULL(IB_USER_VERBS_CMD_POST_SEND) |
				  BIT_ULL(IB_USER_VERBS_CMD_REQ_NOTIFY_CQ);
	ib_set_device_ops(ibdev, &loomib_device_ops);
	ib_set_device_ops(ibdev, &loomib_port_ops);
	ib_set_device_ops(ibdev, &loomib_memory_ops);
	ib_set_device_ops(ibdev, &loomib_ah_ops);
	ib_set_device_ops(ibdev, &loomib_cq_ops);
	ib_set_device_ops(ibdev, &loomib_qp_ops);
	ib_set_device_ops(ibdev, &loomib_srq_ops);
}

static void release_parent(struct device *parent)
{
	kfree(to_pci_dev(parent));
}

/*
 * A SCSI host can hold its HCA's parent for longer than this module is loaded,
 * and the last holder calls release_parent(). So we stay a holder until we are
 * the only one, and one that is still in use at the unload is never freed.
 */
static void retire_parent(struct device *parent)
{
	device_del(parent);
	list_add(&to_pci_dev(parent)->bus_list, &old_parents);
}

static void free_old_parents(void)
{
	struct pci_dev *blank, *next;

	list_for_each_entry_safe(blank, next, &old_parents, bus_list) {
		if (kref_read(&blank->dev.kobj.kref) == 1) {
			list_del(&blank->bus_list);
			put_device(&blank->dev);
		} else {
			kmemleak_not_leak(blank);
		}
	}
}

/*
 * Clients take an HCA's parent for granted: IPoIB prints its name, and SMC reads
 * the PCI ids around it. So it is on no bus, but lies in a blank pci_dev.
 */
static struct device *add_parent(unsigned int index)
{
	struct pci_dev *blank = kzalloc(sizeof(*blank), GFP_KERNEL);
	int err;

	if (!blank)
		return ERR_PTR(-ENOMEM);
	device_initialize(&blank->dev);
	blank->dev.release = release_parent;
	err = dev_set_name(&blank->dev, KBUILD_MODNAME ".%u", index) ?: device_add(&blank->dev);
	if (!err)
		return &blank->dev;
	put_device(&blank->dev);
	return ERR_PTR(err);
}

static struct ib_device *add_device(struct loomib_hca *hca, struct device *parent)
{
	struct loomib_device *device = ib_alloc_device(loomib_device, ibdev);
	char name[SUBNET_DESC_SIZE] = "";
	int err;

	if (!device)
		return ERR_PTR(-ENOMEM);
	device->hca = hca;
	device->ibdev.dev.parent = parent;
	init_device(&device->ibdev, hca->adapter->node);
	snprintf(name, sizeof(name), "loomib%u", hca->adapter->node->index);
	describe(&device->ibdev, hca->description[0] ? hca->description : name);

	/* Without a DMA device, a kernel client's DMA addresses are kernel addresses. */
	err = ib_register_device(&device->ibdev, name, NULL);
	if (!err)
		return &device->ibdev;
	ib_dealloc_device(&device->ibdev);
	return ERR_PTR(err);
}

int loomib_hca_add(struct loomib_hca *hca)
{
	struct ib_device *ibdev;
	struct device *parent;
	unsigned long flags;

	if (hca->ibdev)
		return 0;
	parent = add_parent(hca->adapter->node->index);
	if (IS_ERR(parent))
		return PTR_ERR(parent);
	ibdev = add_device(hca, parent);
	if (IS_ERR(ibdev)) {
		device_unregister(parent);
		return PTR_ERR(ibdev);
	}

	/* The links train only now that QP0 can answer. */
	flags = loomib_subnet_lock();
	hca->ibdev = ibdev;
	subnet_power(&loomib_subnet.net, hca->adapter->node, true);
	loomib_subnet_unlock(flags);
	return 0;
}

void loomib_hca_power_off(struct loomib_hca *hca)
{
	unsigned long flags = loomib_subnet_lock();

	subnet_power(&loomib_subnet.net, hca->adapter->node, false);
	loomib_subnet_unlock(flags);
}

void loomib_hca_remove(struct loomib_hca *hca)
{
	struct ib_device *ibdev = hca->ibdev;
	struct device *parent;
	unsigned long flags;

	free_old_parents();
	if (!ibdev)
		return;
	parent = ibdev->dev.parent;
	loomib_hca_power_off(hca);

	/* After this no port event names the device... */
	flags = loomib_subnet_lock();
	hca->ibdev = NULL;
	loomib_subnet_unlock(flags);
	/* ...and clients that have heard the last one do not try to say goodbye to the SA. */
	flush_workqueue(ib_wq);

	/* This destroys every object on the device, those of programs too. */
	ib_unregister_device(ibdev);
	ib_dealloc_device(ibdev);
	retire_parent(parent);
	free_old_parents();

	loom_fault_disarm(&hca->adapter->fault);
	flags = loomib_subnet_lock();
	subnet_reset(hca->adapter->node);
	loomib_subnet_unlock(flags);
}
