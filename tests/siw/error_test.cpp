// SPDX-License-Identifier: GPL-2.0
// A request that breaks a rule ends the connection, and every request completes exactly once.
// Needs: siw
#include "common.hpp"

namespace loom::siw {
namespace {

using testing::AnyOf;
using testing::ElementsAre;
using testing::IsEmpty;

// The ways in which a range can fail to be one that its user may touch.
enum Flaw { kUnknownKey, kStaleKey, kDeregistered, kOtherDomain, kNoRight, kEarly, kLate, kWraps };

struct Case {
  const char* name;
  Flaw flaw;
};

constexpr std::array<Case, 8> kCases{{{"UnknownKey", kUnknownKey},
                                      {"StaleKey", kStaleKey},
                                      {"Deregistered", kDeregistered},
                                      {"OtherDomain", kOtherDomain},
                                      {"NoRight", kNoRight},
                                      {"OneByteEarly", kEarly},
                                      {"OneByteLate", kLate},
                                      {"Wraps", kWraps}}};

constexpr uint32_t kLength = 64;

// One use of a flawed range, on a connection of its own.
struct Trial {
  enum Side { kClient, kServer };

  // `rights` is all that the region has in the case kNoRight.
  Trial(Flaw flaw, Side owner, int rights)
      : other_pd(pair.client.context),
        good(pair.client.pd, kPage),
        peer(pair.server.pd, kPage),
        memory(other_pd, 3 * kPage) {
    const Pd& own_pd = (owner == kClient ? pair.client : pair.server).pd;
    region = Mr(flaw == kOtherDomain ? other_pd : own_pd, memory.bytes(kPage, kPage),
                flaw == kNoRight ? rights : kReadWrite);
    range = {memory.sge(kPage).addr, kLength, region->lkey};
    if (flaw == kUnknownKey) range.lkey = unknown_key(range.lkey);
    if (flaw == kStaleKey) range.lkey = stale_key(range.lkey);
    if (flaw == kDeregistered) region.reset();
    if (flaw == kEarly) range.addr -= 1;
    if (flaw == kLate) range.addr += kPage - kLength + 1;
    if (flaw == kWraps) range.addr = ~0ULL - 8;
    good.fill(1);
    peer.fill(2);
  }

  [[nodiscard]] Remote remote() const { return {range.addr, range.lkey}; }

  // Returns what each QP reported, once the connection has gone. Later requests are flushed.
  std::pair<ibv_event_type, ibv_event_type> expect_teardown() const {
    const auto errors = qp_errors(pair.client.context, 2);
    pair.client_channel.expect(RDMA_CM_EVENT_DISCONNECTED);
    pair.server_channel.expect(RDMA_CM_EVENT_DISCONNECTED);
    for (const Endpoint* end : {&pair.client, &pair.server}) {
      EXPECT_EQ(end->qp.state(), IBV_QPS_ERR);
      end->qp.post(Send{.id = 99, .flags = 0});
      EXPECT_THAT(drain(end->send_cq, 1), ElementsAre(Flushed(99)));
    }
    EXPECT_TRUE(memory.is_zero());
    EXPECT_TRUE(good.holds(1) && peer.holds(2));
    return {errors.at(pair.client.qp.get()), errors.at(pair.server.qp.get())};
  }

