// SPDX-License-Identifier: GPL-2.0
// Needs: ib
// The fabric delivers only what cables, port states, forwarding tables and keys allow.
#include <filesystem>
#include <fstream>
#include <list>

#include "meddling.hpp"

namespace loom::test {
namespace {

// Offsets in PortInfo.
constexpr size_t kMkeyLow = 7;
constexpr size_t kLeaseLow = 27;
constexpr size_t kState = 32;
constexpr size_t kPhysical = 33;
constexpr size_t kProtection = 34;
constexpr size_t kNeighbourMtu = 36;
constexpr size_t kMkeyViolationsLow = 45;
constexpr uint16_t kBadValue = 0x1c;

const Manager::Target kFarSparePort{{1, kFarSpareLink}, UMAD_SM_ATTR_PORT_INFO};
const Manager::Target kSwitch{{1}, UMAD_SM_ATTR_NODE_INFO};

// A port's present PortInfo, as a Set that changes at most the state.
Manager::Data port_change(Manager& manager, const Manager::Target& port, uint8_t state = 0) {
  Manager::Data info = manager.get(port);
  info[kState] = state;
  info[kPhysical] = 0;
  return info;
}

bool datagram_crosses() {
  return Station(first_hca(), kOnSpare).reaches(Station(second_hca(), kOnSpare));
}

// A message of each transport, sent when this is made, while the way between the spare ports is
// shut.
class Probes {
 public:
  Probes() {
    receiver_.qp.receive(receiver_.in.sge());
    EXPECT_EQ(sender_.send(sender_.route(receiver_), receiver_.qp.number()), IBV_WC_SUCCESS);
    EXPECT_EQ(unreliable_.write(), IBV_WC_SUCCESS);
    // Last, so that the way stays shut until the others have come to their end.
    EXPECT_EQ(reliable_.write(), IBV_WC_RETRY_EXC_ERR);
  }

  // Markers follow them, so the way must be open again.
  void expect_lost() const {
    EXPECT_EQ(sender_.arrivals_at(receiver_), 0);
    unreliable_.server.qp.post(Receive{});
    unreliable_.expect_nothing_received();
    EXPECT_TRUE(unreliable_.there.is_zero());
    EXPECT_TRUE(reliable_.there.is_zero());
  }

