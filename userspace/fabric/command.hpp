// SPDX-License-Identifier: GPL-2.0
// Commands to the fabric. They are frames too, so that a guest can send them over its trunk.
#pragma once

#include <cstdint>

#include "plain.hpp"

namespace loom::fabric {

inline constexpr uint16_t kCommandType = 0x88b6;
inline constexpr size_t kMaxCommandBytes = 4096;

// A request's text is its words, each ended by a zero. An answer comes in parts.
struct CommandHeader {
  enum Kind : uint8_t { kRequest = 1, kPart, kDone, kRefused };

  uint32_t asker;  // the same in the answer
  __be32 part;
  __be16 length;
  Kind kind;
  uint8_t reserved;
};

}  // namespace loom::fabric
