// SPDX-License-Identifier: GPL-2.0
// The findings of all processes of a command. Each is printed once, and its repeats are counted.
#pragma once

#include <map>
#include <span>

#include "suppressions.hpp"

namespace loom::sanitizer {

class Ledger {
 public:
  explicit Ledger(Suppressions suppressions) : suppressions_(std::move(suppressions)) {}

  void add(Finding finding);
  void print_repeats() const;

  [[nodiscard]] std::span<const Finding> findings() const { return findings_; }
  [[nodiscard]] uint64_t suppressed() const { return suppressed_; }

 private:
  Suppressions suppressions_;
  std::vector<Finding> findings_;
  std::map<std::string, size_t> places_;  // in findings_, by title and stacks
  uint64_t suppressed_ = 0, left_out_ = 0;
};

}  // namespace loom::sanitizer
