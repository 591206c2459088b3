// SPDX-License-Identifier: GPL-2.0
// Making, querying and modifying the objects of the verbs, and the limits on each.
// Needs: siw
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "common.hpp"

namespace loom::siw {
namespace {

struct Objects : testing::Test {
  [[nodiscard]] int qp_error(const QpOptions& options) const {
    return errno_of([&] { const Qp qp(pd, cq, cq, options); }).value;
  }
  [[nodiscard]] int srq_error(uint32_t depth, uint32_t sges) const {
    return errno_of([&] { const Srq srq(pd, {.max_wr = depth, .max_sge = sges, .srq_limit = 0}); })
        .value;
  }
  [[nodiscard]] int mr_error(std::span<uint8_t> memory, int access) const {
    return errno_of([&] { const Mr mr(pd, memory, access); }).value;
  }

  Context context{device()};
  ibv_device_attr limits = context.query();
  Pd pd{context};
  Cq cq{context, 16};
};

TEST_F(Objects, TheDeviceIsAnRnicWithOneActivePort) {
  EXPECT_EQ(context->device->transport_type, IBV_TRANSPORT_IWARP);
  EXPECT_EQ(limits.phys_port_cnt, 1);
  EXPECT_NE(limits.node_guid, 0U);
  EXPECT_NE(limits.device_cap_flags & IBV_DEVICE_MEM_MGT_EXTENSIONS, 0U);

  const ibv_port_attr port = context.port();
  EXPECT_EQ(port.state, IBV_PORT_ACTIVE);
  EXPECT_EQ(port.link_layer, IBV_LINK_LAYER_ETHERNET);
  EXPECT_GE(port.max_mtu, port.active_mtu);
  EXPECT_NE(context.gid().global.interface_id, 0U);
  EXPECT_THAT([&] { (void)context.port(2); }, FailsWith(EINVAL));

  __be16 pkey = 0;
  ASSERT_EQ(ibv_query_pkey(context.get(), 1, 0, &pkey), 0);
  EXPECT_EQ(pkey, 0xffff);
}

TEST_F(Objects, AQpMayReachEachLimitButNotPassIt) {
  const auto depth = static_cast<uint32_t>(limits.max_qp_wr);
  const auto sges = static_cast<uint32_t>(limits.max_sge);
  EXPECT_EQ(sges, 6U) << "the provider's entries hold no more";
  const uint32_t inlined = Qp(pd, cq, cq, {.max_inline = 1}).query().cap.max_inline_data;
  const std::vector<std::pair<uint32_t QpOptions::*, uint32_t>> bounds{
      {&QpOptions::send_depth, depth},
      {&QpOptions::recv_depth, depth},
      {&QpOptions::send_sges, sges},
      {&QpOptions::recv_sges, sges},
      {&QpOptions::max_inline, inlined}};

  for (const auto& [field, most] : bounds) {
    for (const uint32_t value : {most - 1, most, most + 1, UINT32_MAX}) {
      QpOptions options;
      options.*field = value;
      EXPECT_EQ(qp_error(options), value <= most ? 0 : EINVAL) << value << " of " << most;
    }
  }
}

TEST_F(Objects, AQpHoldsAsManyReceivesAsItReports) {
  const Qp qp(pd, cq, cq, {.send_depth = 5, .recv_depth = 11, .send_sges = 2, .recv_sges = 3});
  const ibv_qp_cap granted = qp.capabilities();
  EXPECT_GE(granted.max_send_wr, 5U);
  EXPECT_GE(granted.max_send_sge, 2U);
  EXPECT_GE(granted.max_recv_sge, 3U);
  EXPECT_EQ(qp.query().cap.max_recv_wr, granted.max_recv_wr);

  const Buffer buffer(pd, kPage);
  uint32_t posted = 0;
  while (posted < 100 && qp.try_post(Receive{.local = {buffer.sge()}}) == 0) ++posted;
  EXPECT_GE(posted, 11U);
  EXPECT_EQ(posted, granted.max_recv_wr);
}

// The provider cannot map a queue of no entries.
TEST_F(Objects, AQpMayAskForNoReceives) { EXPECT_EQ(qp_error({.recv_depth = 0}), 0); }

TEST_F(Objects, OnlyReliableConnectionsExist) {
  EXPECT_EQ(qp_error({.type = IBV_QPT_UC}), EOPNOTSUPP);
  EXPECT_EQ(qp_error({.type = IBV_QPT_UD}), EOPNOTSUPP);
}

TEST_F(Objects, ACqMayReachItsLimitButNotPassIt) {
  for (const int depth : {1, limits.max_cqe - 1, limits.max_cqe}) {
    EXPECT_GE(Cq(context, depth)->cqe, depth);
  }
  for (const int depth : {0, -1, limits.max_cqe + 1}) {
    EXPECT_THAT([&] { const Cq refused(context, depth); }, FailsWith(EINVAL)) << depth;
  }
}

TEST_F(Objects, AnSrqMayReachEachLimitButNotPassIt) {
  const auto depth = static_cast<uint32_t>(limits.max_srq_wr);
  const auto sges = static_cast<uint32_t>(limits.max_srq_sge);
  EXPECT_EQ(srq_error(depth - 1, sges - 1), 0);
  EXPECT_EQ(srq_error(depth, sges), 0);
  EXPECT_EQ(srq_error(depth + 1, 1), EINVAL);
  EXPECT_EQ(srq_error(1, sges + 1), EINVAL);
  EXPECT_EQ(srq_error(0, 1), EINVAL);
}

// The provider takes the offset 0x90000 to mean that there is no queue. Queues of one page each
// walk over it whatever their order.
TEST_F(Objects, NoQueueGetsTheOffsetThatTheProviderRefuses) {
  const Cq first(context, 4096);
  const Cq second(context, 4096);
  std::vector<Qp> qps;
  std::set<uint32_t> numbers;
  for (int i = 0; i < 200; ++i) {
    numbers.insert(qps.emplace_back(pd, first, second).number());
  }
  EXPECT_EQ(numbers.size(), qps.size());

  const Context other(device());
  const Pd other_pd(other);
  std::vector<Srq> srqs;
  for (int i = 0; i < 200; ++i) srqs.emplace_back(other_pd, ibv_srq_attr{1, 1, 0});
  const Context third(device());
  std::vector<Cq> cqs;
  for (int i = 0; i < 200; ++i) cqs.emplace_back(third, 1);
}

TEST_F(Objects, OnlyAQueueOfTheContextCanBeMappedAndNoFurtherThanItsEnd) {
  const auto maps = [](const Context& owner, size_t length, off_t offset) {
    void* const at = mmap(nullptr, length, PROT_READ, MAP_SHARED, owner->cmd_fd, offset);
    if (at != MAP_FAILED) munmap(at, length);
    return at != MAP_FAILED;
  };
  const std::vector<Mapping> queues = mapped_queues();
  ASSERT_EQ(queues.size(), 1U);
  const auto& [bytes, offset] = queues[0];

  EXPECT_TRUE(maps(context, bytes.size(), offset));
  EXPECT_FALSE(maps(context, bytes.size() + kPage, offset));
  EXPECT_FALSE(maps(context, kPage, offset + static_cast<off_t>(bytes.size())));
  EXPECT_FALSE(maps(Context(device()), bytes.size(), offset));
}

TEST_F(Objects, NewQueuesAreAllZero) {
  const off_t cq_offset = mapped_queues().at(0).offset;
  for (int round = 0; round < 8; ++round) {
    const Srq srq(pd, {.max_wr = 50, .max_sge = 1, .srq_limit = 0});
    const Qp qp(pd, cq, cq, {.send_depth = 3, .recv_depth = 70});
    const std::vector<Mapping> queues = mapped_queues();
    ASSERT_EQ(queues.size(), 4U);
    for (const Mapping& queue : queues) {
      const Bytes zeros(queue.bytes.size());
      EXPECT_EQ(std::memcmp(queue.bytes.data(), zeros.data(), zeros.size()), 0);
      // For the next round to find, if pages are reused as they are.
      if (queue.offset != cq_offset) std::ranges::fill(queue.bytes, 0xfe);
    }
  }
}

TEST_F(Objects, AMappingMayOutliveItsQueue) {
  const Mapping original = mapped_queues().at(0);
  auto* const copy = static_cast<uint8_t*>(
      mmap(nullptr, kPage, PROT_READ | PROT_WRITE, MAP_SHARED, context->cmd_fd, original.offset));
  ASSERT_NE(copy, MAP_FAILED);
  cq.reset();

  const Cq next(context, 16);
  std::fill_n(copy, kPage, 0xff);
  EXPECT_THAT(drain(next, 0), testing::IsEmpty());
  munmap(copy, kPage);
}

TEST_F(Objects, RegistrationRefusesWhatItCannotHonour) {
  const Buffer buffer(pd, 2 * kPage);
  EXPECT_EQ(mr_error(buffer.bytes(), IBV_ACCESS_REMOTE_WRITE), EINVAL);
  EXPECT_NE(mr_error(buffer.bytes(), kReadWrite | IBV_ACCESS_ON_DEMAND), 0);
  EXPECT_EQ(mr_error(buffer.bytes(0, 0), kReadWrite), EINVAL);

  ASSERT_EQ(mprotect(buffer.data(), buffer.size(), PROT_READ), 0);
  EXPECT_EQ(mr_error(buffer.bytes(), IBV_ACCESS_REMOTE_READ), 0);
  EXPECT_EQ(mr_error({reinterpret_cast<uint8_t*>(kPage), kPage}, kReadWrite), EFAULT);
}

TEST(Memlock, RegionsAreChargedAndRefunded) {
  const rlimit limit{.rlim_cur = kMiB, .rlim_max = kMiB};
  test::as_user([&] {
    ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
    const Context context(device());
    const Pd pd(context);
    const auto error_for = [&](size_t size) {
      return errno_of([&] { const Buffer b(pd, size); }).value;
    };

    Buffer held(pd, 400 * 1024UL);
    EXPECT_EQ(error_for(8 * kMiB), ENOMEM);
    EXPECT_EQ(error_for(kMiB - held.size()), 0);
    EXPECT_EQ(error_for(kMiB - held.size() + 1), ENOMEM);
    held.deregister();
    EXPECT_EQ(error_for(kMiB), 0);
  });
}

TEST_F(Objects, AQpReportsEachStateThatItIsGiven) {
  const Qp qp(pd, cq, cq);
  EXPECT_EQ(qp.state(), IBV_QPS_RESET);
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_ERR}) {
    qp.move_to(state);
    EXPECT_EQ(qp.state(), state);
  }
  EXPECT_THAT([&] { qp.move_to(IBV_QPS_RTS); }, FailsWith(EINVAL));
  EXPECT_EQ(qp.state(), IBV_QPS_ERR);
}

TEST(Query, AConnectedQpReportsItsDepths) {
  const CmPair pair(host(), {.connect = {.responder_resources = 2, .initiator_depth = 5},
                             .accept = {.responder_resources = 5, .initiator_depth = 2}});
  constexpr int kMask = IBV_QP_STATE | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC;
  const ibv_qp_attr client = pair.client.qp.query(kMask);
  const ibv_qp_attr server = pair.server.qp.query(kMask);

  EXPECT_EQ(client.qp_state, IBV_QPS_RTS);
  EXPECT_EQ(server.qp_state, IBV_QPS_RTS);
  EXPECT_EQ(client.max_rd_atomic, 5);
  EXPECT_EQ(client.max_dest_rd_atomic, 2);
  EXPECT_EQ(server.max_rd_atomic, 2);
  EXPECT_EQ(server.max_dest_rd_atomic, 5);
}

}  // namespace
}  // namespace loom::siw
