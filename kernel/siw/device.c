// SPDX-License-Identifier: GPL-2.0
/* A link: the ib_device on one network interface. */
#include <linux/etherdevice.h>
#include <linux/if_arp.h>
#include <net/addrconf.h>

#include "conn.h"
#include "connect.h"
#include "counters.h"
#include "cq.h"
#include "device.h"
#include "faults.h"
#include "listen.h"
#include "port.h"
#include "post.h"
#include "qp_verbs.h"
#include "srq.h"
#include "sysfs.h"

/* A locally administered OUI. */
#define VENDOR_ID	0x024c4f

struct siw_pd {
	struct ib_pd ibpd;
};

struct siw_ucontext {
	struct ib_ucontext ibcontext;
};

/* Makes sure that an interface gets one link. */
static DEFINE_MUTEX(siw_add_lock);
/* Guards the list of devices, which keeps their GUIDs apart. */
static DEFINE_SPINLOCK(siw_guids_lock);
static LIST_HEAD(siw_guids);

struct loom_mr_table *loom_mr_table_of(struct ib_device *ibdev)
{
	return &to_siw_device(ibdev)->regions;
}

static int query_device(struct ib_device *ibdev, struct ib_device_attr *attr,
			struct ib_udata *udata)
{
	if (udata && (udata->inlen || udata->outlen))
		return -EINVAL;
	*attr = (struct ib_device_attr) {
		.vendor_id = VENDOR_ID,
		.vendor_part_id = RDMA_DRIVER_SIW,
		.sys_image_guid = ibdev->node_guid,
		.device_cap_flags = IB_DEVICE_MEM_MGT_EXTENSIONS | IB_DEVICE_PORT_ACTIVE_EVENT |
				    IB_DEVICE_SYS_IMAGE_GUID,
		.kernel_cap_flags = IBK_ALLOW_USER_UNREG,
		.atomic_cap = IB_ATOMIC_NONE,
		.max_pkeys = 1,
		.max_pd = SIW_MAX_OBJECTS,
		.max_mr = LOOM_MAX_MR,
		.max_mr_size = LOOM_MAX_MR_SIZE,
		.page_size_cap = LOOM_MR_PAGE_SIZES,
		.max_fast_reg_page_list_len = LOOM_MAX_FAST_REG_PAGES,
		.max_cq = SIW_MAX_OBJECTS,
		.max_cqe = SIW_MAX_CQE,
		.max_qp = SIW_MAX_OBJECTS,
		.max_qp_wr = SIW_MAX_QP_WR,
		.max_send_sge = SIW_MAX_SGE,
		.max_recv_sge = SIW_MAX_SGE,
		.max_sge_rd = SIW_MAX_SGE,
		.max_qp_rd_atom = SIW_MAX_READS,
		.max_qp_init_rd_atom = SIW_MAX_READS,
		.max_res_rd_atom = SIW_MAX_OBJECTS * SIW_MAX_READS,
		.max_srq = SIW_MAX_OBJECTS,
		.max_srq_wr = SIW_MAX_SRQ_WR,
		.max_srq_sge = SIW_MAX_SGE,
	};
	return 0;
}

static int modify_device(struct ib_device *ibdev, int mask, struct ib_device_modify *attr)
{
	if (mask & ~IB_DEVICE_MODIFY_NODE_DESC)
		return -EOPNOTSUPP;
	if (mask)
		memcpy(ibdev->node_desc, attr->node_desc, sizeof(ibdev->node_desc));
	return 0;
}

static int alloc_ucontext(struct ib_ucontext *context, struct ib_udata *udata)
{
	struct siw_uresp_alloc_ctx reply = { .dev_id = context->device->index };

	return loom_reply(udata, &reply, sizeof(reply));
}

/* A context holds nothing. Having disassociate_ucontext lets a link go while programs run. */
static void release_ucontext(struct ib_ucontext *context)
{
}

