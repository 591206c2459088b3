// SPDX-License-Identifier: GPL-2.0
// Needs: ib
// ibv_wr_*, extended CQs, FLUSH and ATOMIC WRITE.
#include "extended.hpp"

#include <cstring>

namespace loom::test {
namespace {

constexpr uint64_t kSendAndWrite = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE;
constexpr int kFlushable = kFullAccess | IBV_ACCESS_FLUSH_GLOBAL;

struct ExtendedPosting : testing::Test {
  void begin_write(ibv_qp_ex* qp) const {
    ibv_wr_rdma_write(qp, link.there.remote().key, link.there.remote().address);
  }

  Link link;
  Extended extended{link, kSendAndWrite};
};

TEST_F(ExtendedPosting, InlineDataIsTakenAtThePost) {
  const auto send = [&](ibv_qp_ex* qp) {
    ibv_wr_send(qp);
    ibv_wr_set_inline_data(qp, link.here.data(), 64);
    link.here.fill(2);
  };
  extended.server.receive(link.there.sge());
  EXPECT_EQ(extended.outcome(send).status, IBV_WC_SUCCESS);
  EXPECT_EQ(link.server.recv_cq.next_ok().byte_len, 64u);
  EXPECT_TRUE(link.there.holds(1, 0, 64));
}

TEST_F(ExtendedPosting, AListOfUnequalEntriesHasTheSumOfTheirLengths) {
  const std::array list{link.here.sge(0, 1), link.here.sge(1, 2000), link.here.sge(2001, 30)};
  const auto write = [&](ibv_qp_ex* qp) {
    begin_write(qp);
    ibv_wr_set_sge_list(qp, list.size(), list.data());
  };
  EXPECT_EQ(extended.outcome(write).status, IBV_WC_SUCCESS);
  EXPECT_TRUE(link.there.holds(1, 0, 2031) && link.there.is_zero(2031));
}

TEST_F(ExtendedPosting, ABatchThatIsAbortedOrTooLongSendsNothing) {
  const auto writes = [&](int count) {
    return [=, this](ibv_qp_ex* qp) {
      for (int i = 0; i < count; ++i) {
        begin_write(qp);
        set_sge(qp, link.here.sge());
      }
    };
  };
  ibv_qp_ex* qp = ibv_qp_to_qp_ex(extended.client.get());
  ibv_wr_start(qp);
  writes(1)(qp);
  ibv_wr_abort(qp);
  EXPECT_THAT([&] { extended.client.post_built(writes(17)); }, FailsWith(ENOSPC));
  EXPECT_EQ(extended.outcome([&](ibv_qp_ex* empty) { begin_write(empty); }).status, IBV_WC_SUCCESS);
  EXPECT_TRUE(link.there.is_zero());

  extended.client.post_built(writes(16));
  EXPECT_EQ(link.client.send_cq.take(16).back().status, IBV_WC_SUCCESS);
  EXPECT_TRUE(link.there.holds(1));
}

TEST(ExtendedCq, GivesEachFieldOfADatagram) {
  const Station sender(first_hca());
  const Station far(second_hca());
  ibv_cq_init_attr_ex init{};
  init.cqe = 4;
  init.wc_flags = IBV_WC_STANDARD_FLAGS;
  const auto destroy = [](ibv_cq_ex* cq) { ibv_destroy_cq(ibv_cq_ex_to_cq(cq)); };
  const std::unique_ptr<ibv_cq_ex, decltype(destroy)> cq(
      ibv_create_cq_ex(far.context.get(), &init));
  ASSERT_TRUE(cq);
  ibv_qp_init_attr attributes = init_attributes(far.send_cq, far.recv_cq, {.type = IBV_QPT_UD});
  attributes.recv_cq = ibv_cq_ex_to_cq(cq.get());
  const Qp receiver(far.pd, attributes);
  receiver.bring_up();
  receiver.receive(far.in.sge(), 7);
  ibv_ah_attr route = sender.route(far);
  route.sl = 5;
  sender.send(route, receiver.number());

  ibv_poll_cq_attr poll{};
  ASSERT_TRUE(eventually([&] { return ibv_start_poll(cq.get(), &poll) == 0; }));
  EXPECT_EQ(std::tuple(cq->status, cq->wr_id, ibv_wc_read_opcode(cq.get())),
            std::tuple(IBV_WC_SUCCESS, 7, IBV_WC_RECV));
  EXPECT_EQ(std::tuple(ibv_wc_read_byte_len(cq.get()), ibv_wc_read_qp_num(cq.get())),
            std::tuple(kGrh + 64, receiver.number()));
  EXPECT_EQ(std::tuple(ibv_wc_read_src_qp(cq.get()), ibv_wc_read_slid(cq.get()),
                       ibv_wc_read_sl(cq.get())),
            std::tuple(sender.qp.number(), sender.context.port().lid, 5));
  ibv_end_poll(cq.get());

  init.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS;
  init.flags = IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN;
  EXPECT_THAT(ibv_create_cq_ex(far.context.get(), &init), FailsWith(EOPNOTSUPP));
}

TEST(AtomicWrite, StoresOneAlignedWord) {
  SKIP_WITHOUT_PLACEMENT_OPERATIONS();
  const Link link;
  const Extended extended(link, IBV_QP_EX_WITH_ATOMIC_WRITE);
  const auto store_at = [&](size_t offset) {
    return extended.outcome([&](ibv_qp_ex* qp) {
      const Remote to = link.there.remote(offset);
      ibv_wr_atomic_write(qp, to.key, to.address, link.here.data());
    });
  };
  const ibv_wc stored = store_at(8);
  EXPECT_EQ(std::pair(stored.status, stored.opcode),
            std::pair(IBV_WC_SUCCESS, IBV_WC_ATOMIC_WRITE));
  EXPECT_EQ(store_at(20).status, IBV_WC_REM_INV_REQ_ERR);
  EXPECT_TRUE(link.there.is_zero(0, 8) && link.there.holds(1, 8, 8) && link.there.is_zero(16));
}

TEST(RemoteFlush, NeedsItsRightAndItsRange) {
  SKIP_WITHOUT_PLACEMENT_OPERATIONS();
  const Link link;
  const Buffer target(link.server.pd, kPage, kFlushable);
  const auto flush = [&](const Buffer& buffer, size_t length, uint8_t type = IBV_FLUSH_GLOBAL,
                         uint8_t level = IBV_FLUSH_RANGE, int qp_access = kFlushable) {
    const auto build = [&](ibv_qp_ex* qp) {
      ibv_wr_flush(qp, buffer.remote().key, buffer.remote().address, length, type, level);
    };
    return Extended(link, IBV_QP_EX_WITH_FLUSH, {.access = qp_access}).outcome(build).status;
  };
  EXPECT_EQ(flush(target, kPage), IBV_WC_SUCCESS);
  EXPECT_EQ(flush(target, kPage + 1), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(flush(target, kPage + 1, IBV_FLUSH_GLOBAL, IBV_FLUSH_MR), IBV_WC_SUCCESS);
  EXPECT_EQ(flush(link.there, kPage, IBV_FLUSH_GLOBAL, IBV_FLUSH_MR), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(flush(target, kPage, IBV_FLUSH_PERSISTENT), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(flush(target, kPage, IBV_FLUSH_GLOBAL, IBV_FLUSH_RANGE, kFullAccess),
            IBV_WC_REM_INV_REQ_ERR);
  EXPECT_NE(errno_of([&] { Buffer(link.server.pd, kPage, IBV_ACCESS_FLUSH_PERSISTENT); }).value, 0);
}

}  // namespace
}  // namespace loom::test
