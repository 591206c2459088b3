// SPDX-License-Identifier: GPL-2.0
/*
 * The verbs that only kernel clients have, where NVMe and NFS do not show the
 * outcome. Loading connects two QPs and runs one case; it fails if that does.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/delay.h>
#include <linux/inet.h>
#include <linux/module.h>
#include <rdma/rdma_cm.h>

#define PATIENCE	(30 * HZ)
#define DEPTH		16
#define REMOTE_ACCESS	(IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE)

static char *address = "", *test = "";
module_param(address, charp, 0);
module_param(test, charp, 0);

struct end {
	struct rdma_cm_id *id;
	struct ib_cq *cq;
	unsigned long cm_events, qp_events;
};

/* The server receives through the SRQ. */
static struct end client, server, listener;
static struct ib_pd *pd;
static struct ib_srq *srq;
static struct ib_mr *mr;
static unsigned long srq_events;
static u8 *memory;	/* four pages: the first and third make the region */
static bool failed;

static bool note(bool ok, const char *text, int line)
{
	if (!ok)
		pr_info("line %d: failed: %s\n", line, text);
	failed |= !ok;
	return ok;
}

#define CHECK(condition) note(condition, #condition, __LINE__)

static bool await_bit(unsigned long *events, int event)
{
	unsigned long deadline = jiffies + PATIENCE;

	while (!test_bit(event, events) && time_before(jiffies, deadline))
		msleep(20);
	return test_bit(event, events);
}

static struct ib_wc next(struct end *end)
{
	struct ib_wc wc = { .status = IB_WC_RESP_TIMEOUT_ERR };
	unsigned long deadline = jiffies + PATIENCE;

	while (!ib_poll_cq(end->cq, 1, &wc) && time_before(jiffies, deadline))
		msleep(20);
	return wc;
}

static bool is_success(struct end *end, struct ib_wc wc, enum ib_wc_opcode opcode)
{
	return wc.status == IB_WC_SUCCESS && wc.opcode == opcode && wc.qp == end->id->qp;
}

static bool succeeds(struct end *end, enum ib_wc_opcode opcode)
{
	return is_success(end, next(end), opcode);
}

static int on_cm_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
		if (server.id)
			return -EBUSY;
		server.id = id;
		id->context = &server;
	}
	/* Whoever sees the bit sees the id. */
	smp_mb__before_atomic();
	set_bit(event->event, &((struct end *)id->context)->cm_events);
	return 0;
}

static void on_event(struct ib_event *event, void *events)
{
	set_bit(event->event, events);
}

static int make_qp(struct end *end, struct ib_srq *shared)
{
	struct ib_cq_init_attr cq_attr = { .cqe = 4 * DEPTH };
	struct ib_cq *cq = ib_create_cq(pd->device, NULL, NULL, NULL, &cq_attr);
	struct ib_qp_init_attr attr = {
		.event_handler = on_event,
		.qp_context = &end->qp_events,
		.send_cq = cq,
		.recv_cq = cq,
		.srq = shared,
		.cap = { DEPTH, DEPTH, 1, 1 },
		.qp_type = IB_QPT_RC,
	};

	if (IS_ERR(cq))
		return PTR_ERR(cq);
	end->cq = cq;
	return rdma_create_qp(end->id, pd, &attr);
}

static void *or_null(void *pointer)
{
	return IS_ERR(pointer) ? NULL : pointer;
}

static bool make_id(struct end *end)
{
	end->id = or_null(rdma_create_id(&init_net, on_cm_event, end, RDMA_PS_TCP, IB_QPT_RC));
	return end->id;
}

static bool make_shared_objects(void)
{
	struct ib_srq_init_attr attr = {
		.event_handler = on_event,
		.srq_context = &srq_events,
		.attr = { .max_wr = 4, .max_sge = 1 },
	};

	memory = (u8 *)__get_free_pages(GFP_KERNEL | __GFP_ZERO, 2);
	pd = or_null(ib_alloc_pd(listener.id->device, 0));
	if (!pd)
		return false;
	srq = or_null(ib_create_srq(pd, &attr));
	mr = or_null(ib_alloc_mr(pd, IB_MR_TYPE_MEM_REG, 2));
	return memory && srq && mr;
}

