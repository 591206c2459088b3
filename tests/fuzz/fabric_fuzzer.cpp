// SPDX-License-Identifier: GPL-2.0
// What two peers send to a fabric: pieces of their streams, each behind a byte that names the peer
// and two that give its length.
#include <array>

#include "fabric/fabric.hpp"
#include "fabric/shapes.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace loom::fabric;  // NOLINT(google-build-using-namespace)
  Fabric fabric(fat_tree(2), 2, {});
  std::array<Fabric::Peer, 2> peers;
  const std::array both{&peers[0], &peers[1]};
  for (View input(data, size); input.size() >= 3;) {
    Fabric::Peer& peer = peers[input[0] % 2];
    View piece =
        input.subspan(3, std::min<size_t>(get_unaligned_be16(&input[1]), input.size() - 3));
    input = input.subspan(3 + piece.size());
    try {
      fabric.take(peer, piece);
    } catch (const std::runtime_error&) {
      fabric.close(peer);
    }
    fabric.advance(both);
    peer.out.clear();
  }
  for (Fabric::Peer& peer : peers) fabric.close(peer);
  return 0;
}