static int alloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	return loom_quota_take(&to_siw_device(pd->device)->pds, SIW_MAX_OBJECTS);
}

static int dealloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	loom_quota_return(&to_siw_device(pd->device)->pds);
	return 0;
}

/*
 * iw_cm follows each lookup with iw_add_ref, but the QP could be destroyed
 * between the two. So the lookup takes the reference, and iw_add_ref does not.
 */
static struct ib_qp *iw_get_qp(struct ib_device *ibdev, int qp_num)
{
	struct siw_qp *qp = siw_qp_find(to_siw_device(ibdev), qp_num);

	return qp ? &qp->ibqp : NULL;
}

static void iw_add_ref(struct ib_qp *ibqp)
{
}

static void iw_rem_ref(struct ib_qp *ibqp)
{
	siw_qp_put(to_siw_qp(ibqp));
}

/* Every user has gone, but sockets may linger. */
static void dealloc_driver(struct ib_device *ibdev)
{
	struct siw_device *dev = to_siw_device(ibdev);

	siw_conn_drop_all(dev, SIW_ALL_QPS, false);
	wait_var_event(&dev->conns, xa_empty(&dev->conns));
	/* The last connection has let go of the table's lock once this has had it. */
	xa_destroy(&dev->conns);
	xa_destroy(&dev->qps);
	loom_mr_table_destroy(&dev->regions);

	spin_lock(&siw_guids_lock);
	list_del(&dev->node);
	spin_unlock(&siw_guids_lock);
}

static const struct ib_device_ops siw_ops = {
	.owner = THIS_MODULE,
	.driver_id = RDMA_DRIVER_SIW,
	.uverbs_abi_ver = SIW_ABI_VERSION,
	.device_group = &siw_sysfs_group,

	.dealloc_driver = dealloc_driver,
	.query_device = query_device,
	.modify_device = modify_device,
	.alloc_hw_port_stats = siw_alloc_counters,
	.get_hw_stats = siw_get_counters,

	.alloc_ucontext = alloc_ucontext,
	.dealloc_ucontext = release_ucontext,
	.disassociate_ucontext = release_ucontext,
	.mmap = loom_mmap,
	.mmap_free = loom_mmap_free,
	.alloc_pd = alloc_pd,
	.dealloc_pd = dealloc_pd,

	.reg_user_mr = loom_reg_user_mr,
	.get_dma_mr = loom_get_dma_mr,
	.alloc_mr = loom_alloc_mr,
	.map_mr_sg = loom_map_mr_sg,
	.dereg_mr = loom_dereg_mr,

	.create_cq = siw_create_cq,
	.destroy_cq = siw_destroy_cq,
	.poll_cq = siw_poll_cq,
	.req_notify_cq = siw_req_notify_cq,

	.create_srq = siw_create_srq,
	.modify_srq = siw_modify_srq,
	.query_srq = siw_query_srq,
	.destroy_srq = siw_destroy_srq,
	.post_srq_recv = siw_post_srq_recv,

	.create_qp = siw_create_qp,
	.modify_qp = siw_modify_qp,
	.query_qp = siw_query_qp,
	.destroy_qp = siw_destroy_qp,
	.post_send = siw_post_send,
	.post_recv = siw_post_recv,

	.iw_get_qp = iw_get_qp,
	.iw_add_ref = iw_add_ref,
	.iw_rem_ref = iw_rem_ref,
	.iw_create_listen = siw_create_listen,
	.iw_destroy_listen = siw_destroy_listen,
	.iw_connect = siw_connect,
	.iw_accept = siw_accept,
	.iw_reject = siw_reject,

	INIT_RDMA_OBJ_SIZE(ib_ucontext, siw_ucontext, ibcontext),
	INIT_RDMA_OBJ_SIZE(ib_pd, siw_pd, ibpd),
	INIT_RDMA_OBJ_SIZE(ib_cq, siw_cq, ibcq),
	INIT_RDMA_OBJ_SIZE(ib_srq, siw_srq, ibsrq),
	INIT_RDMA_OBJ_SIZE(ib_qp, siw_qp, ibqp),
};

