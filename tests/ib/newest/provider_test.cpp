// SPDX-License-Identifier: GPL-2.0
// Needs: ib
// The provider of rdma-core 65, in which it differs from the toolbox's.
#include "ib/extended.hpp"

namespace loom::test {
namespace {

TEST(NewestProvider, SendsAListOfInlineDataAndOneOfEntries) {
  const Link link;
  ASSERT_THAT(read_file("/proc/self/maps"), testing::HasSubstr("librxe-rdmav65.so"));
  const Extended extended(link, IBV_QP_EX_WITH_SEND);
  const std::array pieces{ibv_data_buf{link.here.data(), 10},
                          ibv_data_buf{link.here.data() + 10, 33}};
  const std::array entries{link.here.sge(0, 10), link.here.sge(10, 33)};
  for (const bool is_inline : {true, false}) {
    link.there.fill(2);
    extended.server.receive(link.there.sge());
    const auto send = [&](ibv_qp_ex* qp) {
      ibv_wr_send(qp);
      if (is_inline) {
        ibv_wr_set_inline_data_list(qp, pieces.size(), pieces.data());
      } else {
        ibv_wr_set_sge_list(qp, entries.size(), entries.data());
      }
    };
    EXPECT_EQ(extended.outcome(send).status, IBV_WC_SUCCESS);
    EXPECT_EQ(link.server.recv_cq.next_ok().byte_len, 43u);
    EXPECT_TRUE(link.there.holds(1, 0, 43));
  }
}

TEST(NewestProvider, ReadsAndSendsDatagrams) {
  const Link link;
  link.there.fill(2);
  EXPECT_EQ(link.outcome(link.request(IBV_WR_RDMA_READ)), IBV_WC_SUCCESS);
  EXPECT_TRUE(link.here.holds(2));
  EXPECT_TRUE(Station(first_hca()).reaches(Station(second_hca())));
}

}  // namespace
}  // namespace loom::test
