// SPDX-License-Identifier: GPL-2.0
// What goes wrong with the cables on purpose.
#pragma once

#include <map>

#include "network.hpp"
#include "packet.hpp"

namespace loom::fabric {

class Faults {
 public:
  enum class Fate { kArrives, kLost, kSpoiled };

  explicit Faults(Network& network) : network_(network) {}

  // Carries out a command such as `loss 2% node1`, or throws std::invalid_argument.
  void apply(std::span<const std::string> words);
  void clear();
  // The commands since the last clear, a line each.
  [[nodiscard]] const std::string& history() const { return history_; }
  [[nodiscard]] bool affects(const Port& end) const { return cables_.contains(end.link); }

  // For a packet that leaves through `exit`.
  Fate fate(const Port& exit, Packet& packet);
  Clock::time_point arrival(const Port& exit, const Packet& packet, Clock::time_point now);

 private:
  using Matcher = bool (*)(const Packet&);
  struct Drop {
    uint64_t serial;
    Matcher matches;
    uint64_t left;
  };
  struct Chance {
    double share = 0;
    uint64_t seed = 0;
    // For each direction and kind, so that traffic of one kind does not shift another's faults.
    uint64_t seen[2][LOOMIB_KINDS + 3]{};

    bool strikes(const Port& exit, bool forwards, const Packet& packet);
  };
  struct Cable {
    Chance loss, corruption;
    Clock::duration delay{};
    double bits_a_second = 0;
    Clock::time_point free_at[2], last_arrival[2];
    std::shared_ptr<Drop> drop;
  };

  void change(std::span<const std::string> words, uint64_t seed);
  [[nodiscard]] bool is_forwards(const Port& exit) const {
    return network_.cables()[exit.link] == &exit;
  }

  Network& network_;
  std::map<uint32_t, Cable> cables_;
  uint64_t drops_ = 0;
  std::string history_;
};

}  // namespace loom::fabric
