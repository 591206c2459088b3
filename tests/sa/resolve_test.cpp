// SPDX-License-Identifier: GPL-2.0
// RESOLVE_IB_SERVICE by plain write(), which shows every errno, on RoCE.
// Needs: sa sa_spare
#include "scripted_sa.hpp"

namespace loom::test {
namespace {

using ucma::Address;
using ucma::Channel;
using ucma::Id;

Id bound_id(Channel& channel, const std::string& host) {
  Id id = channel.create_id();
  id.bind(Address::ip(host));
  return id;
}

// The errno of the next event, which must be a failure of type `type`.
Errno next_failure(Channel& channel, loom_ucm_event_type type = LOOM_UCM_EVENT_ADDRINFO_ERROR) {
  return {-channel.expect(type).status};
}

Records next_records(Id& id) {
  id.channel().expect(LOOM_UCM_EVENT_ADDRINFO_RESOLVED);
  return records_of(id.query_services().entries);
}

// An event that is queued now must be the next.
void expect_no_other_event(Channel& channel) {
  Id marker = channel.create_id();
  marker.inject(LOOM_UCM_EVENT_USER, 0, 0);
  EXPECT_EQ(channel.next_event().event, LOOM_UCM_EVENT_USER);
}

class Resolve : public OnOurUcma {
 protected:
  Records resolve(const ucma::ServiceQuery& query) {
    id.resolve_service(query);
    return next_records(id);
  }
  Records local_records(size_t count) { return make_records("raw", count, sa::parse_gid(host)); }

  std::string host = env("LOOM_ROCE_ADDR");
  sa::Port port{env("LOOM_ROCE_DEV"), 1, true};
  Channel channel;
  Id id = bound_id(channel, host);
};

class ResolveCount : public Resolve, public testing::WithParamInterface<size_t> {};
INSTANTIATE_TEST_SUITE_P(, ResolveCount, testing::Values(1, 2, 50, 372),
                         testing::PrintToStringParamName());

TEST_P(ResolveCount, EveryRecordComesBackWhole) {
  const Registered service(port, local_records(GetParam()));
  EXPECT_EQ(resolve({.name = "raw"}), service.records());
}

TEST_F(Resolve, AnUnknownServiceIsNoDataAndTheIdMayTryAgain) {
  id.resolve_service({.name = "raw"});
  EXPECT_THAT(next_failure(channel), FailsWith(ENODATA));
  EXPECT_THAT([&] { return id.query_services(); }, FailsWith(ENODATA));

  const Registered service(port, local_records(1));
  EXPECT_EQ(resolve({.name = "raw"}), service.records());
}

TEST_F(Resolve, ByIdByNameOrByBoth) {
  Records all = local_records(3);
  all[2] = {.id = all[0].id, .gid = sa::parse_gid("192.0.2.77"), .name = "raw2"};
  const Registered services(port, all);

  EXPECT_EQ(resolve({.name = "raw"}), (Records{all[0], all[1]}));
  id = bound_id(channel, host);
  EXPECT_EQ(resolve({.id = all[0].id}), (Records{all[0], all[2]}));
  id = bound_id(channel, host);
  EXPECT_EQ(resolve({.id = all[0].id, .name = "raw2"}), Records{all[2]});
}

TEST_F(Resolve, TheQueryGivesTheCountAndWhatFits) {
  const Registered service(port, local_records(LOOM_UCM_MAX_SERVICE_RECS + 1));
  const Records& all = service.records();
  EXPECT_EQ(resolve({.name = "raw"}), Records(all.begin(), all.end() - 1));
  for (const int room : {0, 1, 6}) {
    const auto list = id.query_services(room);
    EXPECT_EQ(list.count, LOOM_UCM_MAX_SERVICE_RECS);
    EXPECT_EQ(records_of(list.entries), Records(all.begin(), all.begin() + room));
  }
}

TEST_F(Resolve, TheFirstRecordBecomesThePeer) {
  const Registered service(port, local_records(2));
  resolve({.name = "raw"});
  EXPECT_EQ(id.peer(), Address::ip(host, kFirstPort));
  const Address as_ib(id.query_gid().dst_addr);
  EXPECT_EQ(as_ib.gid(), service.records()[0].gid);
  EXPECT_EQ(as_ib.service_id(), service.records()[0].id);

  id.resolve_route();
  channel.expect(LOOM_UCM_EVENT_ROUTE_RESOLVED);
  EXPECT_EQ(id.peer(), Address::ip(host, kFirstPort));
  expect_no_other_event(channel);
}

TEST_F(Resolve, ARecordOfAnotherFamilyLeavesTheOthersUsable) {
  Records all = local_records(2);
  all[0].gid = sa::parse_gid(env("LOOM_ROCE_ADDR6"));
  const Registered service(port, all);
  resolve({.name = "raw"});

  id.resolve_route();
  EXPECT_THAT(next_failure(channel, LOOM_UCM_EVENT_ROUTE_ERROR), FailsWith(EAFNOSUPPORT));
  EXPECT_THAT([&] { id.resolve_addr(Address::ib(all[0].gid, all[0].id)); },
              FailsWith(EAFNOSUPPORT));
  id.resolve_addr(Address::ib(all[1].gid, all[1].id));
  channel.expect(LOOM_UCM_EVENT_ADDR_RESOLVED);
  EXPECT_EQ(id.peer(), Address::ip(host, kFirstPort + 1));
}

TEST_F(Resolve, AnAbsentHostIsARouteError) {
  const std::string absent = host.substr(0, host.rfind('.')) + ".250";
  const Registered service(port, make_records("raw", 1, sa::parse_gid(absent)));
  resolve({.name = "raw"});
  id.resolve_route(std::chrono::milliseconds(300));
  EXPECT_THAT(next_failure(channel, LOOM_UCM_EVENT_ROUTE_ERROR), FailsWith(ETIMEDOUT));
}

TEST_F(Resolve, ItTakesABoundIdAndWorksOnce) {
  const Registered service(port, local_records(1));
  Id unbound = channel.create_id();
  Id wildcard = bound_id(channel, "0.0.0.0");
  Id listener = bound_id(channel, host);
  listener.listen();
  EXPECT_THAT([&] { id.resolve_service({}); }, FailsWith(EINVAL));
  resolve({.name = "raw"});

  for (Id* unfit : {&unbound, &wildcard, &listener, &id}) {
    EXPECT_THAT([&] { unfit->resolve_service({.name = "raw"}); }, FailsWith(EINVAL));
  }
  EXPECT_THAT([&] { id.listen(); }, FailsWith(EINVAL));
  EXPECT_EQ(records_of(id.query_services().entries), service.records());
}

TEST_F(Resolve, WithoutRoceSaItIsNotSupported) {
  const Registered service(port, local_records(1));
  {
    const RoceSa unset("");
    EXPECT_THAT([&] { id.resolve_service({.name = "raw"}); }, FailsWith(EOPNOTSUPP));
  }
  EXPECT_EQ(resolve({.name = "raw"}), service.records());
}

TEST_F(Resolve, AnOrdinaryUserMayResolve) {
  const Registered service(port, local_records(2));
  as_user([&] {
    Channel own;
    Id mine = bound_id(own, host);
    mine.resolve_service({.name = "raw"});
    EXPECT_EQ(next_records(mine), service.records());
  });
}

class OnSpareLink : public OnOurUcma {
 protected:
  void ask() { id.resolve_service({.name = "spare"}); }

