// SPDX-License-Identifier: GPL-2.0
// Posting through ibv_wr_*.
#pragma once

#include "ib/links.hpp"

namespace loom::test {

inline void set_sge(ibv_qp_ex* qp, const ibv_sge& sge) {
  ibv_wr_set_sge(qp, sge.lkey, sge.addr, sge.length);
}

// A QP in RESET, on the queues of `end`. `operations` are IBV_QP_EX_WITH_ flags.
class ExtendedQp : public Qp {
 public:
  // Builds one request.
  using Build = std::function<void(ibv_qp_ex*)>;

  ExtendedQp(const Endpoint& end, uint64_t operations, ibv_qp_type type = IBV_QPT_RC) {
    ibv_qp_init_attr_ex init{};
    init.send_cq = end.send_cq.get();
    init.recv_cq = end.recv_cq.get();
    init.cap = {16, 16, 4, 1, 64};
    init.qp_type = type;
    init.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    init.pd = end.pd.get();
    init.send_ops_flags = operations;
    own(ibv_create_qp_ex(end.context.get(), &init), ibv_destroy_qp, "ibv_create_qp_ex");
  }

  void post_built(const Build& build, unsigned flags = IBV_SEND_SIGNALED) const {
    ibv_qp_ex* qp = ibv_qp_to_qp_ex(get());
    ibv_wr_start(qp);
    qp->wr_flags = flags;
    build(qp);
    if (const int error = ibv_wr_complete(qp)) throw_errno("ibv_wr_complete", error);
  }
};

// A second connection between the ends of a link, with such a QP at the client.
struct Extended {
  Extended(const Link& between, uint64_t operations, const QpSettings& settings = {})
      : link(between),
        client(link.client, operations),
        server(link.server.pd, link.server.send_cq, link.server.recv_cq) {
    client.bring_up(route_to(link.server.context), server.number(), settings);
    server.bring_up(route_to(link.client.context), client.number(), settings);
  }

  [[nodiscard]] ibv_wc outcome(const ExtendedQp::Build& build) const {
    client.post_built(build);
    return link.client.send_cq.next();
  }

  const Link& link;
  ExtendedQp client;
  Qp server;
};

// FLUSH and ATOMIC WRITE came with Linux 6.2.
inline bool has_placement_operations() {
  constexpr uint64_t kFlushGlobalAndAtomicWrite = 1ULL << 38 | 1ULL << 40;
  ibv_device_attr_ex device{};
  EXPECT_EQ(ibv_query_device_ex(Context(first_hca()).get(), nullptr, &device), 0);
  const bool has = (device.device_cap_flags_ex & kFlushGlobalAndAtomicWrite) != 0;
  EXPECT_EQ(has, !read_file("/proc/sys/kernel/osrelease").starts_with("6.1."));
  return has;
}

#define SKIP_WITHOUT_PLACEMENT_OPERATIONS() \
  if (!has_placement_operations()) GTEST_SKIP() << "not applicable: the kernel has no FLUSH"

}  // namespace loom::test
