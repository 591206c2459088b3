// SPDX-License-Identifier: GPL-2.0
// Needs: ib
// A program that writes to its mapped queues what the provider never would.
#include <netinet/in.h>  // before the kernel's, which then leaves out what both define
#include <rdma/rdma_user_rxe.h>

#include <random>
#include <thread>

#include "links.hpp"
#include "support/mapped.hpp"

namespace loom::test {
namespace {

// The mapped entry of a request that has been posted and is the first of its queue.
rxe_send_wqe* first_entry(uint64_t id) {
  for (const Mapping& queue : mapped_queues()) {
    auto* entry = reinterpret_cast<rxe_send_wqe*>(&queue.bytes[sizeof(rxe_queue_buf)]);
    if (entry->wr.wr_id == id) return entry;
  }
  throw std::runtime_error("the request is in no mapped queue");
}

TEST(ForgedEntry, FailsAndTouchesNothingAlsoWhenItIsSentAgain) {
  constexpr uint64_t kMark = 0x6d61726b;
  constexpr uint32_t kFastRegistration = 0x20;
  void (*const forgeries[])(rxe_send_wqe&) = {
      [](rxe_send_wqe& e) { e.wr.opcode = kFastRegistration; },
      [](rxe_send_wqe& e) { e.wr.opcode = UINT32_MAX; }, [](rxe_send_wqe& e) { e.dma.num_sge = 2; },
      [](rxe_send_wqe& e) { e.dma.num_sge = 0; },
      [](rxe_send_wqe& e) { e.wr.send_flags |= IBV_SEND_INLINE; }};
  for (const bool begun : {false, true}) {
    for (const auto forge : forgeries) {
      const Link link;
      // Either SQD holds the request back, or the lack of a receive does.
      if (!begun) link.client.qp.move_to(IBV_QPS_SQD);
      link.client.qp.send(link.here.sge(), kMark);
      link.expect_held();
      forge(*first_entry(kMark));
      if (!begun) link.client.qp.move_to(IBV_QPS_RTS);
      EXPECT_EQ(link.client.send_cq.next().status, IBV_WC_LOC_QP_OP_ERR);
      EXPECT_TRUE(link.there.is_zero());
    }
  }
}

TEST(ForgedCommand, ARequestInTheDoorbellIsRefused) {
  const Link link;
  ib_uverbs_send_wr request{};
  request.opcode = IBV_WR_RDMA_WRITE;
  request.send_flags = IBV_SEND_SIGNALED;
  EXPECT_THAT([&] { ring_doorbell(link.client.qp, {&request, 1}); }, FailsWith(EOPNOTSUPP));
  EXPECT_EQ(link.write(), IBV_WC_SUCCESS);
}

// Queues of each kind that hold sound requests, as the start for damage that gets far.
class Victim {
 public:
  Victim() {
    for (const auto opcode : {IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ}) {
      link_.server.srq.receive(link_.there.sge());
      link_.client.qp.post(link_.request(opcode));
      station_.qp.receive(station_.in.sge());
      station_.qp.post(Send{.local = {station_.out.sge(0, 64)},
                            .ah = ah_.get(),
                            .remote_qpn = station_.qp.number(),
                            .qkey = kQkey});
    }
    EXPECT_EQ(link_.client.send_cq.take(3).back().status, IBV_WC_SUCCESS);
    queues_ = mapped_queues();
    for (const Mapping& queue : queues_)
      sound_.emplace_back(queue.bytes.begin(), queue.bytes.end());
  }

  // Neither goes through the provider's view of the queues, which is spoiled.
  void reconnect() const {
    for (const auto& [end, peer] :
         {std::pair{&link_.client, &link_.server}, std::pair{&link_.server, &link_.client}}) {
      end->qp.move_to(IBV_QPS_RESET);
      end->qp.bring_up(route_to(peer->context), peer->qp.number());
    }
    station_.qp.move_to(IBV_QPS_RESET);
    station_.qp.bring_up();
  }
  void ring() const {
    for (const Qp* qp : {&link_.client.qp, &link_.server.qp, &station_.qp}) ring_doorbell(*qp);
    link_.client.send_cq.arm();
  }

  void mend() const {
    for (size_t i = 0; i < queues_.size(); ++i) {
      std::ranges::copy(std::span(sound_[i]).subspan(sizeof(rxe_queue_buf)),
                        &queues_[i].bytes[sizeof(rxe_queue_buf)]);
    }
  }
  void scribble(std::mt19937_64& random) const {
    const std::span bytes = queues_[random() % queues_.size()].bytes;
    const uint32_t value = random() % 2 == 0 ? random() % 20 : random();
    auto& header = *reinterpret_cast<rxe_queue_buf*>(bytes.data());
    const std::array fields{&header.producer_index, &header.consumer_index, &header.index_mask,
                            &header.log2_elem_size};
    auto* const words = reinterpret_cast<uint32_t*>(&bytes[sizeof(header)]);
    std::atomic_ref(random() % 2 == 0 ? *fields.at(random() % 4) : words[random() % 192]) = value;
  }

 private:
  Link link_{{.client = {.qp = {.max_inline = 64}}, .server = {.srq_depth = 8}}};
  Station station_{first_hca()};
  Ah ah_{station_.pd, station_.route(station_)};
  std::vector<Mapping> queues_;
  std::vector<Bytes> sound_;
};

// The kernel's log is judged too.
TEST(Scribbling, OverEveryQueueHarmsNobodyElse) {
  const uint64_t start = seed();
  std::mt19937_64 random(start);
  for (int life = 0; life < 10; ++life) {
    const Victim victim;
    const Link bystander;
    const std::jthread meanwhile([&](const std::stop_token& stop) {
      std::mt19937_64 own(~start + life);
      for (; !stop.stop_requested(); std::this_thread::yield()) victim.scribble(own);
    });
    for (int round = 0; round < 10; ++round) {
      victim.reconnect();
      for (int i = 0; i < 5; ++i) {
        victim.mend();
        for (int left = 12; left > 0; --left) victim.scribble(random);
        victim.ring();
      }
      ASSERT_EQ(bystander.outcome({.opcode = IBV_WR_RDMA_WRITE}), IBV_WC_SUCCESS);
    }
    EXPECT_TRUE(bystander.here.holds(1) && bystander.there.is_zero());
  }
}

}  // namespace
}  // namespace loom::test
