// SPDX-License-Identifier: GPL-2.0
// The life of a query in the kernel API, and the roce_sa parameter.
// Needs: sa_spare
#include <sys/resource.h>

#include "kernel_query.hpp"
#include "loom/verbs.hpp"

namespace loom::test {
namespace {

using std::chrono::milliseconds;
using Query = KernelQueryTest;

constexpr size_t kMaxInFlight = 512;

Errno start(const QueryOptions& options = {}) {
  return errno_of([&] { return KernelQuery(options); });
}

TEST_F(Query, TheRequestCarriesTheMaskAndTheRecord) {
  Record pattern = table(1).front();
  pattern.key.fill(0x5a);
  const KernelQuery query({.pattern = pattern, .mask = sa::kEveryField});

  const sa::Mad request = server.next_request();
  EXPECT_EQ(request.header.mad_hdr.method, UMAD_SA_METHOD_GET_TABLE);
  EXPECT_EQ(be16toh(request.header.mad_hdr.attr_id), UMAD_SA_ATTR_SERVICE_REC);
  EXPECT_EQ(request.mask(), sa::kEveryField);
  EXPECT_EQ(request.record(), pattern);
  EXPECT_THAT(std::span(request.data).subspan(sa::kRecordSize), testing::Each(0));
}

TEST_F(Query, ALostRequestIsRepeatedAndTheFirstMayStillBeAnswered) {
  const KernelQuery query;
  const sa::Mad first = server.next_request();
  EXPECT_EQ(server.next_request_or_repeat().header.mad_hdr.tid, first.header.mad_hdr.tid);
  server.stream(segments_of(first, table(2)));
  EXPECT_EQ(query.records(), table(2));
}

TEST_F(Query, OnlyTheSaThatWasAskedCanAnswer) {
  const verbs::Context device(SaLink::kDevice);
  const sa::Gid stranger = sa::parse_gid(SaLink::kLinkLocal);
  uint8_t index = 0;
  while (index < 16 && std::bit_cast<sa::Gid>(device.gid(index)) != stranger) ++index;

  const KernelQuery query;
  const sa::Mad request = server.next_request();
  sa::Mad forged = segments_of(request, table(1)).front();
  forged.peer.gid_index = index;
  server.send(forged);
  server.stream(segments_of(request, table(2)));
  EXPECT_EQ(query.records(), table(2));
}

TEST_F(Query, SilenceIsATimeoutAndNotAnEarlyOne) {
  const auto before = std::chrono::steady_clock::now();
  EXPECT_THAT(KernelQuery({.timeout = milliseconds(700)}).outcome(), FailsWith(ETIMEDOUT));
  EXPECT_GE(std::chrono::steady_clock::now() - before, milliseconds(680));
}

TEST_F(Query, CancellingGivesEintrAndTellsTheSa) {
  const KernelQuery query;
  const Segments segments = segments_of(server.next_request(), table(3));
  server.open(segments);
  query.cancel();
  query.cancel();
  EXPECT_EQ(server.next_refusal(segments.front()).type, kAbort);
  server.send(segments, {2, 3});
  EXPECT_THAT(query.outcome(), FailsWith(EINTR));
}

TEST_F(Query, CancellingAgainstTheReplyGivesOneOrTheOther) {
  for (int round = 0; round < 100; ++round) {
    const KernelQuery query({.release_in_callback = round % 2 == 0});
    server.send(segments_of(server.next_request(), table(1)).front());
    query.cancel();
    EXPECT_THAT(query.outcome().value, testing::AnyOf(0, EINTR));
  }
}

TEST_F(Query, TheCallbackMayReleaseItsOwnQuery) {
  const KernelQuery query({.release_in_callback = true});
  server.answer(table(3));
  EXPECT_EQ(query.records(), table(3));
}

TEST_F(Query, InterleavedRepliesReachTheirOwnQueries) {
  const Records others = make_records("other", 3, sa::parse_gid("192.0.2.9"));
  const KernelQuery first;
  const Segments for_first = segments_of(server.next_request(), table(3));
  const KernelQuery second;
  const Segments for_second = segments_of(server.next_request(), others);
  server.open(for_second);
  server.open(for_first);
  for (const size_t number : {2, 3}) {
    server.send(for_first, {number});
    server.send(for_second, {number});
  }
  EXPECT_EQ(first.records(), table(3));
  EXPECT_EQ(second.records(), others);
}

TEST_F(Query, RemovingTheDeviceEndsItsQueries) {
  const KernelQuery receiving({.timeout = 4 * kDeadline});
  server.open(segments_of(server.next_request(), table(3)));
  const KernelQuery waiting({.timeout = 4 * kDeadline});
  SaLink::remove_device();
  EXPECT_THAT(receiving.outcome(), FailsWith(ENODEV));
  EXPECT_THAT(waiting.outcome(), FailsWith(ENODEV));
}

TEST_F(Query, APortHasALimitOnQueriesInFlight) {
  const rlimit files{4096, 4096};
  check(setrlimit(RLIMIT_NOFILE, &files), "setrlimit");
  std::vector<KernelQuery> queries;
  while (queries.size() < kMaxInFlight)
    queries.emplace_back(QueryOptions{.timeout = 8 * kDeadline});
  EXPECT_THAT(start(), FailsWith(ENOBUFS));
  queries.pop_back();
  EXPECT_THAT(start(), Succeeds());
}

TEST_F(Query, BadArgumentsAreRefusedAtOnce) {
  EXPECT_THAT(start({.timeout = {}}), FailsWith(EINVAL));
  EXPECT_THAT(start({.port = 0}), FailsWith(EINVAL));
  EXPECT_THAT(start({.port = 2}), FailsWith(EINVAL));
}

TEST_F(Query, RoceWithoutAnSaIsNotSupported) {
  {
    const RoceSa unset("");
    EXPECT_THAT(start(), FailsWith(EOPNOTSUPP));
  }
  EXPECT_THAT(start(), Succeeds());
}

TEST_F(Query, AnSaThatIsNoNeighbourIsUnreachable) {
  const RoceSa absent("2001:db8:5a::99");
  EXPECT_THAT(KernelQuery().outcome(), FailsWith(EHOSTUNREACH));
}

TEST_F(Query, TheSaMayHaveALinkLocalAddress) {
  const RoceSa link_local(SaLink::kLinkLocal);
  const KernelQuery query;
  const sa::Mad request = server.next_request();
  EXPECT_THAT(request.peer.gid, testing::ElementsAreArray(sa::parse_gid(SaLink::kLinkLocal)));
  server.stream(segments_of(request, table(2)));
  EXPECT_EQ(query.records(), table(2));
}

TEST_F(Query, RoceSaTakesOnlyAUnicastIpv6Address) {
  write_file(sa::kRoceSaParameter, "2001:0DB8:0:0:0:0:0:00A1");
  EXPECT_EQ(read_file(sa::kRoceSaParameter), "2001:db8::a1");
  for (const char* text : {"192.0.2.1", "::ffff:192.0.2.1", "ff02::1", "2001:db8::1 x",
                           "2001:db8::1\nx", "2001:db8:::1", "fe80::1%sa0", "sa"}) {
    EXPECT_THAT([&] { write_file(sa::kRoceSaParameter, text); }, FailsWith(EINVAL)) << text;
    EXPECT_EQ(read_file(sa::kRoceSaParameter), "2001:db8::a1");
  }
  write_file(sa::kRoceSaParameter, "::");
  EXPECT_EQ(read_file(sa::kRoceSaParameter), "");
}

}  // namespace
}  // namespace loom::test