static bool guid_is_taken(__be64 guid)
{
	struct siw_device *other;

	list_for_each_entry(other, &siw_guids, node)
		if (other->ibdev.node_guid == guid)
			return true;
	return false;
}

/* From the MAC address, unless there is none or, as with a VLAN, another link has it. */
static void claim_guid(struct siw_device *dev, struct net_device *netdev)
{
	u8 seed[ETH_ALEN] __aligned(2);

	if (netdev->addr_len == ETH_ALEN)
		memcpy(dev->mac, netdev->dev_addr, ETH_ALEN);
	memcpy(seed, dev->mac, ETH_ALEN);

	spin_lock(&siw_guids_lock);
	for (;; eth_random_addr(seed)) {
		addrconf_addr_eui48((u8 *)&dev->ibdev.node_guid, seed);
		if (is_valid_ether_addr(seed) && !guid_is_taken(dev->ibdev.node_guid))
			break;
	}
	list_add(&dev->node, &siw_guids);
	spin_unlock(&siw_guids_lock);
}

static int link_create(const char *name, struct net_device *netdev)
{
	/* Or it would share a class with that of the QPs, which iw_cm takes under an IRQ lock. */
	static struct lock_class_key conns_key;
	struct siw_device *dev = ib_alloc_device(siw_device, ibdev);
	struct ib_device *ibdev;
	int err;

	if (!dev)
		return -ENOMEM;
	loom_mr_table_init(&dev->regions, true);
	xa_init_flags(&dev->qps, XA_FLAGS_ALLOC1 | XA_FLAGS_LOCK_IRQ | XA_FLAGS_ACCOUNT);
	xa_init_flags(&dev->conns, XA_FLAGS_ALLOC);
	lockdep_set_class(&dev->conns.xa_lock, &conns_key);
	spin_lock_init(&dev->lock);
	dev->unlisted = true;
	siw_port_init(dev, netdev);
	siw_settings_init(dev);
	loom_fault_init(&dev->fault, &siw_fault_ops);
	claim_guid(dev, netdev);

	ibdev = &dev->ibdev;
	ibdev->node_type = RDMA_NODE_RNIC;
	strscpy(ibdev->node_desc, "rdma-loom software iWARP", sizeof(ibdev->node_desc));
	ibdev->phys_port_cnt = 1;
	ibdev->num_comp_vectors = num_possible_cpus();
	ibdev->uverbs_cmd_mask |= BIT_ULL(IB_USER_VERBS_CMD_POST_SEND);
	strscpy(ibdev->iw_ifname, netdev->name, sizeof(ibdev->iw_ifname));
	ibdev->iw_driver_flags = IW_F_NO_PORT_MAP;
	ib_set_device_ops(ibdev, &siw_ops);
	siw_claim_port_events(ibdev);
	siw_mark_named_by_user(ibdev);

	err = ib_device_set_netdev(ibdev, netdev, SIW_PORT) ?: ib_register_device(ibdev, name, NULL);
	if (err)
		ib_dealloc_device(ibdev);
	return err;
}

int siw_device_add(const char *name, struct net_device *netdev)
{
	struct ib_device *existing;
	int err = -EEXIST;

	/* rdma_cm pairs an InfiniBand interface with InfiniBand ports only. */
	if (netdev->type == ARPHRD_INFINIBAND)
		return -EINVAL;
	mutex_lock(&siw_add_lock);
	existing = ib_device_get_by_netdev(netdev, RDMA_DRIVER_SIW);
	if (existing)
		ib_device_put(existing);
	else
		err = link_create(name, netdev);
	mutex_unlock(&siw_add_lock);
	return err;
}
