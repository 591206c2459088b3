// SPDX-License-Identifier: GPL-2.0
// An SA that has ServiceRecords and nothing else.
#pragma once

#include <deque>

#include "loom/sa_agent.hpp"
#include "store.hpp"

namespace loom::sa {

// What goes wrong on purpose. It touches look-ups only, so services can still be registered.
struct Faults {
  milliseconds delay{};
  bool drop = false;
  uint16_t refusal = 0;         // a MAD status
  uint64_t count = UINT64_MAX;  // how many requests are affected
};

// For a running server, which takes them from the file, and removes it, at its next look-up.
void leave_faults(const std::string& file, const Faults& faults);

class Server {
 public:
  Server(const Port& port, Store store, const Faults& faults, std::string fault_file = {})
      : agent_(port, Agent::Role::kServer),
        store_(std::move(store)),
        faults_(faults),
        fault_file_(std::move(fault_file)) {}

  // Ends only by an exception, as when the device goes.
  [[noreturn]] void run();

 private:
  static constexpr size_t kMaxDelayed = 1024;

  struct Delayed {
    Clock::time_point due;
    Mad request;
    uint16_t refusal;
  };

  void take_faults();
  void take(const Mad& request);
  void answer(const Mad& request, uint16_t refusal);
  Mad execute(const Mad& request);
  std::vector<Record> apply(uint8_t method, Record record, uint64_t mask);

  Agent agent_;
  Store store_;
  Faults faults_;
  std::string fault_file_;
  std::deque<Delayed> delayed_;
};

}  // namespace loom::sa
