// SPDX-License-Identifier: GPL-2.0
/* An HCA as an ib_device: what it can do, and how it comes and goes. */
#include <linux/module.h>
#include <linux/pci.h>

#include "qp.h"

struct fab_context {
	struct ib_ucontext ibcontext;
};

struct fab_pd {
	struct ib_pd ibpd;
};

struct loom_mr_table *loom_mr_table_of(struct ib_device *ibdev)
{
	return &fab_hca_of(ibdev)->regions;
}

static int fab_query_device(struct ib_device *ibdev, struct ib_device_attr *attr,
			    struct ib_udata *udata)
{
	*attr = (struct ib_device_attr){
		.sys_image_guid = cpu_to_be64(fab_hca_of(ibdev)->node->system_guid),
		.vendor_id = SUBNET_VENDOR_ID,
		.device_cap_flags = IB_DEVICE_BAD_PKEY_CNTR | IB_DEVICE_BAD_QKEY_CNTR |
				    IB_DEVICE_AUTO_PATH_MIG | IB_DEVICE_CHANGE_PHY_PORT |
				    IB_DEVICE_CURR_QP_STATE_MOD | IB_DEVICE_PORT_ACTIVE_EVENT |
				    IB_DEVICE_SYS_IMAGE_GUID | IB_DEVICE_RC_RNR_NAK_GEN |
				    IB_DEVICE_SRQ_RESIZE | IB_DEVICE_MEM_MGT_EXTENSIONS,
		.max_mr = LOOM_MAX_MR,
		.max_mr_size = LOOM_MAX_MR_SIZE,
		.page_size_cap = LOOM_MR_PAGE_SIZES,
		.max_fast_reg_page_list_len = LOOM_MAX_FAST_REG_PAGES,
		.max_pd = FAB_MAX_OBJECTS,
		.max_ah = FAB_MAX_OBJECTS,
		.max_cq = FAB_MAX_OBJECTS,
		.max_cqe = FAB_MAX_CQE,
		.max_qp = FAB_MAX_OBJECTS,
		.max_qp_wr = FAB_MAX_WR,
		.max_send_sge = FAB_MAX_SGE,
		.max_recv_sge = FAB_MAX_SGE,
		.max_sge_rd = FAB_MAX_SGE,
		.max_srq = FAB_MAX_OBJECTS,
		.max_srq_wr = FAB_MAX_WR,
		.max_srq_sge = FAB_MAX_SGE,
		.max_qp_rd_atom = FAB_MAX_RD_ATOMIC,
		.max_qp_init_rd_atom = FAB_MAX_RD_ATOMIC,
		.max_res_rd_atom = FAB_MAX_RD_ATOMIC * FAB_MAX_OBJECTS,
		.atomic_cap = IB_ATOMIC_GLOB,
		.max_mcast_grp = FAB_MAX_ATTACHMENTS,
		.max_mcast_qp_attach = FAB_MAX_ATTACHMENTS,
		.max_total_mcast_qp_attach = FAB_MAX_ATTACHMENTS,
		.max_pkeys = SUBNET_PKEYS,
	};
	return 0;
}

static void describe(struct ib_device *ibdev, const char *description)
{
	unsigned long flags = fab_lock();

	memcpy(ibdev->node_desc, description, SUBNET_DESC_SIZE);
	memcpy(fab_hca_of(ibdev)->node->description, description, SUBNET_DESC_SIZE);
	fab_unlock(flags);
}

static int fab_modify_device(struct ib_device *ibdev, int mask, struct ib_device_modify *modify)
{
	if (mask != IB_DEVICE_MODIFY_NODE_DESC)
		return -EOPNOTSUPP;
	describe(ibdev, modify->node_desc);
	return 0;
}

static int fab_alloc_ucontext(struct ib_ucontext *context, struct ib_udata *udata)
{
	return 0;
}

/* Nothing is mapped. Offering disassociation is what lets removal go ahead of programs. */
static void fab_forget_ucontext(struct ib_ucontext *context)
{
}

static int fab_alloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	return fab_claim(fab_hca_of(pd->device), FAB_PD);
}

static int fab_dealloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	fab_unclaim(fab_hca_of(pd->device), FAB_PD);
	return 0;
}

