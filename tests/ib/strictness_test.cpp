// SPDX-License-Identifier: GPL-2.0
// Needs: ib
// Bugs of programs that hardware shows. Each must show here, and its mended twin must pass.
#include <cstring>
#include <list>
#include <numeric>
#include <thread>

#include "meddling.hpp"

namespace loom::test {
namespace {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)
using Clock = std::chrono::steady_clock;

TEST(Slots, UnsignalledRequestsFillTheQueueHoweverSlowlyTheyCome) {
  const Link link(both({.qp = {.send_depth = 16}}));
  Send request = link.request(IBV_WR_RDMA_WRITE, 64);
  request.flags = 0;
  int accepted = 0;
  for (; accepted < 160; ++accepted) {
    link.here.fill(accepted, 0, 64);
    if (link.client.qp.try_post(request) != 0) break;
    ASSERT_TRUE(eventually([&] { return link.there.holds(accepted, 0, 64); }));
  }
  EXPECT_EQ(accepted, 16);
  EXPECT_EQ(link.client.qp.try_post(request), ENOMEM);
}

TEST(Slots, ASignalledRequestFreesThoseBeforeIt) {
  const Link link(both({.qp = {.send_depth = 16}}));
  std::vector<Send> list(16, {.opcode = IBV_WR_RDMA_WRITE, .flags = 0});
  list.back().flags = IBV_SEND_SIGNALED;
  for (int lap = 0; lap < 10; ++lap) {
    ASSERT_EQ(link.client.qp.try_post(list), 0);
    link.client.send_cq.next_ok();
  }
}

// Of 200 messages whose buffer is overwritten just after the post, how many arrive spoiled.
int spoiled_messages(unsigned flags) {
  constexpr size_t kSize = 256;
  const Link link(both({.qp = {.max_inline = kSize}}));
  ibv_sge from = link.here.sge(0, kSize);
  ibv_send_wr request{};
  request.sg_list = &from;
  request.num_sge = 1;
  request.opcode = IBV_WR_SEND;
  request.send_flags = flags | IBV_SEND_SIGNALED;
  int spoiled = 0;
  for (int i = 0; i < 200; ++i) {
    ibv_send_wr* refused = nullptr;
    link.server.qp.receive(link.there.sge());
    link.here.fill(1, 0, kSize);
    const int error = ibv_post_send(link.client.qp.get(), &request, &refused);
    memset(link.here.data(), 0, kSize);
    EXPECT_EQ(error, 0);
    link.client.send_cq.next_ok();
    link.server.recv_cq.next_ok();
    if (!link.there.holds(1, 0, kSize)) ++spoiled;
  }
  std::cout << spoiled << " of 200 were spoiled\n";
  return spoiled;
}

TEST(Payload, IsReadAfterThePostHasReturnedUnlessItIsInline) {
  EXPECT_GT(spoiled_messages(0), 0);
  EXPECT_EQ(spoiled_messages(IBV_SEND_INLINE), 0);
}

TEST(Completion, IsOftenNotThereWhenThePostReturns) {
  const Link link;
  int late = 0;
  for (int i = 0; i < 200; ++i) {
    link.client.qp.post(Send{.opcode = IBV_WR_RDMA_WRITE});
    if (link.client.send_cq.poll()) continue;
    ++late;
    link.client.send_cq.next_ok();
  }
  EXPECT_GT(late, 0);
}

// The first failure among ten READs of 64 KiB that are posted one by one.
ibv_wc_status ten_reads(uint8_t initiator_depth, uint8_t responder_resources) {
  const Link link({.client_settings = {.initiator_depth = initiator_depth},
                   .server_settings = {.responder_resources = responder_resources}},
                  64 << 10);
  const Send read = link.request(IBV_WR_RDMA_READ);
  for (int i = 0; i < 10; ++i) link.client.qp.post(read);
  for (const ibv_wc& done : link.client.send_cq.take(10)) {
    if (done.status != IBV_WC_SUCCESS) return done.status;
  }
  return IBV_WC_SUCCESS;
}

TEST(ReadDepth, MoreThanTheResponderAllowsIsAnInvalidRequest) {
  std::vector<ibv_wc_status> outcomes(10);
  std::ranges::generate(outcomes, [] { return ten_reads(16, 1); });
  std::cout << std::ranges::count(outcomes, IBV_WC_REM_INV_REQ_ERR) << " of 10 failed\n";
  EXPECT_THAT(outcomes, testing::Contains(IBV_WC_REM_INV_REQ_ERR));
  EXPECT_EQ(ten_reads(1, 1), IBV_WC_SUCCESS);
}

TEST(ReadDepth, IsHeldToExactly) {
  for (const uint8_t depth : {uint8_t{3}, uint8_t{4}}) {
    const Link link({.client_settings = {.initiator_depth = depth},
                     .server_settings = {.responder_resources = 3}});
    link.client.qp.post(std::vector(8, link.request(IBV_WR_ATOMIC_FETCH_AND_ADD, 8)));
    const auto done = link.client.send_cq.take(8);
    EXPECT_EQ(done[2].status, IBV_WC_SUCCESS);
    EXPECT_EQ(done[3].status, depth == 3 ? IBV_WC_SUCCESS : IBV_WC_REM_INV_REQ_ERR);
  }
}

TEST(RnrTimer, CodeZeroIsTheLongestWaitAndAReceiveDoesNotShortenIt) {
  const Link link({.server_settings = {.min_rnr_timer = 0}});
  const auto start = Clock::now();
  link.client.qp.send(link.here.sge());
  link.expect_held();
  std::this_thread::sleep_until(start + 50ms);
  link.server.qp.receive(link.there.sge());
  link.client.send_cq.next_ok();
  EXPECT_GE(Clock::now() - start, 655'360us);
}

// A busy host only makes a try longer, so the shortest shows the timer. Six ticks would be 24 ms.
TEST(RnrTimer, SixRetriesOfTenMicrosecondsWaitForNoTick) {
  auto shortest = Clock::duration::max();
  for (int i = 0; i < 200 && shortest >= 20ms; ++i) {
    const Link link({.client_settings = {.rnr_retry = 6}, .server_settings = {.min_rnr_timer = 1}});
    const auto start = Clock::now();
    ASSERT_EQ(link.outcome({}), IBV_WC_RNR_RETRY_EXC_ERR);
    shortest = std::min(shortest, Clock::now() - start);
  }
  EXPECT_LT(shortest, 20ms);
}

TEST(FailedCompletion, HasNoUsableOpcodeOrLength) {
  const Link link;
  link.client.qp.receive(link.here.sge(), 1);
  link.client.qp.send(link.here.sge(), 2);
  link.client.qp.move_to(IBV_QPS_ERR);
  const ibv_wc receive = link.client.recv_cq.next();
  const ibv_wc send = link.client.send_cq.next();
  EXPECT_EQ(std::tuple(receive.wr_id, receive.status, receive.qp_num),
            std::tuple(1, IBV_WC_WR_FLUSH_ERR, link.client.qp.number()));
  EXPECT_FALSE(receive.opcode & IBV_WC_RECV);
  EXPECT_TRUE(send.opcode & IBV_WC_RECV);
  for (const ibv_wc& failed : {receive, send}) {
    EXPECT_GT(failed.opcode & ~IBV_WC_RECV, 32);
    EXPECT_GT(failed.byte_len, 1U << 30);
  }
}

TEST(Completion, OfAWriteDoesNotGiveItsLength) {
  const Link link;
  link.client.qp.write(link.here.sge(), link.there.remote());
  EXPECT_NE(link.client.send_cq.next_ok().byte_len, kPage);
}

TEST(QpNumbers, OnesOwnDoesNotPassForThePeers) {
  const Endpoint near(first_hca());
  const Endpoint far(second_hca());
  near.qp.bring_up(route_to(far.context), near.qp.number(), kImpatient);
  far.qp.bring_up(route_to(near.context), far.qp.number(), kImpatient);
  near.qp.post(Send{.opcode = IBV_WR_RDMA_WRITE});
  EXPECT_EQ(near.send_cq.next().status, IBV_WC_RETRY_EXC_ERR);
  // However many more QPs one HCA has made than the other.
  EXPECT_GT(std::abs(int64_t{near.qp.number()} - far.qp.number()), 1 << 17);
}

TEST(Keys, OnesOwnDoesNotPassForThePeers) {
  const Link link;
  Send request = link.request(IBV_WR_RDMA_WRITE);
  request.remote.key = link.here.remote().key;
  EXPECT_EQ(link.outcome(request), IBV_WC_REM_ACCESS_ERR);
}

TEST(Fence, WithoutOneAWriteSendsWhatAReadHasYetToReplace) {
  const Link link({}, 2 * kPage);
  link.there.fill(2, 0, kPage);
  Send forward = link.request(IBV_WR_RDMA_WRITE, kPage);
  forward.remote = link.there.remote(kPage);
  link.client.qp.post(std::array{link.request(IBV_WR_RDMA_READ, kPage), forward});
  EXPECT_EQ(link.client.send_cq.take(2).back().status, IBV_WC_SUCCESS);
  EXPECT_TRUE(link.there.holds(1, kPage));
}

TEST(Fence, WithoutOneAReadReturnsWhatALaterWriteBrought) {
  for (const bool fence : {false, true}) {
    const Link link;
    const Buffer fetched(link.client.pd, kPage);
    link.there.fill(2);
    Send read = link.request(IBV_WR_RDMA_READ);
    read.local = {fetched.sge()};
    Send write = link.request(IBV_WR_RDMA_WRITE);
    if (fence) write.flags |= IBV_SEND_FENCE;
    link.client.qp.post(std::array{read, write});
    EXPECT_EQ(link.client.send_cq.take(2).back().status, IBV_WC_SUCCESS);
    EXPECT_TRUE(fetched.holds(fence ? 2 : 1));
  }
}

TEST(Atomics, LoseUpdatesThatTheProcessorMakesMeanwhile) {
  const Link link;
  auto& word = *reinterpret_cast<uint64_t*>(link.there.data());
  Send add = link.request(IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
  add.compare_add = 1;
  EXPECT_TRUE(eventually([&] {
    uint64_t by_processor = 0;
    word = 0;
    {
      const std::jthread rival([&](const std::stop_token& stop) {
        for (; !stop.stop_requested(); ++by_processor) ++std::atomic_ref(word);
      });
      for (int i = 0; i < 200; ++i) EXPECT_EQ(link.outcome(add), IBV_WC_SUCCESS);
    }
    return word < by_processor + 200;
  }));
}

TEST(Flags, ThatAnOpcodeDoesNotAllowFailTheRequest) {
  const std::pair<ibv_wr_opcode, unsigned> cases[] = {
      {IBV_WR_RDMA_READ, IBV_SEND_INLINE},
      {IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_SEND_INLINE},
      {IBV_WR_RDMA_WRITE, IBV_SEND_IP_CSUM},
      {IBV_WR_RDMA_WRITE, 1U << 20},
      {IBV_WR_TSO, 0}};
  for (const auto& [opcode, flags] : cases) {
    const Link link(both({.qp = {.max_inline = 8}}));
    Send request = link.request(opcode, 8);
    request.flags = flags;
    EXPECT_EQ(link.outcome(request), IBV_WC_LOC_QP_OP_ERR) << opcode << " with " << flags;
    EXPECT_TRUE(link.there.is_zero());
  }
}

TEST(ByTheTimeOfAnError, ASendThatIsTooLongHasPlacedItsFirstPackets) {
  const Link link;
  link.server.qp.receive(link.there.sge(0, 2500));
  EXPECT_EQ(link.outcome(link.request(IBV_WR_SEND)), IBV_WC_REM_INV_REQ_ERR);
  EXPECT_EQ(link.server.recv_cq.next().status, IBV_WC_LOC_LEN_ERR);
  EXPECT_TRUE(link.there.holds(1, 0, 2048) && link.there.is_zero(2048));
}

TEST(ByTheTimeOfAnError, TheEntriesBeforeABadOneHaveArrived) {
  const Link link(both({.qp = {.send_sges = 2}}));
  Send request = link.request(IBV_WR_RDMA_WRITE);
  request.local = {link.here.sge(0, 2500), link.here.sge(2500)};
  request.local[1].lkey ^= 1;
  EXPECT_EQ(link.outcome(request), IBV_WC_LOC_PROT_ERR);
  EXPECT_TRUE(link.there.holds(1, 0, 2048) && link.there.is_zero(2048));
}

TEST(ByTheTimeOfAnError, AnAtomicWithABadLocalKeyHasTakenEffect) {
  const Link link;
  Send add = link.request(IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
  add.compare_add = 1;
  add.local[0].lkey ^= 1;
  EXPECT_EQ(link.outcome(add), IBV_WC_LOC_PROT_ERR);
  EXPECT_FALSE(link.there.is_zero());
}

TEST(ByTheTimeOfAnError, TheReadsBeforeItHaveBeenAnswered) {
  const Link link({}, 1 << 20);
  link.there.fill(2);
  Send stray = link.request(IBV_WR_RDMA_WRITE, 8);
  stray.remote.key ^= 1;
  link.client.qp.post(std::array{link.request(IBV_WR_RDMA_READ), stray});
  EXPECT_EQ(link.client.send_cq.next().status, IBV_WC_SUCCESS);
  EXPECT_EQ(link.client.send_cq.next().status, IBV_WC_REM_ACCESS_ERR);
  EXPECT_TRUE(link.here.holds(2));
}

TEST(Region, MayBeEmptyAndThenAdmitsNoByte) {
  const Link link;
  const Mr empty(link.server.pd, link.there.bytes(0, 0));
  Send request = link.request(IBV_WR_RDMA_WRITE, 0);
  request.remote.key = empty->rkey;
  EXPECT_EQ(link.outcome(request), IBV_WC_SUCCESS);
  request.local = {link.here.sge(0, 1)};
  EXPECT_EQ(link.outcome(request), IBV_WC_REM_ACCESS_ERR);
}

TEST(Arming, ForSolicitedMessagesLooksAtThoseThatAreUnread) {
  const Link link;
  const Cq& cq = link.server.recv_cq;
  const auto deliver = [&](unsigned flags) {
    link.server.qp.post(Receive{});
    ASSERT_EQ(link.outcome({.flags = flags | IBV_SEND_SIGNALED}), IBV_WC_SUCCESS);
  };
  deliver(IBV_SEND_SOLICITED);
  deliver(0);
  cq.arm(true);
  EXPECT_TRUE(cq.notified({}));
  ASSERT_TRUE(cq.poll());
  cq.arm(true);
  EXPECT_FALSE(cq.notified({}));
}

TEST(Arming, DoesNotAnnounceAnUnreadEntryTwice) {
  const Link link;
  const Cq& cq = link.server.recv_cq;
  for (int round = 0; round < 2; ++round) {
    link.server.qp.post(Receive{});
    ASSERT_EQ(link.outcome({}), IBV_WC_SUCCESS);
    if (round == 0) cq.arm();
    EXPECT_TRUE(cq.notified({}));
    cq.arm();
    EXPECT_FALSE(cq.notified({}));
  }
}

TEST(Flush, ReachesAReceiveThatIsPostedLongAfterTheError) {
  const Link link;
  link.client.qp.move_to(IBV_QPS_ERR);
  EXPECT_FALSE(link.client.recv_cq.try_next(2 * kQuiet));
  link.client.qp.post(Receive{});
  EXPECT_EQ(link.client.recv_cq.next().status, IBV_WC_WR_FLUSH_ERR);
}

// How often the adapters' engine has run, on all CPUs.
uint64_t engine_runs() {
  const std::string all = read_file("/proc/softirqs");
  std::istringstream line(all.substr(all.find("IRQ_POLL:") + strlen("IRQ_POLL:")));
  return std::accumulate(std::istream_iterator<uint64_t>(line), {}, uint64_t{0});
}

TEST(Idle, ConnectionsDoNotWakeTheEngine) {
  std::list<Link> links;
  const uint64_t at_first = engine_runs();
  while (links.size() < 16) {
    ASSERT_EQ(links.emplace_back(both({}, {.timeout = 1})).write(), IBV_WC_SUCCESS);
  }
  ASSERT_GE(engine_runs() - at_first, links.size());
  // The kernel's own clients and OpenSM say something now and then.
  EXPECT_TRUE(eventually([] {
    const uint64_t before = engine_runs();
    std::this_thread::sleep_for(kQuiet);
    return engine_runs() == before;
  }));
}

}  // namespace
}  // namespace loom::test