static int accept(struct rdma_cm_id *id, struct rdma_conn_param *param)
{
	int err;

	rdma_lock_handler(id);
	err = rdma_accept(id, param);
	rdma_unlock_handler(id);
	return err;
}

static bool set_up(void)
{
	struct sockaddr_in host = { .sin_family = AF_INET, .sin_addr.s_addr = in_aton(address) };
	struct rdma_conn_param param = { .responder_resources = 2, .initiator_depth = 2 };

	return CHECK(make_id(&listener) && make_id(&client)) &&
	       CHECK(!rdma_bind_addr(listener.id, (struct sockaddr *)&host)) &&
	       CHECK(listener.id->device && !rdma_listen(listener.id, 1)) &&
	       CHECK(make_shared_objects()) &&
	       CHECK(!rdma_resolve_addr(client.id, NULL,
					(struct sockaddr *)&listener.id->route.addr.src_addr,
					20000)) &&
	       CHECK(await_bit(&client.cm_events, RDMA_CM_EVENT_ADDR_RESOLVED)) &&
	       CHECK(!rdma_resolve_route(client.id, 20000)) &&
	       CHECK(await_bit(&client.cm_events, RDMA_CM_EVENT_ROUTE_RESOLVED)) &&
	       CHECK(!make_qp(&client, NULL) && !rdma_connect(client.id, &param)) &&
	       CHECK(await_bit(&server.cm_events, RDMA_CM_EVENT_CONNECT_REQUEST)) &&
	       CHECK(!make_qp(&server, srq) && !accept(server.id, &param)) &&
	       CHECK(await_bit(&client.cm_events, RDMA_CM_EVENT_ESTABLISHED)) &&
	       CHECK(await_bit(&server.cm_events, RDMA_CM_EVENT_ESTABLISHED));
}

static void free_end(struct end *end)
{
	if (end->id && end->id->qp)
		rdma_destroy_qp(end->id);
	if (end->cq)
		ib_destroy_cq(end->cq);
	if (end->id)
		rdma_destroy_id(end->id);
}

static void tear_down(void)
{
	free_end(&listener);
	free_end(&client);
	free_end(&server);
	if (mr)
		ib_dereg_mr(mr);
	if (srq)
		ib_destroy_srq(srq);
	if (pd)
		ib_dealloc_pd(pd);
	free_pages((unsigned long)memory, 2);
}

static u8 *page(int index)
{
	return memory + index * PAGE_SIZE;
}

static struct ib_sge plain(void *at, u32 length)
{
	return (struct ib_sge) { (uintptr_t)at, length, pd->local_dma_lkey };
}

static int post(struct end *end, enum ib_wr_opcode opcode, struct ib_sge sge, u64 to, u32 key)
{
	struct ib_rdma_wr wr = {
		.wr = {
			.sg_list = &sge,
			.num_sge = 1,
			.opcode = opcode,
			.send_flags = IB_SEND_SIGNALED | (sge.lkey ? 0 : IB_SEND_INLINE),
			.ex.invalidate_rkey = key,
		},
		.remote_addr = to,
		.rkey = key,
	};

	return ib_post_send(end->id->qp, &wr.wr, NULL);
}

static int post_receive(u64 id)
{
	struct ib_sge sge = plain(page(3), 64);
	struct ib_recv_wr wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 };

	return ib_post_srq_recv(srq, &wr, NULL);
}

/* The last 8 bytes of page 0 and the first 8 of page 2, under a new key. */
static struct ib_wc try_registering(struct end *end)
{
	struct ib_reg_wr wr = {
		.wr = { .opcode = IB_WR_REG_MR, .send_flags = IB_SEND_SIGNALED },
		.mr = mr,
		.access = REMOTE_ACCESS,
	};
	struct scatterlist sg[2];

