// SPDX-License-Identifier: GPL-2.0
// One connection between the device, driven through verbs, and a scripted peer.
#pragma once

#include "peer.hpp"
#include "siw/common.hpp"

namespace loom::iwarp {

using namespace siw;  // NOLINT(google-build-using-namespace)

// Memory of the peer. It exists only as numbers on the wire.
inline constexpr Remote kFar{.address = 0x1122'3344'5566'7700, .key = 0xa1b2c3d4};

// The members are public so that tables of cases can use them.
struct Wire : testing::Test {
  static constexpr size_t kMemory = 32 * kPage;

  // The device as responder, in steps or all at once. accept() returns its reply.
  void dial(int backlog = 16);
  CmEvent take_request();
  Frame accept(const Frame& request = {}, const ConnectOptions& options = {});

  // The device as initiator. call() returns its request, and answer() the resulting event.
  Frame call(const ConnectOptions& options = {});
  CmEvent answer(Frame reply = {});

  [[nodiscard]] static Bytes as_request(Frame frame);
  [[nodiscard]] static Bytes as_reply(Frame frame);

  // Moves a message each way.
  void expect_working();
  // Returns once the device has handled all that the peer has sent.
  void synchronise();
  // Expects that the device sends nothing ahead of its answers to the peer's next READs.
  void expect_silence();
  // Waits for the connection to end.
  void expect_down();
  // Expects a TERMINATE, an orderly end of the stream, and that the application is told.
  Terminate expect_terminate();

  const Qp& qp() { return end.value().qp; }
  const Cq& send_cq() { return end.value().send_cq; }
  const Cq& recv_cq() { return end.value().recv_cq; }
  const Pd& pd() { return end.value().pd; }

  std::string address = host();
  int peer_mss = 0;
  EndpointOptions shape{.qp = {.send_depth = 32, .send_sges = 6, .recv_sges = 6, .max_inline = 64}};

  CmChannel channel;
  CmId listener;
  std::optional<Endpoint> end;
  Buffer memory;
  // These go first, so that no destructor above waits for a handshake.
  std::optional<PeerListener> peer_listener;
  Peer peer;

 private:
  void make_end(CmId id);

  bool device_wants_crc_ = false;
};

}  // namespace loom::iwarp
