// SPDX-License-Identifier: GPL-2.0
// A request that breaks a rule ends the connection, and every request completes exactly once.
// Needs: siw
#include "common.hpp"

namespace loom::siw {
namespace {

using testing::AnyOf;
using testing::ElementsAre;

using Failure = Connected;

TEST_F(Failure, ASendWithoutAReceiveEndsBothQps) {
  client.qp.receive(near.sge(), 1);
  client.qp.send(near.sge(0, 8));

  EXPECT_EQ(qp_errors(client.context, 2).size(), 2U);
  EXPECT_THAT(drain(client.recv_cq, 1), ElementsAre(Flushed(1)));
}

TEST_F(Failure, AListLongerThanAnyMessageIsALengthError) {
  ibv_sge half = near.sge();
  half.length = 1U << 31;
  client.qp.post(Send{.id = 1, .local = {half, half, near.sge(0, 1)}});

  EXPECT_THAT(drain(client.send_cq, 1), ElementsAre(AnyOf(Completed(1, IBV_WC_LOC_LEN_ERR),
                                                          Completed(1, IBV_WC_LOC_PROT_ERR))));
}

TEST_F(Failure, AnInlineReadIsRefused) {
  client.qp.post(Send{.id = 1,
                      .opcode = IBV_WR_RDMA_READ,
                      .local = {near.sge(0, 8)},
                      .remote = far.remote(),
                      .flags = IBV_SEND_INLINE});
  EXPECT_THAT(drain(client.send_cq, 1), ElementsAre(Completed(1, IBV_WC_LOC_QP_OP_ERR)));
}

TEST(Depths, AReadFailsWhereNoneWasAgreed) {
  const ConnectOptions none{.responder_resources = 0, .initiator_depth = 0};
  const CmPair pair(host(), {.connect = none, .accept = none});
  expect_delivery(pair.client, pair.server);

  pair.client.qp.post(Send{.id = 1, .opcode = IBV_WR_RDMA_READ});
  EXPECT_THAT(drain(pair.client.send_cq, 1), ElementsAre(Completed(1, IBV_WC_LOC_QP_OP_ERR)));
}

// Posting a receive does not enter the kernel, but the next thing that does finds it.
TEST_F(Failure, AReceivePostedAfterTheErrorIsFlushedWithTheNextSend) {
  client.qp.move_to(IBV_QPS_ERR);
  client.qp.receive(near.sge(), 1);
  client.qp.send(near.sge(), 2);
  EXPECT_THAT(drain(client.recv_cq, 1), ElementsAre(Flushed(1)));
}

void set_access(const Endpoint& end, unsigned flags) {
  ibv_qp_attr attributes{};
  attributes.qp_access_flags = flags;
  end.qp.modify(attributes, IBV_QP_ACCESS_FLAGS);
}

struct QpAccess : Connected {
  void SetUp() override { near.fill(1); }

