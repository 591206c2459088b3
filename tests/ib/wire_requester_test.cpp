// SPDX-License-Identifier: GPL-2.0
// Needs: ib
// The packets that each request becomes, and what their sender makes of a scripted responder.
#include "wire.hpp"

namespace loom::test {
namespace {

constexpr size_t kMtu = Scripted::kMtu;
constexpr Remote kFar{0x1122334455667788, 0x99aabbcc};
constexpr uint32_t kExtra = 0x01020304;

struct Requester : Scripted {
  using Scripted::Scripted;

  void post(ibv_wr_opcode opcode, size_t length, unsigned flags = 0) {
    own.post(Send{.id = posted++,
                  .opcode = opcode,
                  .local = {memory.sge(0, length)},
                  .remote = kFar,
                  .flags = flags | IBV_SEND_SIGNALED,
                  .immediate = kExtra,
                  .compare_add = 5,
                  .swap = 6});
  }
  void expect(const std::vector<Packet>& packets) {
    for (const Packet& packet : packets) EXPECT_EQ(next(), packet);
  }
  void expect_psns(const std::vector<uint32_t>& psns) {
    for (const uint32_t psn : psns) EXPECT_EQ(next().psn, psn);
  }
  // The answer to an empty READ of the peer's is the marker.
  void expect_silence() {
    send({{kReadRequest, markers, reth({}, 0)}});
    const Packet marker = next();
    EXPECT_EQ(std::pair(marker.opcode, marker.psn), std::pair(int{kReadOnly}, markers++));
  }