static const struct ib_device_ops fab_device_ops = {
	.owner = THIS_MODULE,
	/* Version 1 of rdma-core's ipathverbs provider maps nothing: each verb is a command. */
	.driver_id = RDMA_DRIVER_QIB,
	.uverbs_abi_ver = 1,
	.device_group = &fab_device_group,

	.alloc_mr = loom_alloc_mr,
	.alloc_pd = fab_alloc_pd,
	.alloc_ucontext = fab_alloc_ucontext,
	.dealloc_pd = fab_dealloc_pd,
	.dealloc_ucontext = fab_forget_ucontext,
	.dereg_mr = loom_dereg_mr,
	.disassociate_ucontext = fab_forget_ucontext,
	.get_dma_mr = loom_get_dma_mr,
	.map_mr_sg = loom_map_mr_sg,
	.modify_device = fab_modify_device,
	.query_device = fab_query_device,
	.reg_user_mr = loom_reg_user_mr,

	INIT_RDMA_OBJ_SIZE(ib_pd, fab_pd, ibpd),
	INIT_RDMA_OBJ_SIZE(ib_ucontext, fab_context, ibcontext),
};

static void init_device(struct ib_device *ibdev, const struct subnet_node *node)
{
	ibdev->node_type = RDMA_NODE_IB_CA;
	ibdev->node_guid = cpu_to_be64(node->guid);
	ibdev->phys_port_cnt = node->port_count;
	ibdev->num_comp_vectors = num_possible_cpus();
	ibdev->uverbs_cmd_mask |= BIT_ULL(IB_USER_VERBS_CMD_POST_SEND) |
				  BIT_ULL(IB_USER_VERBS_CMD_POST_RECV) |
				  BIT_ULL(IB_USER_VERBS_CMD_POST_SRQ_RECV) |
				  BIT_ULL(IB_USER_VERBS_CMD_POLL_CQ) |
				  BIT_ULL(IB_USER_VERBS_CMD_REQ_NOTIFY_CQ);
	ib_set_device_ops(ibdev, &fab_device_ops);
	ib_set_device_ops(ibdev, &fab_port_ops);
	ib_set_device_ops(ibdev, &fab_ah_ops);
	ib_set_device_ops(ibdev, &fab_cq_ops);
	ib_set_device_ops(ibdev, &fab_qp_ops);
	ib_set_device_ops(ibdev, &fab_srq_ops);
}

static void release_parent(struct device *parent)
{
	kfree(to_pci_dev(parent));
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

static struct ib_device *add_device(struct fab_hca *hca, struct device *parent)
{
	struct fab_device *device = ib_alloc_device(fab_device, ibdev);
	char name[SUBNET_DESC_SIZE] = "";
	int err;

	if (!device)
		return ERR_PTR(-ENOMEM);
	device->hca = hca;
	device->ibdev.dev.parent = parent;
	init_device(&device->ibdev, hca->node);
	snprintf(name, sizeof(name), "loomib%u", hca->node->index);
	describe(&device->ibdev, name);

	/* Without a DMA device, a kernel client's DMA addresses are kernel addresses. */
	err = ib_register_device(&device->ibdev, name, NULL);
	if (!err)
		return &device->ibdev;
	ib_dealloc_device(&device->ibdev);
	return ERR_PTR(err);
}

int fab_hca_add(struct fab_hca *hca)
{
	struct ib_device *ibdev;
	struct device *parent;
	unsigned long flags;

	if (hca->ibdev)
		return 0;
	parent = add_parent(hca->node->index);
	if (IS_ERR(parent))
		return PTR_ERR(parent);
	ibdev = add_device(hca, parent);
	if (IS_ERR(ibdev)) {
		device_unregister(parent);
		return PTR_ERR(ibdev);
	}

	/* The links train only now that QP0 can answer. */
	flags = fab_lock();
	hca->ibdev = ibdev;
	subnet_power(&fab_subnet, hca->node, true);
	fab_unlock(flags);
	return 0;
}

void fab_hca_power_off(struct fab_hca *hca)
{
	unsigned long flags = fab_lock();

	subnet_power(&fab_subnet, hca->node, false);
	fab_unlock(flags);
}

void fab_hca_remove(struct fab_hca *hca)
{
	struct ib_device *ibdev = hca->ibdev;
	struct device *parent;
	unsigned long flags;

	if (!ibdev)
		return;
	parent = ibdev->dev.parent;
	fab_hca_power_off(hca);

	/* After this no port event names the device... */
	flags = fab_lock();
	hca->ibdev = NULL;
	fab_unlock(flags);
	/* ...and clients that have heard the last one do not try to say goodbye to the SA. */
	flush_workqueue(ib_wq);

	/* This destroys every object on the device, those of programs too. */
	ib_unregister_device(ibdev);
	ib_dealloc_device(ibdev);
	device_unregister(parent);

	loom_fault_disarm(&hca->fault);
	flags = fab_lock();
	subnet_forget(hca->node);
	fab_unlock(flags);
}
