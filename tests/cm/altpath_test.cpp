// SPDX-License-Identifier: GPL-2.0
// Needs: cm ib
// Alternate paths, between the second ports of two HCAs.
#include <cstring>

#include "link.hpp"

namespace loom::test {
namespace {

using testing::ElementsAreArray;

const std::string kMachineRoom = "/sys/kernel/config/loom_ib/";

class Alternate : public testing::Test, public Ends {
 protected:
  Alternate() : Ends(Link::named("ib")) {}

  // The client offers the path, and the server answers.
  static void offer(const Ends& ends, const loom_cm_path& path, uint8_t status = 0) {
    ends.client.send_lap(plain_lap(path));
    await(ends.server_events, LOOM_CM_LAP_RECEIVED);
    ends.server.send_apr({status, 0, {}, {}});
    EXPECT_EQ(await(ends.client_events, LOOM_CM_APR_RECEIVED).event.apr.status, status);
  }

  const loom_cm_path second = link.path(2);
};

class PulledCable {
 public:
  explicit PulledCable(std::string device) : device_(std::move(device)) { set("0"); }
  PulledCable(const PulledCable&) = delete;
  PulledCable& operator=(const PulledCable&) = delete;
  ~PulledCable() {
    set("1");
    EXPECT_EQ(try_run({"loom-sm", "wait"}).status, 0);
  }

 private:
  void set(const char* value) const { write_file(kMachineRoom + device_ + "/port1/cable", value); }

  std::string device_;
};

// Numbered messages, a window of them in flight, each checked as it arrives.
class Stream {
 public:
  Stream(const verbs::Endpoint& from, const verbs::Endpoint& to) : from_(from), to_(to) {
    for (uint64_t number = 0; number < kWindow; ++number) {
      to_.qp.receive(in_.sge(place(number), kSize), number);
      send(number);
    }
  }

  void advance(uint64_t count, bool refill = true) {
    for (const uint64_t end = arrived_ + count; arrived_ < end; ++arrived_) {
      ASSERT_EQ(from_.send_cq.next_ok().wr_id, arrived_);
      ASSERT_EQ(to_.recv_cq.next_ok().wr_id, arrived_);
      ASSERT_TRUE(in_.holds(arrived_, place(arrived_), kSize)) << "message " << arrived_;
      to_.qp.receive(in_.sge(place(arrived_), kSize), arrived_ + kWindow);
      if (refill) send(arrived_ + kWindow);
    }
  }

  void finish() {
    advance(kWindow, false);
    // A message that came twice would take the place of this one.
    send(arrived_);
    advance(1, false);
  }

 private:
  static constexpr uint64_t kWindow = 8;
  static constexpr size_t kSize = 32 << 10;

  static size_t place(uint64_t number) { return number % kWindow * kSize; }

  void send(uint64_t number) const {
    out_.fill(number, place(number), kSize);
    from_.qp.send(out_.sge(place(number), kSize), number);
  }

