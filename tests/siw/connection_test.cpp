// SPDX-License-Identifier: GPL-2.0
// Connecting, refusing and parting, with the device at both ends.
// Needs: siw
#include "common.hpp"

namespace loom::siw {
namespace {

using testing::AnyOf;
using testing::ElementsAre;

TEST(Connect, CarriesPrivateDataOfAnyLengthBothWays) {
  for (const std::string& address : {host(), host6()}) {
    for (const size_t size : {0, 1, 254, 255}) {
      const CmPair pair(address, {.connect = {.private_data = pattern(size, 1)},
                                  .accept = {.private_data = pattern(size, 2)}});
      EXPECT_EQ(pair.request.private_data, pattern(size, 1));
      EXPECT_EQ(pair.established.private_data, pattern(size, 2));
    }
  }
}

TEST(Connect, BothEndsAgreeOnTheAddresses) {
  for (const std::string& address : {host(), host6()}) {
    const CmPair pair(address);
    EXPECT_EQ(pair.server.id.peer_address().host(), address);
    EXPECT_EQ(pair.server.id.peer_address().port(), pair.client.id.local_address().port());
    EXPECT_EQ(pair.client.id.peer_address().port(), pair.listener.local_address().port());
    expect_delivery(pair.client, pair.server);
  }
}

TEST(Connect, WorksWithEverySettingOfTheLink) {
  for (int bits = 0; bits < 16; ++bits) {
    SCOPED_TRACE(bits);
    const Setting crc("crc", bits & 1);
    const Setting large("large_fpdus", bits >> 1 & 1);
    const Setting mode("peer_to_peer", bits >> 2 & 1);
    const Setting version("mpa_version", 1 + (bits >> 3));
    const CmPair pair(host());

    expect_delivery(pair.client, pair.server);
    expect_delivery(pair.server, pair.client);
    await_placement(pair.client);
    pair.disconnect();
  }
}

TEST(Connect, TheServerMaySpeakFirst) {
  const CmPair pair(host());
  expect_delivery(pair.server, pair.client);
}

TEST(Connect, TakesTheGreatestDepthsThatTheDeviceAdvertises) {
  const ibv_device_attr limits = Context(device()).query();
  const ConnectOptions most{.responder_resources = static_cast<uint8_t>(limits.max_qp_rd_atom),
                            .initiator_depth = static_cast<uint8_t>(limits.max_qp_init_rd_atom)};
  const CmPair pair(host(),
                    {.client = {.qp = {.send_depth = 256}}, .connect = most, .accept = most});
  const Buffer to(pair.client.pd, 8 * kPage);
  const Buffer from(pair.server.pd, to.size());

  pair.client.qp.post(std::vector(
      256, Send{.opcode = IBV_WR_RDMA_READ, .local = {to.sge()}, .remote = from.remote()}));
  EXPECT_THAT(pair.client.send_cq.take(256), testing::Each(Succeeded(0)));
}

struct Listening : testing::Test {
  [[nodiscard]] Endpoint call(const ConnectOptions& options = {}) const {
    Endpoint client(resolved_id(client_channel, address));
    client.id.connect(options);
    return client;
  }

  CmChannel client_channel;
  CmChannel channel;
  CmId listener{channel};
  Address address = listener.listen(Address(host()), 4);
};

TEST_F(Listening, ARejectionCarriesPrivateData) {
  for (const size_t size : {0, 1, 255}) {
    const Endpoint client = call();
    CmId(channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST)).reject(pattern(size));
    EXPECT_EQ(client_channel.expect(RDMA_CM_EVENT_REJECTED).private_data, pattern(size));

    const Endpoint behind = call({.private_data = pattern(7)});
    const CmEvent next = channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
    EXPECT_EQ(next.private_data, pattern(7)) << "a refusal is no reason to call again";
    CmId(next).reject();
    client_channel.expect(RDMA_CM_EVENT_REJECTED);
  }
}

TEST_F(Listening, DestroyingARequestRejectsIt) {
  const Endpoint client = call();
  CmId(channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST)).reset();
  client_channel.expect(RDMA_CM_EVENT_REJECTED);
}

