// SPDX-License-Identifier: GPL-2.0
// The fabric's end of the trunks.
#pragma once

#include "forwarder.hpp"
#include "outbox.hpp"

namespace loom::fabric {

class Guests final : private Edge {
 public:
  // One machine's trunk, through all of its sessions.
  class Trunk {
    friend Guests;
    struct Flow {
      Account account = std::make_shared<size_t>();
      bool is_paused = false;
    };

    std::optional<Outbox> outbox_;
    int seat_ = -1;
    trunk_refusal refusal_ = TRUNK_WELCOME;
    trunk_status status_{};
    bool owes_wiring_ = false;
    std::map<uint32_t, Flow> flows_;  // by twice the LID, plus one for datagrams
  };

  Guests(Network& network, Faults& faults)
      : network_(network), forwarder_(network, faults, *this), seated_(network.seats().size()) {}

  Forwarder& forwarder() { return forwarder_; }

  // A trunk must stay in its place until it is closed.
  void take(Trunk& trunk, View frame);
  // Appends what may go to the guest, and returns when to be called again at the latest.
  Clock::time_point write(Trunk& trunk, Bytes& out, Clock::time_point now);
  void close(Trunk& trunk);

 private:
  void deliver(Port& port, Packet packet) override;
  void report(Port& port, trunk_kind damage) override;
  void retrained(Port& port) override;
  void post(Port& port, trunk_kind kind, Bytes body, Charge charge, Port* leaves_by = nullptr);

  void begin(Trunk& trunk, uint32_t session, const trunk_status& status);
  void take_status(Trunk& trunk, const trunk_status& status);
  void take_packet(Trunk& trunk, Port& from, View body);
  void take_probe(Port& from, View body);
  [[nodiscard]] trunk_wiring wiring_of(const Trunk& trunk) const;
  static void regulate(Trunk& trunk);
  [[nodiscard]] Trunk* trunk_of(const Port& port) const {
    return seated_[network_.seat_of(*port.node)];
  }

  Network& network_;
  Forwarder forwarder_;
  std::vector<Trunk*> seated_;
};

}  // namespace loom::fabric
