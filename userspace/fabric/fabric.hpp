// SPDX-License-Identifier: GPL-2.0
// The whole fabric, as bytes in and bytes out. It knows no socket.
#pragma once

#include "guests.hpp"

namespace loom::fabric {

class Fabric {
 public:
  // A guest's QEMU, or a command on the host. It must stay in its place until it is closed.
  struct Peer {
    Bytes out;  // the caller takes it away
    Guests::Trunk trunk;
  };

  Fabric(Topology topology, unsigned guests, std::span<const std::string> places)
      : network_(std::move(topology), guests, places),
        faults_(network_),
        guests_(network_, faults_) {}

  // Takes the whole frames off `bytes`. Throws std::runtime_error if they are none.
  void take(Peer& peer, View& bytes);
  // Does what is due, and fills the peers' output. Returns when to be called again at the latest.
  Clock::time_point advance(std::span<Peer* const> peers);
  void close(Peer& peer) { guests_.close(peer.trunk); }

  Network& network() { return network_; }

 private:
  void take_command(Peer& peer, View frame);
  std::string execute(std::span<const std::string> words);

  Network network_;
  Faults faults_;
  Guests guests_;
};

}  // namespace loom::fabric
