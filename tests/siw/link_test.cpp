// SPDX-License-Identifier: GPL-2.0
// Adding, watching, setting and deleting links.
// Needs: siw
#include <set>

#include "common.hpp"
#include "support/netdev.hpp"

namespace loom::siw {
namespace {

using test::link_exists;
using test::Netdev;
using test::RdmaLink;
using testing::HasSubstr;

struct SpareLink : testing::Test {
  static constexpr const char* kHost = "203.0.113.77";

  void SetUp() override {
    netdev.bring_up(std::string(kHost) + "/32");
    link.emplace("spare", "siw", netdev.name);
  }

  Netdev netdev{"spare0"};
  std::optional<RdmaLink> link;
};

struct Deletion {
  const char* name;
  std::vector<std::string> command;
};

struct Deleting : SpareLink, testing::WithParamInterface<Deletion> {};

TEST_P(Deleting, DoesNotWaitForAnApplicationWhichThenGetsErrors) {
  const CmPair pair(kHost, {.client = kRoomy, .server = kRoomy});
  const Buffer near(pair.client.pd, kMiB);
  const Buffer far(pair.server.pd, kMiB);
  pair.client.qp.receive(near.sge(), 1);
  for (int i = 0; i < 32; ++i) {
    pair.client.qp.write(near.sge(), far.remote());
    pair.server.qp.read(far.sge(), near.remote());
  }

  // This thread is the application, so a command that waited for it would never end.
  run(GetParam().command);
  EXPECT_TRUE(eventually([] { return !link_exists("spare"); }));

  pair.client.context.await_event(IBV_EVENT_DEVICE_FATAL);
  for (const CmChannel* channel : {&pair.client_channel, &pair.server_channel}) {
    while (channel->next().type != RDMA_CM_EVENT_DEVICE_REMOVAL) {
    }
  }
  EXPECT_THAT([&] { const Pd pd(pair.client.context); }, FailsWith(EIO));
  EXPECT_EQ(pair.client.qp.try_post(Send{}), EIO);
  // The queues are still mapped, and must not fault.
  EXPECT_THAT(pair.client.recv_cq.poll(), testing::Optional(Flushed(1)));
}

INSTANTIATE_TEST_SUITE_P(, Deleting,
                         testing::Values(Deletion{"TheLink", {"rdma", "link", "del", "spare"}},
                                         Deletion{"ItsNetdev", {"ip", "link", "del", "spare0"}}),
                         kByName);

TEST_F(SpareLink, DeletingItDoesNotWaitForAHandshake) {
  Address silent(kHost);
  socklen_t size = silent.size();
  const Fd tcp(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  ASSERT_EQ(bind(tcp.get(), silent.get(), size), 0);
  ASSERT_EQ(listen(tcp.get(), 1), 0);
  ASSERT_EQ(getsockname(tcp.get(), silent.get(), &size), 0);
  write_file(Setting::path("handshake_timeout_ms", "spare"), "600000");

  const CmChannel channel;
  const Endpoint client(resolved_id(channel, silent));
  client.id.connect();
  ASSERT_TRUE(wait_readable(tcp.get(), kPatience));

  link.reset();
  EXPECT_FALSE(link_exists("spare"));
  EXPECT_NE(channel.next().type, RDMA_CM_EVENT_ESTABLISHED);
}

TEST_F(SpareLink, ItsPortFollowsTheNetdev) {
  const Context context("spare");
  netdev.set({"down"});
  EXPECT_EQ(context.await_event(IBV_EVENT_PORT_ERR).element.port_num, 1);
  EXPECT_EQ(context.port().state, IBV_PORT_DOWN);

  netdev.set({"up"});
  context.await_event(IBV_EVENT_PORT_ACTIVE);
  EXPECT_EQ(context.port().state, IBV_PORT_ACTIVE);

  netdev.set({"carrier", "off"});
  context.await_event(IBV_EVENT_PORT_ERR);
  EXPECT_EQ(context.port().state, IBV_PORT_DOWN);
}

TEST_F(SpareLink, ItsActiveMtuFollowsTheNetdevAndStaysWithinTheMaximum) {
  const Context context("spare");
  for (const auto& [bytes, mtu] : {std::pair("9000", IBV_MTU_4096), {"1500", IBV_MTU_1024}}) {
    netdev.set({"mtu", bytes});
    EXPECT_EQ(context.port().active_mtu, mtu);
    EXPECT_GE(context.port().max_mtu, mtu);
  }
}

TEST_F(SpareLink, ItWorksAfterItsNetdevChangesNameAndAddress) {
  netdev.set({"down"});
  netdev.set({"name", "spare1", "address", "02:00:00:00:77:01"});
  netdev.name = "spare1";
  netdev.set({"up"});

  const CmPair pair(kHost);
  EXPECT_EQ(pair.client.context.name(), "spare");
  expect_delivery(pair.client, pair.server);
}

TEST_F(SpareLink, ANetdevOrANameIsTakenOnlyOnce) {
  const Netdev other("spare2");
  const auto add = [](const std::string& name, const std::string& on) {
    return try_run({"rdma", "link", "add", name, "type", "siw", "netdev", on}).status;
  };
  EXPECT_NE(add("second", netdev.name), 0);
  EXPECT_NE(add("spare", other.name), 0);

  const CmPair pair(kHost);
  expect_delivery(pair.client, pair.server);
}

TEST_F(SpareLink, AWildcardListenerServesEveryLinkAndOutlivesOne) {
  const CmChannel channel;
  const CmId listener(channel);
  const uint16_t port = listener.listen(Address("0.0.0.0")).port();
  const auto served_by = [&](const std::string& address) {
    const CmChannel own;
    const Endpoint client(resolved_id(own, Address(address, port)));
    client.id.connect();
    return CmId(channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST)).context().name();
  };

  EXPECT_EQ(served_by(kHost), "spare");
  EXPECT_EQ(served_by(host()), device());
  link.reset();
  EXPECT_EQ(served_by(host()), device());
}

TEST(Identity, EachKindOfNetdevGivesAGuidOfItsOwn) {
  run({"modprobe", "tun"});
  const Netdev dummy("spare0");
  const Netdev tun("spare1", {"ip", "tuntap", "add", "spare1", "mode", "tun"});
  const Netdev other_tun("spare2", {"ip", "tuntap", "add", "spare2", "mode", "tun"});
  const std::array links{RdmaLink("on-lo", "siw", "lo"), RdmaLink("on-dummy", "siw", dummy.name),
                         RdmaLink("on-tun", "siw", tun.name),
                         RdmaLink("on-tun2", "siw", other_tun.name)};

  std::set<uint64_t> guids{0, Context(device()).query().node_guid};
  for (const RdmaLink& link : links) {
    const Context context(link.name);
    EXPECT_TRUE(guids.insert(context.query().node_guid).second) << link.name;
    EXPECT_NE(context.gid().global.interface_id, 0U) << link.name;
  }
}

TEST_F(SpareLink, ItCountsItsOwnTraffic) {
  const Counters counters("spare");
  const Counters others;
  {
    const CmPair pair(kHost);
    const Buffer from(pair.client.pd, 1000);
    const Buffer to(pair.server.pd, 1000);
    for (int i = 0; i < 3; ++i) {
      pair.server.qp.receive(to.sge());
      pair.client.qp.send(from.sge());
      pair.server.recv_cq.next_ok();
      pair.client.send_cq.next_ok();
    }
    pair.disconnect();
  }

  for (const std::string direction : {"tx", "rx"}) {
    EXPECT_EQ(counters.gain(direction + "_fpdus"), 3U);
    // Both MPA frames, and each FPDU with its header and CRC field.
    EXPECT_EQ(counters.gain(direction + "_bytes"), 2 * 24 + 3 * (20 + 1000 + 4U));
    EXPECT_EQ(others.gain(direction + "_bytes"), 0U);
  }
  EXPECT_EQ(counters.gain("connections_initiated"), 1U);
  EXPECT_EQ(counters.gain("connections_accepted"), 1U);
  EXPECT_THAT(run({"rdma", "statistic", "show", "link", "spare/1"}), HasSubstr("tx_fpdus 3 "));
}

TEST_F(SpareLink, ASettingIsItsOwnAndRefusesNonsense) {
  const std::multimap<std::string, std::string> out_of_range{{"crc", "2"},
                                                             {"large_fpdus", "2"},
                                                             {"peer_to_peer", "2"},
                                                             {"mpa_version", "0"},
                                                             {"mpa_version", "3"},
                                                             {"recv_wait_ms", "60001"},
                                                             {"handshake_timeout_ms", "9"},
                                                             {"handshake_timeout_ms", "600001"},
                                                             {"max_handshakes", "0"},
                                                             {"max_handshakes", "65537"},
                                                             {"max_closing", "0"},
                                                             {"max_closing", "65537"}};
  for (const auto& [name, bad] : out_of_range) {
    const std::string path = Setting::path(name, "spare");
    const std::string before = read_file(path);
    for (const std::string& text : {bad, std::string("-1"), std::string("maybe")}) {
      EXPECT_THAT([&] { write_file(path, text); },
                  testing::AnyOf(FailsWith(EINVAL), FailsWith(ERANGE)))
          << name << " " << text;
    }
    EXPECT_EQ(read_file(path), before);
  }

  const Setting crc("crc", 1, "spare");
  EXPECT_EQ(read_file(Setting::path("crc", "spare")), "1");
  EXPECT_EQ(read_file(Setting::path("crc")), "0");
  test::as_user([] {
    EXPECT_THAT([] { write_file(Setting::path("crc", "spare"), "0"); }, FailsWith(EACCES));
  });
}

// How long the driver would wait for more requests after each doorbell that `work` rings.
std::vector<uint64_t> batch_waits(const Endpoint& end, const std::function<void()>& work) {
  const std::string tracing = "/sys/kernel/tracing/";
  write_file(tracing + "trace", "");
  {
    const test::Setting enabled(tracing + "events/loom_siw/loom_siw_doorbell/enable", "1");
    work();
  }
  const std::string trace = read_file(tracing + "trace");
  const std::string label = " qp=" + std::to_string(end.qp.number()) + " wait_ns=";
  std::vector<uint64_t> waits;
  for (size_t at = trace.find(label); at != std::string::npos; at = trace.find(label, at + 1)) {
    waits.push_back(std::stoull(trace.substr(at + label.size(), 12)));
  }
  return waits;
}

TEST(Batching, LargeMessagesDoNotLengthenTheWaitOfSmallOnes) {
  const CmPair pair(host());
  const Endpoint& client = pair.client;
  const Buffer near(client.pd, kMiB);
  const Buffer far(pair.server.pd, kMiB);
  const auto waits_after = [&](size_t size) {
    return batch_waits(client, [&] {
      for (int i = 0; i < 4; ++i) {
        client.qp.write(near.sge(0, size), far.remote());
        client.send_cq.next_ok();
        client.qp.read(near.sge(0, size), far.remote());
        client.send_cq.next_ok();
      }
    });
  };

  const std::vector<uint64_t> large = waits_after(kMiB);
  ASSERT_EQ(large.size(), 8U);
  EXPECT_THAT(large, testing::Each(large[0]));
  EXPECT_THAT(waits_after(64), testing::Contains(testing::Ne(large[0]))) << "it learns nothing";
}

TEST(Tracing, ShowsTheStatesOfAConnection) {
  const std::string tracing = "/sys/kernel/tracing/";
  write_file(tracing + "trace", "");
  {
    const test::Setting enabled(tracing + "events/loom_siw/enable", "1");
    const CmPair pair(host());
    pair.client.qp.post(Send{});
    pair.server_channel.expect(RDMA_CM_EVENT_DISCONNECTED);
  }

  const std::string trace = read_file(tracing + "trace");
  for (const char* event : {"qp_state", "conn_state", "terminate"}) {
    EXPECT_THAT(trace, HasSubstr(event));
  }
}

}  // namespace
}  // namespace loom::siw