TEST_F(Listening, AClosedPortRejects) {
  listener.reset();
  const Endpoint client = call();
  EXPECT_EQ(client_channel.expect(RDMA_CM_EVENT_REJECTED).status, -ECONNREFUSED);
}

TEST_F(Listening, AFailedConnectFlushesItsReceivesWhenAsked) {
  listener.reset();
  const Endpoint client(resolved_id(client_channel, address));
  const Buffer buffer(client.pd, kPage);
  client.qp.receive(buffer.sge(), 1);
  client.id.connect();
  client_channel.expect(RDMA_CM_EVENT_REJECTED);

  client.qp.move_to(IBV_QPS_ERR);
  EXPECT_THAT(drain(client.recv_cq, 1), ElementsAre(Flushed(1)));
}

TEST_F(Listening, EveryCallerOfACrowdGetsAnAnswer) {
  constexpr size_t kCrowd = 24;
  std::vector<Endpoint> clients;
  std::vector<Endpoint> servers;
  for (size_t i = 0; i < kCrowd; ++i) clients.emplace_back(resolved_id(client_channel, address));
  for (const Endpoint& client : clients) client.id.connect();

  size_t answers = 0;
  size_t established = 0;
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (answers < kCrowd && std::chrono::steady_clock::now() < deadline) {
    if (const auto event = channel.try_next(5ms); event && event->listener != nullptr) {
      servers.emplace_back(CmId(*event)).id.accept();
    }
    if (const auto event = client_channel.try_next()) {
      EXPECT_THAT(event->type, AnyOf(RDMA_CM_EVENT_ESTABLISHED, RDMA_CM_EVENT_REJECTED));
      established += event->type == RDMA_CM_EVENT_ESTABLISHED ? 1 : 0;
      ++answers;
    }
  }
  EXPECT_EQ(answers, kCrowd);
  EXPECT_GE(established, 4U);
  EXPECT_EQ(established, servers.size());
}

TEST_F(Listening, AQpServesOneConnectionAtATime) {
  const CmPair pair(host());
  const CmId second = resolved_id(client_channel, address);
  if (errno_of([&] { second.connect({.qp_number = pair.client.qp.number()}); }).value == 0) {
    EXPECT_NE(client_channel.next().type, RDMA_CM_EVENT_ESTABLISHED);
  }
  expect_delivery(pair.client, pair.server);
}

TEST_F(Listening, AnUnknownQpCannotConnectOrAccept) {
  constexpr uint32_t kNobody = 0xfffffe;
  const CmId id = resolved_id(client_channel, address);
  EXPECT_THAT([&] { id.connect({.qp_number = kNobody}); }, FailsWith(EINVAL));

  const Endpoint client = call();
  CmId request(channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST));
  EXPECT_THAT([&] { request.accept({.qp_number = kNobody}); }, FailsWith(EINVAL));
  request.reset();
  client_channel.expect(RDMA_CM_EVENT_REJECTED);
}

TEST_F(Listening, AnotherUsersQpCannotBeTaken) {
  const Endpoint victim(device());
  test::as_user([&] {
    const CmChannel own;
    const CmId id = resolved_id(own, address);
    EXPECT_THAT([&] { id.connect({.qp_number = victim.qp.number()}); }, FailsWith(EPERM));
  });
  EXPECT_EQ(victim.qp.state(), IBV_QPS_RESET);
}

