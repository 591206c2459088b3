// SPDX-License-Identifier: GPL-2.0
// Needs: ib
// What a UD QP delivers, drops and refuses.
#include <arpa/inet.h>

#include <list>

#include "links.hpp"

namespace loom::test {
namespace {

struct Ud : testing::Test {
  Station sender{first_hca()};
  Station receiver{second_hca()};
};

TEST_F(Ud, ADatagramNamesItsSenderAndLeavesRoomForAGrh) {
  receiver.qp.receive(receiver.in.sge());
  ibv_ah_attr route = sender.route(receiver);
  route.sl = 3;
  const Ah ah(sender.pd, route);
  sender.qp.post(Send{.opcode = IBV_WR_SEND_WITH_IMM,
                      .local = {sender.out.sge(0, 64)},
                      .flags = IBV_SEND_INLINE,
                      .immediate = 9,
                      .ah = ah.get(),
                      .remote_qpn = receiver.qp.number(),
                      .qkey = kQkey});
  const ibv_wc received = receiver.recv_cq.next_ok();
  EXPECT_EQ(received.byte_len, kGrh + 64);
  EXPECT_EQ(received.src_qp, sender.qp.number());
  EXPECT_EQ(received.slid, sender.context.port().lid);
  EXPECT_EQ(received.sl, 3);
  EXPECT_EQ(received.wc_flags, IBV_WC_WITH_IMM);
  EXPECT_EQ(ntohl(received.imm_data), 9u);
  EXPECT_TRUE(receiver.in.is_zero(0, kGrh));
  EXPECT_TRUE(receiver.in.holds(1, kGrh, 64));
}

TEST_F(Ud, AGrhArrivesWholeAndMustNameThePort) {
  receiver.qp.receive(receiver.in.sge());
  ibv_ah_attr route = route_to(receiver.context, 1, 1, 0);
  route.grh.flow_label = 0x12345;
  route.grh.traffic_class = 0xab;
  route.grh.dgid.raw[15] ^= 0x40;
  sender.send(route, receiver.qp.number());
  EXPECT_EQ(sender.arrivals_at(receiver), 0);

  route.grh.dgid.raw[15] ^= 0x40;
  sender.send(route, receiver.qp.number());
  EXPECT_EQ(receiver.recv_cq.next_ok().wc_flags, IBV_WC_GRH);
  const auto& grh = *reinterpret_cast<ibv_grh*>(receiver.in.data());
  EXPECT_EQ(ntohl(grh.version_tclass_flow), 0x6ab12345u);
  EXPECT_EQ(ntohs(grh.paylen), 12 + 8 + 64 + 4);
  EXPECT_THAT(grh.sgid.raw, testing::ElementsAreArray(sender.context.gid().raw));
  EXPECT_THAT(grh.dgid.raw, testing::ElementsAreArray(route.grh.dgid.raw));
}

TEST_F(Ud, AWrongQkeyIsDroppedAndCounted) {
  const uint32_t before = receiver.context.port().qkey_viol_cntr;
  receiver.qp.receive(receiver.in.sge());
  EXPECT_EQ(sender.send(sender.route(receiver), receiver.qp.number(), 64, kQkey + 1),
            IBV_WC_SUCCESS);
  EXPECT_EQ(sender.arrivals_at(receiver), 0);
  EXPECT_EQ(receiver.context.port().qkey_viol_cntr, before + 1);
  EXPECT_TRUE(sender.reaches(receiver, 0x80000000));  // stands for the sender's own
}

TEST_F(Ud, AQpHearsOnlyItsOwnPortAndOnlyWithAReceive) {
  // Each datagram has met its fate once another QP on the same port has heard a later one.
  sender.send(sender.route(receiver), receiver.qp.number());
  EXPECT_TRUE(sender.reaches(Station(second_hca())));
  receiver.qp.receive(receiver.in.sge());
  sender.send(route_to(receiver.context, 2), receiver.qp.number());
  EXPECT_TRUE(sender.reaches(Station(second_hca(), {.port = 2})));
  EXPECT_EQ(sender.arrivals_at(receiver), 0);
  EXPECT_TRUE(sender.reaches(receiver));
}

TEST_F(Ud, OneByteOverTheMtuStopsOnlyTheSendQueue) {
  const ibv_ah_attr route = sender.route(receiver);
  receiver.qp.receive(receiver.in.sge());
  EXPECT_EQ(sender.send(route, receiver.qp.number(), 4096), IBV_WC_SUCCESS);
  EXPECT_EQ(receiver.recv_cq.next_ok().byte_len, kGrh + 4096);
  EXPECT_EQ(sender.send(route, receiver.qp.number(), 4097), IBV_WC_LOC_LEN_ERR);
  EXPECT_EQ(sender.qp.state(), IBV_QPS_SQE);
  EXPECT_EQ(sender.send(route, receiver.qp.number()), IBV_WC_WR_FLUSH_ERR);
  EXPECT_TRUE(receiver.reaches(sender));
  sender.qp.move_to(IBV_QPS_RTS);
  EXPECT_TRUE(sender.reaches(receiver));
}

TEST_F(Ud, AShortReceiveFailsAndTheQpGoesOn) {
  receiver.qp.receive(receiver.in.sge(0, kGrh + 63));
  sender.send(sender.route(receiver), receiver.qp.number());
  EXPECT_EQ(receiver.recv_cq.next().status, IBV_WC_LOC_LEN_ERR);
  EXPECT_TRUE(sender.reaches(receiver));
}

TEST_F(Ud, ASendersBadMemoryCostsTheReceiverNothing) {
  receiver.qp.receive(receiver.in.sge());
  sender.out.deregister();
  EXPECT_EQ(sender.send(sender.route(receiver), receiver.qp.number()), IBV_WC_LOC_PROT_ERR);
  sender.qp.move_to(IBV_QPS_RTS);
  EXPECT_EQ(sender.arrivals_at(receiver), 0);
}

TEST_F(Ud, EachOfManyQpsGetsItsOwnAndADestroyedOneNothing) {
  // More than an HCA remembers lookups for.
  std::list<Station> many;
  while (many.size() < 65) {
    const Station& fresh = many.emplace_back(second_hca());
    EXPECT_TRUE(sender.reaches(fresh));
  }
  EXPECT_TRUE(sender.reaches(many.front()));

  const uint32_t gone = many.front().qp.number();
  many.pop_front();
  const Station& heir = many.emplace_back(second_hca());
  heir.qp.receive(heir.in.sge());
  EXPECT_EQ(sender.send(sender.route(heir), gone), IBV_WC_SUCCESS);
  EXPECT_EQ(sender.arrivals_at(heir), 0);
}

TEST_F(Ud, AnAddressHandleMustBeOfItsDomainAndOutliveItsRequest) {
  const Pd other(sender.context);
  const Ah foreign(other, sender.route(receiver));
  sender.qp.post(Send{.ah = foreign.get()});
  EXPECT_EQ(sender.send_cq.next().status, IBV_WC_LOC_QP_OP_ERR);

  sender.qp.move_to(IBV_QPS_RTS);
  ASSERT_EQ(next_event_or_drain(sender), IBV_EVENT_SQ_DRAINED);
  sender.qp.post(Send{.ah = Ah(sender.pd, sender.route(receiver)).get()});
  const Ah heir(sender.pd, sender.route(receiver));
  sender.qp.move_to(IBV_QPS_RTS);
  EXPECT_EQ(sender.send_cq.next().status, IBV_WC_LOC_QP_OP_ERR);
}

}  // namespace
}  // namespace loom::test
