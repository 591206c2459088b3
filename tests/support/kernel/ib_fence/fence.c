// SPDX-License-Identifier: GPL-2.0
/*
 * One QP streams long requests between two fast-registered regions, while
 * another takes one of the regions away. From that completion on, its memory
 * must be left alone. Loading runs one case, and fails if that does.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/delay.h>
#include <linux/module.h>
#include <rdma/ib_verbs.h>

#define PATIENCE	(30 * HZ)
#define ROUNDS		8
#define PAGES		512
#define DEPTH		4096	/* the stream must outlast the wait for its first completion */
#define ACCESS		(IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE)
#define PAYLOAD		0x11
#define REUSED		0x22

static char *device = "";
static bool read, local, reregister;
module_param(device, charp, 0);
module_param(read, bool, 0);
MODULE_PARM_DESC(read, "Stream READs, not WRITEs");
module_param(local, bool, 0);
MODULE_PARM_DESC(local, "Take away the requester's region, not the responder's");
module_param(reregister, bool, 0);
MODULE_PARM_DESC(reregister, "Register it again at once, under a new key");

/* One page, PAGES times over, so that a late copy shows wherever it had got to. */
struct region {
	struct ib_mr *mr;
	u8 *page;
};

/* A QP that is connected to itself. */
struct loop {
	struct ib_cq *cq;
	struct ib_qp *qp;
};

static struct ib_pd *pd;
static struct region near, far;
static struct loop stream, control;
static struct scatterlist sg[PAGES];
static DECLARE_COMPLETION(reused);

static bool note(bool ok, const char *text, int line)
{
	if (!ok)
		pr_info("line %d: failed: %s\n", line, text);
	return ok;
}

#define CHECK(condition) note(condition, #condition, __LINE__)

static void *or_null(void *pointer)
{
	return IS_ERR(pointer) ? NULL : pointer;
}

static struct region *victim(void)
{
	return local ? &near : &far;
}

static enum ib_wc_status next_status(struct loop *loop)
{
	struct ib_wc wc = { .status = IB_WC_RESP_TIMEOUT_ERR };
	unsigned long deadline = jiffies + PATIENCE;

	while (!ib_poll_cq(loop->cq, 1, &wc) && time_before(jiffies, deadline))
		usleep_range(500, 1000);
	return wc.status;
}

static void reuse_memory(struct ib_cq *cq, void *context)
{
	memset(victim()->page, REUSED, PAGE_SIZE);
	complete(&reused);
}

static int connect_to_self(struct ib_qp *qp)
{
	struct ib_qp_attr attr = {
		.qp_state = IB_QPS_INIT,
		.qp_access_flags = ACCESS,
		.port_num = 1,
		.path_mtu = IB_MTU_4096,
		.dest_qp_num = qp->qp_num,
		.max_rd_atomic = 1,
		.max_dest_rd_atomic = 1,
		.ah_attr = { .type = RDMA_AH_ATTR_TYPE_IB, .port_num = 1 },
	};
	struct ib_port_attr port;
	int err;

	err = ib_query_port(qp->device, 1, &port) ?:
	      ib_modify_qp(qp, &attr,
			   IB_QP_STATE | IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS);
	if (err)
		return err;
	rdma_ah_set_dlid(&attr.ah_attr, port.lid);
	attr.qp_state = IB_QPS_RTR;
	err = ib_modify_qp(qp, &attr, IB_QP_STATE | IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN |
			   IB_QP_RQ_PSN | IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER);
	attr.qp_state = IB_QPS_RTS;
	return err ?: ib_modify_qp(qp, &attr, IB_QP_STATE | IB_QP_TIMEOUT | IB_QP_RETRY_CNT |
				   IB_QP_RNR_RETRY | IB_QP_SQ_PSN | IB_QP_MAX_QP_RD_ATOMIC);
}

static bool make_loop(struct loop *loop, ib_comp_handler handler)
{
	struct ib_qp_init_attr attr = {
		.cap = { DEPTH, 1, 1, 1 },
		.sq_sig_type = IB_SIGNAL_ALL_WR,
		.qp_type = IB_QPT_RC,
	};
	struct ib_cq_init_attr cq_attr = { .cqe = DEPTH };

	loop->cq = or_null(ib_create_cq(pd->device, handler, NULL, NULL, &cq_attr));
	if (!loop->cq)
		return false;
	attr.send_cq = loop->cq;
	attr.recv_cq = loop->cq;
	loop->qp = or_null(ib_create_qp(pd, &attr));
	return loop->qp && !connect_to_self(loop->qp);
}

static void free_loop(struct loop *loop)
{
	if (loop->qp)
		ib_destroy_qp(loop->qp);
	if (loop->cq)
		ib_destroy_cq(loop->cq);
	*loop = (struct loop){};
}

