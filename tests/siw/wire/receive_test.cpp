// SPDX-License-Identifier: GPL-2.0
// Valid streams, however they are cut, and the ways in which a peer ends one.
// Needs: siw
#include <algorithm>

#include "fixture.hpp"

namespace loom::iwarp {
namespace {

using testing::ElementsAre;

// Every kind of message that carries data, with every amount of padding. With and without CRC.
struct Stream : Wire, testing::WithParamInterface<bool> {
  void SetUp() override { accept({.crc = GetParam()}); }

  // Makes the device ready for the stream, and returns it.
  Bytes prepare(uint64_t seed) {
    std::ranges::fill(memory.bytes(0, 256), 0);
    qp().post(Receive{.id = 1, .local = {memory.sge(0, 3), memory.sge(3, 29)}});
    qp().receive(memory.sge(32, 32), 2);
    qp().read(memory.sge(96, 14), kFar, 3);
    const ReadRequest asked = ReadRequest::parse(peer.take().payload);

    const Remote written = memory.remote(64);
    Bytes stream = peer.framed(Peer::cut(peer.send(pattern(13, seed)), 7));
    stream = stream + peer.framed(Peer::cut(Peer::write(written, pattern(9, seed + 1)), 5));
    stream = stream + peer.framed(Peer::cut(Peer::read_response(asked, pattern(14, seed + 2)), 11));
    return stream + peer.framed({peer.send({}, kSendSolicited),
                                 peer.read_request({.size = 9,
                                                    .source_stag = written.key,
                                                    .source_offset = written.address})});
  }

