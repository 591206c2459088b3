// SPDX-License-Identifier: GPL-2.0
#include "loom/text.hpp"

#include <clocale>
#include <cwchar>
#include <iomanip>
#include <sstream>

namespace loom {
namespace {

// Text is UTF-8 whatever the user's locale is. While this lives, so is the thread's.
class Utf8Locale {
 public:
  Utf8Locale() {
    static const auto utf8 = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    before_ = ::uselocale(utf8);
  }
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;
  ~Utf8Locale() { ::uselocale(before_); }

 private:
  locale_t before_;
};

// Unicode's Bidi_Control characters, which the C library takes for printable.
bool reorders_text(wchar_t c) {
  return c == 0x61c || c == 0x200e || c == 0x200f || (c >= 0x202a && c <= 0x202e) ||
         (c >= 0x2066 && c <= 0x2069);
}

struct Printed {
  std::string text;
  size_t width = 0;
};

Printed print(std::string_view text) {
  const Utf8Locale locale;
  Printed printed;
  while (!text.empty()) {
    std::mbstate_t state{};
    wchar_t c = 0;
    const size_t size = std::mbrtowc(&c, text.data(), text.size(), &state);
    const int width = size == 0 || size > text.size() || reorders_text(c) ? -1 : ::wcwidth(c);
    if (width >= 0) {
      printed.text += text.substr(0, size);
      printed.width += static_cast<size_t>(width);
      text.remove_prefix(size);
    } else {
      const std::string escape = '\\' + hex(static_cast<uint8_t>(text.front()), 2).substr(1);
      printed.text += escape;
      printed.width += escape.size();
      text.remove_prefix(1);
    }
  }
  return printed;
}

}  // namespace

std::string hex(uint64_t value, int digits) {
  std::ostringstream out;
  out << "0x" << std::hex << std::setfill('0') << std::setw(digits) << value;
  return out.str();
}

std::string printable(std::string_view text) { return print(text).text; }

size_t printed_width(std::string_view text) { return print(text).width; }

}  // namespace loom
