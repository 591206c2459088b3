// SPDX-License-Identifier: GPL-2.0
// The last packets that the fabric has dropped, and why.
#pragma once

#include <deque>
#include <unordered_map>

#include "network.hpp"
#include "packet.hpp"

namespace loom::fabric {

class Drops {
 public:
  enum class Why {
    kCableDown,
    kNotActive,
    kMtu,
    kLoop,
    kLost,
    kSpoiled,
    kBacklog,
    kPartition,
    kLane,
    kNoRoute,
    kNobody,
    kDeadGuest,
  };

  // `at` is the port that has dropped it, or for a guest that takes nothing the guest's own.
  void add(Why why, const Port& at, const loomib_packet& head);
  // Only its packets tell the fabric what LID a guest's port has. Each port sends MADs.
  void learn(uint16_t lid, const Port& guests) { senders_[lid] = &guests; }
  // A line each, in the form of the modules' tracepoints.
  [[nodiscard]] std::string text(const Network& network) const;

 private:
  struct Drop {
    Why why;
    const Port* at;
    loomib_packet head;
    unsigned value;  // the port's own side of it, as it was then
  };

  std::deque<Drop> drops_;
  std::unordered_map<uint16_t, const Port*> senders_;
  uint64_t forgotten_ = 0;
};

}  // namespace loom::fabric
