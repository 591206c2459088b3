// SPDX-License-Identifier: GPL-2.0
// The MPA handshake with the device connecting.
// Needs: siw
#include "fixture.hpp"

namespace loom::iwarp {
namespace {

using testing::AnyOf;

using Initiator = Wire;

// It fits the depths that ConnectOptions asks for by default.
Frame agreeable() { return {.enhanced = Enhanced{.ird = 4, .ord = 4}}; }

TEST_F(Initiator, SendsAnEnhancedRequest) {
  const Frame request =
      call({.private_data = pattern(255), .responder_resources = 6, .initiator_depth = 11});

  EXPECT_EQ(request.key, kRequestKey);
  EXPECT_EQ(request.revision, 2);
  EXPECT_FALSE(request.markers || request.rejected || request.crc);
  EXPECT_EQ(request.private_data, pattern(255));
  ASSERT_TRUE(request.enhanced);
  EXPECT_EQ(request.enhanced->ird, 6);
  EXPECT_EQ(request.enhanced->ord, 11);
  EXPECT_FALSE(request.enhanced->peer_to_peer);

  const CmEvent event =
      answer({.enhanced = Enhanced{.ird = 7, .ord = 6}, .private_data = pattern(255, 2)});
  ASSERT_EQ(event.type, RDMA_CM_EVENT_ESTABLISHED);
  EXPECT_EQ(event.private_data, pattern(255, 2));
  EXPECT_EQ(event.connection.initiator_depth, 7);
  EXPECT_EQ(event.connection.responder_resources, 6);
  expect_working();
}

TEST_F(Initiator, SendsVersion1WhenTheLinkSaysSo) {
  const Setting version("mpa_version", 1);
  const Frame request = call({.private_data = pattern(3)});

  EXPECT_EQ(request.revision, 1);
  EXPECT_FALSE(request.enhanced);
  EXPECT_EQ(request.private_data, pattern(3));
  ASSERT_EQ(answer(Frame::version1()).type, RDMA_CM_EVENT_ESTABLISHED);
  expect_working();
}

TEST_F(Initiator, FallsBackWhenTheReplyIsVersion1) {
  call();
  Frame reply = Frame::version1();
  reply.private_data = pattern(6);

  const CmEvent event = answer(reply);
  ASSERT_EQ(event.type, RDMA_CM_EVENT_ESTABLISHED);
  EXPECT_EQ(event.private_data, pattern(6));
  expect_working();
}

// This is how RFC 5044 has a responder treat a revision that it does not know.
TEST_F(Initiator, CallsAgainWithVersion1WhenThePeerHangsUp) {
  call({.private_data = pattern(7)});
  peer.close();

  peer = peer_listener->accept();
  const Frame second = peer.take_frame();
  EXPECT_EQ(second.revision, 1);
  EXPECT_EQ(second.private_data, pattern(7));
  ASSERT_EQ(answer(Frame::version1()).type, RDMA_CM_EVENT_ESTABLISHED);
  expect_working();
}

TEST_F(Initiator, IsRejectedByAPeerThatAlwaysHangsUp) {
  call();
  peer_listener->close();
  peer.close();
  EXPECT_EQ(channel.next().type, RDMA_CM_EVENT_REJECTED);
}

TEST_F(Initiator, AsksForCrcWhenTheLinkSaysSo) {
  const Setting crc("crc", 1);
  EXPECT_TRUE(call().crc);
  // One side's wish is enough.
  ASSERT_EQ(answer(agreeable()).type, RDMA_CM_EVENT_ESTABLISHED);
  expect_working();
}

TEST_F(Initiator, UsesCrcWhenTheReplyAsks) {
  call();
  Frame reply = agreeable();
  reply.crc = true;
  ASSERT_EQ(answer(reply).type, RDMA_CM_EVENT_ESTABLISHED);
  expect_working();
}

TEST_F(Initiator, ReportsARejectionWithItsPrivateData) {
  call();
  const CmEvent event = answer({.rejected = true, .private_data = pattern(20)});

  EXPECT_EQ(event.type, RDMA_CM_EVENT_REJECTED);
  EXPECT_EQ(event.private_data, pattern(20));
  EXPECT_TRUE(peer.sees_end());
}

TEST_F(Initiator, GivesUpOnAReplyThatItCannotUse) {
  const Enhanced depths = agreeable().enhanced.value();
  const std::map<std::string, Frame> replies{
      {"markers", {.markers = true, .enhanced = depths}},
      {"wrong key", {.key = "MPA ID Rep Framf", .enhanced = depths}},
      {"request key", {.key = kRequestKey, .enhanced = depths}},
      {"revision 0", {.revision = 0, .enhanced = std::nullopt}},
      {"revision 3", {.revision = 3, .enhanced = depths}},
      {"more data than an event holds", {.enhanced = depths, .private_data = Bytes(256)}},
      {"more data than MPA allows", {.enhanced = depths, .private_data = Bytes(509)}}};

  for (const auto& [name, reply] : replies) {
    SCOPED_TRACE(name);
    call();
    EXPECT_EQ(answer(reply).type, RDMA_CM_EVENT_CONNECT_ERROR);
    EXPECT_TRUE(peer.sees_end());
  }
}

TEST_F(Initiator, TerminatesWhenThePeerWantsMoreReadsThanItCanServe) {
  call();
  EXPECT_EQ(answer({.enhanced = Enhanced{.ird = 4, .ord = 0x1000}}).type,
            RDMA_CM_EVENT_CONNECT_ERROR);
  EXPECT_EQ(peer.take_terminate().cause, Cause::kInsufficientIrd);
}

TEST_F(Initiator, KeepsItsOwnDepthsWhenThePeerDeclinesToNegotiate) {
  constexpr uint16_t kLeftToTheApplication = 0x3fff;
  call();
  const CmEvent event =
      answer({.enhanced = Enhanced{.ird = kLeftToTheApplication, .ord = kLeftToTheApplication}});

  ASSERT_EQ(event.type, RDMA_CM_EVENT_ESTABLISHED);
  EXPECT_EQ(event.connection.initiator_depth, 4);
  EXPECT_EQ(event.connection.responder_resources, 4);
}

TEST_F(Initiator, TimesOutWithoutAWholeReply) {
  const Setting timeout("handshake_timeout_ms", 1000);
  for (const size_t sent : {0UL, kFrameHeaderSize}) {
    call();
    peer.put(View(as_reply(agreeable())).first(sent));
    EXPECT_EQ(channel.next().type, RDMA_CM_EVENT_UNREACHABLE);
    EXPECT_TRUE(peer.sees_end());
  }
}

TEST_F(Initiator, ReadsAReplyThatComesByteByByte) {
  call();
  Frame reply = agreeable();
  reply.private_data = pattern(21);
  peer.put_bytewise(as_reply(reply));

  EXPECT_EQ(channel.expect(RDMA_CM_EVENT_ESTABLISHED).private_data, pattern(21));
  expect_working();
}

TEST_F(Initiator, DeliversAMessageThatArrivesWithTheReply) {
  call();
  qp().receive(memory.sge(), 1);
  peer.put(as_reply(agreeable()) + peer.framed({peer.send(pattern(50))}));

  EXPECT_THAT(recv_cq().next(), Succeeded(1));
  EXPECT_EQ(contents(memory, 0, 50), pattern(50));
}

TEST_F(Initiator, SurvivesTheLossOfItsQpDuringTheHandshake) {
  call();
  end->qp.reset();

  // The device may have hung up already.
  errno_of([&] { peer.put(as_reply(agreeable())); });
  EXPECT_THAT(channel.next().type, AnyOf(RDMA_CM_EVENT_REJECTED, RDMA_CM_EVENT_CONNECT_ERROR));
  EXPECT_TRUE(peer.sees_end());
}

struct PeerToPeer : Wire {
  Setting mode{"peer_to_peer", 1};
};

TEST_F(PeerToPeer, AnEmptyWriteNamesANonZeroStag) {
  const Enhanced offer = call().enhanced.value();
  ASSERT_TRUE(offer.peer_to_peer && offer.write_rtr);
  ASSERT_EQ(answer({.enhanced = Enhanced{.ord = 4, .peer_to_peer = true, .write_rtr = true}}).type,
            RDMA_CM_EVENT_ESTABLISHED);

  const Segment ready = peer.take();
  EXPECT_EQ(ready.opcode, kWrite);
  EXPECT_TRUE(ready.last && ready.payload.empty());
  EXPECT_NE(ready.stag, 0U);
  expect_working();
}

TEST_F(PeerToPeer, AnEmptyReadNamesNonZeroStags) {
  ASSERT_TRUE(call().enhanced.value().read_rtr);
  peer.put(as_reply({.enhanced = Enhanced{.ord = 4, .peer_to_peer = true, .read_rtr = true}}));

  const Segment ready = peer.take();
  ASSERT_EQ(ready.opcode, kReadRequest);
  const ReadRequest request = ReadRequest::parse(ready.payload);
  EXPECT_EQ(request.size, 0U);
  EXPECT_NE(request.source_stag, 0U);
  EXPECT_NE(request.sink_stag, 0U);

  peer.put(Peer::read_response(request, {}));
  channel.expect(RDMA_CM_EVENT_ESTABLISHED);
  expect_working();
}

TEST_F(PeerToPeer, TerminatesWithoutACommonMessage) {
  call();
  EXPECT_EQ(answer({.enhanced = Enhanced{.ord = 4, .peer_to_peer = true}}).type,
            RDMA_CM_EVENT_CONNECT_ERROR);
  EXPECT_EQ(peer.take_terminate().cause, Cause::kNoMatchingRtr);
}

}  // namespace
}  // namespace loom::iwarp
