// SPDX-License-Identifier: GPL-2.0
// A finding, as the library in a program sends it to loom-sanitize.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace loom::sanitizer {

enum class Kind {
  kBufferChanged,
  kBufferFreed,
  kBadEntry,
  kQueueOverflow,
  kNeverSignalled,
  kCqOverrun,
  kUnacknowledged,
  kBusyDestroy,
  kBadModify,
  kNotPortable,
  kFailedRequest,
  kLeak,
  kNotWatched,
};

inline constexpr std::array<std::string_view, 13> kKindNames{
    "buffer-changed", "buffer-freed",   "bad-entry",    "queue-overflow", "never-signalled",
    "cq-overrun",     "unacknowledged", "busy-destroy", "bad-modify",     "not-portable",
    "failed-request", "leak",           "not-watched"};

struct Frame {
  std::string function, file, line;  // each is empty if it is not known
  std::string module, offset;
};

struct Trace {
  std::string label;  // such as "posted at"
  std::vector<Frame> frames;
};

struct Finding {
  std::string kind, title, detail, advice;
  std::string program, host, process;
  uint64_t count = 1;  // how often it has happened since it was last sent
  std::vector<Trace> traces;
};

// Of this process.
Finding make_finding(Kind kind, std::string title, std::string detail, std::string advice);

std::string encode(const Finding& finding);
std::optional<Finding> decode(std::string_view bytes);

}  // namespace loom::sanitizer
