// SPDX-License-Identifier: GPL-2.0
// Needs: ib
// How a QP answers a scripted requester, and the file through which the script talks.
#include <fcntl.h>

#include "wire.hpp"

namespace loom::test {
namespace {

constexpr size_t kMtu = Scripted::kMtu;

struct Responder : testing::Test, Scripted {
  void expect_answer(const std::vector<Packet>& requests, const std::vector<Packet>& answers) {
    send(requests);
    for (const Packet& answer : answers) EXPECT_EQ(next(), answer);
  }
  [[nodiscard]] uint64_t& word() const { return *reinterpret_cast<uint64_t*>(memory.data()); }

  const Bytes full = Bytes(kMtu, 7);
};

TEST_F(Responder, AcknowledgesABurstOnceAndCountsItsMessages) {
  own.receive(memory.sge());
  own.post(Receive{});
  expect_answer({{kSendFirst, 0, full},
                 {kSendLastImmediate, 1, join({big_endian(9), {8}})},
                 {kWriteFirst, 2, join({reth(memory.remote(1024), kMtu + 2), full})},
                 {kWriteLastImmediate, 3, join({big_endian(10), {8, 8}})}},
                {reply(3, kAck, 2)});
  for (const auto& [length, immediate] : {std::pair{kMtu + 1, 9U}, {kMtu + 2, 10U}}) {
    const ibv_wc received = recv_cq.next_ok();
    EXPECT_EQ(std::pair(size_t{received.byte_len}, be32toh(received.imm_data)),
              std::pair(length, immediate));
  }
  EXPECT_EQ(data(0, kMtu + 1), join({full, {8}}));
  EXPECT_EQ(data(1024, kMtu + 2), join({full, {8, 8}}));
}

TEST_F(Responder, AcknowledgesADuplicateWithoutCarryingItOut) {
  own.receive(memory.sge());
  own.receive(memory.sge());
  const Packet write{kWriteOnly, 1, join({reth(memory.remote(), kMtu), full})};
  expect_answer({{kSendOnly, 0}, write}, {reply(1, kAck, 2)});
  memory.fill(2);
  expect_answer({{kSendOnly, 0}}, {reply(1, kAck, 2)});
  expect_answer({write}, {reply(1, kAck, 2)});
  EXPECT_TRUE(recv_cq.poll() && !recv_cq.poll());
  EXPECT_TRUE(memory.holds(2));
}

TEST_F(Responder, ReportsAGapOnceAndTellsEarlyFromLateAtHalfTheRange) {
  const auto empty = [](uint32_t psn) { return Packet{kWriteOnly, psn, reth({}, 0)}; };
  expect_answer({empty(0x800000)}, {reply(0xffffff)});
  expect_answer({empty(0x7fffff)}, {reply(0, kSequenceError)});
  send({empty(1)});
  expect_answer({empty(0)}, {reply(0, kAck, 1)});
  expect_answer({empty(2)}, {reply(1, kSequenceError, 1)});
}

TEST_F(Responder, AsksForAPauseAndIgnoresWhatFollows) {
  const uint8_t pause = kNotReady | kSettings.min_rnr_timer;
  expect_answer({{kSendOnly, 0}, {kSendOnly, 1}}, {reply(0, pause)});
  own.post(Receive{});
  send({{kSendOnly, 1}});
  expect_answer({{kSendOnly, 0}, {kSendOnly, 1}}, {reply(1, pause, 1)});
}

TEST_F(Responder, AnswersAReadInPacketsAndAgainFromAnyOfThem) {
  expect_answer(
      {{kReadRequest, 0, reth(memory.remote(), 2 * kMtu + 1)}, {kWriteOnly, 3, reth({}, 0)}},
      {{kReadFirst, 0, join({aeth(kAck, 1), data(0, kMtu)})},
       {kReadMiddle, 1, data(kMtu, kMtu)},
       {kReadLast, 2, join({aeth(kAck, 1), data(2 * kMtu, 1)})},
       reply(3, kAck, 2)});
  memory.fill(2);
  // Neither one that asks for more than before, nor one with a bad key, is answered or fatal.
  send({{kReadRequest, 2, reth(memory.remote(), kMtu + 1)}});
  send({{kReadRequest, 2, reth({}, 1)}});
  expect_answer({{kReadRequest, 1, reth(memory.remote(kMtu), kMtu + 1)}},
                {{kReadFirst, 1, join({aeth(kAck, 1), data(kMtu, kMtu)})},
                 {kReadLast, 2, join({aeth(kAck, 1), data(2 * kMtu, 1)})}});
}

TEST_F(Responder, RepeatsTheResultOfEachOfItsLastSixteenAtomics) {
  const auto add = [&](uint32_t psn) {
    return Packet{kFetchAdd, psn, atomic_eth(memory.remote(), 1)};
  };
  const auto result = [](uint32_t psn) {
    return Packet{kAtomicAcknowledge, psn, join({aeth(kAck, psn + 1), big_endian(psn, 8)})};
  };
  word() = 0;
  for (uint32_t psn = 0; psn < 17; ++psn) expect_answer({add(psn)}, {result(psn)});
  expect_answer({add(0), add(16), add(1)}, {result(1), result(16)});
  EXPECT_EQ(word(), 17u);
  expect_answer({{kCompareSwap, 17, atomic_eth(memory.remote(), 99, 17)}}, {result(17)});
  EXPECT_EQ(word(), 99u);
}

TEST_F(Responder, IgnoresWhatIsNotFromItsPeer) {
  const Bytes sound = encode({kWriteOnly, 0, join({reth(memory.remote(), 4), Bytes(4)})});
  // The two LIDs, the service, the P_Key and the QP number.
  for (const size_t offset : {3, 7, 8, 11, 13}) {
    Bytes stray = sound;
    stray[offset] ^= 0x20;
    tap.write(stray);
  }
  expect_answer({{kReadRequest, 0, reth({}, 0)}}, {{kReadOnly, 0, aeth(kAck, 1)}});
  EXPECT_TRUE(memory.holds(1));
}

TEST(InvalidPackets, EndTheConnectionWithANakForTheirPsn) {
  const Bytes full(kMtu);
  const auto write_of = [](const Scripted& s, uint32_t length, size_t payload) {
    return join({reth(s.memory.remote(), length), Bytes(payload)});
  };
  using Script = std::function<std::vector<Packet>(const Scripted&)>;
  using List = std::vector<Packet>;
  const Script scripts[] = {
      [&](auto&) { return List{{kReserved, 0}}; },
      [&](auto&) { return List{{kSendMiddle, 0, full}}; },
      [&](auto&) { return List{{kSendFirst, 0, Bytes(kMtu - 4)}}; },
      [&](auto&) { return List{{kSendOnly, 0, Bytes(kMtu + 1)}}; },
      [&](auto&) { return List{{kSendFirst, 0, full}, {kSendLast, 1}}; },
      [&](auto&) { return List{{kSendFirst, 0, full}, {kSendOnly, 1}}; },
      [&](auto&) { return List{{kSendFirst, 0, full}, {kWriteLast, 1, full}}; },
      [&](auto& s) { return List{{kWriteOnly, 0, write_of(s, 8, 7)}}; },
      [&](auto& s) { return List{{kWriteOnly, 0, write_of(s, 8, 9)}}; },
      [&](auto& s) { return List{{kWriteFirst, 0, write_of(s, kMtu, kMtu)}}; },
      [&](auto& s) { return List{{kReadRequest, 0, write_of(s, 8, 8)}}; },
      [&](auto& s) { return List{{kReadRequest, 0, write_of(s, (1U << 30) + 1, 0)}}; },
      [&](auto& s) { return List{{kAtomicWrite, 0, write_of(s, 4, 8)}}; }};
  for (const Script& script : scripts) {
    Scripted s;
    const List packets = script(s);
    SCOPED_TRACE(packets.back());
    s.own.receive(s.memory.sge());
    s.send(packets);
    EXPECT_EQ(s.next(), reply(packets.back().psn, kInvalidRequest));
    s.context.await_event(IBV_EVENT_QP_REQ_ERR);
    EXPECT_EQ(s.recv_cq.next().status, IBV_WC_WR_FLUSH_ERR);
  }
}

TEST(UcResponder, DropsAMessageWithAGapAndGivesItsReceiveToTheNext) {
  const Scripted s(Scripted::kSettings, IBV_QPT_UC);
  const Bytes full(kMtu, 7);
  s.own.receive(s.memory.sge(), 1);
  s.own.receive(s.memory.sge(), 2);
  s.send({{kUc | int{kSendFirst}, 0, full},
          {kUc | int{kSendMiddle}, 2, full},
          {kUc | int{kSendLast}, 3, full},
          {kUc | int{kSendOnly}, 77, {1, 2, 3}}});
  const ibv_wc received = s.recv_cq.next_ok();
  EXPECT_EQ(std::tuple(received.wr_id, received.byte_len), std::tuple(1, 3));
  EXPECT_EQ(s.data(0, 3), (Bytes{1, 2, 3}));
}

using TapFile = Responder;

TEST_F(TapFile, IsForRootAndOneReader) {
  EXPECT_THAT([] { return Tap(first_hca()); }, FailsWith(EBUSY));
  as_user([] { EXPECT_THAT([] { return Tap(second_hca()); }, FailsWith(EACCES)); });
}

TEST_F(TapFile, TakesWholePacketsAndRefusesTheRest) {
  const Bytes packet = encode({kWriteOnly, 0, reth({}, 0)});
  const Bytes too_much((64 << 10) + 1);
  EXPECT_THAT(write(tap.fd(), packet.data(), packet.size() - 1), FailsWith(EINVAL));
  EXPECT_THAT(write(tap.fd(), too_much.data(), too_much.size()), FailsWith(EMSGSIZE));
  const Bytes and_a_half = join({packet, {0, 2, 0}});
  EXPECT_EQ(write(tap.fd(), and_a_half.data(), and_a_half.size()), std::ssize(packet));

  // A read that fails loses nothing.
  uint8_t byte = 0;
  EXPECT_THAT(read(tap.fd(), &byte, 1), FailsWith(EMSGSIZE));
  EXPECT_EQ(next(), reply(0, kAck, 1));
}

TEST(TapQueue, DropsAndCountsWhatIsPastItsLimit) {
  constexpr uint64_t kLimit = 4096;
  const Scripted s(Scripted::kSettings, IBV_QPT_UC, IBV_QP_EX_WITH_SEND, (kLimit + 9) * kMtu);
  const std::string discards = sysfs(first_hca(), "ports/2/counters/port_xmit_discards");
  const uint64_t before = std::stoull(read_file(discards));
  s.own.send(s.memory.sge());
  s.send_cq.next_ok();
  EXPECT_GE(std::stoull(read_file(discards)) - before, 9u);

  ASSERT_EQ(fcntl(s.tap.fd(), F_SETFL, O_NONBLOCK), 0);
  Bytes room(kPage);
  uint64_t count = 0;
  while (read(s.tap.fd(), room.data(), room.size()) > 0) ++count;
  EXPECT_EQ(errno, EAGAIN);
  // QP1 may add one while they are read.
  EXPECT_THAT(count, testing::AllOf(testing::Ge(kLimit), testing::Lt(kLimit + 9)));
}

}  // namespace
}  // namespace loom::test
