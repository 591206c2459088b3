// SPDX-License-Identifier: GPL-2.0
// Needs: ib
// Automatic path migration, from the spare ports to the first ones.
#include <future>

#include "meddling.hpp"

namespace loom::test {
namespace {

ibv_mig_state migration(const Endpoint& end) {
  return end.qp.query(IBV_QP_PATH_MIG_STATE).path_mig_state;
}

void load_alternate(const Endpoint& end, const Endpoint& peer, uint8_t port = 1,
                    uint8_t peer_port = 1) {
  ibv_qp_attr attributes{};
  attributes.alt_ah_attr = route_to(peer.context, peer_port, port);
  attributes.alt_port_num = port;
  attributes.alt_timeout = kOnSpare.timeout;
  attributes.path_mig_state = IBV_MIG_REARM;
  end.qp.modify(attributes, IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE);
}

int request_state(const Endpoint& end, ibv_mig_state state) {
  ibv_qp_attr attributes{};
  attributes.path_mig_state = state;
  return end.qp.try_modify(attributes, IBV_QP_PATH_MIG_STATE);
}

struct Migration : testing::Test {
  void arm(uint8_t port = 1) const {
    load_alternate(link.client, link.server, port, port);
    load_alternate(link.server, link.client, port, port);
    await_armed();
  }

  // Each end learns of the other's alternate from a packet.
  void await_armed() const {
    EXPECT_EQ(link.outcome({.opcode = IBV_WR_RDMA_WRITE}), IBV_WC_SUCCESS);
    for (const Endpoint* end : {&link.client, &link.server}) {
      EXPECT_TRUE(eventually([&] { return migration(*end) == IBV_MIG_ARMED; }));
    }
  }

  void expect_both_on(uint8_t port) const {
    for (const Endpoint* end : {&link.client, &link.server}) {
      EXPECT_EQ(end->context.await_event(IBV_EVENT_PATH_MIG).element.qp, end->qp.get());
      EXPECT_EQ(migration(*end), IBV_MIG_MIGRATED);
      EXPECT_EQ(end->qp.query(IBV_QP_PORT).port_num, port);
    }
  }

  Link link{both({}, kOnSpare)};
};

TEST_F(Migration, ArmsOnlyWhenBothEndsHaveAnAlternateAndHaveTalked) {
  EXPECT_EQ(migration(link.client), IBV_MIG_MIGRATED);
  EXPECT_EQ(request_state(link.client, IBV_MIG_REARM), EINVAL);
  load_alternate(link.client, link.server);
  EXPECT_EQ(link.write(), IBV_WC_SUCCESS);
  EXPECT_EQ(migration(link.client), IBV_MIG_REARM);
  load_alternate(link.server, link.client);
  EXPECT_EQ(migration(link.server), IBV_MIG_REARM) << "with no packet to say so";
  await_armed();
}

TEST_F(Migration, AQpThatIsNotArmedFailsWithItsCable) {
  load_alternate(link.client, link.server);
  const Undo pulled = pull_cable(first_hca());
  EXPECT_EQ(link.write(), IBV_WC_RETRY_EXC_ERR);
}

TEST_F(Migration, TheOwnerCanMoveAndThenMoveBack) {
  for (const uint8_t port : {uint8_t{1}, kSpare}) {
    arm(port);
    EXPECT_EQ(request_state(link.client, IBV_MIG_MIGRATED), 0);
    EXPECT_EQ(link.write(), IBV_WC_SUCCESS);
    expect_both_on(port);
  }
}

TEST_F(Migration, DoesNotArmAgainWhileThePeerIsOnTheOldPath) {
  arm();
  EXPECT_EQ(request_state(link.client, IBV_MIG_MIGRATED), 0);
  load_alternate(link.client, link.server, kSpare, kSpare);
  EXPECT_EQ(migration(link.client), IBV_MIG_REARM);
}

TEST_F(Migration, AlternatesThatDisagreeAreReported) {
  load_alternate(link.client, link.server, 1, 1);
  load_alternate(link.server, link.client, kSpare, 1);
  await_armed();
  EXPECT_EQ(request_state(link.client, IBV_MIG_MIGRATED), 0);
  EXPECT_EQ(link.write(), IBV_WC_RETRY_EXC_ERR);
  link.server.context.await_event(IBV_EVENT_PATH_MIG_ERR);
  EXPECT_EQ(migration(link.server), IBV_MIG_ARMED);
  EXPECT_EQ(next_event_or_drain(link.server), IBV_EVENT_SQ_DRAINED) << "the retry was reported too";
}

// Numbered messages, eight in flight. `halfway` runs when half have arrived.
void stream(const Endpoint& from, const Endpoint& to, const std::function<void()>& halfway) {
  constexpr uint32_t kMessages = 1000;
  constexpr uint32_t kWindow = 8;
  constexpr size_t kSize = 2048;
  const Buffer out(from.pd, kWindow * kSize);
  const Buffer in(to.pd, kWindow * kSize);
  for (uint32_t next = 0; next < kMessages + kWindow; ++next) {
    const size_t slot = next % kWindow * kSize;
    if (next >= kWindow) {
      from.send_cq.next_ok();
      ASSERT_EQ(be32toh(to.recv_cq.next_ok().imm_data), next - kWindow);
      ASSERT_TRUE(in.holds(next - kWindow, slot, kSize));
    }
    if (next >= kMessages) continue;
    out.fill(next, slot, kSize);
    from.qp.post(
        Send{.opcode = IBV_WR_SEND_WITH_IMM, .local = {out.sge(slot, kSize)}, .immediate = next});
    if (next == kMessages / 2) halfway();
    to.qp.receive(in.sge(slot, kSize));
  }
  to.qp.receive(in.sge());
  from.qp.post(Send{.opcode = IBV_WR_SEND_WITH_IMM, .immediate = kMessages});
  EXPECT_EQ(be32toh(to.recv_cq.next_ok().imm_data), kMessages) << "a message was repeated";
  from.send_cq.next_ok();
}

TEST_F(Migration, APulledCableLosesAndRepeatsNothingInEitherDirection) {
  arm();
  const Undo replug([] { (void)pull_cable(second_hca()); });
  auto back = std::async(std::launch::async, [&] { stream(link.server, link.client, [] {}); });
  stream(link.client, link.server, [] { set_cable(second_hca(), false); });
  back.get();
  expect_both_on(1);
}

}  // namespace
}  // namespace loom::test
