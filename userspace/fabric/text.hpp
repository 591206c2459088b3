// SPDX-License-Identifier: GPL-2.0
// Messages about text that may hold anything.
#pragma once

#include <loom/text.hpp>
#include <stdexcept>

namespace loom::fabric {

inline std::string quote(std::string_view text) {
  constexpr size_t kLongest = 80;
  return "'" + printable(text.substr(0, kLongest)) + (text.size() > kLongest ? "...'" : "'");
}

[[noreturn]] inline void refuse(const std::string& why) { throw std::invalid_argument(why); }

}  // namespace loom::fabric