 private:
  Station sender_{first_hca(), kOnSpare};
  Station receiver_{second_hca(), kOnSpare};
  Link unreliable_{both({.qp = {.type = IBV_QPT_UC}}, kOnSpare)};
  Link reliable_{both({}, kOnSpare)};
};

uint64_t counter(const std::string& device, const std::string& name) {
  return std::stoull(read_file(sysfs(device, "ports/2/counters/" + name)));
}

TEST(Cable, NothingCrossesOnceEitherIsPulled) {
  for (const auto& device : {first_hca(), second_hca()}) {
    const Context context(device);
    const uint64_t downed = counter(device, "link_downed");
    std::optional<Probes> probes;
    {
      const Undo pulled = pull_cable(device);
      EXPECT_EQ(context.await_event(IBV_EVENT_PORT_ERR).element.port_num, kSpare);
      EXPECT_EQ(context.port(kSpare).state, IBV_PORT_DOWN);
      EXPECT_EQ(read_file(sysfs(device, "ports/2/phys_state")), "2: Polling");
      probes.emplace();
      EXPECT_EQ(Link().write(), IBV_WC_SUCCESS) << "on the first ports";
    }
    EXPECT_EQ(context.await_event(IBV_EVENT_PORT_ACTIVE).element.port_num, kSpare);
    EXPECT_EQ(counter(device, "link_downed"), downed + 1);
    probes->expect_lost();
    EXPECT_TRUE(datagram_crosses());
  }
}

TEST(Cable, AConnectionWithRetriesLeftOutlivesAPull) {
  const Link link(both({}, {.port = kSpare, .timeout = 20}));
  {
    const Undo pulled = pull_cable(second_hca());
    link.client.qp.write(link.here.sge(), link.there.remote());
    link.expect_held(kOnSpare, IBV_WC_RETRY_EXC_ERR);
  }
  link.client.send_cq.next_ok();
  EXPECT_TRUE(link.there.holds(1));
}

TEST(PortState, DataWaitsUntilAManagerHasTakenEveryStep) {
  const Undo paused = pause_opensm();
  const Context far(second_hca());
  Manager manager;
  set_cable(second_hca(), false);
  EXPECT_TRUE(manager.is_ignored(UMAD_METHOD_GET, kFarSparePort, kSwitch));
  set_cable(second_hca(), true);
  ASSERT_TRUE(eventually([&] { return far.port(kSpare).state == IBV_PORT_INIT; }));

  const auto leap = port_change(manager, kFarSparePort, IBV_PORT_ACTIVE);
  EXPECT_EQ(manager.ask(UMAD_METHOD_SET, kFarSparePort, leap).value().status, kBadValue);
  const Manager::Target switch_end{{1}, UMAD_SM_ATTR_PORT_INFO, kFarSpareLink};
  std::list<Probes> before_each_step;
  for (const auto state : {IBV_PORT_ARMED, IBV_PORT_ACTIVE}) {
    before_each_step.emplace_back();
    manager.set(switch_end, port_change(manager, switch_end, state));
    manager.set(kFarSparePort, port_change(manager, kFarSparePort, state));
    EXPECT_EQ(far.port(kSpare).state, state);
  }
  for (const Probes& probes : before_each_step) probes.expect_lost();
  EXPECT_EQ(Link(both({}, kPatientOnSpare)).write(), IBV_WC_SUCCESS);
}

TEST(Forwarding, NeedsTheRightEntryAndRcAlsoOneForTheWayBack) {
  const Undo paused = pause_opensm();
  Manager manager;
  const auto reroute = [&](const std::string& device, uint8_t exit) {
    const uint16_t lid = Context(device).port(kSpare).lid;
    return manager.patch({{1}, UMAD_SM_ATTR_LINEAR_FT, lid / 64U}, lid % 64, exit);
  };
  for (const uint8_t exit : {uint8_t{0xff}, uint8_t{3}}) {
    std::optional<Probes> probes;
    {
      const Undo wrong = reroute(second_hca(), exit);
      probes.emplace();
    }
    probes->expect_lost();
  }
  const Undo no_way_back = reroute(first_hca(), 0xff);
  EXPECT_TRUE(datagram_crosses());
  const Link unanswered(both({}, kOnSpare));
  EXPECT_EQ(unanswered.write(), IBV_WC_RETRY_EXC_ERR);
  EXPECT_TRUE(unanswered.there.holds(1)) << "only its ACK was lost";
}

TEST(PathMtu, OneAboveThatOfALinkWorksUntilAPacketIsLongEnough) {
  const Undo paused = pause_opensm();
  Manager manager;
  const Manager::Target own_port{{}, UMAD_SM_ATTR_PORT_INFO, kSpare};
  const Manager::Target switch_port{{1}, UMAD_SM_ATTR_PORT_INFO, kFarSpareLink};
  for (const Manager::Target& port : {own_port, switch_port}) {
    const Manager::Data wide = port_change(manager, port);
    Manager::Data narrow = wide;
    narrow[kNeighbourMtu] = IBV_MTU_512 << 4;
    manager.set(port, narrow);
    const Undo widen([&] { manager.set(port, wide); });

    const Link link(both({}, kOnSpare));
    EXPECT_EQ(link.outcome(link.request(IBV_WR_RDMA_WRITE, 512)), IBV_WC_SUCCESS);
    EXPECT_EQ(link.outcome(link.request(IBV_WR_RDMA_WRITE, 513)), IBV_WC_RETRY_EXC_ERR);
    EXPECT_TRUE(link.there.is_zero(512));
  }
}

TEST(Multicast, ReachesAttachedQpsOnThePortsThatTheSwitchNames) {
  constexpr uint16_t kGroupLid = 0xc3e0;  // far above those that OpenSM has given out
  const ibv_gid group{.raw = {0xff, 0x12, 0x4c, 0x4f, 0xff, 0xff}};
  const Station sender(first_hca(), kOnSpare);
  const Station member(second_hca(), kOnSpare);
  const Station fellow(second_hca(), kOnSpare);
  const Station outsider(second_hca(), kOnSpare);
  const auto attach = [&](const Station& station) {
    EXPECT_EQ(ibv_attach_mcast(station.qp.get(), &group, kGroupLid), 0);
    return Undo([&] { EXPECT_EQ(ibv_detach_mcast(station.qp.get(), &group, kGroupLid), 0); });
  };
  // Says who heard it, in the order above.
  const auto shout = [&] {
    ibv_ah_attr route = route_to(sender.context, kSpare, kSpare, 0);
    route.dlid = kGroupLid;
    route.grh.dgid = group;
    const auto all = {&sender, &member, &fellow, &outsider};
    for (const Station* station : all) station->qp.receive(station->in.sge());
    sender.send(route, 0xffffff);
    std::string heard;
    for (const Station* station : all) heard += std::to_string(sender.arrivals_at(*station));
    return heard;
  };

  const Undo own = attach(sender);
  const Undo first = attach(member);
  EXPECT_EQ(shout(), "1000");
  Manager manager;
  const Undo entry = manager.patch({{1}, UMAD_SM_ATTR_MCAST_FT, (kGroupLid - 0xc000) / 32}, 1,
                                   1 << kSpare | 1 << kFarSpareLink);
  {
    const Undo second = attach(fellow);
    EXPECT_EQ(shout(), "1110");
    EXPECT_TRUE(fellow.in.holds(1, kGrh, 64));
  }
  EXPECT_EQ(shout(), "1100");
}

std::optional<uint16_t> pkey_index(const Context& context, uint16_t pkey) {
  const int index = ibv_get_pkey_index(context.get(), kSpare, htobe16(pkey));
  return index < 0 ? std::nullopt : std::optional<uint16_t>(index);
}

TEST(Partitions, OnlyMembersTalkAndOneMustBeAFullMember) {
  const Context near(first_hca());
  const Context far(second_hca());
  const auto guid = [](const Context& context) {
    return std::to_string(be64toh(context.gid(0, kSpare).global.interface_id));
  };
  const char* file = "/run/loom/opensm/partitions.conf";
  std::ofstream(file) << "Default=0x7fff, ipoib: ALL=full;\n"
                      << "mixed=0x11: " << guid(near) << "=full, " << guid(far) << "=limited;\n"
                      << "weak=0x12: " << guid(near) << "=limited, " << guid(far) << "=limited;\n";
  const Undo restore([&] {
    std::filesystem::remove(file);
    run({"loom-sm", "sweep"});
    EXPECT_TRUE(eventually([&] { return !pkey_index(near, 0x12) && !pkey_index(far, 0x12); }));
  });
  run({"loom-sm", "sweep"});
  far.await_event(IBV_EVENT_PKEY_CHANGE);
  ASSERT_TRUE(eventually([&] { return pkey_index(near, 0x12) && pkey_index(far, 0x12); }));

  const std::tuple<uint16_t, uint16_t, bool> cases[] = {
      {0x8011, 0x0011, true}, {0x0012, 0x0012, false}, {0x8011, 0xffff, false}};
  for (const auto& [near_key, far_key, talk] : cases) {
    SCOPED_TRACE(testing::Message() << std::hex << near_key << " to " << far_key);
    ManualPairOptions options = both({}, talk ? kPatientOnSpare : kOnSpare);
    options.client_settings.pkey_index = pkey_index(near, near_key).value();
    options.server_settings.pkey_index = pkey_index(far, far_key).value();
    const uint32_t violations = far.port(kSpare).bad_pkey_cntr;
    const Station sender(first_hca(), options.client_settings);
    const Station receiver(second_hca(), options.server_settings);
    if (talk) {
      EXPECT_TRUE(sender.reaches(receiver));
    } else {
      // No marker could get in either, but the port counts the datagram when it drops it.
      receiver.qp.receive(receiver.in.sge());
      EXPECT_EQ(sender.send(sender.route(receiver), receiver.qp.number()), IBV_WC_SUCCESS);
      EXPECT_TRUE(eventually([&] { return far.port(kSpare).bad_pkey_cntr != violations; }));
      EXPECT_FALSE(receiver.recv_cq.poll());
    }
    EXPECT_EQ(far.port(kSpare).bad_pkey_cntr, violations + (talk ? 0 : 1));
    EXPECT_EQ(Link(options).write(), talk ? IBV_WC_SUCCESS : IBV_WC_RETRY_EXC_ERR);
  }
}

TEST(Guids, AnAliasBecomesAGidThatCanBeReached) {
  const Station sender(first_hca(), kOnSpare);
  const Station receiver(second_hca(), kOnSpare);
  Manager manager;
  const Undo alias = manager.patch({kFarSparePort.path, UMAD_SM_ATTR_GUID_INFO}, 15, 0x77);
  // On InfiniBand, ib_core updates its table and keeps the event to itself.
  ASSERT_TRUE(eventually([&] { return receiver.context.gid(1, kSpare).global.interface_id != 0; }));
  ibv_ah_attr route = route_to(receiver.context, kSpare, kSpare, 0);
  route.grh.dgid = receiver.context.gid(1, kSpare);
  EXPECT_EQ(be64toh(route.grh.dgid.global.interface_id), 0x77u);
  receiver.qp.receive(receiver.in.sge());
  sender.send(route, receiver.qp.number());
  EXPECT_EQ(receiver.recv_cq.next_ok().wc_flags, IBV_WC_GRH);
}

TEST(ManagementKey, ShutsOutOtherManagersUntilItsLeaseEnds) {
  const Undo paused = pause_opensm();
  Manager manager;
  Manager::Target with_key = kFarSparePort;
  with_key.mkey = 9;
  const Manager::Data open = port_change(manager, kFarSparePort);
  const Undo unlock([&] { manager.set(with_key, open); });
  Manager::Data locked = open;
  locked[kMkeyLow] = 9;
  locked[kProtection] |= 2 << 6;
  manager.set(kFarSparePort, locked);

  EXPECT_TRUE(manager.is_ignored(UMAD_METHOD_GET, kFarSparePort, with_key));
  EXPECT_TRUE(manager.is_ignored(UMAD_METHOD_SET, kFarSparePort, with_key, open));
  EXPECT_EQ(manager.get(with_key)[kMkeyViolationsLow], 2);
  locked[kLeaseLow] = 1;
  manager.set(with_key, locked);
  EXPECT_TRUE(eventually(
      [&] { return manager.ask(UMAD_METHOD_GET, kFarSparePort, {}, kQuiet).has_value(); }));
}

TEST(Smp, WhatDoesNotExistIsRefusedOrDropped) {
  Manager manager;
  const auto status = [&](const Manager::Target& target) {
    return manager.ask(UMAD_METHOD_GET, target).value().status;
  };
  EXPECT_EQ(status({{1}, UMAD_SM_ATTR_PORT_INFO, 4}), 0);
  EXPECT_EQ(status({{1}, UMAD_SM_ATTR_PORT_INFO, 5}), kBadValue);
  EXPECT_EQ(status({{1}, UMAD_SM_ATTR_LINEAR_FT, 767}), 0);
  EXPECT_EQ(status({{1}, UMAD_SM_ATTR_LINEAR_FT, 768}), kBadValue);
  EXPECT_EQ(status({{1}, UMAD_SM_ATTR_MCAST_FT, 32}), kBadValue);
  EXPECT_EQ(status({{1, 3}, UMAD_SM_ATTR_SWITCH_INFO}), UMAD_STATUS_ATTR_NOT_SUPPORTED);
  EXPECT_FALSE(manager.is_ignored(UMAD_METHOD_GET, {{1}, UMAD_SM_ATTR_SWITCH_INFO}, kSwitch));
  EXPECT_TRUE(manager.is_ignored(UMAD_METHOD_GET, {{1, 5}, UMAD_SM_ATTR_NODE_INFO}, kSwitch));
  EXPECT_TRUE(manager.is_ignored(UMAD_METHOD_GET, {{1, 3, 2}, UMAD_SM_ATTR_NODE_INFO},
                                 {{1, 3}, UMAD_SM_ATTR_NODE_INFO}));
}

TEST(Counters, ShowAWriteAtBothEnds) {
  constexpr uint64_t kPackets = 1024;  // of 1,024 bytes, and 24 of headers
  const Link link(both({}, kPatientOnSpare), kPackets * 1024);
  const std::tuple<std::string, std::string, uint64_t> expected[] = {
      {first_hca(), "port_xmit_packets", kPackets},
      {second_hca(), "port_rcv_packets", kPackets},
      {first_hca(), "port_xmit_data", kPackets * (1024 + 24) / 4},
      {second_hca(), "port_rcv_data", kPackets * (1024 + 24) / 4}};
  for (const auto& [device, name, growth] : expected) {
    const uint64_t before = counter(device, name);
    ASSERT_EQ(link.write(), IBV_WC_SUCCESS);
    // OpenSM may add a few SMPs.
    EXPECT_THAT(counter(device, name) - before,
                testing::AllOf(testing::Ge(growth), testing::Le(growth + growth / 20)))
        << name;
  }
}

}  // namespace
}  // namespace loom::test
