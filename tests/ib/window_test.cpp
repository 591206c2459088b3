// SPDX-License-Identifier: GPL-2.0
// Needs: ib
// Memory windows. The server binds them, and the client writes through them.
#include "links.hpp"

namespace loom::test {
namespace {

constexpr size_t kStart = 100;
constexpr size_t kLength = 200;
constexpr unsigned kWritable = IBV_ACCESS_REMOTE_WRITE;

struct Mw : Handle<ibv_mw> {
  Mw(const Pd& pd, ibv_mw_type type) {
    own(ibv_alloc_mw(pd.get(), type), ibv_dealloc_mw, "a window");
  }
};

// A window, and a region that is closed to the client but for it.
struct Window : Link {
  explicit Window(ibv_mw_type type, int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND)
      : memory(server.pd, kPage, access), window(server.pd, type), key(window->rkey) {}

  ibv_wc_status bind(unsigned access = kWritable, size_t start = kStart, size_t length = kLength) {
    const ibv_mw_bind_info range{memory.mr().get(), memory.remote(start).address, length, access};
    if (window->type == IBV_MW_TYPE_1) {
      ibv_mw_bind request{0, IBV_SEND_SIGNALED, range};
      EXPECT_EQ(ibv_bind_mw(server.qp.get(), window.get(), &request), 0);
      key = window->rkey;
    } else {
      ibv_send_wr request{};
      ibv_send_wr* refused = nullptr;
      key = ibv_inc_rkey(key);
      request.opcode = IBV_WR_BIND_MW;
      request.send_flags = IBV_SEND_SIGNALED;
      request.bind_mw = {window.get(), key, range};
      EXPECT_EQ(ibv_post_send(server.qp.get(), &request, &refused), 0);
    }
    const ibv_wc bound = server.send_cq.next();
    EXPECT_TRUE(bound.status != IBV_WC_SUCCESS || bound.opcode == IBV_WC_BIND_MW);
    return bound.status;
  }

  [[nodiscard]] Send access(size_t start = kStart, size_t length = kLength,
                            ibv_wr_opcode opcode = IBV_WR_RDMA_WRITE) const {
    return {.opcode = opcode,
            .local = {here.sge(0, length)},
            .remote = {memory.remote(start).address, key}};
  }

  [[nodiscard]] ibv_wc_status invalidate() const {
    server.qp.post(Send{.opcode = IBV_WR_LOCAL_INV, .immediate = key});
    return server.send_cq.next().status;
  }

  // A request of the client's over another connection, which may then fail.
  [[nodiscard]] ibv_wc_status elsewhere(const Send& request) const {
    const Qp near(client.pd, client.send_cq, client.recv_cq);
    const Qp far(server.pd, server.send_cq, server.recv_cq);
    near.bring_up(route_to(server.context), far.number());
    far.bring_up(route_to(client.context), near.number());
    far.post(Receive{});
    near.post(request);
    return client.send_cq.next().status;
  }