  CmPair pair{host()};
  const Endpoint& client = pair.client;
  const Endpoint& server = pair.server;
  Pd other_pd;
  Buffer good, peer, memory;
  Mr region;
  ibv_sge range{};
};

struct Protection : testing::TestWithParam<Case> {
  static Flaw flaw() { return GetParam().flaw; }
};

TEST_P(Protection, StopsRemoteAccess) {
  {
    SCOPED_TRACE("WRITE");
    const Trial trial(flaw(), Trial::kServer, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ);
    trial.server.qp.receive(trial.peer.sge(), 3);
    trial.client.qp.write(trial.good.sge(0, kLength), trial.remote(), 1);
    trial.client.qp.read(trial.good.sge(), trial.peer.remote(), 2);

    // On iWARP a WRITE may complete before its target has seen it. The READ was not at fault.
    EXPECT_THAT(drain(trial.client.send_cq, 2),
                ElementsAre(AnyOf(Succeeded(1), Completed(1, IBV_WC_REM_ACCESS_ERR), Flushed(1)),
                            Flushed(2)));
    EXPECT_THAT(drain(trial.server.recv_cq, 1), ElementsAre(Flushed(3)));
    EXPECT_EQ(trial.expect_teardown().second, IBV_EVENT_QP_ACCESS_ERR);
  }
  {
    SCOPED_TRACE("READ");
    const Trial trial(flaw(), Trial::kServer, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    trial.client.qp.read(trial.good.sge(0, kLength), trial.remote(), 1);
    trial.client.qp.read(trial.good.sge(), trial.peer.remote(), 2);

    EXPECT_THAT(drain(trial.client.send_cq, 2),
                ElementsAre(Completed(1, IBV_WC_REM_ACCESS_ERR), Flushed(2)));
    EXPECT_EQ(trial.expect_teardown().second, IBV_EVENT_QP_ACCESS_ERR);
  }
}

TEST_P(Protection, StopsLocalAccess) {
  for (const ibv_wr_opcode opcode : {IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
    SCOPED_TRACE(opcode);
    // Reading one's own memory takes no right.
    if (flaw() == kNoRight && opcode != IBV_WR_RDMA_READ) continue;
    const Trial trial(flaw(), Trial::kClient, IBV_ACCESS_REMOTE_READ);
    trial.server.qp.receive(trial.peer.sge(), 4);
    const std::array list{Send{.id = 1, .opcode = IBV_WR_RDMA_WRITE},
                          Send{.id = 2,
                               .opcode = opcode,
                               .local = {trial.range},
                               .remote = trial.peer.remote(),
                               .flags = 0},
                          Send{.id = 3, .local = {trial.good.sge()}, .flags = 0}};
    trial.client.qp.post(list);

    EXPECT_THAT(drain(trial.client.send_cq, 3),
                ElementsAre(AnyOf(Succeeded(1), Flushed(1)), Completed(2, IBV_WC_LOC_PROT_ERR),
                            Flushed(3)));
    EXPECT_THAT(drain(trial.server.recv_cq, 1), ElementsAre(Flushed(4)));
    trial.expect_teardown();
  }

  SCOPED_TRACE("receive");
  const Trial trial(flaw(), Trial::kServer, IBV_ACCESS_REMOTE_READ);
  trial.server.qp.receive(trial.range, 1);
  trial.server.qp.receive(trial.peer.sge(), 2);
  trial.client.qp.post(Send{.local = {trial.good.sge(0, kLength)}});

  EXPECT_THAT(drain(trial.server.recv_cq, 2),
              ElementsAre(Completed(1, IBV_WC_LOC_PROT_ERR), Flushed(2)));
  EXPECT_EQ(drain(trial.client.send_cq, 1).size(), 1U);
  trial.expect_teardown();
}

INSTANTIATE_TEST_SUITE_P(, Protection, testing::ValuesIn(kCases), kByName);

using Failure = Connected;

TEST_F(Failure, AReceiveTakesItsSizeButNotOneByteMore) {
  near.fill(1);
  for (uint64_t id = 1; id <= 4; ++id) server.qp.receive(far.sge(id * kPage, 100), id);
  for (const size_t size : {99, 100, 101}) client.qp.send(near.sge(0, size));

  EXPECT_THAT(drain(server.recv_cq, 4), ElementsAre(Succeeded(1), Succeeded(2),
                                                    Completed(3, IBV_WC_LOC_LEN_ERR), Flushed(4)));
  EXPECT_TRUE(far.is_zero(3 * kPage + 100));
  EXPECT_EQ(qp_errors(client.context, 2).size(), 2U);
}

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

TEST_F(Failure, MovingToErrorUnderLoadCompletesEachRequestOnceAndInOrder) {
  const uint32_t depth = client.qp.capabilities().max_send_wr;
  for (uint64_t id = 0; id < depth; ++id) {
    client.qp.receive(near.sge(), id);
    client.qp.post(Send{.id = id,
                        .opcode = id % 3 == 0 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
                        .local = {near.sge()},
                        .remote = far.remote()});
  }
  client.qp.move_to(IBV_QPS_ERR);

  for (const Cq* cq : {&client.send_cq, &client.recv_cq}) {
    const std::vector<ibv_wc> completions = drain(*cq, depth);
    ASSERT_EQ(completions.size(), depth);
    bool flushing = cq == &client.recv_cq;
    for (uint64_t id = 0; id < depth; ++id) {
      flushing = flushing || completions[id].status != IBV_WC_SUCCESS;
      EXPECT_THAT(completions[id], flushing ? Flushed(id) : Succeeded(id));
    }
  }
  pair.client_channel.expect(RDMA_CM_EVENT_DISCONNECTED);
  pair.server_channel.expect(RDMA_CM_EVENT_DISCONNECTED);
}

TEST_F(Failure, SendsAreFlushedLongAfterTheError) {
  client.qp.move_to(IBV_QPS_ERR);
  for (uint64_t id = 0; id < 3 * client.qp.capabilities().max_send_wr; ++id) {
    client.qp.send(near.sge(), id);
    ASSERT_THAT(client.send_cq.next(), Flushed(id));
  }
  EXPECT_THAT(drain(client.send_cq, 0), IsEmpty());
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
