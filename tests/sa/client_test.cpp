// SPDX-License-Identifier: GPL-2.0
// How the client of loom-sa takes a table that comes in segments.
// Needs: sa_spare
#include <future>

#include "scripted_sa.hpp"

namespace loom::test {
namespace {

using std::chrono::milliseconds;

class Table : public testing::Test {
 protected:
  // Starts a look-up, and returns the segments of a reply with `count` records.
  Segments ask(size_t count, milliseconds timeout = kDeadline) {
    records = make_records("scripted", count, sa::parse_gid("2001:db8::7"));
    found = std::async(std::launch::async, [timeout] {
      return sa::Client(SaLink::port(), {}, timeout).get_table({}, 0);
    });
    return segments_of(server.next_request(), records);
  }
  void expect_error(const std::string& words) {
    EXPECT_THAT([&] { found.get(); },
                testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr(words)));
  }

  SaLink link;
  ScriptedSa server;
  Records records;
  std::shared_future<Records> found;
};

TEST_F(Table, EachSizeComesWhole) {
  // 25 records fill their last segment, and 200 take several windows.
  for (const size_t count : {0, 1, 2, 25, 200}) {
    const Segments segments = ask(count);
    EXPECT_EQ(server.stream(segments).segment, segments.size());
    EXPECT_EQ(found.get(), records);
  }
}

TEST_F(Table, ItMayTakeLongerThanTheTimeoutWhileItMoves) {
  const Segments segments = ask(100, milliseconds(3000));
  server.stream(segments, milliseconds(50));
  EXPECT_EQ(found.get(), records);
}

TEST_F(Table, SegmentsMayBeLostOrRepeated) {
  const Segments segments = ask(5);
  server.open(segments);
  server.send(segments, {2, 4, 5, 2});
  EXPECT_EQ(server.next_control(segments.front()).segment, 2U);
  server.send(segments, {3, 4, 5});
  EXPECT_EQ(found.get(), records);
}

TEST_F(Table, SilenceHalfwayIsATimeout) {
  server.open(ask(5, milliseconds(3000)));
  EXPECT_THAT([&] { found.get(); }, FailsWith(ETIMEDOUT));
}

TEST_F(Table, AnAbortIsReported) {
  Segments segments = ask(5);
  server.open(segments);
  rmpp(segments[1]).rmpp_type = kAbort;
  rmpp(segments[1]).rmpp_status = 127;
  server.send(segments[1]);
  expect_error("stopped in the middle");
}

TEST_F(Table, ALastSegmentWithAnImpossibleLengthIsRefused) {
  for (const size_t length : {kSaHeader - 1, kSaHeader + kSegmentData + 1}) {
    Segments segments = ask(1);
    set_payload_length(segments.front(), length);
    server.send(segments.front());
    expect_error("malformed");
    EXPECT_EQ(server.next_refusal(segments.front()).type, kAbort);
  }
}

TEST_F(Table, OneThatIsAnnouncedOverTheLimitIsStopped) {
  constexpr size_t kMostPayload = size_t{64} << 20U;
  Segments segments = ask(2);
  set_payload_length(segments.front(), kMostPayload);
  server.stream(segments);
  EXPECT_EQ(found.get(), records);

  segments = ask(2);
  set_payload_length(segments.front(), kMostPayload + 1);
  server.send(segments.front());
  expect_error("over 64 MiB");
  EXPECT_EQ(server.next_refusal(segments.front()).type, kStop);
}

}  // namespace
}  // namespace loom::test