  void expect_refusal() const {
    EXPECT_EQ(qp_errors(client.context, 2).at(server.qp.get()), IBV_EVENT_QP_ACCESS_ERR);
    EXPECT_TRUE(near.holds(1));
    EXPECT_TRUE(far.is_zero());
  }
};

TEST_F(QpAccess, AWriteNeedsRemoteWrite) {
  set_access(server, IBV_ACCESS_REMOTE_READ);
  client.qp.read(near.sge(0, 0), far.remote(), 1);
  client.qp.write(near.sge(0, 1), far.remote(), 2);
  expect_refusal();
}

TEST_F(QpAccess, AReadNeedsRemoteRead) {
  set_access(server, IBV_ACCESS_REMOTE_WRITE);
  client.qp.read(near.sge(0, 1), far.remote(), 1);
  ASSERT_THAT(client.send_cq.next(), Completed(1, IBV_WC_REM_ACCESS_ERR));
  expect_refusal();
}

TEST_F(QpAccess, EachFlagAllowsItsRequest) {
  set_access(server, IBV_ACCESS_REMOTE_WRITE);
  client.qp.write(near.sge(0, 8), far.remote(), 1);
  EXPECT_THAT(client.send_cq.next(), Succeeded(1));
  await_placement(client);
  set_access(server, IBV_ACCESS_REMOTE_READ);
  client.qp.read(near.sge(8, 8), far.remote(), 2);
  EXPECT_THAT(client.send_cq.next(), Succeeded(2));
  EXPECT_EQ(contents(near, 8, 8), contents(near, 0, 8));
}

TEST_F(QpAccess, NoneIsNeededForASendOrForTheAnswerToARead) {
  set_access(server, 0);
  expect_delivery(client, server);
  server.qp.read(far.sge(), near.remote(), 1);
  EXPECT_THAT(server.send_cq.next(), Succeeded(1));
  EXPECT_TRUE(far.holds(1));
}

// librdmacm never sets them for the end that connects.
TEST_F(QpAccess, FlagsThatAreEmptyWhenConnectingBecomeReadAndWrite) {
  for (const Endpoint* end : {&client, &server}) {
    EXPECT_EQ(end->qp.query(IBV_QP_ACCESS_FLAGS).qp_access_flags,
              IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE);
  }
}

TEST(QpAccessBeforeConnecting, IsKept) {
  const CmChannel client_channel;
  const CmChannel channel;
  const CmId listener(channel);
  const Endpoint client(resolved_id(client_channel, listener.listen(Address(host()))));
  set_access(client, IBV_ACCESS_LOCAL_WRITE);
  client.id.connect();
  const Endpoint server(CmId(channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST)));
  server.id.accept();
  client_channel.expect(RDMA_CM_EVENT_ESTABLISHED);

  const Buffer near(client.pd, 8);
  const Buffer far(server.pd, 8);
  server.qp.read(far.sge(), near.remote(), 1);
  EXPECT_THAT(server.send_cq.next(), Completed(1, IBV_WC_REM_ACCESS_ERR));
}

TEST(Unconnected, AQpFlushesItsReceives) {
  const Endpoint end(device());
  const Buffer buffer(end.pd, kPage);
  end.qp.receive(buffer.sge(), 1);
  end.qp.receive(buffer.sge(), 2);
  end.qp.move_to(IBV_QPS_ERR);

  const std::vector<ibv_wc> completions = drain(end.recv_cq, 2);
  EXPECT_THAT(completions, ElementsAre(Flushed(1), Flushed(2)));
  EXPECT_EQ(completions[0].qp_num, end.qp.number());
}

TEST(Unconnected, ASendIsRefusedOrFailsButIsNeverBoth) {
  const Endpoint end(device());
  const bool refused = end.qp.try_post(Send{.id = 1}) != 0;
  end.qp.move_to(IBV_QPS_ERR);
  end.qp.post(Send{.id = 2});

  if (refused) {
    EXPECT_THAT(drain(end.send_cq, 1), ElementsAre(Flushed(2)));
  } else {
    EXPECT_THAT(drain(end.send_cq, 2), ElementsAre(Flushed(1), Flushed(2)));
  }
}

TEST_F(Failure, DeregisteringUnderTrafficStopsAllPlacement) {
  Buffer target(server.pd, 4 * kMiB);
  const Buffer source(client.pd, target.size());
  source.fill(1);
  for (uint64_t id = 0; id < 8; ++id) client.qp.write(source.sge(), target.remote(), id);

  target.deregister();
  std::ranges::fill(target.bytes(), 0);
  client.qp.write(source.sge(), target.remote(), 8);
  EXPECT_EQ(qp_errors(client.context, 2).size(), 2U);
  EXPECT_EQ(drain(client.send_cq, 9).size(), 9U);
  EXPECT_TRUE(target.is_zero());
}

}  // namespace
}  // namespace loom::siw
