// SPDX-License-Identifier: GPL-2.0
// Needs: cm roce ib
// Which listener gets a request.
#include <sched.h>

#include "link.hpp"

namespace loom::test {
namespace {

using Listen = OnEachLink;
LOOM_ON_EACH_LINK(Listen);

Bytes text(std::string_view letters) { return {letters.begin(), letters.end()}; }

uint16_t rejection_of(const loom_cm_req& req, cm::Data data = {}) {
  const cm::Channel events;
  const cm::Id id(events);
  id.send_req(req, data);
  return await(events, LOOM_CM_REJ_RECEIVED).event.rej.reason;
}

uint8_t answer_to(const loom_cm_sidr_req& req, cm::Data data = {}) {
  const cm::Channel events;
  const cm::Id id(events);
  id.send_sidr_req(req, data);
  return await(events, LOOM_CM_SIDR_REP_RECEIVED).event.sidr_rep.status;
}

TEST_P(Listen, PrivateDataPicksTheListener) {
  const uint64_t service = new_service_id();
  const cm::Id cats(server_events);
  const cm::Id dogs(server_events);
  cats.listen(service, text("cat"), 2);
  dogs.listen(service, text("og"), 3);

  std::vector<cm::Id> callers;
  for (const auto& [data, wanted] : {std::pair("..cat", &cats), std::pair("..dog", &dogs)}) {
    callers.emplace_back(client_events).send_req(plain_req(service, req.primary), text(data));
    EXPECT_EQ(await(server_events, LOOM_CM_REQ_RECEIVED).listener, wanted->number());
    callers.emplace_back(client_events)
        .send_sidr_req(plain_sidr_req(service, req.primary), text(data));
    EXPECT_EQ(await(server_events, LOOM_CM_SIDR_REQ_RECEIVED).listener, wanted->number());
  }
  EXPECT_EQ(rejection_of(plain_req(service, req.primary), text("cat")), kNoSuchService);
  EXPECT_EQ(answer_to(plain_sidr_req(service, req.primary), text("..cow")), kSidrUnsupported);
}

TEST_P(Listen, ACompareBeyondAReqsDataTakesLookupsAlone) {
  const uint64_t service = new_service_id();
  const cm::Id late(server_events);
  late.listen(service, Bytes{0, 0}, LOOM_CM_REQ_DATA - 1);
  EXPECT_EQ(rejection_of(plain_req(service, req.primary)), kNoSuchService);
  client.send_sidr_req(plain_sidr_req(service, req.primary));
  EXPECT_EQ(await(server_events, LOOM_CM_SIDR_REQ_RECEIVED).listener, late.number());
}

TEST_P(Listen, AServiceIdIsFreeOnceItsListenerIsGone) {
  listener.reset();
  EXPECT_EQ(rejection_of(req), kNoSuchService);
  listener = cm::Id(server_events);
  listener.listen(req.service_id);
  req.qp_num = fresh_qpn();
  connect();
}

TEST_P(Listen, AConnectionOutlivesItsListener) {
  request();
  listener.reset();
  reply();
  EXPECT_EQ(confirm().id, server.number());
}

TEST_P(Listen, UnreadRequestsAreHiddenAndDieWithTheListener) {
  client.send_req(req);
  ASSERT_TRUE(wait_readable(server_events.fd(), kDeadline));
  loom_cm_report guess{};
  guess.id = listener.number() + 1;
  guess.listener = listener.number();
  EXPECT_THAT([&] { return cm::Id(server_events, guess).status(); }, FailsWith(ENOENT));

  listener.reset();
  EXPECT_EQ(await(client_events, LOOM_CM_REJ_RECEIVED).event.rej.reason, kConsumerDefined);
  expect_no_event(server_events, reversed(req.primary));
}

TEST_P(Listen, AFullBacklogRejectsUntilARequestIsRead) {
  const uint64_t service = new_service_id();
  const cm::Id small(server_events);
  small.listen(service, {}, 0, 2);
  std::vector<cm::Id> callers;
  for (int count = 0; count < 3; ++count) {
    callers.emplace_back(client_events).send_req(plain_req(service, req.primary));
  }
  EXPECT_EQ(await(client_events, LOOM_CM_REJ_RECEIVED).event.rej.reason, kNoResources);
  EXPECT_EQ(answer_to(plain_sidr_req(service, req.primary)), kSidrNoQp);

  await(server_events, LOOM_CM_REQ_RECEIVED);
  client.send_req(plain_req(service, req.primary));
  await(server_events, LOOM_CM_REQ_RECEIVED);
  await(server_events, LOOM_CM_REQ_RECEIVED);
  expect_no_event(client_events, req.primary);
}

TEST(Listener, HearsEveryPortOfEveryDevice) {
  const Link ib = Link::named("ib");
  const cm::Channel events;
  const cm::Id listener(events);
  const uint64_t service = new_service_id();
  listener.listen(service);

  const std::vector<std::tuple<loom_cm_path, std::string, uint32_t>> ways = {
      {ib.path(1), ib.server_device, 1},
      {ib.path(2), ib.server_device, 2},
      {reversed(ib.path(2)), ib.client_device, 2},
      {Link::named("roce").path(), env("LOOM_ROCE_DEV"), 1},
  };
  std::vector<cm::Id> callers;
  for (const auto& [path, device, port] : ways) {
    callers.emplace_back(events).send_req(plain_req(service, path));
    const loom_cm_status status = await(events, LOOM_CM_REQ_RECEIVED).event.status;
    EXPECT_EQ(std::pair(cm::device_name(status), status.port), std::pair(device, port));
  }
}

TEST(Listener, AnAmbiguousCompareIsRefused) {
  const cm::Channel events;
  const cm::Id first(events);
  const cm::Id second(events);
  const uint64_t service = new_service_id();
  first.listen(service, text("abcd"), 4);

  for (const auto& [bytes, offset] :
       {std::pair("", 0), std::pair("abcd", 4), std::pair("bc", 5), std::pair("dxyz", 7),
        std::pair("wxyz", 0), std::pair("wxyz", 8)}) {
    const auto listen = [&, bytes = bytes, offset = offset] {
      second.listen(service, text(bytes), offset);
    };
    EXPECT_THAT(listen, FailsWith(EADDRINUSE)) << bytes << " at " << offset;
  }
  EXPECT_THAT([&] { second.listen(service, text("Dxyz"), 7); }, Succeeds());
}

TEST(Listener, ACompareMustLieInThePrivateData) {
  const cm::Channel events;
  const cm::Id id(events);
  const Bytes longest = pattern(LOOM_CM_MAX_COMPARE);
  constexpr uint8_t kLast = LOOM_CM_SIDR_REQ_DATA - LOOM_CM_MAX_COMPARE;
  EXPECT_THAT([&] { id.listen(new_service_id(), longest, kLast + 1); }, FailsWith(EINVAL));
  EXPECT_THAT([&] { id.listen(new_service_id(), {}, 1); }, FailsWith(EINVAL));
  EXPECT_THAT([&] { id.listen(0x0200'0000'0000'0000); }, FailsWith(EINVAL));
  EXPECT_THAT([&] { id.listen(new_service_id(), longest, kLast); }, Succeeds());
}

TEST(Listener, AServiceIdHasRoomFor1024) {
  const cm::Channel events;
  const uint64_t service = new_service_id();
  std::vector<cm::Id> sharers;
  const auto add = [&] {
    const Bytes number{static_cast<uint8_t>(sharers.size()),
                       static_cast<uint8_t>(sharers.size() >> 8)};
    sharers.emplace_back(events).listen(service, number);
  };
  for (int count = 0; count < 1024; ++count) add();
  EXPECT_THAT(add, FailsWith(ENOSPC));
}

TEST(Listener, OnlyThePrivilegedTakeRdmaCmsServiceIds) {
  const auto refused = [] {
    const cm::Channel events;
    const cm::Id id(events);
    for (const uint64_t space : {RDMA_PS_TCP, RDMA_PS_UDP, RDMA_PS_IB, RDMA_PS_IPOIB}) {
      EXPECT_THAT([&] { id.listen(space << 16 | 7471); }, FailsWith(EACCES)) << space;
    }
    EXPECT_THAT([&] { id.listen(0x1000'0000'0000'0002); }, FailsWith(EACCES));
    EXPECT_THAT([&] { id.listen(new_service_id()); }, Succeeds());
  };
  as_user(refused);
  in_child([&] {
    check(unshare(CLONE_NEWUSER), "unshare");
    refused();
  });
}

TEST(Listener, CannotTakeWhatRdmaCmHolds) {
  const verbs::CmChannel channel;
  const verbs::CmId holder(channel);
  const uint64_t service =
      uint64_t{RDMA_PS_TCP} << 16 | holder.listen(verbs::Address(env("LOOM_ROCE_ADDR"))).port();
  const cm::Channel events;
  const cm::Id id(events);
  EXPECT_THAT([&] { id.listen(service); }, FailsWith(EADDRINUSE));
  // It has let go of the devices where the ID was free.
  EXPECT_EQ(rejection_of(plain_req(service, Link::named("ib").path())), kNoSuchService);
}

TEST(Listener, ARoceAddressBelongsToItsNamespace) {
  const loom_cm_req req = plain_req(new_service_id(), Link::named("roce").path());
  const cm::Channel home;
  in_child([&] {
    check(unshare(CLONE_NEWNET), "unshare");
    const cm::Channel away;
    const cm::Id stranger(away);
    EXPECT_THAT([&] { stranger.send_req(req); }, FailsWith(EADDRNOTAVAIL));
    stranger.listen(req.service_id);
    const cm::Id caller(home);
    caller.send_req(req);
    EXPECT_EQ(await(home, LOOM_CM_REJ_RECEIVED).event.rej.reason, kNoSuchService);
  });
}

}  // namespace
}  // namespace loom::test
