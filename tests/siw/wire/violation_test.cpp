// SPDX-License-Identifier: GPL-2.0
// Each malformed or forbidden segment gets the TERMINATE that RFC 5040, 5041 or 5044 names.
// Needs: siw
#include "fixture.hpp"

namespace loom::iwarp {
namespace {

using testing::AnyOfArray;
using testing::ElementsAre;

constexpr size_t kReceive = 64;
constexpr size_t kRead = 32;

struct Scene;

struct Offence {
  const char* name;
  // More than one where the specifications leave a choice.
  std::vector<Cause> causes;
  // Returns the offending segment, after sending any valid ones that lead up to it.
  Segment (*commit)(Scene&);
};

// A connection with two receives and a READ outstanding, and regions of every kind.
struct Scene : Wire {
  void SetUp() override {
    accept({.crc = true});
    read_only = Buffer(pd(), kPage, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ);
    write_only = Buffer(pd(), kPage, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    other_pd = Pd(end->context);
    foreign = Buffer(other_pd, kPage);
    gone = Buffer(pd(), kPage);
    gone.deregister();
    landing = Buffer(pd(), kPage, IBV_ACCESS_LOCAL_WRITE);

    qp().receive(landing.sge(0, kReceive), 1);
    qp().receive(landing.sge(0, kReceive), 2);
    qp().read(landing.sge(0, kRead), kFar, 3);
    asked = ReadRequest::parse(peer.take().payload);
  }

  void expect_everything_failed_once() {
    const auto failed = [](uint64_t id) {
      return testing::AllOf(testing::Field(&ibv_wc::wr_id, id), testing::Not(Succeeded(id)));
    };
    qp().send(memory.sge(0, 1), 4);
    EXPECT_THAT(drain(recv_cq(), 2), ElementsAre(failed(1), Flushed(2)));
    EXPECT_THAT(drain(send_cq(), 2), ElementsAre(failed(3), Flushed(4)));
    for (const Buffer* buffer : {&memory, &read_only, &write_only, &foreign, &gone}) {
      EXPECT_TRUE(buffer->is_zero());
    }
    EXPECT_TRUE(landing.is_zero(kReceive));
  }

  [[nodiscard]] Remote with_key(uint32_t key) const { return {memory.remote().address, key}; }
  [[nodiscard]] Remote at(uint64_t address) const { return {address, memory.remote().key}; }

  Segment send(size_t size = 16) { return peer.send(pattern(size)); }
  static Segment write(Remote to) { return Peer::write(to, pattern(16)); }
  Segment read(Remote from, uint32_t size = 16) {
    return peer.read_request(
        {.size = size, .source_stag = from.key, .source_offset = from.address});
  }
  [[nodiscard]] Segment response(size_t size = kRead) const {
    return Peer::read_response(asked, pattern(size));
  }
  // Sends a valid first half, and returns the second.
  [[nodiscard]] Segment second_half(const Segment& message) const {
    const std::vector<Segment> halves = Peer::cut(message, (message.payload.size() + 1) / 2);
    peer.put(halves.at(0));
    return halves.at(1);
  }

  Pd other_pd;
  Buffer read_only, write_only, foreign, gone, landing;
  ReadRequest asked;
};

template <typename Field>
Segment with(Segment segment, Field Segment::* field, const std::type_identity_t<Field>& value) {
  segment.*field = value;
  return segment;
}

using enum Cause;
constexpr uint64_t kNearTheTop = ~0ULL - 7;

// clang-format off
#define OFFENCE(name, segment, ...) \
  Offence{#name, {__VA_ARGS__}, []([[maybe_unused]] Scene& s) { return segment; }}

std::vector<Offence> offences() { return {
  OFFENCE(TaggedDdpVersion0, with(s.write(s.memory.remote()), &Segment::ddp_version, 0),
          kTaggedVersion),
  OFFENCE(UntaggedDdpVersion2, with(s.send(), &Segment::ddp_version, 2), kUntaggedVersion),
  OFFENCE(RdmapVersion2, with(s.send(), &Segment::rdmap_version, 2), kRdmapVersion),
  OFFENCE(Opcode8, with(s.send(), &Segment::opcode, 8), kUnexpectedOpcode),
  OFFENCE(Opcode15, with(s.write(s.memory.remote()), &Segment::opcode, 15), kUnexpectedOpcode),
  OFFENCE(TaggedSend, with(s.write(s.memory.remote()), &Segment::opcode, kSend),
          kUnexpectedOpcode),
  OFFENCE(UntaggedWrite, with(s.send(), &Segment::opcode, kWrite), kUnexpectedOpcode),

  OFFENCE(SendToQueue3, with(s.send(), &Segment::queue, 3), kInvalidQueue),
  OFFENCE(SendToTheReadQueue, with(s.send(), &Segment::queue, kReadQueue),
          kInvalidQueue, kUnexpectedOpcode),
  OFFENCE(SendWithAnOldMsn, with(s.send(), &Segment::msn, 0), kMsnRange),
  OFFENCE(SendWithAFutureMsn, with(s.send(), &Segment::msn, 1000), kMsnRange),
  OFFENCE(SendStartingBeyondItsBuffer, with(s.send(), &Segment::offset, kReceive + 1),
          kInvalidOffset),
  OFFENCE(SendWithAnOffsetThatWraps, with(s.second_half(s.send()), &Segment::offset, 0xfffffffc),
          kInvalidOffset),
  OFFENCE(SendOneByteTooLong, s.send(kReceive + 1), kTooLong),
  OFFENCE(SendThatGrowsTooLong, s.second_half(s.send(kReceive + 1)), kTooLong),
  OFFENCE(SendInvalidatingAnUnknownStag,
          s.peer.send({}, kSendInvalidate, unknown_key(s.memory.remote().key)),
          kProtectionCannotInvalidate, kOperationCannotInvalidate, kRdmapInvalidStag),
  OFFENCE(SendInvalidatingAForeignStag,
          s.peer.send({}, kSendSolicitedInvalidate, s.foreign.remote().key),
          kProtectionCannotInvalidate, kOperationCannotInvalidate, kRdmapForeignStag),
  OFFENCE(SendInvalidatingALocalStag, s.peer.send({}, kSendInvalidate, s.landing.remote().key),
          kProtectionCannotInvalidate, kOperationCannotInvalidate),

  OFFENCE(WriteToStag0, s.write(s.with_key(0)), kInvalidStag),
  OFFENCE(WriteToAnUnknownStag, s.write(s.with_key(unknown_key(s.memory.remote().key))),
          kInvalidStag),
  OFFENCE(WriteToAStaleStag, s.write(s.with_key(stale_key(s.memory.remote().key))), kInvalidStag),
  OFFENCE(WriteToADeregisteredStag, s.write(s.gone.remote()), kInvalidStag),
  OFFENCE(WriteToAnotherDomain, s.write(s.foreign.remote()), kForeignStag),
  OFFENCE(WriteWithoutTheRight, s.write(s.read_only.remote()), kInvalidStag),
  OFFENCE(WriteOneByteEarly, s.write(s.at(s.memory.remote().address - 1)), kBounds),
  OFFENCE(WriteOneByteLate, s.write(s.memory.remote(Wire::kMemory - 15)), kBounds),
  OFFENCE(WriteThatWraps, s.write(s.at(kNearTheTop)), kOffsetWrap),

  OFFENCE(ReadFromAnUnknownStag, s.read(s.with_key(unknown_key(s.memory.remote().key))),
          kRdmapInvalidStag),
  OFFENCE(ReadFromAStaleStag, s.read(s.with_key(stale_key(s.memory.remote().key))),
          kRdmapInvalidStag),
  OFFENCE(ReadFromAnotherDomain, s.read(s.foreign.remote()), kRdmapForeignStag),
  OFFENCE(ReadWithoutTheRight, s.read(s.write_only.remote()), kRdmapAccessRights),
  OFFENCE(ReadOneByteEarly, s.read(s.at(s.memory.remote().address - 1)), kRdmapBounds),
  OFFENCE(ReadOneByteTooMuch, s.read(s.memory.remote(), Wire::kMemory + 1), kRdmapBounds),
  OFFENCE(ReadOfFourGigabytes, s.read(s.memory.remote(), 0xffffffff), kRdmapBounds),
  OFFENCE(ReadThatWraps, s.read(s.at(kNearTheTop)), kRdmapOffsetWrap),
  OFFENCE(ReadToTheSendQueue, with(s.read(s.memory.remote()), &Segment::queue, kSendQueue),
          kInvalidQueue, kUnexpectedOpcode),
  OFFENCE(ReadWithAFutureMsn, with(s.read(s.memory.remote()), &Segment::msn, 1000), kMsnRange),
  OFFENCE(ReadWithAnOffset, with(s.read(s.memory.remote()), &Segment::offset, 64), kInvalidOffset),

  OFFENCE(ResponseToAnotherStag, with(s.response(), &Segment::stag, s.memory.remote().key),
          kInvalidStag),
  OFFENCE(ResponseAtAnotherOffset, with(s.response(), &Segment::offset, s.asked.sink_offset + 1),
          kBounds),
  OFFENCE(ResponseOneByteTooLong, s.response(kRead + 1), kBounds),
  OFFENCE(ResponseOneByteTooShort, s.response(kRead - 1),
          kBounds, kStreamCatastrophe, kUnspecifiedOperation),
}; }
// clang-format on

struct Violation : Scene, testing::WithParamInterface<Offence> {};

TEST_P(Violation, IsTerminated) {
  const Segment offending = GetParam().commit(*this);
  // What follows the offence must be dropped.
  peer.put(peer.framed({offending, write(memory.remote())}));

  const Terminate terminate = expect_terminate();
  EXPECT_THAT(terminate.cause, AnyOfArray(GetParam().causes));
  EXPECT_EQ(terminate.ddp_header, offending.header());
  EXPECT_EQ(terminate.segment_length, offending.encode().size());
  const bool refuses_a_source = terminate.cause >= kRdmapInvalidStag &&
                                terminate.cause <= kRdmapOffsetWrap &&
                                offending.opcode == kReadRequest;
  if (refuses_a_source) {
    EXPECT_EQ(terminate.rdmap_header, offending.payload);
  }
  expect_everything_failed_once();
}

INSTANTIATE_TEST_SUITE_P(, Violation, testing::ValuesIn(offences()), kByName);

TEST_F(Scene, AFlippedBitFailsTheCrc) {
  const Counters counters;
  Bytes stream = peer.framed({send()});
  stream.at(2 + kUntaggedHeaderSize + 5) ^= 0x10;
  peer.put(stream);

  EXPECT_EQ(expect_terminate().cause, kCrc);
  expect_everything_failed_once();
  EXPECT_EQ(counters.gain("crc_errors"), 1U);
}

TEST_F(Scene, AReadRequestWithABadCrcIsNotServed) {
  Bytes stream = peer.framed({read(memory.remote())});
  stream.back() ^= 1;
  peer.put(stream);

  const Segment first = peer.take();
  ASSERT_EQ(first.opcode, kTerminate);
  EXPECT_EQ(Terminate::parse(first.payload).cause, kCrc);
}

TEST_F(Scene, ATerminateGetsThroughBehindAFlood) {
  peer.put(peer.framed({write(gone.remote()), Peer::write(memory.remote(), pattern(60'000))}));

  EXPECT_EQ(expect_terminate().cause, kInvalidStag);
  expect_everything_failed_once();
}

TEST_F(Wire, ASendWithoutAReceiveIsTerminated) {
  accept();
  peer.put(peer.send(pattern(8)));
  EXPECT_EQ(expect_terminate().cause, kNoBuffer);
}

TEST_F(Wire, AResponseThatNobodyAskedForIsTerminated) {
  accept();
  const Remote sink = memory.remote();
  peer.put(Peer::read_response({.sink_stag = sink.key, .sink_offset = sink.address}, pattern(8)));

  EXPECT_EQ(expect_terminate().cause, kUnexpectedOpcode);
  EXPECT_TRUE(memory.is_zero());
}

// The specifications have no code for these, so any will do.
TEST_F(Wire, ALengthThatCannotHoldItsHeaderIsTerminated) {
  const Bytes tagged = Peer::write(kFar, {}).encode();
  const Bytes untagged = Segment{.msn = 1}.encode();
  const Bytes read =
      Segment{.opcode = kReadRequest, .queue = kReadQueue, .msn = 1, .payload = Bytes(28)}.encode();
  const auto one_short = [](const Bytes& ulpdu) { return Bytes(ulpdu.begin(), ulpdu.end() - 1); };

  for (const Bytes& ulpdu : {Bytes{}, Bytes{0xc1}, one_short(tagged), one_short(untagged),
                             one_short(read), read + Bytes(1)}) {
    SCOPED_TRACE(ulpdu.size());
    accept();
    qp().receive(memory.sge(), 1);
    peer.put(fpdu(ulpdu, false) + Bytes(64));

    expect_terminate();
    EXPECT_THAT(drain(recv_cq(), 1), ElementsAre(Flushed(1)));
  }
}

TEST_F(Wire, TerminatesAreCountedByCause) {
  const Counters counters;
  accept();
  peer.put(Peer::write(kFar, pattern(1)));
  expect_terminate();
  EXPECT_EQ(counters.gain("terminates_sent_ddp"), 1U);
  EXPECT_EQ(counters.gain("terminates_sent_rdmap"), 0U);

  accept();
  peer.put(peer.terminate({.cause = kUnexpectedOpcode}));
  peer.close_sending();
  expect_down();
  EXPECT_EQ(counters.gain("terminates_received"), 1U);
}

}  // namespace
}  // namespace loom::iwarp
