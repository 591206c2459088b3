// SPDX-License-Identifier: GPL-2.0
// Needs: ib
// What RC and UC do when nothing is wrong, beyond what tests/verbs asks of every link.
#include <arpa/inet.h>

#include <cstring>
#include <thread>

#include "links.hpp"

namespace loom::test {
namespace {

uint64_t& word(const Buffer& buffer) { return *reinterpret_cast<uint64_t*>(buffer.data()); }

TEST(Device, IsOursAndAdvertisesWhatAConnectXDoes) {
  EXPECT_EQ(read_file(sysfs(first_hca(), "hca_type")), "loom_ib");
  const Context context(first_hca());
  const ibv_device_attr device = context.query();
  EXPECT_EQ(device.atomic_cap, IBV_ATOMIC_HCA);
  EXPECT_EQ(std::tuple(device.max_cqe, device.max_qp_wr, device.max_sge, device.max_qp_rd_atom),
            std::tuple(4'194'303, 32'768, 30, 16));
  EXPECT_EQ(context.port().max_msg_sz, 1U << 30);
  EXPECT_TRUE(device.device_cap_flags & IBV_DEVICE_AUTO_PATH_MIG);
  EXPECT_EQ(device.phys_port_cnt, 2);
  EXPECT_EQ(context.port().link_layer, IBV_LINK_LAYER_INFINIBAND);
  EXPECT_EQ(context.port().state, IBV_PORT_ACTIVE);
}

TEST(Uc, ImmediateDataArrivesWithSendAndWithWrite) {
  for (const auto opcode : {IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE_WITH_IMM}) {
    const bool write = opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
    const Link link(both({.qp = {.type = IBV_QPT_UC}}));
    link.server.qp.post(write ? Receive{} : Receive{.local = {link.there.sge()}});
    Send request = link.request(opcode);
    request.immediate = 0x01020304;
    EXPECT_EQ(link.outcome(request), IBV_WC_SUCCESS);

    const ibv_wc received = link.server.recv_cq.next_ok();
    EXPECT_EQ(received.opcode, write ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV);
    EXPECT_EQ(received.wc_flags, IBV_WC_WITH_IMM);
    EXPECT_EQ(ntohl(received.imm_data), 0x01020304u);
    EXPECT_EQ(received.byte_len, kPage);
    EXPECT_TRUE(link.there.holds(1));
  }
}

TEST(Rc, InlineDataIsTakenAtThePostAndNeedsNoKey) {
  const Link link(both({.qp = {.max_inline = 512}}));
  Send request{.local = {link.here.sge(0, 512)}, .flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE};
  request.local[0].lkey = 0;
  link.client.qp.post(request);  // waits: the server has no receive
  link.here.fill(2);
  link.server.qp.receive(link.there.sge());
  EXPECT_EQ(link.server.recv_cq.next_ok().byte_len, 512u);
  EXPECT_TRUE(link.there.holds(1, 0, 512));

  request.local[0].length = 513;
  EXPECT_EQ(link.client.qp.try_post(request), EINVAL);
}

TEST(Rc, AtomicsLoseNothingToThoseOfOtherQps) {
  const Link link;
  const Link rival;
  const Mr shared(rival.server.pd, link.there.bytes(), kFullAccess);
  const auto count = [&](const Link& by, uint32_t key) {
    Send add = by.request(IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
    add.remote = {link.there.remote().address, key};
    add.compare_add = 1;
    for (int i = 0; i < 500; ++i) ASSERT_EQ(by.outcome(add), IBV_WC_SUCCESS);
  };
  {
    const std::jthread other([&] { count(rival, shared->rkey); });
    count(link, link.there.remote().key);
  }
  EXPECT_EQ(word(link.there), 1000u);
}

TEST(Rc, WorksWithAGrhAndFromAQpToItself) {
  EXPECT_EQ(Link({.gid_index = 0}).write(), IBV_WC_SUCCESS);

  const Endpoint self(first_hca());
  self.qp.bring_up(route_to(self.context), self.qp.number());
  const Buffer buffer(self.pd, 2 * kPage);
  buffer.fill(1, 0, kPage);
  self.qp.receive(buffer.sge(kPage));
  self.qp.send(buffer.sge(0, kPage));
  self.recv_cq.next_ok();
  EXPECT_TRUE(buffer.holds(1, kPage));
}

TEST(Rc, SequenceNumbersCountPacketsAndWrap) {
  const Link link(both({}, {.psn = 0xfffffe}));
  EXPECT_EQ(link.write(), IBV_WC_SUCCESS);  // four packets
  EXPECT_EQ(link.client.qp.query(IBV_QP_SQ_PSN).sq_psn, 2u);
  EXPECT_EQ(link.server.qp.query(IBV_QP_RQ_PSN).rq_psn, 2u);
  EXPECT_EQ(link.write(), IBV_WC_SUCCESS);
}

TEST(Rc, ASendWaitsForItsReceiveAndHoldsBackWhatFollows) {
  const Link link;
  link.client.qp.send(link.here.sge(0, 8), 1);
  link.client.qp.write(link.here.sge(0, 8), link.there.remote(8), 2);
  link.expect_held();
  link.server.qp.receive(link.there.sge(0, 8));
  EXPECT_EQ(link.client.send_cq.next_ok().wr_id, 1u);
  EXPECT_EQ(link.client.send_cq.next_ok().wr_id, 2u);
}

TEST(Rc, TheFirstMessageInRtrRaisesCommunicationEstablished) {
  const Link link;
  link.server.qp.move_to(IBV_QPS_RESET);
  link.server.qp.to_init();
  link.client.qp.write(link.here.sge(), link.there.remote());  // unanswered, and so repeated
  link.server.qp.to_rtr(route_to(link.client.context), link.client.qp.number());
  link.client.send_cq.next_ok();
  EXPECT_EQ(link.server.context.await_event(IBV_EVENT_COMM_EST).element.qp, link.server.qp.get());
  EXPECT_EQ(link.write(), IBV_WC_SUCCESS);
  link.server.qp.to_rts();
  EXPECT_EQ(next_event_or_drain(link.server), IBV_EVENT_SQ_DRAINED);
}

TEST(Uc, DropsWhatCannotBeTakenAndGoesOn) {
  const Link link(both({.qp = {.type = IBV_QPT_UC}}));
  EXPECT_EQ(link.outcome(link.request(IBV_WR_SEND)), IBV_WC_SUCCESS);  // no receive
  Send stray = link.request(IBV_WR_RDMA_WRITE);
  stray.remote.key ^= 1;
  EXPECT_EQ(link.outcome(stray), IBV_WC_SUCCESS);
  const Buffer marker(link.server.pd, kPage);
  link.client.qp.write(link.here.sge(), marker.remote());
  link.client.send_cq.next_ok();
  ASSERT_TRUE(eventually([&] { return marker.holds(1); }));
  EXPECT_TRUE(link.there.is_zero());
  link.server.qp.receive(link.there.sge());
  link.expect_nothing_received();
}

TEST(Uc, HasNoReadsAndNoAtomicsAndSendsAgainAfterOne) {
  const Link link(both({.qp = {.type = IBV_QPT_UC}}));
  for (const auto opcode : {IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_SEND_WITH_INV}) {
    EXPECT_EQ(link.outcome(link.request(opcode, 8)), IBV_WC_LOC_QP_OP_ERR);
    EXPECT_EQ(link.client.qp.state(), IBV_QPS_SQE);
    link.client.qp.move_to(IBV_QPS_RTS);
  }
  link.server.qp.receive(link.there.sge());
  link.expect_nothing_received();
}

TEST(Uc, AReceiveThatIsTooShortFailsOnlyItsOwnEnd) {
  const Link link(both({.qp = {.type = IBV_QPT_UC}}));
  link.server.qp.receive(link.there.sge(0, kPage - 1));
  EXPECT_EQ(link.outcome(link.request(IBV_WR_SEND)), IBV_WC_SUCCESS);
  EXPECT_EQ(link.server.recv_cq.next().status, IBV_WC_LOC_LEN_ERR);
  EXPECT_EQ(link.server.qp.state(), IBV_QPS_ERR);
}

}  // namespace
}  // namespace loom::test
