// SPDX-License-Identifier: GPL-2.0
// A device goes away under its ids. Each test has a RoCE link of its own.
// Needs: roce
#include <atomic>
#include <future>
#include <set>

#include "fixture.hpp"
#include "support/netdev.hpp"

namespace loom::test {
namespace {

class Removal : public UcmaTest {
 protected:
  void SetUp() override {
    UcmaTest::SetUp();
    ASSERT_TRUE(eventually([&] { return errno_of([&] { bound(client, local); }).value == 0; }));
  }

  // The uids that got the event. Others may come before it.
  static std::set<uint64_t> told(Channel& channel) {
    std::set<uint64_t> uids;
    while (channel.has_event()) {
      const Event event = channel.get_event();
      if (event.event != LOOM_UCM_EVENT_DEVICE_REMOVAL) continue;
      EXPECT_TRUE(uids.insert(event.uid).second);
    }
    expect_no_event(channel);
    return uids;
  }

  SpareRoce spare;
  Address local = Address::ip(SpareRoce::kAddress);
};

TEST_F(Removal, EachIdOnTheDeviceIsToldOnceWithoutBeingWaitedFor) {
  const Id idle = client.create_id();
  const Id elsewhere = bound(client, roce());
  const Id listener = listening(server, local);
  const auto [active, passive] = establish(connecting(client, listener.local()), server);
  const Id waiting = routed(client, listener.local());
  Id member = bound(client, local, LOOM_UCM_PS_UDP);
  member.join(group(), 1);

  SpareRoce::remove_device();
  EXPECT_EQ(told(client), (std::set{active.uid(), waiting.uid(), member.uid()}));
  EXPECT_EQ(told(server), (std::set{listener.uid(), passive.uid()}));
  EXPECT_EQ(elsewhere.local().host(), roce().host());
}

TEST_F(Removal, AfterwardsTheIdCanOnlyBeDestroyed) {
  Id id = bound(client, local, LOOM_UCM_PS_UDP);
  const uint32_t membership = id.join(group(), 1);
  client.expect(LOOM_UCM_EVENT_MULTICAST_JOIN);
  SpareRoce::remove_device();
  client.expect(LOOM_UCM_EVENT_DEVICE_REMOVAL);

  EXPECT_ERRNO(ENXIO, id.query_addr());
  EXPECT_ERRNO(ENXIO, id.query_route());
  EXPECT_ERRNO(ENXIO, id.query_paths());
  EXPECT_ERRNO(ENXIO, id.query_services());
  EXPECT_ERRNO(ENXIO, id.bind(roce()));
  EXPECT_ERRNO(ENXIO, id.resolve_route());
  EXPECT_ERRNO(ENXIO, id.init_qp_attr(IBV_QPS_INIT));
  EXPECT_ERRNO(ENXIO, id.set_option(LOOM_UCM_LEVEL_ID, LOOM_UCM_OPTION_ID_AFONLY, 1));
  EXPECT_ERRNO(ENXIO, id.join(group(), 1));
  EXPECT_ERRNO(ENXIO, id.leave(membership));
  EXPECT_ERRNO(ENXIO, id.inject(LOOM_UCM_EVENT_USER));
  EXPECT_ERRNO(ENXIO, id.migrate(server));
  EXPECT_EQ(id.destroy(), 2U);
}

TEST_F(Removal, AWildcardListenerCarriesOnAndItsUnreadRequestIsDead) {
  const Id listener = listening(server, Address::ip("0.0.0.0"));
  const uint16_t port = listener.local().port();
  Channel doomed;
  const Id active = connecting(doomed, Address::ip(local.host(), port));
  ASSERT_TRUE(server.has_event(kDeadline));

  SpareRoce::remove_device();
  Id passive = server.adopt(server.expect(LOOM_UCM_EVENT_CONNECT_REQUEST));
  EXPECT_ERRNO(ENXIO, passive.accept(conn_param(fresh_qpn())));
  EXPECT_EQ(passive.destroy(), 0U);
  EXPECT_ERRNO(0, establish(connecting(client, roce(port)), server));
}

TEST_F(Removal, ItRacesSafelyWithCommandsAndWithClosing) {
  std::array<std::atomic<bool>, 2> under_way{};
  const auto churn = [&](size_t thread) {
    // The first failure is the device going away.
    return eventually([&] {
      Channel channel;
      return 0 != errno_of([&] {
                    for (int i = 0; i < 20; ++i) {
                      Id id = bound(channel, local);
                      id.listen();
                      (void)id.query_gid();
                      if (i % 2 == 0) id.release();
                      under_way.at(thread) = true;
                    }
                  }).value;
    });
  };
  auto first = std::async(std::launch::async, churn, 0);
  auto second = std::async(std::launch::async, churn, 1);
  EXPECT_TRUE(eventually([&] { return under_way[0] && under_way[1]; }));
  EXPECT_EQ(first.wait_for(std::chrono::seconds(0)), std::future_status::timeout);
  SpareRoce::remove_device();
  EXPECT_TRUE(first.get());
  EXPECT_TRUE(second.get());
  EXPECT_ERRNO(ENODEV, bound(client, local));
}

}  // namespace
}  // namespace loom::test