  SaLink link;
  Records records = make_records("spare", 3, sa::parse_gid(SaLink::kAddress));
  Channel channel;
  Id id = bound_id(channel, SaLink::kAddress);
};

TEST_F(OnSpareLink, AStoppedSaIsATimeoutAndTheIdMayTryAgain) {
  std::optional<SpareServer> server(std::in_place);
  server.reset();
  ask();
  EXPECT_THAT(next_failure(channel), FailsWith(ETIMEDOUT));

  server.emplace();
  const Registered service(SaLink::port(), records);
  ask();
  EXPECT_EQ(next_records(id), records);
}

TEST_F(OnSpareLink, AnIdWithAQueryInFlightDoesNothingElse) {
  ScriptedSa server;
  ask();
  EXPECT_THAT([&] { ask(); }, FailsWith(EINVAL));
  EXPECT_THAT([&] { id.listen(); }, FailsWith(EINVAL));
  EXPECT_THAT([&] { id.resolve_route(); }, FailsWith(EINVAL));
  EXPECT_THAT([&] { return id.query_services(); }, FailsWith(ENODATA));
  server.answer(records);
  EXPECT_EQ(next_records(id), records);
}

TEST_F(OnSpareLink, DestroyingTheIdCancelsItsQuery) {
  constexpr uint8_t kUnspecified = 127;  // a query that ran out of time would say 118
  ScriptedSa server;
  ask();
  const Segments segments = segments_of(server.next_request(), records);
  server.open(segments);
  EXPECT_EQ(id.destroy(), 0U);
  EXPECT_EQ(server.next_refusal(segments.front()).status, kUnspecified);
  server.send(segments, {2, 3});

  // The answer to another query comes behind those segments.
  id = bound_id(channel, SaLink::kAddress);
  ask();
  server.answer(Records{records[0]});
  EXPECT_EQ(next_records(id), Records{records[0]});
  expect_no_other_event(channel);
}

TEST_F(OnSpareLink, TheAnswerFollowsAMigratedId) {
  ScriptedSa server;
  Channel other;
  Id moved = std::move(id);
  moved.resolve_service({.name = "spare"});
  moved.migrate(other);
  server.answer(records);
  EXPECT_EQ(next_records(moved), records);
  expect_no_other_event(channel);
}

TEST_F(OnSpareLink, TheDeviceMayGoDuringAQuery) {
  ask();
  SaLink::remove_device();
  ucma::Event event = channel.next_event();
  if (event.event == LOOM_UCM_EVENT_ADDRINFO_ERROR) event = channel.next_event();
  EXPECT_EQ(event.event, LOOM_UCM_EVENT_DEVICE_REMOVAL);
  expect_no_other_event(channel);
}

TEST_F(OnSpareLink, ServeCanRefuseTheFirstRequest) {
  const SpareServer server({"--refuse", "denied", "--fault-count", "1"});
  const Registered service(SaLink::port(), records);
  ask();
  EXPECT_THAT(next_failure(channel), FailsWith(EACCES));
  ask();
  EXPECT_EQ(next_records(id), records);
}

TEST_F(OnSpareLink, ServeCanDropRequests) {
  {
    const SpareServer server({"--drop"});
    const Registered service(SaLink::port(), records);
    ask();
    EXPECT_THAT(next_failure(channel), FailsWith(ETIMEDOUT));
  }
  const SpareServer server({"--drop", "--fault-count", "1"});
  const Registered service(SaLink::port(), records);
  ask();
  EXPECT_EQ(next_records(id), records);
}

TEST_F(OnSpareLink, ServeCanDelayItsAnswers) {
  const SpareServer server({"--delay", "800"});
  const Registered service(SaLink::port(), records);
  const auto before = std::chrono::steady_clock::now();
  ask();
  EXPECT_EQ(next_records(id), records);
  EXPECT_GE(std::chrono::steady_clock::now() - before, std::chrono::milliseconds(800));
}

}  // namespace
}  // namespace loom::test