TEST_F(Listening, AQpThatWasResetConnectsAgain) {
  const Endpoint client(device());
  for (int round = 0; round < 3; ++round) {
    const CmId id = resolved_id(client_channel, address);
    id.connect({.qp_number = client.qp.number()});
    const Endpoint server(CmId(channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST)));
    server.id.accept();
    channel.expect(RDMA_CM_EVENT_ESTABLISHED);
    client_channel.expect(RDMA_CM_EVENT_ESTABLISHED);
    expect_delivery(client, server);
    expect_delivery(server, client);

    server.id.disconnect();
    channel.expect(RDMA_CM_EVENT_DISCONNECTED);
    client_channel.expect(RDMA_CM_EVENT_DISCONNECTED);
    client.qp.move_to(IBV_QPS_RESET);
  }
}

TEST(Listen, APortThatTcpUsesIsRefused) {
  Address address(host());
  socklen_t size = address.size();
  const Fd tcp(socket(AF_INET, SOCK_STREAM, 0));
  ASSERT_EQ(bind(tcp.get(), address.get(), size), 0);
  ASSERT_EQ(listen(tcp.get(), 1), 0);
  ASSERT_EQ(getsockname(tcp.get(), address.get(), &size), 0);

  const CmChannel channel;
  EXPECT_THAT([&] { CmId(channel).listen(address); }, FailsWith(EADDRINUSE));
}

TEST(Listen, APortIsFreeAgainAtOnce) {
  Address address;
  {
    const CmPair pair(host());
    address = pair.listener.local_address();
    pair.server.id.disconnect();
    pair.client_channel.expect(RDMA_CM_EVENT_DISCONNECTED);
  }
  const CmChannel channel;
  EXPECT_EQ(CmId(channel).listen(address).port(), address.port());
}

using Parting = Connected;

TEST_F(Parting, AConnectionOutlivesItsListener) {
  pair.listener.reset();
  expect_delivery(client, server);
}

TEST_F(Parting, ADisconnectFlushesBothEndsAndIsNoError) {
  client.qp.receive(near.sge(), 1);
  server.qp.receive(far.sge(), 2);
  server.qp.receive(far.sge(), 3);
  client.qp.send(near.sge());
  client.send_cq.next_ok();
  pair.disconnect();

  EXPECT_THAT(drain(client.recv_cq, 1), ElementsAre(Flushed(1)));
  EXPECT_THAT(drain(server.recv_cq, 2), ElementsAre(Succeeded(2), Flushed(3)));
  EXPECT_THAT(events_so_far(client.context), testing::IsEmpty());
}

TEST(Disconnect, BothEndsAtOnceHearOfItOnce) {
  for (int round = 0; round < 10; ++round) {
    const CmPair pair(host());
    rdma_disconnect(pair.client.id.get());
    rdma_disconnect(pair.server.id.get());
    for (const CmChannel* channel : {&pair.client_channel, &pair.server_channel}) {
      channel->expect(RDMA_CM_EVENT_DISCONNECTED);
      // This throws unless the next events are those of the new id.
      EXPECT_NO_THROW(resolved_id(*channel, Address(host())));
    }
  }
}

TEST_F(Parting, DestroyingABusyQpDisconnects) {
  for (int i = 0; i < 16; ++i) {
    client.qp.read(near.sge(), far.remote());
    server.qp.write(far.sge(), near.remote());
  }
  pair.client.qp.reset();

  pair.server_channel.expect(RDMA_CM_EVENT_DISCONNECTED);
  pair.client_channel.expect(RDMA_CM_EVENT_DISCONNECTED);
  EXPECT_EQ(drain(server.send_cq, 16).size(), 16U);
}

TEST_F(Listening, DestroyingAnIdEndsItsConnection) {
  Endpoint client(device());
  CmId id = resolved_id(client_channel, address);
  id.connect({.qp_number = client.qp.number()});
  const Endpoint server(CmId(channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST)));
  server.id.accept();
  channel.expect(RDMA_CM_EVENT_ESTABLISHED);
  client_channel.expect(RDMA_CM_EVENT_ESTABLISHED);

  id.reset();
  channel.expect(RDMA_CM_EVENT_DISCONNECTED);
  EXPECT_EQ(client.qp.state(), IBV_QPS_ERR);
}

}  // namespace
}  // namespace loom::siw
