// SPDX-License-Identifier: GPL-2.0
// Needs: cm roce ib
// Each message: what it carries, what it does to the states, and what happens if none comes.
#include "link.hpp"

namespace loom::test {
namespace {

using testing::ElementsAreArray;

using Connect = OnEachLink;
LOOM_ON_EACH_LINK(Connect);

void make_hasty(loom_cm_req& req) {
  req.primary.packet_life_time = kMillisecond;
  req.max_cm_retries = 2;
}

TEST_P(Connect, AReqCarriesEveryField) {
  req.starting_psn = 0xabcdef;
  req.responder_resources = 2;
  req.initiator_depth = 3;
  req.flow_control = req.srq = 1;
  req.remote_cm_response_timeout = 22;
  req.local_cm_response_timeout = 23;
  req.max_cm_retries = 15;
  req.retry_count = 5;
  req.rnr_retry_count = 6;
  req.primary.flow_label = 0xfedcb;
  req.primary.traffic_class = 0x20;
  req.primary.rate = IBV_RATE_10_GBPS;
  listener.set_context(77);

  const auto report = request(pattern(LOOM_CM_REQ_DATA));
  const loom_cm_req& got = report.event.req;
  EXPECT_EQ(report.listener, listener.number());
  EXPECT_EQ(report.context, 77U);
  EXPECT_EQ(cm::device_name(report.event.status), link.server_device);
  EXPECT_EQ(report.event.status.port, 1U);
  EXPECT_EQ(data_of(report), pattern(LOOM_CM_REQ_DATA));
  EXPECT_EQ(got.service_id, req.service_id);
  EXPECT_EQ(got.node_guid, client.status().node_guid);
  EXPECT_EQ(std::tuple(got.qp_num, got.starting_psn, got.qp_type),
            std::tuple(req.qp_num, req.starting_psn, req.qp_type));
  EXPECT_EQ(std::tuple(got.responder_resources, got.initiator_depth, got.flow_control, got.srq),
            std::tuple(3, 2, 1, 1));
  EXPECT_EQ(std::tuple(got.remote_cm_response_timeout, got.local_cm_response_timeout),
            std::tuple(23, 22));
  EXPECT_EQ(std::tuple(got.max_cm_retries, got.retry_count, got.rnr_retry_count),
            std::tuple(15, 5, 6));
  const loom_cm_path& back = got.primary;
  EXPECT_THAT(back.sgid, ElementsAreArray(req.primary.dgid));
  EXPECT_THAT(back.dgid, ElementsAreArray(req.primary.sgid));
  EXPECT_EQ(std::tuple(back.slid, back.dlid), std::tuple(req.primary.dlid, req.primary.slid));
  EXPECT_EQ(std::tuple(back.flow_label, back.traffic_class, back.rate, back.mtu, back.pkey),
            std::tuple(0xfedcbU, 0x20, req.primary.rate, req.primary.mtu, 0xffff));
}

TEST_P(Connect, TheOtherMessagesCarryTheirsAndMoveTheStates) {
  rep = {fresh_qpn(), 0x123456, 4, 5, LOOM_CM_FAILOVER_REJECTED, 1, 6, 1, {}};
  request();
  EXPECT_EQ(std::pair(state_of(client), state_of(server)),
            std::pair(LOOM_CM_REQ_SENT, LOOM_CM_REQ_RCVD));

  const auto report = reply(pattern(LOOM_CM_REP_DATA));
  const loom_cm_rep& got = report.event.rep;
  EXPECT_EQ(data_of(report), pattern(LOOM_CM_REP_DATA));
  EXPECT_EQ(std::tuple(got.qp_num, got.starting_psn, got.responder_resources, got.initiator_depth),
            std::tuple(rep.qp_num, rep.starting_psn, 5, 4));
  EXPECT_EQ(std::tuple(got.failover, got.flow_control, got.rnr_retry_count, got.srq),
            std::tuple(rep.failover, 1, 6, 1));
  EXPECT_EQ(data_of(confirm(pattern(LOOM_CM_RTU_DATA))), pattern(LOOM_CM_RTU_DATA));

  server.send_dreq(pattern(LOOM_CM_DREQ_DATA));
  EXPECT_EQ(data_of(await(client_events, LOOM_CM_DREQ_RECEIVED)), pattern(LOOM_CM_DREQ_DATA));
  client.send_drep(pattern(LOOM_CM_DREP_DATA));
  const auto last = await(server_events, LOOM_CM_DREP_RECEIVED);
  EXPECT_EQ(data_of(last), pattern(LOOM_CM_DREP_DATA));
  EXPECT_EQ(last.event.status.state, LOOM_CM_TIMEWAIT);

  EXPECT_EQ(await(client_events, LOOM_CM_TIMEWAIT_EXIT).event.status.state, LOOM_CM_CLOSED);
  EXPECT_EQ(await(server_events, LOOM_CM_TIMEWAIT_EXIT).event.status.state, LOOM_CM_CLOSED);
}

TEST_P(Connect, ShortPrivateDataIsPaddedWithZeros) {
  Bytes padded = pattern(3);
  padded.resize(LOOM_CM_REQ_DATA);
  EXPECT_EQ(data_of(request(pattern(3))), padded);
}

TEST_P(Connect, TheAttributesMakeWorkingQps) {
  for (const ibv_qp_type type : {IBV_QPT_RC, IBV_QPT_UC}) {
    const verbs::Endpoint near(link.client_device, {.qp = {.type = type}});
    const verbs::Endpoint far(link.server_device, {.qp = {.type = type}});
    Ends ends(link);
    ends.req.qp_type = type;
    ends.req.starting_psn = 0xfffffe;
    ends.rep.starting_psn = 0x5555;
    ends.connect(near, far);
    expect_delivery(near, far);
    expect_delivery(far, near);
  }
}

TEST_P(Connect, TheAttributesFollowTheMessages) {
  req.starting_psn = 11;
  req.retry_count = 3;
  req.rnr_retry_count = 4;
  rep = {fresh_qpn(), 22, 0, 1, 0, 0, 5, 0, {}};
  request();
  EXPECT_EQ(client.qp_attr(IBV_QPS_INIT).attributes.port_num, 1);
  EXPECT_THAT([&] { return client.qp_attr(IBV_QPS_RTR); }, FailsWith(EINVAL));
  EXPECT_TRUE(server.qp_attr(IBV_QPS_INIT).attributes.qp_access_flags & IBV_ACCESS_REMOTE_READ);
  reply();

  EXPECT_EQ(server.qp_attr(IBV_QPS_INIT).attributes.qp_access_flags, IBV_ACCESS_REMOTE_WRITE);
  const auto near = client.qp_attr(IBV_QPS_RTS).attributes;
  const auto far = server.qp_attr(IBV_QPS_RTS).attributes;
  EXPECT_EQ(std::tuple(near.sq_psn, near.max_rd_atomic, near.retry_cnt, near.rnr_retry),
            std::tuple(22U, 0, 3, 5));
  EXPECT_EQ(std::tuple(far.sq_psn, far.max_rd_atomic, far.retry_cnt, far.rnr_retry),
            std::tuple(11U, 1, 3, 4));
  const auto [rtr, mask] = server.qp_attr(IBV_QPS_RTR);
  EXPECT_EQ(std::tuple(rtr.rq_psn, rtr.dest_qp_num, rtr.max_dest_rd_atomic, rtr.path_mtu),
            std::tuple(22U, req.qp_num, 0, IBV_MTU_1024));
  EXPECT_FALSE(mask & IBV_QP_ALT_PATH);
  for (const auto other : {IBV_QPS_RESET, IBV_QPS_SQD, IBV_QPS_SQE, IBV_QPS_ERR, IBV_QPS_UNKNOWN}) {
    EXPECT_THAT([&] { return server.qp_attr(other); }, FailsWith(EINVAL));
  }
}

TEST_P(Connect, ARejCarriesReasonInformationAndData) {
  loom_cm_rej rej{27, LOOM_CM_MAX_INFO + 1, {}, {}};
  fill_pattern(rej.info, 2);
  request();
  EXPECT_THAT([&] { server.send_rej(rej); }, FailsWith(EINVAL));
  rej.info_len = LOOM_CM_MAX_INFO;
  server.send_rej(rej, pattern(LOOM_CM_REJ_DATA));

  const auto report = await(client_events, LOOM_CM_REJ_RECEIVED);
  EXPECT_EQ(report.event.rej.reason, 27);
  EXPECT_EQ(report.event.rej.info_len, LOOM_CM_MAX_INFO);
  EXPECT_THAT(report.event.rej.info, ElementsAreArray(rej.info));
  EXPECT_EQ(data_of(report), pattern(LOOM_CM_REJ_DATA));
}

TEST_P(Connect, AnMraBuysTheReceiverOfAReqTime) {
  req.primary.packet_life_time = kMillisecond;
  req.remote_cm_response_timeout = 19;
  req.max_cm_retries = 0;
  request();
  server.send_mra({kMinute, {}}, pattern(LOOM_CM_MRA_DATA));

  const auto report = await(client_events, LOOM_CM_MRA_RECEIVED);
  EXPECT_EQ(report.event.mra.service_timeout, kMinute);
  EXPECT_EQ(data_of(report), pattern(LOOM_CM_MRA_DATA));
  // A later REQ with the same time, and no MRA, runs out first.
  const cm::Id later(client_events);
  req.qp_num = fresh_qpn();
  later.send_req(req);
  EXPECT_EQ(await(client_events, LOOM_CM_REQ_ERROR).id, later.number());
  reply();
}

TEST_P(Connect, DataBeforeTheRtuEstablishes) {
  request();
  reply();
  server.established();
  EXPECT_EQ(await(server_events, LOOM_CM_USER_ESTABLISHED).event.status.state, LOOM_CM_ESTABLISHED);
  client.send_rtu();
  client.send_dreq();
  await(server_events, LOOM_CM_DREQ_RECEIVED);
}

// ib_cm would wait out the REP's eight minutes of retries.
TEST_P(Connect, DestroyRightAfterEstablishedReturns) {
  for (int round = 0; round < 20; ++round) {
    Ends ends(link);
    ends.request();
    ends.reply();
    // In every other round the peer's REJ is on its way as well.
    if (round % 2 == 1) ends.client.reset();
    EXPECT_THAT([&] { ends.server.established(); }, testing::AnyOf(Succeeds(), FailsWith(EINVAL)));
    ends.server.reset();
    expect_no_event(ends.server_events, reversed(ends.req.primary));
  }
}

TEST_P(Connect, EachUnansweredMessageTimesOut) {
  constexpr uint8_t kSoon = 16;
  const auto expect_timeout = [](const cm::Channel& events, loom_cm_event_type type) {
    EXPECT_EQ(await(events, type).event.error, uint32_t{ETIMEDOUT});
  };
  make_hasty(req);
  req.remote_cm_response_timeout = kSoon;
  request();
  expect_timeout(client_events, LOOM_CM_REQ_ERROR);
  EXPECT_EQ(state_of(client), LOOM_CM_CLOSED);

  Ends second(link);
  make_hasty(second.req);
  second.req.local_cm_response_timeout = kSoon;
  second.request();
  second.reply();
  expect_timeout(second.server_events, LOOM_CM_REP_ERROR);

  Ends third(link);
  make_hasty(third.req);
  third.req.remote_cm_response_timeout = kSoon + 2;
  third.connect();
  third.client.send_dreq();
  expect_timeout(third.client_events, LOOM_CM_DREQ_ERROR);
  await(third.client_events, LOOM_CM_TIMEWAIT_EXIT);

  const cm::Id asker(client_events);
  asker.send_sidr_req({req.service_id, 0, req.primary, 50, 2, {}});
  expect_timeout(client_events, LOOM_CM_SIDR_REQ_ERROR);
}

TEST_P(Connect, CrossingDreqsEndInTimewait) {
  connect();
  client.send_dreq();
  // This fails if the other DREQ has come first.
  EXPECT_THAT([&] { server.send_dreq(); }, testing::AnyOf(Succeeds(), FailsWith(EINVAL)));
  await(server_events, LOOM_CM_DREQ_RECEIVED);
  server.send_drep();
  await(server_events, LOOM_CM_TIMEWAIT_EXIT);
  EXPECT_TRUE(eventually([&] { return state_of(client) == LOOM_CM_CLOSED; }));
}

TEST_P(Connect, AQpThatIsStillConnectedIsStale) {
  connect();
  const cm::Id again(client_events);
  again.send_req(req);
  loom_cm_report report = client_events.next(kDeadline);
  // The old connection's DREQ may come first.
  if (report.id != again.number()) report = client_events.next(kDeadline);
  EXPECT_EQ(report.event.type, LOOM_CM_REJ_RECEIVED);
  EXPECT_EQ(report.event.rej.reason, kStale);
}

TEST_P(Connect, ALookupCarriesEveryField) {
  const auto asked = look_up(pattern(LOOM_CM_SIDR_REQ_DATA));
  EXPECT_EQ(asked.listener, listener.number());
  EXPECT_EQ(asked.event.sidr_req.service_id, req.service_id);
  EXPECT_EQ(asked.event.sidr_req.path.pkey, 0xffff);
  EXPECT_EQ(data_of(asked), pattern(LOOM_CM_SIDR_REQ_DATA));

  loom_cm_sidr_rep answer{0xabcdef, 0x11223344, 4, LOOM_CM_MAX_INFO, {}, {}};
  fill_pattern(answer.info, 3);
  server.send_sidr_rep(answer, pattern(LOOM_CM_SIDR_REP_DATA));
  const auto report = await(client_events, LOOM_CM_SIDR_REP_RECEIVED);
  const loom_cm_sidr_rep& got = report.event.sidr_rep;
  EXPECT_EQ(std::tuple(got.qp_num, got.qkey, got.status, got.info_len),
            std::tuple(answer.qp_num, answer.qkey, answer.status, answer.info_len));
  EXPECT_THAT(got.info, ElementsAreArray(answer.info));
  EXPECT_EQ(data_of(report), pattern(LOOM_CM_SIDR_REP_DATA));
}

TEST_P(Connect, ARefusedReqLeavesTheIdReadyForAnother) {
  using Fault = void (*)(loom_cm_req&);
  const std::vector<std::pair<Fault, int>> faults = {
      {[](loom_cm_req& r) { r.qp_num = 1 << 24; }, EINVAL},
      {[](loom_cm_req& r) { r.starting_psn = 1 << 24; }, EINVAL},
      {[](loom_cm_req& r) { r.qp_type = IBV_QPT_UD; }, EINVAL},
      {[](loom_cm_req& r) { r.remote_cm_response_timeout = 32; }, EINVAL},
      {[](loom_cm_req& r) { r.local_cm_response_timeout = 32; }, EINVAL},
      {[](loom_cm_req& r) { r.max_cm_retries = 16; }, EINVAL},
      {[](loom_cm_req& r) { r.retry_count = 8; }, EINVAL},
      {[](loom_cm_req& r) { r.rnr_retry_count = 8; }, EINVAL},
      {[](loom_cm_req& r) { r.flow_control = 2; }, EINVAL},
      {[](loom_cm_req& r) { r.srq = 2; }, EINVAL},
      {[](loom_cm_req& r) { r.reserved[5] = 1; }, EINVAL},
      {[](loom_cm_req& r) { r.primary.reserved[7] = 1; }, EINVAL},
      {[](loom_cm_req& r) { r.alternate.reserved[0] = 1; }, EINVAL},
      {[](loom_cm_req& r) { r.primary.mtu = 0; }, EINVAL},
      {[](loom_cm_req& r) { r.primary.mtu = IBV_MTU_4096 + 1; }, EINVAL},
      {[](loom_cm_req& r) { r.primary.sl = 16; }, EINVAL},
      {[](loom_cm_req& r) { r.primary.flow_label = 1 << 20; }, EINVAL},
      {[](loom_cm_req& r) { r.primary.packet_life_time = 32; }, EINVAL},
      {[](loom_cm_req& r) { r.primary.dgid[0] = 0xff; }, EINVAL},
      {[](loom_cm_req& r) { r.primary.pkey = 0x8123; }, EINVAL},
      {[](loom_cm_req& r) { r.primary.sgid[3] ^= 1; }, EADDRNOTAVAIL},
      {[](loom_cm_req& r) { r.node_guid = 1; }, EADDRNOTAVAIL},
  };
  for (size_t index = 0; index < faults.size(); ++index) {
    loom_cm_req bad = req;
    faults[index].first(bad);
    EXPECT_THAT([&] { client.send_req(bad); }, FailsWith(faults[index].second)) << index;
    EXPECT_EQ(client.status().node_guid, 0U);
  }
  request();

  loom_cm_rep bad = rep;
  bad.qp_num = 1 << 24;
  EXPECT_THAT([&] { server.send_rep(bad); }, FailsWith(EINVAL));
  reply();
}

}  // namespace
}  // namespace loom::test