	sg_init_table(sg, 2);
	sg_set_buf(&sg[0], page(1) - 8, 8);
	sg_set_buf(&sg[1], page(2), 8);
	CHECK(ib_dma_map_sg(pd->device, sg, 2, DMA_BIDIRECTIONAL) == 2);
	CHECK(ib_map_mr_sg(mr, sg, 2, NULL, PAGE_SIZE) == 2);
	ib_update_fast_reg_key(mr, ib_inc_rkey(mr->rkey));
	wr.key = mr->rkey;
	CHECK(!ib_post_send(end->id->qp, &wr.wr, NULL));
	return next(end);
}

static void register_region(struct end *end)
{
	CHECK(is_success(end, try_registering(end), IB_WC_REG_MR));
}

static void invalidate(struct end *end, u32 key)
{
	CHECK(!post(end, IB_WR_LOCAL_INV, plain(NULL, 0), 0, key));
}

static enum ib_wc_status region_error(void)
{
	return rdma_protocol_iwarp(pd->device, 1) ? IB_WC_LOC_PROT_ERR : IB_WC_MW_BIND_ERR;
}

static void expect_write_lands(void)
{
	memcpy(page(1), "0123456789abcdef", 16);
	CHECK(!post(&client, IB_WR_RDMA_WRITE, plain(page(1), 16), mr->iova, mr->rkey));
	CHECK(!post(&client, IB_WR_RDMA_READ, plain(page(3), 16), mr->iova, mr->rkey));
	CHECK(succeeds(&client, IB_WC_RDMA_WRITE) && succeeds(&client, IB_WC_RDMA_READ));
	CHECK(!memcmp(page(1) - 8, "01234567", 8) && !memcmp(page(2), "89abcdef", 8));
	CHECK(!memcmp(page(3), page(1), 16));
}

static void expect_refused(u32 key)
{
	CHECK(!post(&client, IB_WR_RDMA_READ, plain(page(3), 16), mr->iova, key));
	CHECK(next(&client).status == IB_WC_REM_ACCESS_ERR);
	CHECK(await_bit(&server.qp_events, IB_EVENT_QP_ACCESS_ERR));
}

static void new_key(void)
{
	u32 old;

	register_region(&server);
	old = mr->rkey;
	invalidate(&server, old);
	CHECK(succeeds(&server, IB_WC_LOCAL_INV));
	register_region(&server);
	expect_write_lands();
	expect_refused(old);
}

static void register_twice(void)
{
	register_region(&server);
	CHECK(try_registering(&server).status == region_error());
}

static void invalidate_wrong_key(void)
{
	register_region(&server);
	invalidate(&server, ib_inc_rkey(mr->rkey));
	CHECK(next(&server).status == region_error());
}

static void invalidate_twice(void)
{
	register_region(&server);
	invalidate(&server, mr->rkey);
	invalidate(&server, mr->rkey);
	CHECK(succeeds(&server, IB_WC_LOCAL_INV) && succeeds(&server, IB_WC_LOCAL_INV));
}

static void local_invalidate(void)
{
	register_region(&server);
	expect_write_lands();
	invalidate(&server, mr->rkey);
	CHECK(succeeds(&server, IB_WC_LOCAL_INV));
	expect_refused(mr->rkey);
}

static void send_with_invalidate(void)
{
	struct ib_sge text = { (uintptr_t)"inline", 7 };
	struct ib_wc wc;

	register_region(&server);
	CHECK(!post_receive(1) && !post(&client, IB_WR_SEND_WITH_INV, text, 0, mr->rkey));
	wc = next(&server);
	CHECK(!wc.status && wc.byte_len == 7 && !strcmp(page(3), "inline"));
	CHECK((wc.wc_flags & IB_WC_WITH_INVALIDATE) && wc.ex.invalidate_rkey == mr->rkey);
	CHECK(succeeds(&client, IB_WC_SEND));
	expect_refused(mr->rkey);
}

