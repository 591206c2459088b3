// SPDX-License-Identifier: GPL-2.0
// What a send buffer held when it was posted.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace loom::sanitizer {

class Snapshot {
 public:
  // These first bytes are copied. Of the rest there is only a digest.
  static constexpr size_t kExact = 4096;

  void take(std::span<const uint8_t> buffer);
  // The first byte that differs now, or kExact if it is a later one.
  [[nodiscard]] std::optional<size_t> difference(std::span<const uint8_t> buffer) const;

 private:
  std::vector<uint8_t> head_;
  uint64_t digest_ = 0;
};

}  // namespace loom::sanitizer
