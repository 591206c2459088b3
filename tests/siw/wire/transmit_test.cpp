// SPDX-License-Identifier: GPL-2.0
// What the device puts on the wire. The peer checks padding, CRCs and sequence numbers throughout.
// Needs: siw
#include <algorithm>

#include "fixture.hpp"

namespace loom::iwarp {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;

// More than the socket buffers hold, so that a peer that does not read stalls the device.
constexpr size_t kStalling = 8 * kMiB;

ReadRequest all_of(const Buffer& source) {
  return {.size = static_cast<uint32_t>(source.size()),
          .source_stag = source.remote().key,
          .source_offset = source.remote().address};
}

// With and without CRC.
struct Transmit : Wire, testing::WithParamInterface<bool> {
  void SetUp() override { accept({.crc = GetParam()}); }
};

TEST_P(Transmit, SendsOfEverySmallSizeArePadded) {
  memory.fill(1);
  for (size_t size = 0; size <= 9; ++size) {
    qp().send(memory.sge(0, size), size);
    const Segment segment = peer.take();
    EXPECT_EQ(segment.opcode, kSend);
    EXPECT_TRUE(segment.last);
    EXPECT_EQ(segment.payload, pattern(size));
  }
}

TEST_P(Transmit, LongMessagesAreCutIntoAdjoiningSegments) {
  const Buffer from(pd(), 300'001);
  from.fill(1);
  qp().send(from.sge());
  qp().write(from.sge(), kFar);

  EXPECT_TRUE(peer.take_message().payload == contents(from));
  const Segment write = peer.take_message();
  EXPECT_EQ(write.opcode, kWrite);
  EXPECT_EQ(write.stag, kFar.key);
  EXPECT_EQ(write.offset, kFar.address);
  EXPECT_TRUE(write.payload == contents(from));
}

TEST_P(Transmit, ResumesWhereverTcpStoppedIt) {
  const Buffer from(pd(), kStalling / 16 + 1);
  from.fill(1);
  const Bytes expected = contents(from);
  for (uint64_t id = 0; id < 16; ++id) qp().write(from.sge(0, from.size() - id), kFar, id);
  ASSERT_TRUE(peer.has_input(kPatience));

  for (uint64_t id = 0; id < 16; ++id) {
    ASSERT_TRUE(peer.take_message().payload == Bytes(expected.begin(), expected.end() - id)) << id;
  }
  for (uint64_t id = 0; id < 16; ++id) EXPECT_THAT(send_cq().next(), Succeeded(id));
}

// TCP acknowledges bytes that its reader has yet to take, and on a local route those may still be
// the sender's own pages.
TEST_P(Transmit, ABufferMayBeReusedOnceItsRequestCompletes) {
  for (const size_t size : {64UL, kPage, 4 * kPage, 16 * kPage, 24 * kPage}) {
    memory.fill(size);
    qp().write(memory.sge(0, size), kFar);
    // A larger one may have to wait for the peer to read.
    const bool fits_tcp = size <= 4 * kPage;
    const bool completed = send_cq().try_next(fits_tcp ? kPatience : 3 * test::kQuiet).has_value();
    ASSERT_TRUE(completed || !fits_tcp) << size;
    if (completed) memory.fill(0);

    EXPECT_TRUE(peer.take_message().payload == pattern(size, size)) << size;
    if (!completed) send_cq().next_ok();
  }
}

TEST_P(Transmit, AReadResponseStaysWellFormedWhileItsSourceChanges) {
  const Buffer source(pd(), kStalling);
  peer.put(peer.read_request(all_of(source)));

  size_t received = 0;
  for (int round = 1; received < source.size(); ++round) {
    ASSERT_TRUE(peer.has_input(kPatience));
    if (round <= 4) std::ranges::fill(source.bytes(), round);
    received += peer.take().payload.size();
  }
  EXPECT_EQ(received, source.size());
  expect_working();
}

TEST_P(Transmit, NothingLeavesARegionAfterItsDeregistration) {
  constexpr uint8_t kSecret = 0x5e;
  Buffer source(pd(), kStalling);
  peer.put(peer.read_request(all_of(source)));
  ASSERT_TRUE(peer.has_input(kPatience));

  source.deregister();
  std::ranges::fill(source.bytes(), kSecret);

  // The stream may stop within an FPDU, so take it as plain bytes.
  const Bytes rest = peer.take_to_end();
  const Bytes leak(16, kSecret);
  EXPECT_LT(rest.size(), source.size());
  EXPECT_EQ(memmem(rest.data(), rest.size(), leak.data(), leak.size()), nullptr);
  peer.close();
  expect_down();
}

INSTANTIATE_TEST_SUITE_P(, Transmit, testing::Bool(),
                         [](const auto& info) { return info.param ? "Crc" : "NoCrc"; });

TEST_F(Wire, FlagsChooseAmongTheFourSendOpcodes) {
  accept();
  const auto sent_as = [&](ibv_wr_opcode opcode, unsigned flags) {
    // The provider takes the key to invalidate from the field of a READ or WRITE.
    qp().post(Send{.opcode = opcode, .local = {memory.sge(0, 4)}, .remote = kFar, .flags = flags});
    const Segment segment = peer.take();
    return std::pair(segment.opcode, segment.stag);
  };

  EXPECT_THAT(sent_as(IBV_WR_SEND, 0), FieldsAre(kSend, 0));
  EXPECT_THAT(sent_as(IBV_WR_SEND, IBV_SEND_SOLICITED), FieldsAre(kSendSolicited, 0));
  EXPECT_THAT(sent_as(IBV_WR_SEND_WITH_INV, 0), FieldsAre(kSendInvalidate, kFar.key));
  EXPECT_THAT(sent_as(IBV_WR_SEND_WITH_INV, IBV_SEND_SOLICITED),
              FieldsAre(kSendSolicitedInvalidate, kFar.key));
}

TEST_F(Wire, AReadAsksOnceAndTakesItsAnswerInPieces) {
  accept();
  qp().read(memory.sge(10, 1000), kFar, 1);

  const ReadRequest request = ReadRequest::parse(peer.take().payload);
  EXPECT_EQ(request.size, 1000U);
  EXPECT_EQ(request.source_stag, kFar.key);
  EXPECT_EQ(request.source_offset, kFar.address);

  peer.put(peer.framed(Peer::cut(Peer::read_response(request, pattern(1000)), 333)));
  EXPECT_THAT(send_cq().next(), Succeeded(1));
  EXPECT_EQ(contents(memory, 0, 1020), Bytes(10) + pattern(1000) + Bytes(10));
}

TEST_F(Wire, NoMoreReadsAreOutThanThePeerTakes) {
  call({.initiator_depth = 8});
  ASSERT_EQ(answer({.enhanced = Enhanced{.ird = 3, .ord = 4}}).type, RDMA_CM_EVENT_ESTABLISHED);
  for (uint64_t id = 0; id < 5; ++id) qp().read(memory.sge(id * 8, 8), kFar, id);

  std::vector<ReadRequest> requests;
  for (uint64_t id = 0; id < 5; ++id) {
    while (requests.size() < std::min(id + 3, 5UL)) {
      requests.push_back(ReadRequest::parse(peer.take().payload));
    }
    ASSERT_NO_FATAL_FAILURE(expect_silence()) << "with " << id << " answered";
    peer.put(Peer::read_response(requests[id], pattern(8, id)));
    EXPECT_THAT(send_cq().next(), Succeeded(id));
    EXPECT_TRUE(memory.holds(id, id * 8, 8));
  }
}

TEST_F(Wire, AFenceWaitsForEarlierReads) {
  accept();
  qp().read(memory.sge(0, 64), kFar);
  qp().post(Send{.local = {memory.sge(0, 64)}, .flags = IBV_SEND_FENCE});

  const ReadRequest request = ReadRequest::parse(peer.take().payload);
  ASSERT_NO_FATAL_FAILURE(expect_silence());
  peer.put(Peer::read_response(request, pattern(64)));
  EXPECT_EQ(peer.take().payload, pattern(64));
}

TEST_F(Wire, ASendPassesAReadOnTheWireButCompletesAfterIt) {
  accept();
  qp().read(memory.sge(0, 64), kFar, 1);
  qp().send(memory.sge(64, 64), 2);

  const ReadRequest request = ReadRequest::parse(peer.take().payload);
  EXPECT_EQ(peer.take().opcode, kSend);
  expect_silence();
  EXPECT_THAT(drain(send_cq(), 0), testing::IsEmpty());
  peer.put(Peer::read_response(request, pattern(64)));
  EXPECT_THAT(drain(send_cq(), 2), ElementsAre(Succeeded(1), Succeeded(2)));
}

TEST_F(Wire, ReadsAreServedWhileTheSendQueueWaits) {
  accept();
  qp().read(memory.sge(0, 64), kFar);
  qp().post(Send{.local = {memory.sge(0, 64)}, .flags = IBV_SEND_FENCE});
  ASSERT_EQ(peer.take().opcode, kReadRequest);

  synchronise();
}

TEST_F(Wire, AsManyReadsAsAgreedAreServedInOrder) {
  accept({}, {.responder_resources = 3});
  const Buffer source(pd(), kStalling);
  source.fill(1);
  std::vector<ReadRequest> requests(3, all_of(source));
  for (uint32_t i = 1; i < 3; ++i) requests[i].size = requests[i].sink_stag = i;
  for (const ReadRequest& request : requests) peer.put(peer.read_request(request));

  for (const ReadRequest& request : requests) {
    const Segment response = peer.take_message();
    EXPECT_EQ(response.stag, request.sink_stag);
    EXPECT_EQ(response.offset, request.sink_offset);
    EXPECT_EQ(response.payload.size(), request.size);
    EXPECT_TRUE(holds_pattern(response.payload, 1));
  }
}

TEST_F(Wire, OneReadMoreThanAgreedIsTerminated) {
  accept({.enhanced = Enhanced{.ord = 3}}, {.responder_resources = 3});
  const Buffer source(pd(), kStalling);
  for (int i = 0; i < 4; ++i) peer.put(peer.read_request(all_of(source)));

  EXPECT_EQ(expect_terminate().cause, Cause::kNoBuffer);
}

TEST_F(Wire, DisconnectingDeliversWhatHasCompleted) {
  accept();
  memory.fill(1);
  qp().send(memory.sge(0, 1000));
  send_cq().next_ok();
  end->id.disconnect();

  EXPECT_EQ(peer.take_message().payload, pattern(1000));
  EXPECT_FALSE(peer.try_take());
  peer.close();
  expect_down();
}

TEST_F(Wire, DisconnectingDoesNotWaitForAPeerThatHasStopped) {
  accept();
  const Buffer from(pd(), kStalling);
  qp().write(from.sge(), kFar, 1);
  qp().send(from.sge(0, 1), 2);
  ASSERT_TRUE(peer.has_input(kPatience));

  end->id.disconnect();
  EXPECT_THAT(drain(send_cq(), 2), ElementsAre(Flushed(1), Flushed(2)));
  expect_down();
}

TEST_F(Wire, ALocalFaultTellsThePeerAndSendsNoData) {
  accept();
  ibv_sge beyond = memory.sge();
  ++beyond.length;
  qp().send(beyond, 1);

  const Segment first = peer.take();
  ASSERT_EQ(first.opcode, kTerminate);
  EXPECT_EQ(Terminate::parse(first.payload).cause, Cause::kLocalCatastrophe);
  EXPECT_THAT(drain(send_cq(), 1), ElementsAre(Completed(1, IBV_WC_LOC_PROT_ERR)));
}

TEST_F(Wire, AFullCqIsALocalFaultThatQuotesNoHeader) {
  shape.cq_depth = 1;
  accept();
  for (int i = 0; i <= recv_cq()->cqe; ++i) {
    qp().receive(memory.sge());
    peer.put(peer.send(pattern(8)));
  }

  const Terminate terminate = peer.take_terminate();
  EXPECT_EQ(terminate.cause, Cause::kLocalCatastrophe);
  EXPECT_THAT(terminate.ddp_header, testing::IsEmpty());
}

TEST_F(Wire, AReadThatFailsMidwayIsQuotedFromWhereItStopped) {
  accept();
  Buffer source(pd(), kStalling);
  peer.put(peer.read_request(all_of(source)));
  ASSERT_TRUE(peer.has_input(kPatience));
  source.deregister();

  size_t answered = 0;
  Segment segment = peer.take();
  for (; segment.opcode != kTerminate; segment = peer.take()) answered += segment.payload.size();
  const ReadRequest rest = ReadRequest::parse(Terminate::parse(segment.payload).rdmap_header);
  EXPECT_EQ(rest.size, source.size() - answered);
  EXPECT_EQ(rest.source_offset, source.remote(answered).address);
}

struct SegmentSize : Wire {
  // The largest FPDU, with its framing, of a long transfer to a peer on a 1,500-byte network.
  size_t largest_fpdu(bool peer_agrees = true) {
    peer_mss = 1460;
    accept({.reserved = static_cast<uint8_t>(peer_agrees ? 0x08 : 0)});
    const Buffer from(pd(), kMiB);
    qp().write(from.sge(), kFar);
    size_t largest = 0;
    for (bool last = false; !last;) {
      const Segment segment = peer.take();
      largest = std::max(largest, fpdu(segment.encode(), false).size());
      last = segment.last;
    }
    return largest;
  }
};

TEST_F(SegmentSize, SpansTcpSegmentsUpToTheRfcsLimitIfThePeerAgrees) {
  constexpr size_t kLongestUlpdu = 64768;
  constexpr size_t kFraming = 8;
  EXPECT_THAT(largest_fpdu(),
              testing::AllOf(testing::Gt(2 * 1460U), testing::Le(kLongestUlpdu + kFraming)));
}

TEST_F(SegmentSize, FitsOneTcpSegmentForAnyOtherPeer) { EXPECT_LE(largest_fpdu(false), 1460U); }

TEST_F(SegmentSize, FitsOneTcpSegmentWhenTheLinkSaysSo) {
  const Setting large("large_fpdus", 0);
  EXPECT_THAT(largest_fpdu(), testing::AllOf(testing::Gt(1400U), testing::Le(1460U)));
}

}  // namespace
}  // namespace loom::iwarp