  Buffer memory;
  Mw window;
  uint32_t key;
};

struct AnyWindow : testing::TestWithParam<ibv_mw_type> {};
INSTANTIATE_TEST_SUITE_P(, AnyWindow, testing::Values(IBV_MW_TYPE_1, IBV_MW_TYPE_2),
                         [](const auto& info) { return "type" + std::to_string(info.param); });

TEST_P(AnyWindow, OpensExactlyItsRangeWithItsRightsAndKey) {
  const std::function<Send(const Window&)> faults[] = {
      [](const Window& w) { return w.access(kStart - 1, 1); },
      [](const Window& w) { return w.access(kStart + 1); },
      [](const Window& w) { return w.access(kStart, kLength, IBV_WR_RDMA_READ); },
      [](const Window& w) {
        Send stale = w.access();
        stale.remote.key ^= 1;
        return stale;
      }};
  for (const auto& fault : faults) {
    Window w(GetParam());
    ASSERT_EQ(w.bind(), IBV_WC_SUCCESS);
    EXPECT_EQ(w.outcome(w.access()), IBV_WC_SUCCESS);
    EXPECT_EQ(w.outcome(fault(w)), IBV_WC_REM_ACCESS_ERR);
    EXPECT_TRUE(w.memory.holds(1, kStart, kLength));
    EXPECT_TRUE(w.memory.is_zero(0, kStart) && w.memory.is_zero(kStart + kLength));
  }
}

TEST_P(AnyWindow, IsBoundOnlyToARegionThatAllowsIt) {
  EXPECT_EQ(Window(GetParam(), kFullAccess).bind(), IBV_WC_MW_BIND_ERR);
  EXPECT_EQ(Window(GetParam(), IBV_ACCESS_MW_BIND).bind(), IBV_WC_MW_BIND_ERR);
  EXPECT_EQ(Window(GetParam(), IBV_ACCESS_MW_BIND).bind(IBV_ACCESS_REMOTE_READ), IBV_WC_SUCCESS);
  EXPECT_EQ(Window(GetParam()).bind(kWritable, 1, kPage - 1), IBV_WC_SUCCESS);
  EXPECT_EQ(Window(GetParam()).bind(kWritable, 1, kPage), IBV_WC_MW_BIND_ERR);
  EXPECT_EQ(Window(GetParam()).bind(IBV_ACCESS_ON_DEMAND), IBV_WC_MW_BIND_ERR);
}

TEST_P(AnyWindow, HoldsItsRegionUntilItGoes) {
  Window w(GetParam());
  ASSERT_EQ(w.bind(), IBV_WC_SUCCESS);
  EXPECT_EQ(ibv_dereg_mr(w.memory.mr().get()), EBUSY);
  EXPECT_EQ(w.outcome(w.access()), IBV_WC_SUCCESS);
  w.window.reset();
  EXPECT_EQ(w.outcome(w.access()), IBV_WC_REM_ACCESS_ERR);
}

TEST_P(AnyWindow, IsNoLocalKey) {
  Window w(GetParam());
  ASSERT_EQ(w.bind(), IBV_WC_SUCCESS);
  w.server.qp.write({w.memory.remote(kStart).address, 8, w.key}, w.here.remote());
  EXPECT_EQ(w.server.send_cq.next().status, IBV_WC_LOC_PROT_ERR);
}

TEST_P(AnyWindow, GoesWithAProcessThatLeavesItBound) {
  in_child([] {
    Window w(GetParam());
    ASSERT_EQ(w.bind(), IBV_WC_SUCCESS);
    _exit(0);
  });
  EXPECT_EQ(run({"rdma", "resource", "show", "mr", "dev", second_hca()}).find("mrlen 4096"),
            std::string::npos);
}

TEST(WindowType1, ServesItsDomainMovesAndIsNotInvalidated) {
  Window w(IBV_MW_TYPE_1);
  ASSERT_EQ(w.bind(), IBV_WC_SUCCESS);
  const Send first = w.access();
  EXPECT_EQ(w.elsewhere(first), IBV_WC_SUCCESS);
  ASSERT_EQ(w.bind(kWritable, 0, kPage), IBV_WC_SUCCESS);
  EXPECT_EQ(w.elsewhere(first), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(w.outcome(w.access(0, kPage)), IBV_WC_SUCCESS);
  ASSERT_EQ(w.bind(0, 0, 0), IBV_WC_SUCCESS);
  EXPECT_EQ(w.elsewhere(w.access()), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(w.invalidate(), IBV_WC_MW_BIND_ERR);
}

TEST(WindowType2, ServesOnlyItsQpAndMustBeInvalidatedToMove) {
  Window w(IBV_MW_TYPE_2);
  ASSERT_EQ(w.bind(), IBV_WC_SUCCESS);
  EXPECT_EQ(w.elsewhere(w.access()), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(w.elsewhere({.opcode = IBV_WR_SEND_WITH_INV, .immediate = w.key}),
            IBV_WC_REM_ACCESS_ERR);
  ASSERT_EQ(w.invalidate(), IBV_WC_SUCCESS);
  ASSERT_EQ(w.bind(kWritable | IBV_ACCESS_ZERO_BASED), IBV_WC_SUCCESS);
  Send from_zero = w.access();
  from_zero.remote.address = 0;
  EXPECT_EQ(w.outcome(from_zero), IBV_WC_SUCCESS);
  EXPECT_TRUE(w.memory.holds(1, kStart, kLength));
  EXPECT_EQ(w.bind(), IBV_WC_MW_BIND_ERR);
}

TEST(WindowType2, IsClosedByTheSendThatNamesIt) {
  Window w(IBV_MW_TYPE_2);
  ASSERT_EQ(w.bind(), IBV_WC_SUCCESS);
  w.server.qp.post(Receive{});
  EXPECT_EQ(w.outcome({.opcode = IBV_WR_SEND_WITH_INV, .immediate = w.key}), IBV_WC_SUCCESS);
  const ibv_wc received = w.server.recv_cq.next_ok();
  EXPECT_EQ(std::pair(received.wc_flags, received.invalidated_rkey),
            std::pair(unsigned{IBV_WC_WITH_INV}, w.key));
  EXPECT_EQ(w.outcome(w.access()), IBV_WC_REM_ACCESS_ERR);
}

TEST(WindowType2, AnInvalidationPassesAWaitingSendUnlessItHasAFence) {
  for (const bool fence : {false, true}) {
    Window w(IBV_MW_TYPE_2);
    ASSERT_EQ(w.bind(), IBV_WC_SUCCESS);
    const unsigned flags = IBV_SEND_SIGNALED | (fence ? IBV_SEND_FENCE : 0);
    // The client has no receive.
    w.server.qp.post(
        std::array{Send{.id = 1},
                   Send{.id = 2, .opcode = IBV_WR_LOCAL_INV, .flags = flags, .immediate = w.key}});
    w.expect_held();
    ASSERT_EQ(w.outcome(w.access()), fence ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR);
    if (!fence) continue;
    w.client.qp.post(Receive{});
    EXPECT_EQ(w.server.send_cq.next_ok().wr_id, 1u);
    EXPECT_EQ(w.server.send_cq.next_ok().opcode, IBV_WC_LOCAL_INV);
  }
}

}  // namespace
}  // namespace loom::test
