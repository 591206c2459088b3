// SPDX-License-Identifier: GPL-2.0
// Reliable connections on each kind of link: our iWARP, the stock rxe's RoCE, and our fabric.
//
// Delivery may take any time, so an empty queue says nothing by itself. To show that something did
// not happen, a case sends a marker behind it, and waits for that.
#pragma once

#include <loom/pair.hpp>

#include "support/support.hpp"

inline void PrintTo(const ibv_wc& completion, std::ostream* out) {
  *out << ibv_wc_status_str(completion.status) << " for request " << completion.wr_id;
}

namespace loom::test {

using namespace verbs;  // NOLINT(google-build-using-namespace)

inline constexpr size_t kPage = 4096;

// Matches the completion of request `id` with a status, or with one that a matcher accepts.
inline testing::Matcher<ibv_wc> Ends(
    uint64_t id, const testing::Matcher<ibv_wc_status>& status = IBV_WC_SUCCESS) {
  return testing::AllOf(testing::Field("id", &ibv_wc::wr_id, id),
                        testing::Field("status", &ibv_wc::status, status));
}
inline testing::Matcher<ibv_wc> IsFlushed(uint64_t id) { return Ends(id, IBV_WC_WR_FLUSH_ERR); }

// An empty READ is the marker. Its answer shows that the peer has dealt with all that `end` sent
// before, and it must be the next request to complete.
inline void await_peer(const Endpoint& end) {
  constexpr uint64_t kMarker = 0x6d61726b;
  end.qp.post(Send{.id = kMarker, .opcode = IBV_WR_RDMA_READ});
  EXPECT_THAT(end.send_cq.next(), Ends(kMarker));
}

// The QP has failed, and has no completion left to give. The marker is flushed.
inline void expect_spent(const Endpoint& end) {
  constexpr uint64_t kMarker = 0x6c617374;
  EXPECT_TRUE(eventually([&] { return end.qp.state() == IBV_QPS_ERR; }));
  end.qp.post(Send{.id = kMarker, .flags = 0});
  EXPECT_THAT(end.send_cq.next(), IsFlushed(kMarker));
  EXPECT_EQ(end.recv_cq.poll(), std::nullopt);
}

// The parameter is the name of the link's set-up.
class AnyLink : public testing::TestWithParam<std::string> {
 public:
  static bool on_iwarp() { return GetParam() == "siw"; }
  static bool on_rxe() { return GetParam() == "roce"; }
  static bool on_fabric() { return GetParam() == "ib"; }

  static Address client_address() { return Address(setting("ADDR")); }
  // On the fabric it is on the other HCA, so that traffic crosses the switch.
  static std::string server_host() { return setting(on_fabric() ? "ADDR2" : "ADDR"); }

  static CmPair connect(const EndpointOptions& options = {}) {
    return CmPair(server_host(),
                  {.client = options, .server = options, .source = client_address()});
  }

 private:
  static std::string setting(const std::string& name) {
    const std::string link = on_iwarp() ? "SIW" : on_rxe() ? "ROCE" : "IB";
    return env(("LOOM_" + link + "_" + name).c_str());
  }
};

// A connection with room for any case, and memory at each end.
struct Connected : AnyLink {
  static constexpr size_t kSize = 32 * kPage;

  // Has a SEND delivered, to show that the connection still works.
  void expect_delivery() const {
    near.fill(7, 0, kPage);
    server.qp.receive(far.sge(), 71);
    client.qp.send(near.sge(0, kPage), 72);
    EXPECT_THAT(server.recv_cq.next(), Ends(71));
    EXPECT_THAT(client.send_cq.next(), Ends(72));
    EXPECT_TRUE(far.holds(7, 0, kPage));
  }

  CmPair pair = connect(
      {.qp = {
           .send_depth = 64, .recv_depth = 64, .send_sges = 6, .recv_sges = 6, .max_inline = 80}});
  const Endpoint& client = pair.client;
  const Endpoint& server = pair.server;
  Buffer near{client.pd, kSize};
  Buffer far{server.pd, kSize};
};

}  // namespace loom::test

// Runs each case of a suite once on each link, as Suite.Case/siw and so on.
#define ON_EACH_LINK(Suite)                                               \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values("siw", "roce", "ib"), \
                           [](const auto& info) { return info.param; })
