// SPDX-License-Identifier: GPL-2.0
// Ethernet frames on a stream, as QEMU's `-netdev stream` has them: each behind its length.
#pragma once

#include <linux/if_ether.h>

#include <optional>
#include <stdexcept>

#include "packet.hpp"

namespace loom::fabric {

inline constexpr size_t kMaxFrame = 69632;  // QEMU's largest

struct Frame {
  uint16_t type;
  View payload;
};

// To everyone, from a locally administered address.
inline void append_ethernet(Bytes& out, uint16_t type) {
  out.insert(out.end(), ETH_ALEN, 0xff);
  out.insert(out.end(), {0x06, 0x4c, 0x4f, 0x4d, 0, 0, uint8_t(type >> 8), uint8_t(type)});
}

inline void append(Bytes& out, View more) { out.insert(out.end(), more.begin(), more.end()); }

inline void append_frame(Bytes& out, uint16_t type, View payload) {
  append(out, view_of(cpu_to_be32(ETH_HLEN + payload.size())));
  append_ethernet(out, type);
  append(out, payload);
}

// Takes the first frame off `bytes`, if it is whole.
inline std::optional<Frame> take_frame(View& bytes) {
  if (bytes.size() < sizeof(uint32_t)) return {};
  const size_t size = get_unaligned_be32(bytes.data());
  if (size < ETH_HLEN || size > kMaxFrame) throw std::runtime_error("that is no Ethernet frame");
  if (bytes.size() < sizeof(uint32_t) + size) return {};
  const View frame = bytes.subspan(sizeof(uint32_t), size);
  bytes = bytes.subspan(sizeof(uint32_t) + size);
  return Frame{get_unaligned_be16(&frame[2 * ETH_ALEN]), frame.subspan(ETH_HLEN)};
}

}  // namespace loom::fabric
