// SPDX-License-Identifier: GPL-2.0
// Whatever an SA sends, a query ends in whole records or in an error.
// Needs: sa_spare
#include <map>

#include "kernel_query.hpp"

namespace loom::test {
namespace {

constexpr uint8_t kResourcesExhausted = 1;
constexpr uint8_t kUnspecified = 127;

using Reply = KernelQueryTest;

TEST_F(Reply, RecordsComeBackExactWhereverTheSegmentsCutThem) {
  // 25 records fill 22 segments exactly. 37 end with the first window, and 38 just after it.
  for (const size_t count : {1, 2, 25, 26, 37, 38, 500}) {
    const KernelQuery query;
    const Segments segments = segments_of(server.next_request(), table(count));
    const Control last = server.stream(segments);
    EXPECT_EQ(last.type, kAck);
    EXPECT_EQ(last.segment, segments.size());
    EXPECT_EQ(query.records(), table(count));
  }
}

TEST_F(Reply, OneThatKeepsComingMayOutlastTheTimeout) {
  const KernelQuery query({.timeout = std::chrono::seconds(3)});
  const Segments segments = segments_of(server.next_request(), table(500));
  ASSERT_EQ(segments.size(), 440U);
  server.stream(segments, std::chrono::milliseconds(8));
  EXPECT_EQ(query.records(), table(500));
}

TEST_F(Reply, AttributeOffsetGivesTheStride) {
  for (const size_t stride : {184, 200, 1024}) {
    for (const bool pad_the_last : {true, false}) {
      const KernelQuery query;
      sa::Bytes bytes = sa::pack(table(9), stride);
      if (!pad_the_last) bytes.resize(bytes.size() - stride + sa::kRecordSize);
      server.stream(segments_of(server.next_request(), bytes, stride));
      EXPECT_EQ(query.records(), table(9)) << "stride " << stride;
    }
  }
}

TEST_F(Reply, AnEmptyTableIsNoData) {
  for (const size_t stride : {size_t{0}, sa::kRecordSize}) {
    const KernelQuery query;
    server.stream(segments_of(server.next_request(), sa::Bytes{}, stride));
    EXPECT_THAT(query.outcome(), FailsWith(ENODATA));
  }
}

TEST_F(Reply, AnSaWithoutRmppCanSendOneRecord) {
  const KernelQuery query;
  sa::Mad reply = segments_of(server.next_request(), table(1)).front();
  rmpp(reply) = {};
  server.send(reply);
  EXPECT_EQ(query.records(), table(1));
}

TEST_F(Reply, TheFirstSegmentNeedNotAnnounceTheLength) {
  const KernelQuery query;
  Segments segments = segments_of(server.next_request(), table(50));
  set_payload_length(segments.front(), 0);
  server.stream(segments);
  EXPECT_EQ(query.records(), table(50));
}

TEST_F(Reply, EachRefusalHasItsErrno) {
  const std::map<uint16_t, int> errnos{
      {0x0001, EBUSY},    {0x0002, EREMOTEIO}, {0x0004, EOPNOTSUPP}, {0x000c, EOPNOTSUPP},
      {0x001c, EINVAL},   {0x0100, ENOBUFS},   {0x0200, EINVAL},     {0x0300, ENODATA},
      {0x0400, E2BIG},    {0x0500, EINVAL},    {0x0600, EINVAL},     {0x0700, EACCES},
      {0x7f00, EREMOTEIO}};
  for (const auto& [status, error] : errnos) {
    const KernelQuery plain;
    server.send(server.next_request().response(status));
    EXPECT_THAT(plain.outcome(), FailsWith(error)) << hex(status, 4);

    const KernelQuery segmented;
    Segments segments = segments_of(server.next_request(), table(1));
    segments.front().header.mad_hdr.status = htobe16(status);
    server.stream(segments);
    EXPECT_THAT(segmented.outcome(), FailsWith(error)) << hex(status, 4);
  }
}

TEST_F(Reply, ReorderedAndRepeatedSegmentsAreSorted) {
  const KernelQuery query;
  const Segments segments = segments_of(server.next_request(), table(7));
  ASSERT_EQ(segments.size(), 7U);
  server.send(segments, {3});  // outside the first window
  server.open(segments);
  server.send(segments, {7, 5, 5, 2, 2, 6, 4, 7, 3});
  EXPECT_EQ(query.records(), table(7));
}

TEST_F(Reply, ARepeatedSegmentIsAcknowledgedAgain) {
  const KernelQuery query;
  const Segments segments = segments_of(server.next_request(), table(3));
  server.open(segments);
  server.open(segments);
  server.send(segments, {2, 3});
  EXPECT_EQ(query.records(), table(3));
}

TEST_F(Reply, ADroppedSegmentMakesTheQueryAskAfresh) {
  const KernelQuery query;
  const Segments stale = segments_of(server.next_request(), table(4));
  server.open(stale);
  server.send(stale, {2, 4});
  EXPECT_EQ(server.next_refusal(stale.front()).type, kAbort);

  // The table has changed meanwhile, and the lost segment turns up in the middle of the new one.
  const Records changed = make_records("changed", 4, sa::parse_gid("192.0.2.9"));
  const Segments fresh = segments_of(server.next_request(), changed);
  server.open(fresh);
  server.send(stale, {3});
  server.send(fresh, {2, 3, 4});
  EXPECT_EQ(query.records(), changed);
}

TEST_F(Reply, ATableThatNeverEndsTimesOut) {
  const KernelQuery query({.timeout = std::chrono::seconds(4)});
  const Segments segments = segments_of(server.next_request(), table(4));
  server.open(segments);
  server.send(segments, {2, 3});
  EXPECT_THAT(query.outcome(), FailsWith(ETIMEDOUT));
}

TEST_F(Reply, AnAbortOrAStopEndsTheQuery) {
  for (const RmppType type : {kAbort, kStop}) {
    const KernelQuery query;
    Segments segments = segments_of(server.next_request(), table(4));
    server.open(segments);
    rmpp(segments[2]).rmpp_type = type;
    rmpp(segments[2]).rmpp_status = type == kAbort ? kUnspecified : kResourcesExhausted;
    server.send(segments, {2, 3});
    EXPECT_THAT(query.outcome(), FailsWith(ECONNABORTED));
  }
}

TEST_F(Reply, APartialRecordSpoilsTheTable) {
  for (const size_t missing : {size_t{1}, sa::kRecordSize - 1}) {
    const KernelQuery query;
    sa::Bytes bytes = sa::pack(table(3));
    bytes.resize(bytes.size() - missing);
    server.stream(segments_of(server.next_request(), bytes, sa::kRecordSize));
    EXPECT_THAT(query.outcome(), FailsWith(EPROTO));
  }
}

TEST_F(Reply, AStrideShorterThanARecordIsMalformed) {
  for (const size_t stride : {0, 88, 168}) {
    const KernelQuery query;
    server.stream(segments_of(server.next_request(), sa::pack(table(21)), stride));
    EXPECT_THAT(query.outcome(), FailsWith(EPROTO));
  }
}

TEST_F(Reply, MalformedSegmentsAreRefused) {
  const std::map<std::string, void (*)(Segments&)> faults{
      {"shorter than announced", [](Segments& all) { set_payload_length(all.back(), 44); }},
      {"ends early",
       [](Segments& all) {
         rmpp(all[21]).rmpp_rtime_flags |= kLast;
         set_payload_length(all[21], 220);
       }},
      {"no last flag", [](Segments& all) { rmpp(all.back()).rmpp_rtime_flags = kActive; }},
      {"no first flag", [](Segments& all) { rmpp(all[0]).rmpp_rtime_flags = kActive; }},
      {"two first flags", [](Segments& all) { rmpp(all[1]).rmpp_rtime_flags |= kFirst; }},
      {"segment zero", [](Segments& all) { rmpp(all[1]).seg_num = 0; }},
      {"beyond the end", [](Segments& all) { rmpp(all[1]).seg_num = htobe32(26); }},
      {"data with a status", [](Segments& all) { rmpp(all[1]).rmpp_status = 1; }},
      {"version 2", [](Segments& all) { rmpp(all[1]).rmpp_version = 2; }},
      {"unknown type", [](Segments& all) { rmpp(all[1]).rmpp_type = 9; }},
      {"another attribute", [](Segments& all) { all[1].header.mad_hdr.attr_id = htobe16(0x35); }},
      {"less than a header",
       [](Segments& all) {
         set_payload_length(all[0], 0);
         set_payload_length(all.back(), 19);
       }},
      {"more than a segment", [](Segments& all) {
         set_payload_length(all[0], 0);
         set_payload_length(all.back(), 324);
       }}};
  for (const auto& [name, spoil] : faults) {
    const KernelQuery query;
    Segments segments = segments_of(server.next_request(), table(28));
    ASSERT_EQ(segments.size(), 25U);
    spoil(segments);
    EXPECT_EQ(server.stream(segments).type, kAbort) << name;
    EXPECT_THAT(query.outcome(), FailsWith(EPROTO)) << name;
  }
}

TEST_F(Reply, TheLargestTableIsAccepted) {
  const KernelQuery query({.timeout = 4 * kDeadline});
  server.answer(table(kMaxRecords));
  EXPECT_EQ(query.records(), table(kMaxRecords));
}

TEST_F(Reply, ALargerTableIsStoppedAtItsFirstSegment) {
  const Records too_many = table(kMaxRecords + 1);
  const KernelQuery query;
  const Segments segments = segments_of(server.next_request(), too_many);
  server.send(segments.front());
  const Control control = server.next_control(segments.front());
  EXPECT_EQ(control.type, kStop);
  EXPECT_EQ(control.status, kResourcesExhausted);
  EXPECT_THAT(query.outcome(), FailsWith(EMSGSIZE));
}

TEST_F(Reply, AnUnannouncedLargerTableIsStoppedAtTheLimit) {
  const Records too_many = table(kMaxRecords + 500);
  const KernelQuery query({.timeout = 4 * kDeadline});
  Segments segments = segments_of(server.next_request(), too_many);
  set_payload_length(segments.front(), 0);
  EXPECT_EQ(server.stream(segments).type, kStop);
  EXPECT_THAT(query.outcome(), FailsWith(EMSGSIZE));
}

}  // namespace
}  // namespace loom::test