  const verbs::Endpoint& from_;
  const verbs::Endpoint& to_;
  const verbs::Buffer out_{from_.pd, kWindow* kSize};
  const verbs::Buffer in_{to_.pd, kWindow* kSize};
  uint64_t arrived_ = 0;
};

TEST_F(Alternate, TrafficSurvivesAPulledCable) {
  const verbs::Endpoint near(link.client_device);
  const verbs::Endpoint far(link.server_device);
  req.primary.packet_life_time = 14;
  connect(near, far);
  client.send_lap(plain_lap(second));
  await(server_events, LOOM_CM_LAP_RECEIVED);
  server.alt_qp_attr().apply(far.qp.get());
  server.send_apr({});
  await(client_events, LOOM_CM_APR_RECEIVED);
  client.alt_qp_attr().apply(near.qp.get());

  Stream out(near, far);
  Stream back(far, near);
  const auto run_both = [&] {
    for (int round = 0; round < 50 && !HasFailure(); ++round) {
      out.advance(1);
      back.advance(1);
    }
  };
  run_both();
  EXPECT_EQ(near.qp.query(IBV_QP_PATH_MIG_STATE).path_mig_state, IBV_MIG_ARMED);
  const PulledCable cable(link.server_device);
  run_both();
  out.finish();
  back.finish();

  for (const auto& [end, id] : {std::pair(&near, &client), std::pair(&far, &server)}) {
    EXPECT_EQ(end->context.await_event(IBV_EVENT_PATH_MIG).element.qp, end->qp.get());
    EXPECT_EQ(end->qp.query(IBV_QP_PORT).port_num, 2);
    id->migrate();
    EXPECT_EQ(id->status().port, 2U);
  }
  client.send_dreq(pattern(LOOM_CM_DREQ_DATA));
  EXPECT_EQ(data_of(await(server_events, LOOM_CM_DREQ_RECEIVED)), pattern(LOOM_CM_DREQ_DATA));
  server.send_drep(pattern(LOOM_CM_DREP_DATA));
  EXPECT_EQ(data_of(await(client_events, LOOM_CM_DREP_RECEIVED)), pattern(LOOM_CM_DREP_DATA));
  await(client_events, LOOM_CM_TIMEWAIT_EXIT);
  await(server_events, LOOM_CM_TIMEWAIT_EXIT);
}

TEST_F(Alternate, EveryMessageTakesTheNewPath) {
  std::array<Ends, 3> all{Ends(link), Ends(link), Ends(link)};
  for (Ends& ends : all) {
    ends.connect();
    offer(ends, second);
  }
  const PulledCable cable(link.server_device);
  for (const Ends& ends : all) {
    ends.client.migrate();
    ends.server.migrate();
  }

  offer(all[0], req.primary, kAprRejected);
  all[1].server.reset();
  await(all[1].client_events, LOOM_CM_DREQ_RECEIVED);
  all[2].server.send_dreq();
  await(all[2].client_events, LOOM_CM_DREQ_RECEIVED);
  all[2].client.reset();
  await(all[2].server_events, LOOM_CM_DREP_RECEIVED);
}

TEST_F(Alternate, ALapAndItsAprCarryEveryField) {
  loom_cm_path path = reversed(second);
  path.flow_label = 0xfedcb;
  path.traffic_class = 0x24;
  path.hop_limit = 1;
  path.rate = IBV_RATE_10_GBPS;
  path.sl = 3;
  connect();
  server.send_lap({path, 23, {}}, pattern(LOOM_CM_LAP_DATA));

  const auto lap = await(client_events, LOOM_CM_LAP_RECEIVED);
  const loom_cm_path& got = lap.event.lap.path;
  EXPECT_EQ(data_of(lap), pattern(LOOM_CM_LAP_DATA));
  EXPECT_EQ(lap.event.lap.cm_response_timeout, 23);
  EXPECT_THAT(got.sgid, ElementsAreArray(second.sgid));
  EXPECT_THAT(got.dgid, ElementsAreArray(second.dgid));
  EXPECT_EQ(std::tuple(got.slid, got.dlid, got.flow_label),
            std::tuple(second.slid, second.dlid, path.flow_label));
  EXPECT_EQ(std::tuple(got.traffic_class, got.hop_limit, got.rate, got.sl),
            std::tuple(0x24, 1, path.rate, 3));

  loom_cm_apr answer{0, 5, {}, {1, 2, 3, 4, 5}};
  client.send_apr(answer, pattern(LOOM_CM_APR_DATA));
  const auto apr = await(server_events, LOOM_CM_APR_RECEIVED);
  EXPECT_EQ(data_of(apr), pattern(LOOM_CM_APR_DATA));
  EXPECT_EQ(std::memcmp(&apr.event.apr, &answer, sizeof answer), 0);

  const auto [loaded, mask] = server.alt_qp_attr();
  EXPECT_EQ(mask, IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE);
  EXPECT_EQ(std::tuple(loaded.alt_port_num, loaded.alt_ah_attr.dlid, loaded.alt_ah_attr.is_global,
                       loaded.alt_ah_attr.sl, loaded.path_mig_state),
            std::tuple(2, path.dlid, 1, 3, IBV_MIG_REARM));
}

TEST_F(Alternate, AReqBringsOneIfTheRepAcceptsIt) {
  const verbs::Endpoint near(link.client_device);
  const verbs::Endpoint far(link.server_device);
  req.alternate = second;
  connect(near, far);
  expect_delivery(near, far);
  EXPECT_EQ(near.qp.query(IBV_QP_PATH_MIG_STATE).path_mig_state, IBV_MIG_ARMED);
  server.migrate();
  EXPECT_EQ(server.qp_attr(IBV_QPS_RTR).attributes.ah_attr.dlid, second.slid);

  Ends declined(link);
  declined.req.alternate = second;
  declined.rep.failover = LOOM_CM_FAILOVER_REJECTED;
  EXPECT_EQ(declined.request().event.req.alternate.slid, second.dlid);
  declined.reply();
  declined.confirm();
  for (const cm::Id* id : {&declined.client, &declined.server}) {
    EXPECT_FALSE(id->qp_attr(IBV_QPS_RTR).mask & IBV_QP_ALT_PATH);
    EXPECT_THAT([&] { id->migrate(); }, FailsWith(EINVAL));
  }
}

TEST_F(Alternate, ARejectedLapLeavesTheOldOne) {
  connect();
  offer(*this, second);
  offer(*this, req.primary, kAprRejected);
  EXPECT_EQ(client.alt_qp_attr().attributes.alt_port_num, 2);
  EXPECT_EQ(server.alt_qp_attr().attributes.alt_port_num, 2);
  EXPECT_TRUE(server.qp_attr(IBV_QPS_RTS).mask & IBV_QP_SQ_PSN);
}

TEST_F(Alternate, ItMustJoinTheSameTwoDevices) {
  loom_cm_path astray = second;
  std::ranges::copy(second.sgid, std::begin(astray.dgid));
  Ends other(link);
  other.req.alternate = astray;
  other.client.send_req(other.req);
  EXPECT_EQ(await(other.client_events, LOOM_CM_REJ_RECEIVED).event.rej.reason, kInvalidAltGid);

  connect();
  EXPECT_THAT([&] { client.send_lap(plain_lap(reversed(second))); }, FailsWith(EADDRNOTAVAIL));
  client.send_lap(plain_lap(astray));
  EXPECT_EQ(await(client_events, LOOM_CM_APR_RECEIVED).event.apr.status, kAprInvalidGid);
  expect_no_event(server_events, reversed(req.primary));
}

TEST_F(Alternate, BadMessagesAreRefused) {
  connect();
  using Fault = void (*)(loom_cm_lap&);
  for (const Fault fault :
       std::initializer_list<Fault>{[](loom_cm_lap& lap) { lap.path.mtu = IBV_MTU_512; },
                                    [](loom_cm_lap& lap) { lap.path.pkey = 0x7fff; },
                                    [](loom_cm_lap& lap) { lap.path.dlid = 0; },
                                    [](loom_cm_lap& lap) { lap.path.dlid = 0xc000; },
                                    [](loom_cm_lap& lap) { lap.cm_response_timeout = 32; },
                                    [](loom_cm_lap& lap) { lap.reserved[6] = 1; }}) {
    loom_cm_lap lap = plain_lap(second);
    fault(lap);
    EXPECT_THAT([&] { client.send_lap(lap); }, FailsWith(EINVAL));
  }
  client.send_lap(plain_lap(second));
  await(server_events, LOOM_CM_LAP_RECEIVED);
  EXPECT_THAT([&] { server.send_apr({0, LOOM_CM_MAX_INFO + 1, {}, {}}); }, FailsWith(EINVAL));
  EXPECT_THAT([&] { server.send_apr({0, 0, {1}, {}}); }, FailsWith(EINVAL));
}

TEST_F(Alternate, ALateAprDoesNotAnswerTheNextLap) {
  req.primary.packet_life_time = kMillisecond;
  connect();
  client.send_lap({second, kMillisecond, {}});
  await(server_events, LOOM_CM_LAP_RECEIVED);
  EXPECT_EQ(await(client_events, LOOM_CM_LAP_ERROR).event.error, uint32_t{ETIMEDOUT});

  client.send_lap({req.primary, kFourSeconds - 1, {}});
  server.send_apr({});
  EXPECT_EQ(await(server_events, LOOM_CM_LAP_RECEIVED).event.lap.path.slid, req.primary.dlid);
  server.send_apr({kAprRejected, 0, {}, {}});
  EXPECT_EQ(await(client_events, LOOM_CM_APR_RECEIVED).event.apr.status, kAprRejected);
  EXPECT_THAT([&] { client.migrate(); }, FailsWith(EINVAL));
}

TEST_F(Alternate, UnreadEventsStopFurtherLaps) {
  connect();
  for (uint32_t count = client_events.version().max_unread; count > 0; --count) {
    client.send_lap(plain_lap(second));
    await(server_events, LOOM_CM_LAP_RECEIVED);
    server.send_apr({});
    ASSERT_TRUE(eventually([&] { return state_of(client) == LOOM_CM_ESTABLISHED; }));
  }
  // The state changes a moment before the event is queued. Until then this LAP is EINVAL.
  ASSERT_TRUE(eventually([&] { return errno_of([&] { client.send_lap({}); }).value == ENOBUFS; }));
  EXPECT_THAT([&] { client.send_lap(plain_lap(second)); }, FailsWith(ENOBUFS));
  expect_no_event(server_events, reversed(req.primary));
  await(client_events, LOOM_CM_APR_RECEIVED);
  EXPECT_THAT([&] { client.send_lap(plain_lap(second)); }, Succeeds());
}

}  // namespace
}  // namespace loom::test
