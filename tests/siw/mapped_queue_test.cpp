// SPDX-License-Identifier: GPL-2.0
// A program that writes to its mapped queues what the provider never would.
// Needs: siw
#include <rdma/siw-abi.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "common.hpp"
#include "dice.hpp"

namespace loom::siw {
namespace {

using test::ring_doorbell;
using testing::ElementsAre;

// The first entry of a send queue, if it held the request `id` and is free again.
siw_sqe* free_entry(uint64_t id) {
  for (const Mapping& queue : mapped_queues()) {
    auto* const first = reinterpret_cast<siw_sqe*>(queue.bytes.data());
    if (first->id == id && (first->flags & SIW_WQE_VALID) == 0) return first;
  }
  return nullptr;
}

TEST(ForgedEntry, FailsAndTouchesNothing) {
  constexpr uint64_t kMark = 0x6d61726b;
  const std::map<std::string, void (*)(siw_sqe&)> forgeries{
      {"fast registration", [](siw_sqe& e) { e.opcode = SIW_OP_REG_MR; }},
      {"read response", [](siw_sqe& e) { e.opcode = SIW_OP_READ_RESPONSE; }},
      {"receive", [](siw_sqe& e) { e.opcode = SIW_OP_RECEIVE; }},
      {"atomic", [](siw_sqe& e) { e.opcode = SIW_OP_FETCH_AND_ADD; }},
      {"immediate", [](siw_sqe& e) { e.opcode = SIW_OP_SEND_WITH_IMM; }},
      {"opcode 255", [](siw_sqe& e) { e.opcode = 255; }},
      {"seven entries", [](siw_sqe& e) { e.num_sge = SIW_MAX_SGE + 1; }},
      {"long inline data", [](siw_sqe& e) {
         e.flags |= SIW_WQE_INLINE;
         e.sge[0].length = SIW_MAX_INLINE + 1;
       }}};

  for (const auto& [name, forge] : forgeries) {
    SCOPED_TRACE(name);
    const CmPair pair(host(), {.client = {.qp = {.send_depth = 1, .send_sges = SIW_MAX_SGE}}});
    const Buffer from(pair.client.pd, kPage);
    const Buffer to(pair.server.pd, kPage);
    // An unsignalled request marks the queue's only entry, and no CQ.
    pair.client.qp.post(Send{.id = kMark,
                             .opcode = IBV_WR_RDMA_WRITE,
                             .local = {from.sge(0, 0)},
                             .remote = to.remote(),
                             .flags = 0});
    siw_sqe* entry = nullptr;
    ASSERT_TRUE(eventually([&] { return (entry = free_entry(kMark)) != nullptr; }));

    from.fill(1);
    entry->sge[0].length = 8;
    forge(*entry);
    entry->flags |= SIW_WQE_VALID;
    ring_doorbell(pair.client.qp);
    EXPECT_THAT(drain(pair.client.send_cq, 1),
                ElementsAre(testing::AnyOf(Completed(kMark, IBV_WC_LOC_QP_OP_ERR),
                                           Completed(kMark, IBV_WC_LOC_LEN_ERR))));
    EXPECT_TRUE(to.is_zero());
  }
}

struct Scribbling : Seeded {
  // Mostly values that get past a first check.
  void scribble(const std::vector<Mapping>& queues, const std::vector<uint64_t>& tempting) {
    const std::span<uint8_t> queue = queues[dice.below(queues.size())].bytes;
    const size_t at = dice.below(16 * sizeof(siw_sqe) / 4) * 4;
    uint64_t value = tempting[dice.below(tempting.size())];
    if (dice.one_in(3)) value = dice.any() >> dice.below(64);
    if (dice.one_in(3)) value = (dice.any() & 0x0f07007f) | SIW_WQE_VALID;
    std::memcpy(&queue[at], &value, dice.one_in(2) ? 4 : 8);
  }
};

// The queues are the program's own memory, so it can ruin its own connections, but no more.
TEST_P(Scribbling, HarmsNobodyElse) {
  const CmPair bystander(host());
  const Buffer secret(bystander.server.pd, kPage);
  const std::vector<Mapping> theirs = mapped_queues();

  for (int round = 0; round < 25; ++round) {
    const CmPair pair(host(), {.server = {.srq_depth = GetParam() == 0 ? 0U : 16U}});
    const Buffer near(pair.client.pd, 32 * kPage);
    const Buffer guarded(bystander.server.pd, 34 * kPage);
    const Mr far(pair.server.pd, guarded.bytes(kPage, near.size()));
    const ibv_sge target{guarded.sge(kPage).addr, static_cast<uint32_t>(near.size()), far->lkey};
    near.fill(1);
    std::vector<Mapping> queues = mapped_queues();
    std::erase_if(queues, [&](const Mapping& queue) {
      return std::ranges::count(theirs, queue.offset, &Mapping::offset) != 0;
    });
    const std::vector<uint64_t> tempting{0,
                                         1,
                                         ~0ULL,
                                         near.sge().addr,
                                         near.sge().lkey,
                                         target.addr - 1,
                                         target.addr + 1,
                                         far->lkey,
                                         guarded.sge().lkey,
                                         secret.sge().addr,
                                         secret.sge().lkey,
                                         0xffff888000000000};

    for (int burst = 0; burst < 6; ++burst) {
      for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_READ, IBV_WR_SEND, IBV_WR_RDMA_WRITE}) {
        const Receive receive{.local = {target}};
        (void)(pair.server.srq ? pair.server.srq.try_post(receive)
                               : pair.server.qp.try_post(receive));
        (void)pair.client.qp.try_post(
            Send{.opcode = opcode, .local = {near.sge()}, .remote = {target.addr, far->rkey}});
        for (uint64_t count = dice.below(10UL << burst); count > 0; --count)
          scribble(queues, tempting);
        ring_doorbell(pair.client.qp);
        ring_doorbell(pair.server.qp);
      }
    }
    pair.client.qp.move_to(IBV_QPS_ERR);
    pair.server_channel.expect(RDMA_CM_EVENT_DISCONNECTED);
    ASSERT_TRUE(secret.is_zero() && guarded.is_zero(0, kPage) && guarded.is_zero(33 * kPage));
  }
  expect_delivery(bystander.client, bystander.server);
}

INSTANTIATE_TEST_SUITE_P(, Scribbling, testing::Range(0, 2), testing::PrintToStringParamName());

// A flush that trusted the queue to run empty would never end.
TEST(RefilledQueue, DoesNotHoldUpTheKernel) {
  Endpoint end(device(), {.cq_depth = 4});
  const Context& context = end.context;
  std::vector<std::span<uint8_t>> copies;
  for (const Mapping& queue : mapped_queues()) {
    void* const at =
        mmap(nullptr, queue.bytes.size(), PROT_WRITE, MAP_SHARED, context->cmd_fd, queue.offset);
    ASSERT_NE(at, MAP_FAILED);
    copies.emplace_back(static_cast<uint8_t*>(at), queue.bytes.size());
  }
  {
    const std::jthread refill([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        for (const auto& copy : copies) std::ranges::fill(copy, SIW_WQE_VALID);
      }
    });
    end.qp.move_to(IBV_QPS_ERR);
    for (int i = 0; i < 200; ++i) ring_doorbell(end.qp);
    EXPECT_EQ(end.qp.state(), IBV_QPS_ERR);
    end.qp.reset();
  }
  for (const auto& copy : copies) munmap(copy.data(), copy.size());
}

}  // namespace
}  // namespace loom::siw
