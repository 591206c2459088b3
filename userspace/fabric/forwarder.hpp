// SPDX-License-Identifier: GPL-2.0
// Carries packets hop by hop, and plays the agents of the switches and of the idle hosts.
#pragma once

#include <deque>
#include <set>

#include "drops.hpp"
#include "faults.hpp"

namespace loom::fabric {

// All that goes up from the forwarder. Each is for a port of a guest's adapter.
class Edge {
 public:
  virtual void deliver(Port& port, Packet packet) = 0;
  // The cable has lost or spoiled a packet.
  virtual void report(Port& port, trunk_kind damage) = 0;
  virtual void retrained(Port& port) = 0;

 protected:
  ~Edge() = default;
};

class Forwarder {
 public:
  Forwarder(Network& network, Faults& faults, Edge& edge)
      : network_(network), faults_(faults), edge_(edge) {}

  // Sends what a guest's port has given us, as far as it gets now.
  void inject(Port& from, Packet packet);
  // The guest's port at which a packet would arrive, if any.
  [[nodiscard]] Port* trace(Port& from, uint16_t dlid) const;

  // Does what is due by `now`, and returns when more will be.
  Clock::time_point advance(Clock::time_point now);
  Drops& drops() { return drops_; }
  // Lets go of what the cables hold back.
  void hurry();

 private:
  struct Hop {
    Port* arrival;
    Packet packet;
  };

  void drop(Drops::Why why, Port& at, subnet_counter counter, const Packet& packet);
  [[nodiscard]] std::optional<Drops::Why> hindrance(const Port& exit, const Packet& packet) const;
  void drain();
  void cross(Port& exit, Packet packet);
  void arrive(Port& port, Packet packet);
  void relay(Port& arrival, Port& exit, Packet packet);
  void replicate(Port& arrival, Packet packet);
  void pass_smp(Port& arrival, Packet packet);
  void answer(Port& arrival, Packet packet);
  void send_trap(Port& port);
  void take_changes();
  [[nodiscard]] bool is_guests(const Port& port) const { return network_.seat_of(*port.node) >= 0; }

  Network& network_;
  Faults& faults_;
  Edge& edge_;
  Drops drops_;
  std::deque<Hop> under_way_;
  std::multimap<Clock::time_point, Hop> held_;
  std::map<const Port*, size_t> held_for_;
  std::set<Port*> trapping_;
  Clock::time_point next_traps_;
};

}  // namespace loom::fabric