static int post_registration(struct ib_mr *mr)
{
	struct ib_reg_wr wr = { .wr.opcode = IB_WR_REG_MR, .mr = mr, .access = ACCESS };

	ib_update_fast_reg_key(mr, ib_inc_rkey(mr->rkey));
	wr.key = mr->rkey;
	return ib_post_send(control.qp, &wr.wr, NULL);
}

static bool make_region(struct region *region)
{
	int i;

	region->page = (u8 *)__get_free_page(GFP_KERNEL);
	region->mr = or_null(ib_alloc_mr(pd, IB_MR_TYPE_MEM_REG, PAGES));
	if (!region->page || !region->mr)
		return false;
	memset(region->page, PAYLOAD, PAGE_SIZE);
	sg_init_table(sg, PAGES);
	for (i = 0; i < PAGES; i++)
		sg_set_buf(&sg[i], region->page, PAGE_SIZE);
	return ib_dma_map_sg(pd->device, sg, PAGES, DMA_BIDIRECTIONAL) == PAGES &&
	       ib_map_mr_sg(region->mr, sg, PAGES, NULL, PAGE_SIZE) == PAGES &&
	       !post_registration(region->mr) && next_status(&control) == IB_WC_SUCCESS;
}

static void free_region(struct region *region)
{
	if (region->mr)
		ib_dereg_mr(region->mr);
	free_page((unsigned long)region->page);
	*region = (struct region){};
}

static int start_stream(void)
{
	struct ib_sge sge = { near.mr->iova, near.mr->length, near.mr->lkey };
	struct ib_rdma_wr wr = {
		.wr = {
			.sg_list = &sge,
			.num_sge = 1,
			.opcode = read ? IB_WR_RDMA_READ : IB_WR_RDMA_WRITE,
		},
		.remote_addr = far.mr->iova,
		.rkey = far.mr->rkey,
	};
	int i, err = 0;

	for (i = 0; !err && i < DEPTH; i++)
		err = ib_post_send(stream.qp, &wr.wr, NULL);
	return err;
}

static int take_away(struct ib_mr *mr)
{
	struct ib_send_wr wr = { .opcode = IB_WR_LOCAL_INV, .ex.invalidate_rkey = mr->rkey };
	int err = ib_req_notify_cq(control.cq, IB_CQ_NEXT_COMP) ?:
		  ib_post_send(control.qp, &wr, NULL);

	return err ?: reregister ? post_registration(mr) : 0;
}

static enum ib_wc_status end_of_stream(void)
{
	enum ib_wc_status status;

	do {
		status = next_status(&stream);
	} while (status == IB_WC_SUCCESS);
	return status;
}

/* A late write would spoil the victim's page, and a late read the other one. */
static bool run_round(void)
{
	const struct region *other = local ? &far : &near;

	return CHECK(make_loop(&stream, NULL) && make_loop(&control, reuse_memory)) &&
	       CHECK(make_region(&near) && make_region(&far)) &&
	       CHECK(!start_stream() && next_status(&stream) == IB_WC_SUCCESS) &&
	       CHECK(!take_away(victim()->mr) && next_status(&control) == IB_WC_SUCCESS) &&
	       CHECK(!reregister || next_status(&control) == IB_WC_SUCCESS) &&
	       CHECK(wait_for_completion_timeout(&reused, PATIENCE)) &&
	       CHECK(end_of_stream() == (local ? IB_WC_LOC_PROT_ERR : IB_WC_REM_ACCESS_ERR)) &&
	       CHECK(!memchr_inv(victim()->page, REUSED, PAGE_SIZE)) &&
	       CHECK(!memchr_inv(other->page, PAYLOAD, PAGE_SIZE));
}

static bool passed;

static int run_on(struct ib_device *ibdev)
{
	int round;

	if (strcmp(dev_name(&ibdev->dev), device))
		return -ENODEV;
	pd = or_null(ib_alloc_pd(ibdev, 0));
	passed = CHECK(pd);
	for (round = 0; passed && round < ROUNDS; round++) {
		passed = run_round();
		free_loop(&stream);
		free_loop(&control);
		free_region(&near);
		free_region(&far);
	}
	if (pd)
		ib_dealloc_pd(pd);
	return 0;
}

static struct ib_client client = { .name = KBUILD_MODNAME, .add = run_on };

static int __init fence_init(void)
{
	int err = ib_register_client(&client);

	if (err)
		return err;
	ib_unregister_client(&client);
	return passed ? 0 : -EIO;
}

static void __exit fence_exit(void)
{
}

module_init(fence_init);
module_exit(fence_exit);

MODULE_DESCRIPTION("Tests that loom_ib leaves an invalidated region alone");
MODULE_LICENSE("GPL");
