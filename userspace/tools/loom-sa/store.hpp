// SPDX-License-Identifier: GPL-2.0
// The records that an SA holds, and their leases.
#pragma once

#include <chrono>
#include <list>
#include <map>
#include <set>
#include <tuple>

#include "loom/service_record.hpp"

namespace loom::sa {

using Clock = std::chrono::steady_clock;

// What tells one record from another.
using Identity = std::tuple<uint64_t, Gid, uint16_t>;
inline Identity identity(const Record& record) { return {record.id, record.gid, record.pkey}; }

// Calls throw Refusal. The records that they return show the lease that is left, and no key.
class Store {
 public:
  static constexpr size_t kMaxRecords = 65'536;

  // Changing or removing a record that has a key takes the same key.
  Record set(const Record& record);
  Record remove(const Record& record);
  // In the order in which they were first registered.
  [[nodiscard]] std::vector<Record> find(const Record& pattern, uint64_t mask) const;

  // Moves the store's time on, and drops the records whose lease has run out.
  void advance(Clock::time_point now);

 private:
  struct Entry {
    Record record;
    Clock::time_point expiry;
  };

  [[nodiscard]] Record shown(const Entry& entry) const;
  void erase(std::list<Entry>::iterator entry);

  std::list<Entry> entries_;
  std::map<Identity, std::list<Entry>::iterator> index_;
  std::set<std::pair<Clock::time_point, Identity>> expiries_;
  Clock::time_point now_ = Clock::now();
};

}  // namespace loom::sa
