// SPDX-License-Identifier: GPL-2.0
#include "snapshot.hpp"

#include <algorithm>
#include <cstring>
#include <string_view>

namespace loom::sanitizer {
namespace {

using Vector [[gnu::vector_size(16)]] = uint64_t;

// Vectors take the fewest instructions, and plain words the least time in an emulator.
struct Block {
  Vector vectors[16];
  uint64_t words[32];
};

uint64_t hash(const void* bytes, size_t size) {
  return std::hash<std::string_view>()({static_cast<const char*>(bytes), size});
}

// Each step can be undone, so a change to a single word always shows.
template <typename Word, size_t Count>
Word mix(Word sum, const Word (&words)[Count]) {
#pragma GCC unroll 16
  for (size_t i = 0; i < Count; i += 2) sum = (sum + words[i]) ^ words[i + 1];
  sum ^= sum >> 29;
  return sum + (sum << 17);
}

// A buffer is read twice, and both readings together may cost no more than twice the adapter's one
// copy. No library's hash is that cheap. This takes one instruction for each word or vector.
uint64_t digest(std::span<const uint8_t> bytes) {
  const size_t lead =
      std::min(bytes.size(), -reinterpret_cast<uintptr_t>(bytes.data()) % alignof(Block));
  const std::span blocks(reinterpret_cast<const Block*>(bytes.data() + lead),
                         (bytes.size() - lead) / sizeof(Block));
  const auto rest = bytes.subspan(lead + blocks.size_bytes());
  Vector wide{hash(rest.data(), rest.size()), 0};
  uint64_t narrow = hash(bytes.data(), lead);
  for (const Block& block : blocks) {
    wide = mix(wide, block.vectors);
    narrow = mix(narrow, block.words);
  }
  const Vector result = wide;
  return hash(&result, sizeof result) ^ narrow;
}

}  // namespace

void Snapshot::take(std::span<const uint8_t> buffer) {
  const auto head = buffer.first(std::min(buffer.size(), kExact));
  head_.assign(head.begin(), head.end());
  if (buffer.size() > kExact) digest_ = digest(buffer.subspan(kExact));
}

std::optional<size_t> Snapshot::difference(std::span<const uint8_t> buffer) const {
  if (std::memcmp(head_.data(), buffer.data(), head_.size()) != 0) {
    return std::ranges::mismatch(head_, buffer).in1 - head_.begin();
  }
  if (buffer.size() > kExact && digest_ != digest(buffer.subspan(kExact))) return kExact;
  return {};
}

}  // namespace loom::sanitizer
