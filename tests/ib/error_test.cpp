// SPDX-License-Identifier: GPL-2.0
// Needs: ib
// Each way in which a request fails, by mistake or by a fault control, and what both ends see.
// tests/verbs has the failures that every link shares.
#include "extended.hpp"

namespace loom::test {
namespace {

// The server refuses the request, says why, and neither end's memory changes.
void expect_refusal(const Link& link, const Send& request, ibv_wc_status status) {
  SCOPED_TRACE(request.opcode);
  link.server.qp.receive(link.there.sge());
  EXPECT_EQ(link.outcome(request), status);
  link.server.context.await_event(status == IBV_WC_REM_ACCESS_ERR ? IBV_EVENT_QP_ACCESS_ERR
                                                                  : IBV_EVENT_QP_REQ_ERR);
  EXPECT_EQ(link.server.recv_cq.next().status, IBV_WC_WR_FLUSH_ERR);
  EXPECT_EQ(link.client.qp.state(), IBV_QPS_ERR);
  EXPECT_EQ(link.server.qp.state(), IBV_QPS_ERR);
  EXPECT_TRUE(link.there.is_zero());
  EXPECT_TRUE(link.here.holds(1));
}

TEST(RemoteAccess, EachOperationNeedsItsRightOnTheQp) {
  const std::pair<ibv_wr_opcode, int> rights[] = {
      {IBV_WR_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE},
      {IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ},
      {IBV_WR_ATOMIC_CMP_AND_SWP, IBV_ACCESS_REMOTE_ATOMIC}};
  for (const auto& [opcode, right] : rights) {
    const Link closed({.server_settings = {.access = kFullAccess & ~right}});
    expect_refusal(closed, closed.request(opcode, 8), IBV_WC_REM_INV_REQ_ERR);
  }
}

TEST(RemoteAccess, OneBytePastEitherEndIsRefusedBeforeAnyMoves) {
  for (const auto opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
    for (const int shift : {-1, 1}) {
      const Link link(both({.qp = {.send_sges = 2}}));
      Send request = link.request(opcode);
      request.local = {link.here.sge(0, 16), link.here.sge(16)};
      request.remote.address += static_cast<uint64_t>(shift);
      expect_refusal(link, request, IBV_WC_REM_ACCESS_ERR);
    }
  }
}

TEST(InvalidRequest, AMisalignedAtomic) {
  const Link link;
  const Extended extended(link, IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD);
  // ibv_post_send() would refuse it itself.
  const auto add = [&](ibv_qp_ex* qp) {
    ibv_wr_atomic_fetch_add(qp, link.there.remote().key, link.there.remote(4).address, 1);
    set_sge(qp, link.here.sge(0, 8));
  };
  EXPECT_EQ(extended.outcome(add).status, IBV_WC_REM_INV_REQ_ERR);
  link.server.context.await_event(IBV_EVENT_QP_REQ_ERR);
  EXPECT_TRUE(link.there.is_zero());
}

TEST(InvalidRequest, AReadNeedsResourcesAtBothEnds) {
  const Link link({.server_settings = {.responder_resources = 0}});
  expect_refusal(link, link.request(IBV_WR_RDMA_READ), IBV_WC_REM_INV_REQ_ERR);
  const Link shallow({.client_settings = {.initiator_depth = 0}});
  EXPECT_EQ(shallow.outcome(shallow.request(IBV_WR_RDMA_READ)), IBV_WC_LOC_QP_OP_ERR);
}

TEST(InvalidRequest, PacketsLargerThanTheRespondersMtu) {
  const Link link({.client_settings = {.mtu = IBV_MTU_4096}});
  EXPECT_EQ(link.outcome(link.request(IBV_WR_RDMA_READ, 0)), IBV_WC_SUCCESS);
  expect_refusal(link, link.request(IBV_WR_RDMA_WRITE, 1025), IBV_WC_REM_INV_REQ_ERR);
}

TEST(Receive, APeerCannotInvalidateAProgramsRegion) {
  const Link link;
  link.server.qp.receive(link.there.sge());
  Send request = link.request(IBV_WR_SEND_WITH_INV);
  request.immediate = link.there.remote().key;
  EXPECT_EQ(link.outcome(request), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(link.server.recv_cq.next().status, IBV_WC_LOC_ACCESS_ERR);
}

TEST(LocalAccess, ABadListFailsWithoutDisturbingThePeer) {
  for (const bool bad_key : {true, false}) {
    const Link link;
    link.server.qp.receive(link.there.sge());
    Send request{.local = {link.here.sge(bad_key ? 0 : 1, kPage)}};
    request.local[0].lkey ^= bad_key ? 1 : 0;
    EXPECT_EQ(link.outcome(request), IBV_WC_LOC_PROT_ERR);
    link.client.qp.move_to(IBV_QPS_RESET);
    link.client.qp.bring_up(route_to(link.server.context), link.server.qp.number());
    link.expect_nothing_received();
    EXPECT_EQ(link.server.qp.state(), IBV_QPS_RTS);
  }
}

TEST(LocalAccess, AnAtomicNeedsExactlyEightBytes) {
  const Link link;
  EXPECT_EQ(link.client.qp.try_post(link.request(IBV_WR_ATOMIC_FETCH_AND_ADD, 7)), EINVAL);
  EXPECT_EQ(link.outcome(link.request(IBV_WR_ATOMIC_FETCH_AND_ADD, 9)), IBV_WC_LOC_LEN_ERR);
}

TEST(LocalAccess, AMessageOverOneGibIsALengthError) {
  const Link over;
  EXPECT_EQ(over.outcome(over.request(IBV_WR_RDMA_WRITE, (1U << 30) + 1)), IBV_WC_LOC_LEN_ERR);
  const Link at;  // which gets as far as its key
  EXPECT_EQ(at.outcome(at.request(IBV_WR_RDMA_WRITE, 1U << 30)), IBV_WC_LOC_PROT_ERR);
}

TEST(Retries, AReceiverThatIsNeverReadyExhaustsThem) {
  for (const auto opcode : {IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM}) {
    const Link link(
        {.client_settings = {.rnr_retry = 3}, .server_settings = {.min_rnr_timer = 24}});
    const auto start = std::chrono::steady_clock::now();
    EXPECT_EQ(link.outcome(link.request(opcode)), IBV_WC_RNR_RETRY_EXC_ERR);
    EXPECT_GE(std::chrono::steady_clock::now() - start, 3 * std::chrono::microseconds(40'960));
    // A WRITE asks for its receive only with its last packet.
    const size_t placed = opcode == IBV_WR_SEND ? 0 : kPage - 1024;
    EXPECT_TRUE(link.there.holds(1, 0, placed) && link.there.is_zero(placed));
    EXPECT_EQ(link.server.qp.state(), IBV_QPS_RTS);
  }
}

TEST(Retries, APeerThatHasGoneExhaustsThem) {
  Link link({.client_settings = {.timeout = 13, .retry_count = 2}});
  link.server.qp.reset();
  const auto start = std::chrono::steady_clock::now();
  EXPECT_EQ(link.write(), IBV_WC_RETRY_EXC_ERR);
  EXPECT_GE(std::chrono::steady_clock::now() - start, 3 * std::chrono::nanoseconds(4096 << 13));
}

TEST(Retries, AWrongSequenceNumberOrSendingPortGetsNoAnswer) {
  for (const uint32_t expected : {5, 0xfffffb}) {
    const Link link({.client_settings = kImpatient, .server_settings = {.psn = expected}});
    EXPECT_EQ(link.write(), IBV_WC_RETRY_EXC_ERR);
    EXPECT_TRUE(link.there.is_zero());
  }

  const Link taken;
  const Qp stranger(taken.client.pd, taken.client.send_cq, taken.client.recv_cq);
  stranger.bring_up(route_to(taken.server.context, 1, 2), taken.server.qp.number(),
                    {.port = 2, .timeout = kImpatient.timeout, .retry_count = 1});
  stranger.write(taken.here.sge(), taken.there.remote());
  EXPECT_EQ(taken.client.send_cq.next().status, IBV_WC_RETRY_EXC_ERR);
  EXPECT_EQ(taken.outcome({.opcode = IBV_WR_RDMA_WRITE}), IBV_WC_SUCCESS);  // an empty marker
  EXPECT_TRUE(taken.there.is_zero());
}

TEST(Flush, EveryRequestCompletesOnceAndInOrder) {
  const Link link;
  for (uint64_t id = 0; id < 6; ++id) {
    if (id == 3) link.client.qp.move_to(IBV_QPS_ERR);
    link.client.qp.post(Send{.id = id, .flags = 0});  // the first waits for a receive
    link.client.qp.receive(link.here.sge(), id);
  }
  for (const Cq* cq : {&link.client.send_cq, &link.client.recv_cq}) {
    for (uint64_t id = 0; id < 6; ++id) {
      const ibv_wc flushed = cq->next();
      EXPECT_EQ(flushed.wr_id, id);
      EXPECT_EQ(flushed.status, IBV_WC_WR_FLUSH_ERR);
    }
  }
  link.client.qp.post(Send{.id = 6});
  link.client.qp.post(Receive{.id = 6});
  EXPECT_EQ(link.client.send_cq.next().wr_id, 6u);
  EXPECT_EQ(link.client.recv_cq.next().wr_id, 6u);
}

void control(const std::string& file, const std::string& text) {
  write_file(sysfs(first_hca(), file), text);
}

TEST(Faults, TheNthRequestFailsWithTheChosenStatus) {
  const Link link;
  EXPECT_EQ(read_file(sysfs(first_hca(), "fault_fail_wr")), "0");
  control("fault_fail_wr", "3 10\n");
  EXPECT_EQ(link.write(), IBV_WC_SUCCESS);
  EXPECT_EQ(read_file(sysfs(first_hca(), "fault_fail_wr")), "2 10 0");
  EXPECT_EQ(link.write(), IBV_WC_SUCCESS);
  link.here.fill(2);
  EXPECT_EQ(link.write(), IBV_WC_REM_ACCESS_ERR);
  EXPECT_TRUE(link.there.holds(1));
  EXPECT_EQ(link.write(), IBV_WC_WR_FLUSH_ERR);
  EXPECT_EQ(Link().write(), IBV_WC_SUCCESS);
}

TEST(Faults, AFailureCanBeAimedAtOneQpAndDisarmed) {
  const Link victim;
  const Link bystander;
  control("fault_fail_wr", "1 12");
  control("fault_fail_wr", "0");
  EXPECT_EQ(victim.write(), IBV_WC_SUCCESS);
  control("fault_fail_wr", "1 12 " + std::to_string(victim.client.qp.number()));
  EXPECT_EQ(bystander.write(), IBV_WC_SUCCESS);
  EXPECT_EQ(victim.write(), IBV_WC_RETRY_EXC_ERR);
}

TEST(Faults, ACutQpFailsAndItsPeerTimesOut) {
  const Link link(both({}, kImpatient));
  link.client.qp.receive(link.here.sge());
  control("fault_cut_qp", std::to_string(link.client.qp.number()));
  link.client.context.await_event(IBV_EVENT_QP_FATAL);
  EXPECT_EQ(link.client.recv_cq.next().status, IBV_WC_WR_FLUSH_ERR);
  link.server.qp.write(link.there.sge(), link.here.remote());
  EXPECT_EQ(link.server.send_cq.next().status, IBV_WC_RETRY_EXC_ERR);
}

TEST(Faults, AStalledQpLosesNothing) {
  const Link link(both({}, kImpatient));
  const std::string qpn = std::to_string(link.client.qp.number());
  control("fault_stall_qp", qpn + " 1");
  link.client.qp.write(link.here.sge(), link.there.remote());
  link.expect_held();
  // Nor does it run out of retries, in the time that a QP with no peer takes to.
  Link orphan(both({}, kImpatient));
  orphan.server.qp.reset();
  EXPECT_EQ(orphan.write(), IBV_WC_RETRY_EXC_ERR);
  control("fault_stall_qp", qpn + " 0");
  link.client.send_cq.next_ok();
  EXPECT_TRUE(link.there.holds(1));
}

TEST(Faults, ControlsRefuseNonsenseAndOrdinaryUsers) {
  for (const char* text : {"x", "1", "1 0", "1 22", "-1 4", "1 4 5 6", "99999999999 4"}) {
    EXPECT_THAT([&] { control("fault_fail_wr", text); }, FailsWith(EINVAL)) << text;
  }
  EXPECT_THAT([] { control("fault_stall_qp", "16 2"); }, FailsWith(EINVAL));
  for (const char* qpn : {"0", "1", "3", "0xfffffe"}) {
    EXPECT_THAT([&] { control("fault_cut_qp", qpn); }, FailsWith(ENOENT)) << qpn;
  }
  as_user([] {
    for (const char* file : {"fault_fail_wr", "fault_cut_qp", "fault_stall_qp"}) {
      EXPECT_THAT([&] { control(file, "0"); }, FailsWith(EACCES));
    }
  });
}

}  // namespace
}  // namespace loom::test
