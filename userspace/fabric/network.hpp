// SPDX-License-Identifier: GPL-2.0
// A topology as the subnet's plain data, with the adapters that guests take.
#pragma once

#include <memory>
#include <span>

#include "topology.hpp"

namespace loom::fabric {

inline constexpr unsigned kMaxGuests = kMaxPortsOfNode / TRUNK_MAX_PORTS;

class Network {
 public:
  // Where a guest sits. Its ports are in the order in which the trunk counts them.
  struct Seat {
    std::vector<Node*> adapters;
    std::vector<Port*> ports;
  };

  // A place is nodeK=ADAPTER.
  Network(Topology topology, unsigned guests, std::span<const std::string> places);
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;

  subnet& state() { return state_; }
  std::span<Node> nodes() { return nodes_; }
  // One end of each, by Port::link.
  [[nodiscard]] std::span<Port* const> cables() const { return cables_; }
  [[nodiscard]] std::span<const Seat> seats() const { return seats_; }
  // The seat that has this adapter, or -1.
  [[nodiscard]] int seat_of(const Node& node) const { return seat_of_[node.index]; }

  // nodeK for a guest's adapters, or a name, a GUID or a description.
  std::vector<Node*> find(std::string_view name);
  // One end of each cable of `all`, of a node, or of NODE:PORT.
  std::vector<Port*> find_cables(std::string_view target);
  // Printable. For a guest's adapter, it begins with nodeK.
  [[nodiscard]] std::string label(const Node& node) const;

 private:
  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };

  void make_nodes();
  void make_tables();
  void make_cables();
  void seat(unsigned guest, Node& adapter);
  void seat_all(std::span<const std::string> places);
  Node& match(std::string_view name);

  Topology topology_;
  subnet state_{};
  std::vector<Node> nodes_;
  std::vector<Port> ports_;
  std::unique_ptr<char, Free> tables_;
  std::vector<Port*> cables_;
  std::vector<Seat> seats_;
  std::vector<int> seat_of_;
};

}  // namespace loom::fabric
