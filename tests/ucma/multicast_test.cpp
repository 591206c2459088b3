// SPDX-License-Identifier: GPL-2.0
// Multicast memberships, on RoCE.
// Needs: roce
#include "fixture.hpp"

namespace loom::test {
namespace {

constexpr uint64_t kGroupUid = 0xabcd'0000'1234;
constexpr auto kJoined = LOOM_UCM_EVENT_MULTICAST_JOIN;

// Whether the IP stack has joined group(1).
bool host_is_member() { return read_file("/proc/net/igmp").find("010101EF") != std::string::npos; }

class Multicast : public UcmaTest {
 protected:
  Id id = bound(client, roce(), LOOM_UCM_PS_UDP);
};

TEST_F(Multicast, JoinTellsHowToReachTheGroupAndLeaveUndoesIt) {
  const uint32_t membership = id.join(group(), kGroupUid);
  const Event event = client.expect(kJoined);
  EXPECT_EQ(event.uid, kGroupUid);
  EXPECT_EQ(event.id, membership);
  EXPECT_EQ(event.param.ud.qp_num, 0xff'ffffU);
  EXPECT_EQ(event.param.ud.qkey, kUdpQkey);
  EXPECT_EQ(event.param.ud.private_data_len, 0);
  EXPECT_EQ(std::to_array(event.param.ud.ah_attr.grh.dgid), group().gid());
  EXPECT_TRUE(host_is_member());

  EXPECT_EQ(id.leave(membership), 1U);
  EXPECT_FALSE(host_is_member());
  EXPECT_ERRNO(ENOENT, id.leave(membership));
  EXPECT_EQ(id.destroy(), 1U) << "the event counts for the id too";
}

TEST_F(Multicast, TheOldCommandJoinsAsAFullMember) {
  const loom_ucm_join_ip_mcast command{0, kGroupUid, group().raw_ip(), id.handle()};
  const auto reply = client.call<loom_ucm_id_resp>(LOOM_UCM_CMD_JOIN_IP_MCAST, command);
  EXPECT_EQ(client.expect(kJoined).id, reply.id);
  EXPECT_TRUE(host_is_member());
  id.destroy();
  EXPECT_FALSE(host_is_member());
}

TEST_F(Multicast, ASenderIsNoMember) {
  id.join(group(), kGroupUid, LOOM_UCM_JOIN_SEND_ONLY);
  client.expect(kJoined);
  EXPECT_FALSE(host_is_member());
}

TEST_F(Multicast, LeaveDropsOnlyItsOwnUnreadEvents) {
  const uint32_t first = id.join(group(1), 1);
  ASSERT_TRUE(client.has_event(kDeadline));
  id.inject(LOOM_UCM_EVENT_USER);
  id.join(group(2), 2);
  EXPECT_EQ(id.leave(first), 0U);
  client.expect(LOOM_UCM_EVENT_USER);
  EXPECT_EQ(client.expect(kJoined).uid, 2U);
  expect_no_event(client);
}

TEST_F(Multicast, AMembershipBelongsToItsIdsFile) {
  const uint32_t membership = id.join(group(), kGroupUid);
  EXPECT_ERRNO(EINVAL, server.create_id().leave(membership));
  EXPECT_ERRNO(ENOENT, id.leave(kUnknownHandle));
  id.migrate(server);
  EXPECT_EQ(server.expect(kJoined).id, membership);
  EXPECT_ERRNO(EINVAL, client.create_id().leave(membership));
  id.destroy();
  EXPECT_ERRNO(ENOENT, id.leave(membership));
}

TEST_F(Multicast, ABadJoinChangesNothing) {
  uint32_t reply = 0;
  const loom_ucm_join_mcast good{user_pointer(&reply), 1, id.handle(),
                                 group().size(),       0, group().raw()};
  std::array bad{good, good, good, good};
  bad[0].addr_size = 0;
  bad[1].addr_size++;
  bad[2].join_flags = 2;
  bad[3].addr.family = AF_UNIX;
  for (const auto& command : bad) {
    EXPECT_ERRNO(EINVAL, client.send(LOOM_UCM_CMD_JOIN_MCAST, command, 4));
  }
  loom_ucm_join_ip_mcast old{user_pointer(&reply), 1, Address::ib({}).raw_ip(), id.handle()};
  EXPECT_ERRNO(EINVAL, client.send(LOOM_UCM_CMD_JOIN_IP_MCAST, old, 4));
  old = {kUnmapped, 1, group().raw_ip(), id.handle()};
  EXPECT_ERRNO(EFAULT, client.send(LOOM_UCM_CMD_JOIN_IP_MCAST, old, 4));
  EXPECT_ERRNO(EINVAL, id.join(Address::ip("0.0.0.0"), 1));
  EXPECT_ERRNO(EINVAL, bound(client, roce()).join(group(), 1));
  EXPECT_ERRNO(EINVAL, listening(client, roce(), 0, LOOM_UCM_PS_UDP).join(group(), 1));

  expect_no_event(client);
  EXPECT_FALSE(host_is_member());
}

TEST_F(Multicast, LeaveWithABadReplyPointerKeepsTheMembership) {
  const loom_ucm_destroy_id command{kUnmapped, id.join(group(), kGroupUid), 0};
  EXPECT_ERRNO(EFAULT, client.send(LOOM_UCM_CMD_LEAVE_MCAST, command, 4));
  EXPECT_EQ(host_is_member(), ours_or_stock(true, false));
}

// Leaving the wrong one would keep the sender, and take the host out of the group.
TEST_F(Multicast, OfTwoMembershipsInOneGroupTheOneNamedIsLeft) {
  const uint32_t sender = id.join(group(), 1, LOOM_UCM_JOIN_SEND_ONLY);
  id.join(group(), 2);
  client.expect(kJoined);
  client.expect(kJoined);
  id.leave(sender);
  EXPECT_EQ(host_is_member(), ours_or_stock(true, false));
}

TEST_F(Multicast, AnIdHasAtMost4096Memberships) {
  uint32_t last = 0;
  for (int i = 0; i < 4096; ++i) last = id.join(group(), 1, LOOM_UCM_JOIN_SEND_ONLY);
  EXPECT_ERRNO(ours_or_stock(ENOBUFS, 0), id.join(group(), 1, LOOM_UCM_JOIN_SEND_ONLY));
  // The stock module would leave another membership, whose event may not have come yet.
  if (on_stock()) return;
  id.leave(last);
  EXPECT_ERRNO(0, id.join(group(), 1, LOOM_UCM_JOIN_SEND_ONLY));
}

}  // namespace
}  // namespace loom::test
