// SPDX-License-Identifier: GPL-2.0
#include "suppressions.hpp"

#include <fcntl.h>
#include <fnmatch.h>

#include <algorithm>
#include <loom/text.hpp>
#include <stdexcept>

#include "input.hpp"

namespace loom::sanitizer {
namespace {

constexpr size_t kMaxBytes = 1 << 20;

std::string_view trimmed(std::string_view text) {
  constexpr const char* kBlank = " \t";
  text.remove_prefix(std::min(text.find_first_not_of(kBlank), text.size()));
  return text.substr(0, text.find_last_not_of(kBlank) + 1);
}

// Without its comment, which begins at a # that starts a word. A lambda's name may hold one.
std::string_view take_line(std::string_view& text) {
  std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : !text.empty());
  line = trimmed(line);
  return line.starts_with('#')
             ? ""
             : trimmed(line.substr(0, std::min(line.find(" #"), line.find("\t#"))));
}

std::string all_kinds() {
  std::string names;
  for (const std::string_view name : kKindNames) (names += names.empty() ? "" : ", ") += name;
  return names;
}

bool matches(const std::string& pattern, const std::string& name) {
  const char* const last = name.c_str() + (name.rfind('/') + 1);
  return !name.empty() && (::fnmatch(pattern.c_str(), name.c_str(), 0) == 0 ||
                           ::fnmatch(pattern.c_str(), last, 0) == 0);
}

}  // namespace

void Suppressions::read(const std::string& path) {
  const std::string name = printable(path);
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const auto whole = file ? read_all(file, kMaxBytes) : std::nullopt;
  if (!whole) throw_errno("cannot read " + name);
  if (whole->find('\0') != whole->npos)
    throw std::invalid_argument(name + " is UTF-16, or no text. Save it as UTF-8");

  std::string_view text = *whole;
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  for (size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = take_line(text);
    if (line.empty()) continue;
    const auto refuse = [&](const std::string& why) {
      throw std::invalid_argument(name + ":" + std::to_string(number) + ": " + why);
    };
    const size_t colon = line.find(':');
    const std::string_view kind = trimmed(line.substr(0, colon));
    const std::string_view pattern = colon == line.npos ? "" : trimmed(line.substr(colon + 1));
    if (pattern.empty()) refuse("a suppression is KIND:PATTERN, such as leak:libfabric.so*");
    if (std::ranges::find(kKindNames, kind) == kKindNames.end()) {
      refuse("'" + printable(kind.substr(0, 80)) + "' is not one of " + all_kinds());
    }
    rules_.push_back({std::string(kind), std::string(pattern)});
  }
}

// One that has no stack is known by its title.
bool Suppressions::cover(const Finding& finding) const {
  return std::ranges::any_of(rules_, [&](const Rule& rule) {
    const auto in_frame = [&](const Frame& frame) {
      return matches(rule.pattern, frame.function) || matches(rule.pattern, frame.file) ||
             matches(rule.pattern, frame.file + ":" + frame.line) ||
             matches(rule.pattern, frame.module);
    };
    const auto in_trace = [&](const Trace& trace) {
      return std::ranges::any_of(trace.frames, in_frame);
    };
    return rule.kind == finding.kind &&
           (finding.traces.empty() ? matches(rule.pattern, finding.title)
                                   : std::ranges::any_of(finding.traces, in_trace));
  });
}

}  // namespace loom::sanitizer
