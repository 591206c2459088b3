// SPDX-License-Identifier: GPL-2.0
// When a completion queue raises an event. Cq::next() arms its queue, so these cases poll.
// Needs: siw roce ib
#include "any_link.hpp"

namespace loom::test {
namespace {

struct Notification : Connected {
  // Returns once the server has the message and any event for it.
  void deliver(unsigned flags = 0) const {
    server.qp.receive(far.sge());
    client.qp.post(Send{.local = {near.sge(0, 8)}, .flags = flags});
    await_peer(client);
  }

  const Cq& cq = server.recv_cq;
};
ON_EACH_LINK(Notification);

TEST_P(Notification, NeedsArmingAndComesOnceForEach) {
  deliver();
  EXPECT_FALSE(cq.notified({}));

  cq.arm();
  await_peer(client);
  // For a completion from before, the fabric raises one at once, as a ConnectX does.
  EXPECT_EQ(cq.notified({}), on_fabric());
  EXPECT_THAT(cq.poll(), testing::Optional(Ends(0)));
  cq.arm();
  deliver();
  deliver();
  EXPECT_TRUE(cq.notified());
  EXPECT_FALSE(cq.notified({}));

  EXPECT_TRUE(cq.poll() && cq.poll() && !cq.poll());
  cq.arm();
  deliver(IBV_SEND_SOLICITED);
  EXPECT_TRUE(cq.notified());
}

TEST_P(Notification, ForSolicitedMessagesSkipsTheOthers) {
  cq.arm(true);
  deliver();
  EXPECT_THAT(cq.poll(), testing::Optional(Ends(0)));
  EXPECT_FALSE(cq.notified({}));

  deliver(IBV_SEND_SOLICITED);
  EXPECT_TRUE(cq.notified());
  deliver(IBV_SEND_SOLICITED);
  EXPECT_FALSE(cq.notified({}));
}

TEST_P(Notification, ForSolicitedMessagesIsNotRaisedAtTheirSender) {
  client.send_cq.arm(true);
  server.qp.receive(far.sge());
  client.qp.post(Send{.flags = IBV_SEND_SOLICITED | IBV_SEND_SIGNALED});
  client.qp.post(Send{.opcode = IBV_WR_RDMA_READ});  // the marker
  for (int i = 0; i < 2; ++i) {
    ASSERT_TRUE(eventually([&] { return client.send_cq.poll().has_value(); }));
  }
  server.recv_cq.next_ok();
  EXPECT_FALSE(client.send_cq.notified({}));
}

TEST_P(Notification, ForSolicitedMessagesIsRaisedByAnError) {
  server.qp.receive(far.sge(), 1);
  cq.arm(true);
  server.qp.move_to(IBV_QPS_ERR);
  // rxe departs from the specification here, and raises none.
  if (!on_rxe()) {
    EXPECT_TRUE(cq.notified());
  }
  EXPECT_THAT(cq.next(), IsFlushed(1));
}

}  // namespace
}  // namespace loom::test
