// SPDX-License-Identifier: GPL-2.0
// Queue pairs on the two HCAs of the software fabric.
//
// Delivery may take any time, so an empty queue says nothing by itself. To show that something did
// not happen, a test sends a marker behind it, and waits for that.
#pragma once

#include <endian.h>

#include <loom/pair.hpp>

#include "support/support.hpp"

namespace loom::test {

using namespace verbs;  // NOLINT(google-build-using-namespace)

inline constexpr size_t kPage = 4096;
inline constexpr size_t kGrh = sizeof(ibv_grh);
inline constexpr uint32_t kQkey = QpSettings{}.qkey;
// Gives up after two waits of about 4 ms.
inline constexpr QpSettings kImpatient{.timeout = 10, .retry_count = 1};

inline std::string first_hca() { return env("LOOM_IB_DEV"); }
inline std::string second_hca() { return env("LOOM_IB_DEV2"); }

inline std::string sysfs(const std::string& device, const std::string& file) {
  return "/sys/class/infiniband/" + device + "/" + file;
}

inline ManualPairOptions both(const EndpointOptions& options, const QpSettings& settings = {}) {
  return {options, options, settings, settings};
}

// The type of the next asynchronous event, which is SQ_DRAINED if no other is on its way. That is
// the marker, and it leaves the QP in SQD.
inline ibv_event_type next_event_or_drain(const Endpoint& end) {
  ibv_qp_attr drain{};
  drain.qp_state = IBV_QPS_SQD;
  drain.en_sqd_async_notify = 1;
  end.qp.modify(drain, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY);
  return end.context.next_event().event_type;
}

// The client is on the first HCA and the server on the second. `here` begins with pattern 1.
struct Link : ManualPair {
  explicit Link(const ManualPairOptions& options = {}, size_t size = kPage)
      : ManualPair(first_hca(), second_hca(), options),
        here(client.pd, size, kFullAccess),
        there(server.pd, size, kFullAccess) {
    here.fill(1);
  }

  // The status that a request of the client ends with.
  [[nodiscard]] ibv_wc_status outcome(const Send& request) const {
    client.qp.post(request);
    return client.send_cq.next().status;
  }
  [[nodiscard]] Send request(ibv_wr_opcode opcode, size_t length = Buffer::kRest) const {
    return {.opcode = opcode, .local = {here.sge(0, length)}, .remote = there.remote()};
  }
  [[nodiscard]] ibv_wc_status write() const { return outcome(request(IBV_WR_RDMA_WRITE)); }

  // The server has posted a receive. A SEND must be the first to use it.
  void expect_nothing_received() const {
    constexpr uint32_t kMarker = 0x6d61726b;
    EXPECT_EQ(outcome({.opcode = IBV_WR_SEND_WITH_IMM, .immediate = kMarker}), IBV_WC_SUCCESS);
    EXPECT_EQ(server.recv_cq.next_ok().imm_data, htobe32(kMarker));
  }
  // Nothing can pass a request that waits, so the marker goes over another connection between the
  // same ports. It ends with `marker` while the client's requests have had no effect.
  void expect_held(const QpSettings& settings = {}, ibv_wc_status marker = IBV_WC_SUCCESS) const {
    EXPECT_EQ(Link(both({}, settings)).write(), marker);
    EXPECT_FALSE(client.send_cq.poll());
    EXPECT_TRUE(there.is_zero());
  }

  Buffer here;
  Buffer there;
};

// A UD QP that is ready, with a buffer for each direction.
struct Station : Endpoint {
  explicit Station(const std::string& device, const QpSettings& settings = {})
      : Endpoint(device, {.qp = {.type = IBV_QPT_UD, .max_inline = 64}}),
        port(settings.port),
        out(pd, 2 * kPage),
        in(pd, 2 * kPage) {
    qp.bring_up({}, 0, settings);
    out.fill(1);
  }

  // Waits until the datagram has left.
  ibv_wc_status send(const ibv_ah_attr& route, uint32_t qpn, size_t length = 64,
                     uint32_t qkey = kQkey) const {
    const Ah ah(pd, route);
    qp.post(Send{.local = {out.sge(0, length)}, .ah = ah.get(), .remote_qpn = qpn, .qkey = qkey});
    return send_cq.next().status;
  }
  [[nodiscard]] ibv_ah_attr route(const Station& to) const {
    return route_to(to.context, to.port, port);
  }
  // For a datagram that should arrive. One that does not takes the whole deadline.
  [[nodiscard]] bool reaches(const Station& to, uint32_t qkey = kQkey) const {
    to.qp.receive(to.in.sge());
    EXPECT_EQ(send(route(to), to.qp.number(), 64, qkey), IBV_WC_SUCCESS);
    const auto received = to.recv_cq.try_next(kDeadline);
    return received && received->status == IBV_WC_SUCCESS && received->byte_len == kGrh + 64;
  }
  // How many datagrams `to` gets ahead of an empty one that is sent now.
  [[nodiscard]] int arrivals_at(const Station& to) const {
    to.qp.receive(to.in.sge());
    const Ah ah(pd, route(to));
    qp.post(Send{.ah = ah.get(), .remote_qpn = to.qp.number(), .qkey = kQkey});
    send_cq.next_ok();
    int count = 0;
    while (to.recv_cq.next_ok().byte_len != kGrh) ++count;
    return count;
  }

  uint8_t port;
  Buffer out;
  Buffer in;
};

}  // namespace loom::test
