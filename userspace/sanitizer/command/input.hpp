// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <array>
#include <loom/fd.hpp>
#include <optional>

namespace loom::sanitizer {

// Up to its end. On a failure, errno says why: EFBIG if there is more than `most`.
inline std::optional<std::string> read_all(const Fd& from, size_t most) {
  std::string bytes;
  for (std::array<char, 1 << 14> block; bytes.size() <= most;) {
    const ssize_t size = ::read(from.get(), block.data(), block.size());
    if (size <= 0) return size ? std::nullopt : std::optional(bytes);
    bytes.append(block.data(), size);
  }
  errno = EFBIG;
  return {};
}

}  // namespace loom::sanitizer
