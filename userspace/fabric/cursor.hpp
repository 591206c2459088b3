// SPDX-License-Identifier: GPL-2.0
// Reading one line from left to right. Blanks may stand before anything.
#pragma once

#include <algorithm>
#include <charconv>
#include <optional>

#include "text.hpp"

namespace loom::fabric {

class Cursor {
 public:
  explicit Cursor(std::string_view line) : rest_(line) {}

  [[nodiscard]] std::string_view rest() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t"), rest_.size()));
    return rest_;
  }

  bool take(std::string_view text) {
    if (!rest().starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }
  void expect(std::string_view text) {
    if (!take(text)) lacks(quote(text));
  }

  // Up to the next blank.
  std::string_view word() { return cut(rest().find_first_of(" \t")); }

  std::string_view quoted() {
    if (!take("\"")) lacks("a name in double quotes");
    const std::string_view text = cut(rest_.find('"'));
    expect("\"");
    return text;
  }

  template <typename Number = unsigned>
  std::optional<Number> try_number(int base = 10) {
    if (base == 16) take("0x");
    Number value{};
    const std::string_view text = rest();
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
    if (error != std::errc()) return {};
    cut(end - text.data());
    return value;
  }
  template <typename Number = unsigned>
  Number number(const char* what, int base = 10) {
    const auto value = try_number<Number>(base);
    if (!value) lacks(what);
    return *value;
  }
  uint64_t guid() { return number<uint64_t>("a GUID", 16); }

  [[noreturn]] void lacks(const std::string& what) {
    refuse("expected " + what + (rest().empty() ? " at the end" : " at " + quote(rest())));
  }

 private:
  std::string_view cut(size_t size) {
    const std::string_view front = rest_.substr(0, size);
    rest_.remove_prefix(front.size());
    return front;
  }

  std::string_view rest_;
};

}  // namespace loom::fabric