  void check_outcome(uint64_t seed) {
    ASSERT_EQ(peer.take_message().payload, pattern(9, seed + 1));
    const std::vector<ibv_wc> received = recv_cq().take(2);
    ASSERT_THAT(received, ElementsAre(Succeeded(1), Succeeded(2)));
    ASSERT_EQ(received[0].byte_len, 13U);
    ASSERT_EQ(received[1].byte_len, 0U);
    ASSERT_THAT(send_cq().next(), Succeeded(3));
    ASSERT_EQ(contents(memory, 0, 256), pattern(13, seed) + Bytes(51) + pattern(9, seed + 1) +
                                            Bytes(23) + pattern(14, seed + 2) + Bytes(146));
  }
};

TEST_P(Stream, GivesTheSameDataWhenSplitAtEveryByte) {
  for (size_t at = 0, size = 1; at < size; ++at) {
    const Bytes stream = prepare(at);
    size = stream.size();
    peer.put_split(stream, at);
    ASSERT_NO_FATAL_FAILURE(check_outcome(at)) << "split at " << at;
  }
}

TEST_P(Stream, GivesTheSameDataByteByByte) {
  peer.put_bytewise(prepare(1));
  check_outcome(1);
}

TEST_P(Stream, MayHaveFpdusOfTheLargestSize) {
  const Bytes written = pattern(kMaxUlpdu - kTaggedHeaderSize, 1);
  const Bytes sent = pattern(kMaxUlpdu - kUntaggedHeaderSize, 2);
  qp().receive(memory.sge(written.size(), sent.size()), 1);
  peer.put(peer.framed({Peer::write(memory.remote(), written), peer.send(sent)}));

  EXPECT_THAT(recv_cq().next(), Succeeded(1));
  EXPECT_TRUE(contents(memory, 0, written.size() + sent.size()) == written + sent);
}

TEST_P(Stream, MayHaveThousandsOfTinySegments) {
  qp().receive(memory.sge(), 1);
  peer.put(peer.framed(Peer::cut(peer.send(pattern(5000)), 1)));

  EXPECT_EQ(recv_cq().next_ok().byte_len, 5000U);
  EXPECT_TRUE(memory.holds(1, 0, 5000));
}

INSTANTIATE_TEST_SUITE_P(, Stream, testing::Bool(),
                         [](const auto& info) { return info.param ? "Crc" : "NoCrc"; });

struct Receiver : Wire {
  void SetUp() override { accept(); }
};

TEST_F(Receiver, IgnoresReservedFieldsAndAnUnusedCrc) {
  qp().receive(memory.sge(), 1);
  Segment segment = peer.send(pattern(8));
  segment.ddp_reserved = 0xf;
  segment.rdmap_reserved = 3;
  segment.stag = 0xffffffff;
  Bytes bytes = peer.framed({segment});
  bytes.back() = 0xee;
  peer.put(bytes);

  EXPECT_THAT(recv_cq().next(), Succeeded(1));
  EXPECT_TRUE(memory.holds(1, 0, 8));
}

TEST_F(Receiver, TakesAnEmptyLastSegment) {
  qp().receive(memory.sge(0, 8), 1);
  Segment first = peer.send(pattern(8));
  Segment second = first;
  first.last = false;
  second.offset = 8;
  second.payload.clear();
  peer.put(peer.framed({first, second}));

  EXPECT_EQ(recv_cq().next_ok().byte_len, 8U);
}

TEST_F(Receiver, TakesAReadResponseBetweenTheSegmentsOfASend) {
  qp().receive(memory.sge(0, 100), 1);
  qp().read(memory.sge(100, 100), kFar, 2);
  const ReadRequest request = ReadRequest::parse(peer.take().payload);
  const auto send = Peer::cut(peer.send(pattern(100, 1)), 50);
  const auto response = Peer::cut(Peer::read_response(request, pattern(100, 2)), 50);
  peer.put(peer.framed({send[0], response[0], send[1], response[1]}));

  EXPECT_THAT(recv_cq().next(), Succeeded(1));
  EXPECT_THAT(send_cq().next(), Succeeded(2));
  EXPECT_EQ(contents(memory, 0, 200), pattern(100, 1) + pattern(100, 2));
}

TEST_F(Receiver, ChecksNoStagInAnEmptyMessage) {
  peer.put(Peer::write(kFar, {}));
  peer.put(peer.read_request({.size = 0, .source_stag = kFar.key}));

  EXPECT_THAT(peer.take_message().payload, testing::IsEmpty());
  expect_working();
}

TEST_F(Receiver, PlacesUpToBothEndsOfARegion) {
  peer.put(Peer::write(memory.remote(), pattern(5, 1)));
  peer.put(Peer::write(memory.remote(kMemory - 6), pattern(5, 2)));
  peer.put(Peer::write(memory.remote(kMemory - 1), pattern(1, 3)));
  synchronise();

  EXPECT_TRUE(contents(memory) ==
              pattern(5, 1) + Bytes(kMemory - 11) + pattern(5, 2) + pattern(1, 3));
}

TEST_F(Receiver, StopsPlacingWhenTheRegionGoesWithinAnFpdu) {
  Buffer target(pd(), kPage);
  const Bytes stream = peer.framed({Peer::write(target.remote(), Bytes(2000, 0x77))});
  peer.put(View(stream).first(1000));
  ASSERT_TRUE(eventually([&] { return !target.is_zero(); }));
  target.deregister();
  std::ranges::fill(target.bytes(), 0);
  peer.put(View(stream).subspan(1000));

  EXPECT_EQ(expect_terminate().cause, Cause::kInvalidStag);
  EXPECT_TRUE(target.is_zero());
}

TEST_F(Receiver, InvalidatesTheStagThatASendNames) {
  const Buffer target(pd(), kPage);
  qp().receive(memory.sge(), 1);
  peer.put(Peer::write(target.remote(), pattern(8, 1)));
  peer.put(peer.send(pattern(4), kSendInvalidate, target.remote().key));
  EXPECT_THAT(recv_cq().next(), Succeeded(1));

  peer.put(Peer::write(target.remote(), pattern(8, 2)));
  EXPECT_EQ(expect_terminate().cause, Cause::kInvalidStag);
  EXPECT_TRUE(target.holds(1, 0, 8));
}

TEST_F(Receiver, ObeysATerminateWithoutAnsweringIt) {
  qp().receive(memory.sge(), 1);
  qp().read(memory.sge(0, 8), kFar, 2);
  qp().read(memory.sge(8, 8), kFar, 3);
  const Segment refused = peer.take();
  peer.take();
  peer.put_bytewise(peer.framed({peer.terminate({.cause = Cause::kRdmapAccessRights,
                                                 .segment_length = refused.encode().size(),
                                                 .ddp_header = refused.header(),
                                                 .rdmap_header = refused.payload})}));

  EXPECT_TRUE(peer.sees_end());
  EXPECT_THAT(drain(send_cq(), 2), ElementsAre(Completed(2, IBV_WC_REM_ACCESS_ERR), Flushed(3)));
  EXPECT_THAT(drain(recv_cq(), 1), ElementsAre(Flushed(1)));
  EXPECT_TRUE(qp_errors(end->context, 1).contains(qp().get()));
  expect_down();
}

TEST_F(Wire, ATerminateOfAnyShapeEndsTheConnection) {
  for (const Bytes& payload : {Bytes{}, Bytes(3, 0xff), Bytes(4, 0xff), Bytes(2000, 0xff)}) {
    SCOPED_TRACE(payload.size());
    accept();
    qp().receive(memory.sge(), 1);
    peer.put(peer.send(payload, kTerminate));

    EXPECT_THAT(drain(recv_cq(), 1), ElementsAre(Flushed(1)));
    peer.close();
    expect_down();
  }
}

TEST_F(Wire, AStreamThatEndsWithinAnFpduDeliversNothing) {
  for (size_t at = 0, size = 1; at < size; ++at) {
    SCOPED_TRACE(at);
    accept({.crc = true});
    qp().receive(memory.sge(), 1);
    const Bytes stream = peer.framed({peer.send(pattern(5))});
    size = stream.size();
    peer.put(View(stream).first(at));
    at % 2 == 0 ? peer.close() : peer.reset();

    expect_down();
    ASSERT_THAT(drain(recv_cq(), 1), ElementsAre(Flushed(1)));
  }
}

TEST_F(Receiver, DeliversWhatCameBeforeTheEnd) {
  for (uint64_t id = 1; id <= 3; ++id) qp().receive(memory.sge(id * kPage, kPage), id);
  peer.put(peer.framed({peer.send(pattern(kPage)), peer.send(pattern(kPage))}));
  peer.close_sending();

  EXPECT_THAT(drain(recv_cq(), 3), ElementsAre(Succeeded(1), Succeeded(2), Flushed(3)));
  EXPECT_FALSE(peer.try_take());
  expect_down();
  EXPECT_THAT(events_so_far(end->context), testing::IsEmpty()) << "an orderly end is no error";
}

// Posting a receive does not enter the kernel, so the device has to look for it.
TEST_F(Wire, WithAWaitSetALateReceiveIsInTime) {
  const Setting wait("recv_wait_ms", 20'000);
  const Counters counters;
  accept();
  peer.put(peer.framed({peer.send(pattern(100, 1)), Peer::write(memory.remote(100), pattern(8, 2)),
                        peer.send(pattern(100, 3))}));
  ASSERT_TRUE(eventually([&] { return counters.gain("late_receives") == 1; }));
  EXPECT_TRUE(memory.is_zero()) << "a later message has overtaken";

  qp().receive(memory.sge(0, 100), 1);
  EXPECT_THAT(recv_cq().next(), Succeeded(1));
  qp().receive(memory.sge(108, 100), 2);
  EXPECT_THAT(recv_cq().next(), Succeeded(2));
  EXPECT_EQ(contents(memory, 0, 208), pattern(100, 1) + pattern(8, 2) + pattern(100, 3));
  expect_silence();
}

TEST_F(Wire, TheWaitForAReceiveRunsOut) {
  const Setting wait("recv_wait_ms", 300);
  accept();
  const auto start = std::chrono::steady_clock::now();
  peer.put(peer.send(pattern(100)));

  ASSERT_TRUE(peer.has_input(kPatience));
  EXPECT_GE(std::chrono::steady_clock::now() - start, 250ms);
  EXPECT_EQ(expect_terminate().cause, Cause::kNoBuffer);
}

TEST_F(Wire, TheWaitForAReceiveDoesNotHoldUpADisconnect) {
  const Setting wait("recv_wait_ms", 60'000);
  const Counters counters;
  accept();
  peer.put(peer.send(pattern(100)));
  ASSERT_TRUE(eventually([&] { return counters.gain("late_receives") == 1; }));

  end->id.disconnect();
  EXPECT_TRUE(peer.sees_end());
  peer.close();
  expect_down();
}

}  // namespace
}  // namespace loom::iwarp
