// SPDX-License-Identifier: GPL-2.0
// Listening, connecting and disconnecting, on RoCE.
// Needs: roce
#include "fixture.hpp"

namespace loom::test {
namespace {

constexpr loom_ucm_ece kClientEce{0x123456, 0x11223344};
constexpr loom_ucm_ece kServerEce{0x654321, 0x55667788};

class Connect : public UcmaTest {
 protected:
  Id take_request() { return server.adopt(server.expect(LOOM_UCM_EVENT_CONNECT_REQUEST)); }

  Id listener = listening(server, roce());
  Address service = listener.local();
};

TEST_F(Connect, TheRequestCarriesTheClientsParameters) {
  Id active = routed(client, service);
  auto sent = conn_param(fresh_qpn(), "knock");
  sent.responder_resources = 2;
  sent.initiator_depth = 3;
  sent.retry_count = 4;
  sent.rnr_retry_count = 5;
  sent.flow_control = sent.srq = 1;
  const uint32_t qpn = sent.qp_num;
  sent.qp_num |= 0xff00'0000;
  active.connect(sent, kClientEce);

  const Event request = server.expect(LOOM_UCM_EVENT_CONNECT_REQUEST);
  const Id passive = server.adopt(request);
  EXPECT_EQ(request.uid, listener.uid());
  EXPECT_NE(request.id, listener.handle());
  const auto& got = request.param.conn;
  EXPECT_EQ(text_of(got), "knock");
  EXPECT_EQ(got.private_data_len, 56);
  EXPECT_EQ(got.qp_num, qpn);
  EXPECT_EQ(std::tie(got.responder_resources, got.initiator_depth), std::tuple(3, 2));
  EXPECT_EQ(std::tie(got.retry_count, got.rnr_retry_count), std::tuple(4, 5));
  EXPECT_EQ(std::tie(got.flow_control, got.srq), std::tuple(1, 1));
  EXPECT_EQ(request.ece.vendor_id, kClientEce.vendor_id);
  EXPECT_EQ(request.ece.attr_mod, kClientEce.attr_mod);
  EXPECT_EQ(passive.local(), service);
  EXPECT_EQ(passive.peer(), active.local());
}

TEST_F(Connect, TheResponseCarriesTheServersParameters) {
  Id active = connecting(client, service);
  Id passive = take_request();
  const auto sent = conn_param(fresh_qpn(), std::string(196, 'r'));
  passive.accept(sent, kServerEce);

  const Event response = client.expect(LOOM_UCM_EVENT_CONNECT_RESPONSE);
  EXPECT_EQ(response.uid, active.uid());
  EXPECT_EQ(text_of(response.param.conn), text_of(sent));
  EXPECT_EQ(response.param.conn.qp_num, sent.qp_num);
  EXPECT_EQ(response.ece.vendor_id, kServerEce.vendor_id);
  EXPECT_EQ(response.ece.attr_mod, kServerEce.attr_mod);

  active.accept();
  const Event established = server.expect(LOOM_UCM_EVENT_ESTABLISHED);
  EXPECT_EQ(established.uid, passive.uid());
  EXPECT_EQ(established.id, passive.handle());
}

TEST_F(Connect, CommandsThatEndBeforeOrInsideTheEceSendNone) {
  for (const size_t missing : {sizeof(loom_ucm_ece), size_t{1}}) {
    const Id active = routed(client, service);
    const loom_ucm_connect connect{conn_param(fresh_qpn()), active.handle(), 0, kClientEce};
    client.send_bytes(LOOM_UCM_CMD_CONNECT, &connect, sizeof(connect) - missing, 0);
    const Event request = server.expect(LOOM_UCM_EVENT_CONNECT_REQUEST);
    EXPECT_EQ(request.ece.vendor_id | request.ece.attr_mod, 0U);

    const Id passive = server.adopt(request);
    const loom_ucm_accept accept{1, conn_param(fresh_qpn()), passive.handle(), 0, kServerEce};
    server.send_bytes(LOOM_UCM_CMD_ACCEPT, &accept, sizeof(accept) - missing, 0);
    const Event response = client.expect(LOOM_UCM_EVENT_CONNECT_RESPONSE);
    EXPECT_EQ(response.ece.vendor_id | response.ece.attr_mod, 0U);
  }
}

TEST_F(Connect, BadParametersLeaveTheIdReadyToConnect) {
  Id active = routed(client, service);
  EXPECT_ERRNO(EINVAL, active.connect({}));
  EXPECT_ERRNO(EINVAL, active.connect(conn_param(fresh_qpn(), std::string(57, 'x'))));
  EXPECT_ERRNO(EINVAL, active.connect(conn_param(fresh_qpn(), std::string(255, 'x'))));
  active.connect(conn_param(fresh_qpn(), std::string(56, 'x')));
  EXPECT_EQ(text_of(server.expect(LOOM_UCM_EVENT_CONNECT_REQUEST).param.conn).size(), 56U);
  EXPECT_ERRNO(EINVAL, active.connect(conn_param(fresh_qpn())));
}

TEST_F(Connect, AFailedAcceptRejects) {
  const Id active = connecting(client, service);
  EXPECT_ERRNO(EINVAL, take_request().accept(conn_param(fresh_qpn(), std::string(197, 'x'))));
  EXPECT_EQ(client.expect(LOOM_UCM_EVENT_REJECTED).status, kRejectByConsumer);
}

TEST_F(Connect, ARejectCarriesItsReasonAndData) {
  constexpr uint8_t kNoSuchVendorOption = 35;
  for (const uint8_t reason : {uint8_t{0}, kNoSuchVendorOption}) {
    const Id active = connecting(client, service);
    Id passive = take_request();
    EXPECT_ERRNO(EINVAL, passive.reject("", 1));
    EXPECT_ERRNO(EINVAL, passive.reject(std::string(149, 'n'), reason));
    passive.reject(std::string(148, 'n'), reason);
    const Event event = client.expect(LOOM_UCM_EVENT_REJECTED);
    EXPECT_EQ(event.status, reason != 0 ? reason : kRejectByConsumer);
    EXPECT_EQ(text_of(event.param.conn), std::string(148, 'n'));
  }
}

TEST_F(Connect, TheClientCanRejectTheResponse) {
  Id active = connecting(client, service);
  Id passive = take_request();
  passive.accept(conn_param(fresh_qpn()));
  client.expect(LOOM_UCM_EVENT_CONNECT_RESPONSE);
  active.reject("no");
  EXPECT_EQ(text_of(server.expect(LOOM_UCM_EVENT_REJECTED).param.conn), "no");
}

TEST_F(Connect, AnAnswerOutOfTurnIsEinvalAndChangesNothing) {
  SKIP_ON_STOCK("rejects here, and then takes over a minute to destroy the id");
  Id active = connecting(client, service);
  Id passive = take_request();
  EXPECT_ERRNO(EINVAL, active.reject());
  EXPECT_ERRNO(EINVAL, active.accept());
  passive.accept(conn_param(fresh_qpn()));
  EXPECT_ERRNO(EINVAL, passive.reject());
  EXPECT_ERRNO(EINVAL, passive.accept(conn_param(fresh_qpn())));
  client.expect(LOOM_UCM_EVENT_CONNECT_RESPONSE);
  active.accept();
  server.expect(LOOM_UCM_EVENT_ESTABLISHED);
}

TEST_F(Connect, WithoutAListenerItIsRejected) {
  listener.destroy();
  const Id active = connecting(client, service);
  EXPECT_EQ(client.expect(LOOM_UCM_EVENT_REJECTED).status, kRejectNoListener);
}

TEST_F(Connect, DisconnectReachesBothEndsAndEveryEventIsCounted) {
  auto [active, passive] = establish(connecting(client, service), server);
  active.disconnect();
  EXPECT_EQ(server.expect(LOOM_UCM_EVENT_DISCONNECTED).uid, passive.uid());
  passive.disconnect();
  EXPECT_EQ(client.expect(LOOM_UCM_EVENT_DISCONNECTED).uid, active.uid());
  client.expect(LOOM_UCM_EVENT_TIMEWAIT_EXIT);

  EXPECT_EQ(active.destroy(), 5U);
  EXPECT_EQ(passive.destroy(), 2U);
  EXPECT_EQ(listener.destroy(), 1U) << "a request counts for its listener";
}

TEST_F(Connect, AConnectionOutlivesItsListener) {
  auto [active, passive] = establish(connecting(client, service), server);
  listener.destroy();
  expect_no_event(client);
  passive.destroy();
  EXPECT_EQ(client.expect(LOOM_UCM_EVENT_DISCONNECTED).uid, active.uid());
}

TEST_F(Connect, QpAttributesFollowTheHandshake) {
  Id active = routed(client, service);
  const auto init = active.init_qp_attr(IBV_QPS_INIT);
  EXPECT_EQ(init.qp_attr_mask,
            IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  EXPECT_EQ(init.port_num, 1);
  EXPECT_ERRNO(EINVAL, active.init_qp_attr(IBV_QPS_ERR + 1));

  auto sent = conn_param(fresh_qpn());
  sent.retry_count = 6;
  active.connect(sent);
  EXPECT_ERRNO(EINVAL, active.init_qp_attr(IBV_QPS_RTS));
  Id passive = take_request();
  const auto rtr = passive.init_qp_attr(IBV_QPS_RTR);
  EXPECT_EQ(rtr.dest_qp_num, sent.qp_num);
  EXPECT_EQ(std::to_array(rtr.ah_attr.grh.dgid), roce().gid());

  passive.accept(conn_param(fresh_qpn()));
  client.expect(LOOM_UCM_EVENT_CONNECT_RESPONSE);
  const auto rts = active.init_qp_attr(IBV_QPS_RTS);
  EXPECT_EQ(rts.sq_psn, rtr.rq_psn);
  EXPECT_EQ(rts.retry_cnt, 6);
}

TEST_F(Connect, NotifyEstablishesBeforeTheClientConfirms) {
  const Id active = connecting(client, service);
  Id passive = take_request();
  EXPECT_ERRNO(EINVAL, passive.notify(IBV_EVENT_COMM_EST));
  passive.accept(conn_param(fresh_qpn()));
  EXPECT_ERRNO(EINVAL, passive.notify(IBV_EVENT_PORT_ERR));
  passive.notify(IBV_EVENT_COMM_EST);
  EXPECT_TRUE(server.has_event() || on_stock()) << "a destroy must not overtake the event";
  EXPECT_EQ(server.expect(LOOM_UCM_EVENT_ESTABLISHED).uid, passive.uid());
  EXPECT_ERRNO(EISCONN, passive.notify(IBV_EVENT_COMM_EST));
}

TEST_F(Connect, NotifyDoesNotMigrateWithoutAnAlternatePath) {
  SKIP_ON_STOCK("leaks a reference to the device here, which can then never be removed");
  Connection ends = establish(connecting(client, service), server);
  EXPECT_ERRNO(EINVAL, ends.active.notify(IBV_EVENT_PATH_MIG));
  EXPECT_ERRNO(EINVAL, ends.passive.notify(IBV_EVENT_PATH_MIG));
  ends.active.disconnect();
  server.expect(LOOM_UCM_EVENT_DISCONNECTED);
}

TEST_F(Connect, ANewIdHasNoEventsUntilItIsAccepted) {
  Id active = connecting(client, service);
  Id passive = take_request();
  EXPECT_ERRNO(EINVAL, passive.inject(LOOM_UCM_EVENT_USER));
  active.destroy();
  EXPECT_TRUE(
      eventually([&] { return errno_of([&] { passive.init_qp_attr(IBV_QPS_RTR); }).value; }));
  expect_no_event(server);
  EXPECT_ERRNO(EINVAL, passive.accept(conn_param(fresh_qpn())));
}

TEST_F(Connect, ClosingTheFileEndsEverythingInIt) {
  Channel other;
  auto [active, passive] = establish(connecting(client, service), server);
  const Id seen = connecting(other, service);
  take_request().release();
  const Id unseen = connecting(other, service);
  ASSERT_TRUE(server.has_event(kDeadline));
  Id member = bound(server, roce(), LOOM_UCM_PS_UDP);
  member.join(group(), 1);
  for (Id* id : {&listener, &passive, &member}) id->release();

  server.close();
  client.expect(LOOM_UCM_EVENT_DISCONNECTED);
  other.expect(LOOM_UCM_EVENT_REJECTED);
  other.expect(LOOM_UCM_EVENT_REJECTED);
  EXPECT_ERRNO(0, bound(client, service));
  EXPECT_EQ(ids_on(env("LOOM_ROCE_DEV")), 3U);
}

class PortSpace : public UcmaTest {};

TEST_F(PortSpace, TcpAndIbConnectOverIpv4AndIpv6) {
  for (const auto space : {LOOM_UCM_PS_TCP, LOOM_UCM_PS_IB}) {
    for (const Address& local : {roce(), roce6()}) {
      Channel near;
      Channel far;
      const Id listener = listening(far, local, 0, space);
      const auto [active, passive] = establish(connecting(near, listener.local(), space), far);
      EXPECT_EQ(passive.peer(), active.local());
      EXPECT_EQ(Address(passive.query_gid().src_addr).service_id() >> 16, space);
    }
  }
}

TEST_F(PortSpace, UdpLooksUpAQpAndHowToReachIt) {
  const Id listener = listening(server, roce(), 0, LOOM_UCM_PS_UDP);
  Id active = routed(client, listener.local(), LOOM_UCM_PS_UDP);
  EXPECT_EQ(active.init_qp_attr(IBV_QPS_INIT).qkey, kUdpQkey);
  active.connect(conn_param(0, "who"));
  const Event request = server.expect(LOOM_UCM_EVENT_CONNECT_REQUEST);
  EXPECT_EQ(text_of(request.param.ud), "who");

  auto answer = conn_param(0x4321, "me");
  answer.qkey = 0xbad;  // counts for AF_IB only
  server.adopt(request).accept(answer);
  const auto found = client.expect(LOOM_UCM_EVENT_ESTABLISHED).param.ud;
  EXPECT_EQ(found.qp_num, 0x4321U);
  EXPECT_EQ(found.qkey, kUdpQkey);
  EXPECT_EQ(text_of(found), "me");
  EXPECT_EQ(std::to_array(found.ah_attr.grh.dgid), roce().gid());
}

TEST_F(PortSpace, UdpRejectsWithUnreachable) {
  constexpr int kSidrReject = 2;
  const Id listener = listening(server, roce(), 0, LOOM_UCM_PS_UDP);
  const Id active = connecting(client, listener.local(), LOOM_UCM_PS_UDP);
  server.adopt(server.expect(LOOM_UCM_EVENT_CONNECT_REQUEST)).reject("busy");
  const Event event = client.expect(LOOM_UCM_EVENT_UNREACHABLE);
  EXPECT_EQ(event.status, kSidrReject);
  EXPECT_EQ(text_of(event.param.ud), "busy");
}

class Listen : public UcmaTest {
 protected:
  // Connects one client more than `backlog`, and returns how many requests were queued. Those
  // die with their listener; a dropped one is repeated, and then finds no listener.
  size_t queued_of_one_too_many(Id listener, size_t backlog) {
    const std::string device = env("LOOM_ROCE_DEV");
    const uint64_t before = requests_received();
    std::vector<Id> clients;
    for (size_t i = 0; i <= backlog; ++i) clients.push_back(connecting(client, listener.local()));
    EXPECT_TRUE(eventually([&] { return requests_received() > before + backlog; }));
    EXPECT_TRUE(eventually([&] { return ids_on(device) >= 1 + clients.size() + backlog; }));
    expect_no_event(client);

    EXPECT_EQ(listener.destroy(), 0U);
    expect_no_event(server);
    return std::ranges::count_if(clients, [&](const Id&) {
      return client.expect(LOOM_UCM_EVENT_REJECTED, kDeadline).status == kRejectByConsumer;
    });
  }
};

TEST_F(Listen, AnIdleIdBindsToTheWildcard) {
  Id listener = server.create_id();
  listener.listen();
  EXPECT_EQ(listener.local().host(), "0.0.0.0");
  const auto [active, passive] =
      establish(connecting(client, roce(listener.local().port())), server);
  EXPECT_EQ(passive.query_addr().node_guid, guid_of(env("LOOM_ROCE_DEV")));
  EXPECT_EQ(listener.destroy(), 1U);
}

TEST_F(Listen, TheBacklogBoundsUnreadRequestsWhichDieWithTheListener) {
  EXPECT_EQ(queued_of_one_too_many(listening(server, roce(), 2), 2), 2U);
}

TEST_F(Listen, TheSysctlBoundsTheBacklog) {
  const std::string path = "/proc/sys/net/rdma_ucm/max_backlog";
  EXPECT_EQ(read_file(path), "1024");
  const Setting most(path, "1");
  EXPECT_EQ(queued_of_one_too_many(listening(server, roce(), 100), 1), 1U);
}

TEST_F(Listen, ASecondListenIsRefusedAndKeepsTheBacklog) {
  Id listener = listening(server, roce(), 1);
  EXPECT_ERRNO(EINVAL, listener.listen(8));
  EXPECT_EQ(queued_of_one_too_many(std::move(listener), 1), ours_or_stock(1U, 2U));
}

TEST_F(Listen, ReadingARequestMakesRoomForTheNext) {
  const Id listener = listening(server, roce(), 1);
  std::vector<Id> ids;
  for (int i = 0; i < 3; ++i) {
    ids.push_back(connecting(client, listener.local()));
    ids.push_back(server.adopt(server.expect(LOOM_UCM_EVENT_CONNECT_REQUEST)));
    EXPECT_EQ(ids.back().peer(), ids[ids.size() - 2].local());
  }
}

TEST_F(Listen, TheIdOfAnUnreadRequestCannotBeNamed) {
  const Id listener = listening(server, roce());
  Id active = routed(client, listener.local());
  const uint32_t next_handle = server.create_id().handle();
  active.connect(conn_param(fresh_qpn()));
  ASSERT_TRUE(server.has_event(kDeadline));

  const Id guessed(server, next_handle, 0);
  EXPECT_ERRNO(ours_or_stock(ENOENT, 0), guessed.local());
  EXPECT_EQ(server.get_event().id, next_handle);
  EXPECT_EQ(guessed.local(), listener.local());
}

TEST_F(Listen, ARequestPastTheFilesIdLimitWaitsForRoom) {
  SKIP_ON_STOCK("has no limit on ids");
  const Id listener = listening(server, roce());
  Id spare = server.create_id();
  const Setting limit = module_parameter("max_ids", "2");
  const uint64_t before = requests_received();
  const Id active = connecting(client, listener.local());
  EXPECT_TRUE(eventually([&] { return requests_received() > before; }));
  // The server's file has no room for a marker, but the client's REQ follows the first.
  expect_no_event(client);
  EXPECT_FALSE(server.has_event());
  spare.destroy();
  ASSERT_TRUE(server.has_event(kDeadline));
  EXPECT_ERRNO(EMFILE, server.create_id()) << "an unread request counts";
}

}  // namespace
}  // namespace loom::test
