// SPDX-License-Identifier: GPL-2.0
/* Loading makes one of each verbs object on a device and frees them. It fails if a verb does. */
#include <linux/module.h>
#include <rdma/ib_verbs.h>

static char *device = "";
module_param(device, charp, 0);

static int probe_qp(struct ib_pd *pd, struct ib_cq *cq, struct ib_srq *srq)
{
	struct ib_qp_init_attr init = {
		.send_cq = cq,
		.recv_cq = cq,
		.srq = srq,
		.cap = { .max_send_wr = 4, .max_recv_wr = 4, .max_send_sge = 1, .max_recv_sge = 1 },
		.qp_type = IB_QPT_RC,
	};
	struct ib_qp *qp = ib_create_qp(pd, &init);

	return IS_ERR(qp) ? PTR_ERR(qp) : ib_destroy_qp(qp);
}

static int probe_srq(struct ib_pd *pd, struct ib_cq *cq)
{
	struct ib_srq_init_attr init = { .attr = { .max_wr = 4, .max_sge = 1 } };
	struct ib_srq_attr longer = { .max_wr = 64 };
	struct ib_srq *srq = ib_create_srq(pd, &init);
	int err;

	if (IS_ERR(srq))
		return PTR_ERR(srq);
	err = ib_modify_srq(srq, &longer, IB_SRQ_MAX_WR) ?: probe_qp(pd, cq, srq);
	ib_destroy_srq(srq);
	return err;
}

static int probe_queues(struct ib_pd *pd)
{
	struct ib_cq_init_attr init = { .cqe = 16 };
	struct ib_cq *cq = ib_create_cq(pd->device, NULL, NULL, NULL, &init);
	int err;

	if (IS_ERR(cq))
		return PTR_ERR(cq);
	err = probe_qp(pd, cq, NULL) ?: probe_srq(pd, cq);
	ib_destroy_cq(cq);
	return err;
}

static int probe_region(struct ib_pd *pd)
{
	struct ib_mr *mr = ib_alloc_mr(pd, IB_MR_TYPE_MEM_REG, 4);

	return IS_ERR(mr) ? PTR_ERR(mr) : ib_dereg_mr(mr);
}

static int result = -ENODEV;

static int on_device(struct ib_device *ibdev)
{
	struct ib_pd *pd;

	if (strcmp(dev_name(&ibdev->dev), device))
		return -EOPNOTSUPP;
	/* This makes a DMA region too. */
	pd = ib_alloc_pd(ibdev, 0);
	result = PTR_ERR_OR_ZERO(pd);
	if (!result) {
		result = probe_region(pd) ?: probe_queues(pd);
		ib_dealloc_pd(pd);
	}
	return 0;
}

static struct ib_client client = { .name = KBUILD_MODNAME, .add = on_device };

static int __init probe_init(void)
{
	int err = ib_register_client(&client);

	if (err)
		return err;
	ib_unregister_client(&client);
	return result;
}

static void __exit probe_exit(void)
{
}

module_init(probe_init);
module_exit(probe_exit);
MODULE_DESCRIPTION("Creates each verbs object, for the tests of rdma-loom");
MODULE_LICENSE("GPL");