  uint64_t posted = 0;
  uint32_t markers = 0;
};

QpSettings with(const std::function<void(QpSettings&)>& change) {
  QpSettings settings = Scripted::kSettings;
  change(settings);
  return settings;
}

TEST(OnTheWire, SendsAreCutAtTheMtuWithTheirExtrasInTheLastPacket) {
  Requester r;
  r.post(IBV_WR_SEND, 0);
  r.post(IBV_WR_SEND, kMtu + 1);
  r.post(IBV_WR_SEND_WITH_IMM, kMtu);
  r.post(IBV_WR_SEND_WITH_IMM, 2 * kMtu + 3, IBV_SEND_SOLICITED);
  r.post(IBV_WR_SEND_WITH_INV, 2);
  r.post(IBV_WR_SEND_WITH_INV, 2 * kMtu);
  r.expect({{kSendOnly, 0},
            {kSendFirst, 1, r.data(0, kMtu)},
            {kSendLast, 2, r.data(kMtu, 1)},
            {kSendOnlyImmediate, 3, join({big_endian(kExtra), r.data(0, kMtu)})},
            {kSendFirst, 4, r.data(0, kMtu)},
            {kSendMiddle, 5, r.data(kMtu, kMtu)},
            {kSendLastImmediate, 6, join({big_endian(kExtra), r.data(2 * kMtu, 3)}), true},
            {kSendOnlyInvalidate, 7, join({big_endian(kExtra), r.data(0, 2)})},
            {kSendFirst, 8, r.data(0, kMtu)},
            {kSendLastInvalidate, 9, join({big_endian(kExtra), r.data(kMtu, kMtu)})}});
  EXPECT_TRUE(r.last_asked_for_ack);
}

TEST(OnTheWire, WritesNameTheirTargetInTheFirstPacketOnRcAndUc) {
  for (const int service : {0, int{kUc}}) {
    Requester r(Scripted::kSettings, service == 0 ? IBV_QPT_RC : IBV_QPT_UC);
    r.post(IBV_WR_RDMA_WRITE, 1, IBV_SEND_SOLICITED);
    r.post(IBV_WR_RDMA_WRITE, 3 * kMtu);
    r.post(IBV_WR_RDMA_WRITE_WITH_IMM, 0, IBV_SEND_SOLICITED);
    r.post(IBV_WR_RDMA_WRITE_WITH_IMM, kMtu + 4);
    r.expect({{service | kWriteOnly, 0, join({reth(kFar, 1), r.data(0, 1)})},
              {service | kWriteFirst, 1, join({reth(kFar, 3 * kMtu), r.data(0, kMtu)})},
              {service | kWriteMiddle, 2, r.data(kMtu, kMtu)},
              {service | kWriteLast, 3, r.data(2 * kMtu, kMtu)},
              {service | kWriteOnlyImmediate, 4, join({reth(kFar, 0), big_endian(kExtra)}), true},
              {service | kWriteFirst, 5, join({reth(kFar, kMtu + 4), r.data(0, kMtu)})},
              {service | kWriteLastImmediate, 6, join({big_endian(kExtra), r.data(kMtu, 4)})}});
    EXPECT_EQ(r.last_asked_for_ack, service == 0);
  }
}

TEST(OnTheWire, AReadTakesAPsnForEachPacketOfItsAnswerAndAnAtomicOne) {
  Requester r(with([](QpSettings& s) { s.psn = 0xfffffe; }));
  const Bytes answer = r.data(kPage / 2, 2 * kMtu + 1);
  r.post(IBV_WR_RDMA_READ, answer.size());
  r.post(IBV_WR_ATOMIC_CMP_AND_SWP, 8);
  r.post(IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
  r.expect({{kReadRequest, 0xfffffe, reth(kFar, answer.size())},
            {kCompareSwap, 1, atomic_eth(kFar, 6, 5)},
            {kFetchAdd, 2, atomic_eth(kFar, 5)}});

  r.send({{kReadFirst, 0xfffffe, join({aeth(kAck), r.data(kPage / 2, kMtu)})},
          {kReadMiddle, 0xffffff, r.data(kPage / 2 + kMtu, kMtu)},
          {kReadLast, 0, join({aeth(kAck), {answer.back()}})}});
  EXPECT_EQ(r.send_cq.next_ok().byte_len, answer.size());
  EXPECT_EQ(r.data(0, answer.size()), answer);
  r.send({{kAtomicAcknowledge, 1, join({aeth(kAck), big_endian(0x0102030405060708, 8)})}});
  EXPECT_EQ(r.send_cq.next_ok().opcode, IBV_WC_COMP_SWAP);
  EXPECT_EQ(*reinterpret_cast<uint64_t*>(r.memory.data()), 0x0102030405060708U);
}

TEST(OnTheWire, FlushAndAtomicWriteAreAnsweredAsEmptyReads) {
  SKIP_WITHOUT_PLACEMENT_OPERATIONS();
  Requester r(Scripted::kSettings, IBV_QPT_RC, IBV_QP_EX_WITH_FLUSH | IBV_QP_EX_WITH_ATOMIC_WRITE);
  r.own.post_built([&](ibv_qp_ex* qp) {
    ibv_wr_flush(qp, kFar.key, kFar.address, 1000, IBV_FLUSH_GLOBAL, IBV_FLUSH_MR);
    ibv_wr_atomic_write(qp, kFar.key, kFar.address, r.memory.data());
  });
  r.expect({{kFlush, 0, join({big_endian(0x11), reth(kFar, 1000)})},
            {kAtomicWrite, 1, join({reth(kFar, 8), r.data(0, 8)})}});
  r.send({{kReadOnly, 0, aeth(kAck)}, {kReadOnly, 1, aeth(kAck)}});
  EXPECT_EQ(r.send_cq.next_ok().opcode, IBV_WC_FLUSH);
  EXPECT_EQ(r.send_cq.next_ok().opcode, IBV_WC_ATOMIC_WRITE);
}

TEST(OnTheWire, ADatagramHasItsKeyItsSenderAndAGrhIfItsHandleDoes) {
  Requester r(Scripted::kSettings, IBV_QPT_UD);
  ibv_ah_attr global = Scripted::route();
  global.is_global = 1;
  global.grh = {.dgid = {.raw = {0xfe, 0x80, 7}},
                .flow_label = 0x12345,
                .sgid_index = 0,
                .hop_limit = 9,
                .traffic_class = 0xab};
  const Ah near(r.pd, Scripted::route());
  const Ah far(r.pd, global);
  Send request{.local = {r.memory.sge(0, 5)},
               .immediate = kExtra,
               .ah = near.get(),
               .remote_qpn = Scripted::kPeerQpn,
               .qkey = 0x1234};
  const Bytes deth = join({big_endian(0x1234), big_endian(r.own.number())});
  r.own.post(request);
  r.expect({{kUd | int{kSendOnly}, 0, join({deth, r.data(0, 5)})}});
  EXPECT_TRUE(r.last_grh.empty());

  request.opcode = IBV_WR_SEND_WITH_IMM;
  request.ah = far.get();
  r.own.post(request);
  r.expect({{kUd | int{kSendOnlyImmediate}, 1, join({deth, big_endian(kExtra), r.data(0, 5)})}});
  const auto bytes_of = [](const ibv_gid& gid) { return Bytes(gid.raw, std::end(gid.raw)); };
  EXPECT_EQ(r.last_grh, join({big_endian(0x6ab12345),
                              big_endian(12 + 8 + 4 + 8 + 4, 2),
                              {0x1b, 9},
                              bytes_of(r.context.gid(0, kSpare)),
                              bytes_of(global.grh.dgid)}));
}

TEST(Acknowledgement, CompletesWhatItCoversAndNoMore) {
  Requester r;
  for (int i = 0; i < 3; ++i) r.post(IBV_WR_SEND, 2 * kMtu);
  r.expect_psns({0, 1, 2, 3, 4, 5});
  r.send({reply(6), reply(0xffffff), reply(0)});  // never sent, long past, half a message
  EXPECT_FALSE(r.send_cq.poll());
  r.send({reply(4)});
  EXPECT_EQ(r.send_cq.take(2).back().wr_id, 1u);
  EXPECT_FALSE(r.send_cq.poll());
  r.send({reply(5)});
  EXPECT_EQ(r.send_cq.next_ok().wr_id, 2u);
}

TEST(Retransmission, ANakSendsAllFromItsPsnOnceWithWhatTheBufferHoldsNow) {
  Requester r;
  r.post(IBV_WR_RDMA_WRITE, 3 * kMtu);
  r.post(IBV_WR_SEND, 0);
  r.expect_psns({0, 1, 2, 3});
  r.memory.fill(2);
  r.send({reply(1, kSequenceError)});
  r.expect({{kWriteMiddle, 1, r.data(kMtu, kMtu)},
            {kWriteLast, 2, r.data(2 * kMtu, kMtu)},
            {kSendOnly, 3}});
  r.send({reply(1, kSequenceError)});
  r.expect_silence();
  r.send({reply(3)});
  EXPECT_EQ(r.send_cq.take(2).back().status, IBV_WC_SUCCESS);
}

TEST(Retransmission, SilenceIsRetriedExactlyAsOftenAsAllowed) {
  for (const uint8_t retries : {uint8_t{0}, uint8_t{7}}) {
    Requester r(with([&](QpSettings& s) { s.timeout = 8, s.retry_count = retries; }));
    r.post(IBV_WR_SEND, 0);
    EXPECT_EQ(r.send_cq.next().status, IBV_WC_RETRY_EXC_ERR);
    r.expect_psns(std::vector<uint32_t>(retries + 1, 0));
    r.own.move_to(IBV_QPS_RESET);
    r.own.bring_up(Scripted::route(), Scripted::kPeerQpn, Scripted::kSettings);
    r.expect_silence();
  }
}

TEST(Retransmission, AGapInAnAnswerAsksForTheRest) {
  Requester r;
  r.post(IBV_WR_RDMA_READ, 4 * kMtu);
  r.expect_psns({0});
  const Bytes part(kMtu, 7);
  r.send({{kReadFirst, 0, join({aeth(kAck), part})},
          {kReadMiddle, 2, part},
          {kReadLast, 3, join({aeth(kAck), part})}});
  r.expect({{kReadRequest, 1, reth({kFar.address + kMtu, kFar.key}, 3 * kMtu)}});
  r.expect_silence();
  r.send({{kReadFirst, 1, join({aeth(kAck), part})},
          {kReadMiddle, 2, part},
          {kReadLast, 3, join({aeth(kAck), part})}});
  r.send_cq.next_ok();
  EXPECT_EQ(r.data(0, 4 * kMtu), Bytes(4 * kMtu, 7));
}

TEST(Retransmission, AnAckThatPassesAnAtomicAsksForItAgain) {
  Requester r;
  r.post(IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
  r.post(IBV_WR_SEND, 0);
  r.expect_psns({0, 1});
  r.send({reply(1)});
  r.expect({{kFetchAdd, 0, atomic_eth(kFar, 5)}, {kSendOnly, 1}});
  EXPECT_FALSE(r.send_cq.poll());
}

TEST(Retransmission, WaitsAsLongAsEachRnrCodeSays) {
  using std::chrono::microseconds;
  Requester r(with([](QpSettings& s) { s.rnr_retry = 4; }));
  r.post(IBV_WR_SEND, 0);
  r.expect_psns({0});
  for (const auto& [code, wait] : {std::pair{1, 10}, {13, 960}, {24, 40'960}, {27, 122'880}}) {
    const auto start = std::chrono::steady_clock::now();
    const Packet nak = reply(0, kNotReady | code);
    r.send({nak, nak});
    r.expect_psns({0});
    EXPECT_GE(std::chrono::steady_clock::now() - start, microseconds(wait));
  }
  r.send({reply(0, kNotReady | 1)});
  EXPECT_EQ(r.send_cq.next().status, IBV_WC_RNR_RETRY_EXC_ERR);
}

TEST(BadNews, EndsItsRequestAfterThoseBeforeItAndFlushesTheRest) {
  const std::tuple<ibv_wr_opcode, Packet, ibv_wc_status> cases[] = {
      {IBV_WR_SEND, reply(1, kInvalidRequest), IBV_WC_REM_INV_REQ_ERR},
      {IBV_WR_SEND, reply(1, kAccessError), IBV_WC_REM_ACCESS_ERR},
      {IBV_WR_RDMA_READ, reply(1, kOperationError), IBV_WC_REM_OP_ERR},
      {IBV_WR_SEND, {kReadOnly, 1, join({aeth(kAck), Bytes(8)})}, IBV_WC_BAD_RESP_ERR},
      {IBV_WR_RDMA_READ, {kAtomicAcknowledge, 1, Bytes(12)}, IBV_WC_BAD_RESP_ERR},
      {IBV_WR_RDMA_READ, {kReadLast, 1, Bytes(12)}, IBV_WC_BAD_RESP_ERR},
      {IBV_WR_RDMA_READ, {kReadOnly, 1, Bytes(4 + 7)}, IBV_WC_LOC_LEN_ERR},
      {IBV_WR_RDMA_READ, {kReadOnly, 1, Bytes(4 + 9)}, IBV_WC_LOC_LEN_ERR}};
  for (const auto& [opcode, news, status] : cases) {
    SCOPED_TRACE(news);
    Requester r;
    for (const auto each : {IBV_WR_SEND, opcode, IBV_WR_SEND}) r.post(each, 8);
    r.expect_psns({0, 1, 2});
    r.send({news});
    for (const auto expected : {IBV_WC_SUCCESS, status, IBV_WC_WR_FLUSH_ERR}) {
      EXPECT_EQ(r.send_cq.next().status, expected);
    }
    EXPECT_TRUE(r.memory.holds(1));
  }
}

TEST(HeldBack, ByTheReadDepthAndByAFence) {
  Requester r(with([](QpSettings& s) { s.initiator_depth = 2; }));
  for (int i = 0; i < 3; ++i) r.post(IBV_WR_RDMA_READ, 0);
  r.post(IBV_WR_SEND, 0, IBV_SEND_FENCE);
  r.expect_psns({0, 1});
  r.expect_silence();
  r.send({{kReadOnly, 0, aeth(kAck)}});
  r.expect_psns({2});
  r.send({{kReadOnly, 1, aeth(kAck)}});
  r.expect_silence();
  r.send({{kReadOnly, 2, aeth(kAck)}});
  r.expect({{kSendOnly, 3}});
}

TEST(HeldBack, ByAWindowOfPacketsThatAreNotAcknowledged) {
  constexpr uint32_t kWindow = 4096;
  Requester r(Scripted::kSettings, IBV_QPT_RC, IBV_QP_EX_WITH_SEND, 2 * kWindow * kMtu);
  // A READ that is not answered takes its share of the window in one packet.
  r.post(IBV_WR_RDMA_READ, (kWindow - 2) * kMtu);
  r.post(IBV_WR_SEND, 4 * kMtu);
  r.expect_psns({0, kWindow - 2, kWindow - 1});
  EXPECT_TRUE(r.last_asked_for_ack);
  r.expect_silence();
  r.send({{kReadFirst, 0, Bytes(4 + kMtu)}});
  r.expect({{kSendMiddle, kWindow, r.data(2 * kMtu, kMtu)}});
  r.expect_silence();
}

TEST(MigrationBit, IsClearFromRearmUntilTheQpMoves) {
  Requester r;
  ibv_qp_attr change{};
  change.alt_ah_attr = Scripted::route();
  change.alt_port_num = kSpare;
  change.path_mig_state = IBV_MIG_REARM;
  r.own.modify(change, IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE);
  const auto exchange = [&](uint32_t psn, bool sent, bool answered) {
    r.post(IBV_WR_SEND, 0);
    EXPECT_EQ(r.next().migrated, sent) << psn;
    r.send({{.opcode = kAcknowledge, .psn = psn, .body = aeth(kAck), .migrated = answered}});
    r.send_cq.next_ok();
    return r.own.query(IBV_QP_PATH_MIG_STATE).path_mig_state;
  };
  EXPECT_EQ(exchange(0, false, true), IBV_MIG_REARM);
  EXPECT_EQ(exchange(1, false, false), IBV_MIG_ARMED);
  EXPECT_EQ(exchange(2, false, true), IBV_MIG_MIGRATED);
  r.context.await_event(IBV_EVENT_PATH_MIG);
  EXPECT_EQ(exchange(3, true, true), IBV_MIG_MIGRATED);
}

}  // namespace
}  // namespace loom::test
