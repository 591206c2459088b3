// SPDX-License-Identifier: GPL-2.0
// The MPA handshake with the device listening.
// Needs: siw
#include "fixture.hpp"

namespace loom::iwarp {
namespace {

using testing::ElementsAre;

struct Responder : Wire {
  // Expects that a request from `caller` is the next that the application hears of.
  void expect_heard(const Peer& caller) const {
    caller.put(as_request({.private_data = pattern(7, 7)}));
    const CmEvent request = channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
    EXPECT_EQ(request.private_data, pattern(7, 7));
    CmId(request).reject();
  }

  void expect_no_request() {
    dial();
    expect_heard(peer);
  }

  // The peer is turned away, with or without a reply, and the next one is served.
  void expect_turned_away() {
    if (!peer.sees_end()) {
      EXPECT_TRUE(peer.take_frame().rejected);
      EXPECT_TRUE(peer.sees_end());
    }
    expect_no_request();
    accept();
    expect_working();
  }
};

TEST(Codec, CrcMatchesTheExamplesOfRfc3720) {
  EXPECT_EQ(crc32c(Bytes(32, 0)), 0x8a9136aaU);
  EXPECT_EQ(crc32c(Bytes(32, 0xff)), 0x62a8ab43U);
}

TEST_F(Responder, AnswersAnEnhancedRequestInKind) {
  const Frame reply = accept({.enhanced = Enhanced{.ird = 9, .ord = 3}},
                             {.responder_resources = 3, .initiator_depth = 5});

  EXPECT_EQ(reply.key, kReplyKey);
  EXPECT_EQ(reply.revision, 2);
  EXPECT_FALSE(reply.markers || reply.rejected || reply.crc);
  EXPECT_EQ(reply.reserved, 0);
  ASSERT_TRUE(reply.enhanced);
  EXPECT_EQ(reply.enhanced->ird, 3);
  EXPECT_EQ(reply.enhanced->ord, 5);
  EXPECT_FALSE(reply.enhanced->peer_to_peer);
  expect_working();
}

TEST_F(Responder, ARequestToAnyAddressOfLoBelongsToTheLink) {
  const std::string other = "198.18.7.1";
  run({"ip", "address", "add", other + "/32", "dev", "lo"});
  const CmId wildcard(channel);
  const Peer caller = Peer::dial(Address(other, wildcard.listen(Address("0.0.0.0")).port()));
  caller.put(as_request({}));
  const auto request = channel.try_next(kPatience);
  run({"ip", "address", "del", other + "/32", "dev", "lo"});

  ASSERT_TRUE(request);
  const CmId id(*request);
  EXPECT_EQ(id.context().name(), env("LOOM_SIW_DEV"));
  EXPECT_EQ(id.local_address().host(), host());
}

TEST_F(Responder, AnswersVersion1InKind) {
  const Frame reply = accept(Frame::version1(), {.private_data = pattern(5)});

  EXPECT_EQ(reply.revision, 1);
  EXPECT_FALSE(reply.enhanced);
  EXPECT_EQ(reply.private_data, pattern(5));
  expect_working();
}

TEST_F(Responder, TakesAllPrivateDataAsTheUsersWithoutTheEnhancedFlag) {
  dial();
  peer.put(as_request({.enhanced = std::nullopt, .private_data = pattern(9)}));

  EXPECT_EQ(take_request().private_data, pattern(9));
  end->id.accept();
  EXPECT_FALSE(peer.take_frame().enhanced);
}

TEST_F(Responder, WorksOverIpv6) {
  address = host6();
  accept();
  expect_working();
}

TEST_F(Responder, UsesCrcWhenThePeerAsks) {
  EXPECT_TRUE(accept({.crc = true}).crc);
  expect_working();
}

TEST_F(Responder, UsesCrcWhenTheLinkAsks) {
  const Setting crc("crc", 1);
  EXPECT_TRUE(accept().crc);
  expect_working();
}

TEST_F(Responder, IgnoresReservedBits) {
  EXPECT_EQ(accept({.reserved = 7}).reserved, 0);
  expect_working();
}

TEST_F(Responder, ReportsThePeersDepthsFromItsOwnSide) {
  dial();
  peer.put(as_request({.enhanced = Enhanced{.ird = 9, .ord = 3}}));

  const CmEvent request = take_request();
  EXPECT_EQ(request.connection.initiator_depth, 9);
  EXPECT_EQ(request.connection.responder_resources, 3);
}

TEST_F(Responder, CapsDepthsAtWhatTheDeviceCanDo) {
  dial();
  peer.put(as_request({.enhanced = Enhanced{.ird = 0x1000, .ord = 0x1000}}));

  const CmEvent request = take_request();
  const ibv_device_attr limits = end->context.query();
  EXPECT_EQ(request.connection.initiator_depth, limits.max_qp_init_rd_atom);
  EXPECT_EQ(request.connection.responder_resources, limits.max_qp_rd_atom);
}

TEST_F(Responder, NeverPromisesMoreReadsThanThePeerTakes) {
  const Frame reply = accept({.enhanced = Enhanced{.ird = 2}}, {.initiator_depth = 16});
  EXPECT_EQ(reply.enhanced.value().ord, 2);
}

TEST_F(Responder, ReadsARequestThatComesByteByByte) {
  dial();
  peer.put_bytewise(as_request({.private_data = pattern(40)}));
  EXPECT_EQ(take_request().private_data, pattern(40));
}

TEST_F(Responder, RejectsWithPrivateData) {
  dial();
  peer.put(as_request({}));
  take_request();
  end->id.reject(pattern(30));

  const Frame reply = peer.take_frame();
  EXPECT_TRUE(reply.rejected);
  EXPECT_EQ(reply.private_data, pattern(30));
  EXPECT_TRUE(peer.sees_end());
}

TEST_F(Responder, RejectsAPeerThatAsksForMarkers) {
  dial();
  peer.put(as_request({.markers = true}));

  const Frame reply = peer.take_frame();
  EXPECT_TRUE(reply.rejected);
  EXPECT_FALSE(reply.markers);
  expect_turned_away();
}

struct BadRequest {
  const char* name;
  Bytes bytes;
};

Bytes enhanced_without_room() {
  Bytes bytes = Wire::as_request({});
  bytes[kFrameHeaderSize - 1] = 3;
  bytes.pop_back();
  return bytes;
}

struct MalformedRequest : Responder, testing::WithParamInterface<BadRequest> {};

TEST_P(MalformedRequest, IsTurnedAway) {
  dial();
  peer.put(GetParam().bytes);
  expect_turned_away();
}

INSTANTIATE_TEST_SUITE_P(
    , MalformedRequest,
    testing::Values(
        BadRequest{"WrongKey", Wire::as_request({.key = "MPA ID Req Framf"})},
        BadRequest{"ReplyKey", Wire::as_reply({})},
        BadRequest{"Revision0", Wire::as_request({.revision = 0, .enhanced = std::nullopt})},
        BadRequest{"Revision3", Wire::as_request({.revision = 3})},
        BadRequest{"EnhancedWithoutRoom", enhanced_without_room()},
        BadRequest{"MoreDataThanAnEventHolds", Wire::as_request({.private_data = Bytes(256)})},
        BadRequest{"MoreDataThanMpaAllows", Wire::as_request({.private_data = Bytes(509)})}),
    kByName);

TEST_F(Responder, DropsPeersThatStopHalfWay) {
  std::optional<Setting> timeout(std::in_place, "handshake_timeout_ms", 300);
  const Bytes request = as_request({.private_data = pattern(8)});
  std::vector<Peer> slow;
  for (const size_t sent : {0UL, 1UL, kFrameHeaderSize, request.size() - 1}) {
    dial();
    peer.put(View(request).first(sent));
    slow.push_back(std::move(peer));
  }

  for (const Peer& one : slow) EXPECT_TRUE(one.sees_end());
  timeout.reset();
  expect_no_request();
}

TEST_F(Responder, ServesOthersWhileSomePeersAreSilent) {
  std::vector<Peer> silent;
  for (int i = 0; i < 8; ++i) {
    dial();
    silent.push_back(std::move(peer));
  }
  accept();
  expect_working();

  listener.reset();
  for (const Peer& one : silent) EXPECT_TRUE(one.sees_end());
  expect_working();
}

TEST_F(Responder, MakesRoomByClosingTheOldestSilentPeer) {
  const Setting most("max_handshakes", 3);
  const auto three_silent = [&] {
    std::vector<Peer> silent;
    for (int i = 0; i < 3; ++i) {
      dial();
      silent.push_back(std::move(peer));
    }
    return silent;
  };

  // Once the newest is heard, the device has taken all three.
  const std::vector<Peer> within_the_limit = three_silent();
  for (const int i : {2, 1, 0}) expect_heard(within_the_limit[i]);

  const std::vector<Peer> silent = three_silent();
  accept();
  EXPECT_TRUE(silent[0].sees_end());
  expect_heard(silent[1]);
}

TEST_F(Responder, ClosesUnreportedRequestsWithTheListener) {
  dial();
  peer.put(as_request({}));
  ASSERT_TRUE(wait_readable(channel->fd, kPatience));

  listener.reset();
  expect_turned_away();
}

TEST_F(Responder, SurvivesAPeerThatLeavesBeforeTheAccept) {
  for (const bool abruptly : {false, true}) {
    dial();
    peer.put(as_request({}));
    take_request();
    abruptly ? peer.reset() : peer.close();

    if (errno_of([&] { end->id.accept(); }).value == 0) {
      channel.expect(RDMA_CM_EVENT_ESTABLISHED);
      expect_down();
    }
  }
  accept();
  expect_working();
}

// RFC 6581: the initiator's first message says that it can receive.
struct ReadyToReceive : Responder, testing::WithParamInterface<uint32_t> {};

TEST_P(ReadyToReceive, MayBeAnEmptyWriteToAnyStag) {
  const Enhanced agreed =
      accept({.enhanced = Enhanced{.peer_to_peer = true, .write_rtr = true}}).enhanced.value();
  EXPECT_TRUE(agreed.peer_to_peer && agreed.write_rtr);

  peer.put(Peer::write({.address = 0xdead, .key = GetParam()}, {}));
  channel.expect(RDMA_CM_EVENT_ESTABLISHED);
  expect_working();
}

TEST_P(ReadyToReceive, MayBeAnEmptyReadFromAnyStag) {
  const Enhanced agreed =
      accept({.enhanced = Enhanced{.peer_to_peer = true, .read_rtr = true}}).enhanced.value();
  EXPECT_TRUE(agreed.peer_to_peer && agreed.read_rtr);

  peer.put(peer.read_request({.sink_stag = GetParam(), .source_stag = GetParam()}));
  const Segment response = peer.take();
  EXPECT_EQ(response.opcode, kReadResponse);
  EXPECT_EQ(response.stag, GetParam());
  EXPECT_TRUE(response.last && response.payload.empty());
  channel.expect(RDMA_CM_EVENT_ESTABLISHED);
  expect_working();
}

INSTANTIATE_TEST_SUITE_P(, ReadyToReceive, testing::Values(0, 0x12345678),
                         testing::PrintToStringParamName());

TEST_F(Responder, SendsNothingUntilThePeerIsReadyToReceive) {
  accept({.enhanced = Enhanced{.peer_to_peer = true, .write_rtr = true}});
  qp().send(memory.sge(0, 8), 1);
  // Any FPDU on this connection would be the signal, so another one carries the marker.
  const CmPair behind(host());
  expect_delivery(behind.server, behind.client);
  EXPECT_FALSE(peer.has_input(0ms));

  peer.put(Peer::write(kFar, {}));
  EXPECT_EQ(peer.take().opcode, kSend);
  EXPECT_THAT(drain(send_cq(), 1), ElementsAre(Succeeded(1)));
}

TEST_F(Responder, NamesAnotherReadyToReceiveOrTakesAnEmptySend) {
  const Enhanced agreed =
      accept({.enhanced = Enhanced{.peer_to_peer = true, .send_rtr = true}}).enhanced.value();
  ASSERT_TRUE(agreed.peer_to_peer);
  ASSERT_TRUE(agreed.send_rtr || agreed.write_rtr);

  peer.put(agreed.send_rtr ? peer.send({}) : Peer::write(kFar, {}));
  channel.expect(RDMA_CM_EVENT_ESTABLISHED);
  expect_working();
}

TEST_F(Responder, GivesUpOnAPeerThatIsNeverReadyToReceive) {
  const Setting timeout("handshake_timeout_ms", 2000);
  accept({.enhanced = Enhanced{.peer_to_peer = true, .write_rtr = true}});
  qp().receive(memory.sge(), 1);

  EXPECT_THAT(drain(recv_cq(), 1), ElementsAre(Flushed(1)));
  // After an accept, iw_cm knows no other way to the end.
  channel.expect(RDMA_CM_EVENT_ESTABLISHED);
  channel.expect(RDMA_CM_EVENT_DISCONNECTED);
}

TEST_F(Responder, ListensOnAPortThatAnEarlierPeerHasLeft) {
  accept();
  const Address left = end.value().id.peer_address();
  peer.close();
  expect_down();
  EXPECT_ERRNO(0, CmId(channel).listen(left));
}

TEST_F(Responder, WaitsForOnlySoManyPeersToClose) {
  const Setting timeout("handshake_timeout_ms", 600000);
  const Setting limit("max_closing", 1);
  const auto disconnected = [&] {
    accept();
    end.value().id.disconnect();
    expect_down();
    EXPECT_TRUE(peer.sees_end());
    return std::move(peer);
  };
  // A socket that has been closed answers with a reset.
  const auto is_cut_off = [](const Peer& stubborn) {
    return errno_of([&] { stubborn.put(Bytes(1)); }).value != 0;
  };

  Peer first = disconnected();
  const Peer second = disconnected();
  // A reset for this byte would come ahead of the second peer's.
  first.put(Bytes(1));
  EXPECT_TRUE(eventually([&] { return is_cut_off(second); }));
  EXPECT_ERRNO(0, first.put(Bytes(1)));
  first.close();
  EXPECT_TRUE(eventually([&] {
    const Peer next = disconnected();
    next.put(Bytes(1));
    // A reset for that byte would come ahead of this connection's traffic.
    accept();
    peer.close();
    expect_down();
    return !is_cut_off(next);
  }));
}

}  // namespace
}  // namespace loom::iwarp