static void read_with_invalidate(void)
{
	struct ib_sge sink;

	register_region(&client);
	memcpy(page(2), "89abcdef", 8);
	sink = (struct ib_sge) { mr->iova, 8, mr->lkey };
	CHECK(!post(&client, IB_WR_RDMA_READ_WITH_INV, sink, mr->iova + 8, mr->rkey));
	CHECK(succeeds(&client, IB_WC_RDMA_READ) && !memcmp(page(1) - 8, "89abcdef", 8));
	expect_refused(mr->rkey);
}

static void srq_resize(void)
{
	struct ib_srq_attr attr = { .max_wr = 2 };
	u64 id;

	for (id = 0; id < 4; id++)
		CHECK(!post_receive(id));
	CHECK(post_receive(id) == -ENOMEM);
	CHECK(ib_modify_srq(srq, &attr, IB_SRQ_MAX_WR) == -EINVAL);
	attr = (struct ib_srq_attr) { .max_wr = 8, .srq_limit = 2 };
	CHECK(!ib_modify_srq(srq, &attr, IB_SRQ_MAX_WR | IB_SRQ_LIMIT));
	CHECK(!ib_query_srq(srq, &attr) && attr.max_wr == 8 && attr.srq_limit == 2);
	for (; id < 8; id++)
		CHECK(!post_receive(id));

	for (id = 0; id < 8; id++) {
		CHECK(!post(&client, IB_WR_SEND, plain(page(1), 8), 0, 0));
		CHECK(next(&server).wr_id == id);
		CHECK(test_bit(IB_EVENT_SRQ_LIMIT_REACHED, &srq_events) == (id >= 6));
	}
}

static void after_the_end(void)
{
	struct ib_recv_wr receive = { .wr_id = 7 };
	struct ib_qp_init_attr attr = {
		.send_cq = client.cq,
		.recv_cq = client.cq,
		.cap = { 1, 1, 1, 1 },
		.qp_type = IB_QPT_RC,
	};
	struct ib_qp_attr error = { .qp_state = IB_QPS_ERR };
	struct ib_qp *behind;
	struct ib_wc wc;

	CHECK(post(&client, IB_WR_ATOMIC_CMP_AND_SWP, plain(page(1), 8), 0, 0) == -EINVAL);
	CHECK(!rdma_disconnect(client.id));
	CHECK(await_bit(&server.qp_events, IB_EVENT_QP_LAST_WQE_REACHED));
	CHECK(!ib_post_recv(client.id->qp, &receive, NULL));
	wc = next(&client);
	CHECK(wc.status == IB_WC_WR_FLUSH_ERR && wc.wr_id == 7);

	/* A completion must not outlive the QP that it points to. */
	CHECK(!post(&client, IB_WR_SEND, plain(page(1), 8), 0, 0));
	CHECK(ib_req_notify_cq(client.cq, IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS) == 1);
	rdma_destroy_qp(client.id);
	behind = or_null(ib_create_qp(pd, &attr));
	if (!CHECK(behind))
		return;
	receive.wr_id = 8;
	CHECK(!ib_post_recv(behind, &receive, NULL) && !ib_modify_qp(behind, &error, IB_QP_STATE));
	CHECK(next(&client).wr_id == 8);
	ib_destroy_qp(behind);
}

static const struct {
	const char *name;
	void (*run)(void);
} tests[] = {
	{ "new_key", new_key },
	{ "register_twice", register_twice },
	{ "invalidate_wrong_key", invalidate_wrong_key },
	{ "invalidate_twice", invalidate_twice },
	{ "local_invalidate", local_invalidate },
	{ "send_with_invalidate", send_with_invalidate },
	{ "read_with_invalidate", read_with_invalidate },
	{ "srq_resize", srq_resize },
	{ "after_the_end", after_the_end },
};

static int __init client_init(void)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(tests); i++) {
		if (strcmp(test, tests[i].name))
			continue;
		if (set_up())
			tests[i].run();
		tear_down();
		return failed ? -EIO : 0;
	}
	return -EINVAL;
}

static void __exit client_exit(void)
{
}

module_init(client_init);
module_exit(client_exit);

MODULE_DESCRIPTION("Tests of the verbs for kernel clients");
MODULE_LICENSE("GPL");
