// SPDX-License-Identifier: GPL-2.0
// Sentences from texts and numbers, without the start-up cost of iostreams.
#pragma once

#include <array>
#include <charconv>
#include <concepts>
#include <cstdint>
#include <string>

namespace loom::sanitizer {

struct Hex {
  uint64_t value;
};

inline void append(std::string& text, std::string_view more) { text += more; }
inline void append(std::string& text, std::integral auto number) { text += std::to_string(number); }
inline void append(std::string& text, Hex number) {
  std::array<char, 16> digits;
  (text += "0x")
      .append(digits.data(), std::to_chars(digits.begin(), digits.end(), number.value, 16).ptr);
}

[[gnu::cold, gnu::noinline]] std::string words(const auto&... parts) {
  std::string text;
  (append(text, parts), ...);
  return text;
}

}  // namespace loom::sanitizer
