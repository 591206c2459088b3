#include "infiniband.hpp"

#include <kernel.h>

#include <algorithm>
#include <array>
#include <bit>

#include "ib/link/frame.h"
#include "ib/link/packet.h"

namespace loom::capture {
namespace {

static_assert(std::endian::native == std::endian::little, "as the CRCs and the time are");

constexpr size_t kLeastPacket = LOOMIB_LRH_BYTES + LOOMIB_BTH_BYTES;

// In network order, but for the time.
struct ErfHeader {
  uint64_t time;                 // seconds, and 32 bits of their fraction
  uint8_t type = 21, flags = 4;  // InfiniBand, of varying length
  uint16_t record_length, losses, wire_length;
};

// Both begin with all ones, take the low bit of a byte first, and are inverted at the end.
template <typename Sum, Sum kReversedPolynomial>
Sum crc(View bytes) {
  static constexpr auto kTable = [] {
    std::array<Sum, 256> table{};
    for (unsigned i = 0; i < table.size(); ++i) {
      table[i] = i;
      for (int bit = 0; bit < 8; ++bit) {
        table[i] = table[i] >> 1 ^ (table[i] & 1 ? kReversedPolynomial : 0);
      }
    }
    return table;
  }();
  Sum sum = ~Sum{};
  for (const uint8_t byte : bytes) sum = sum >> 8 ^ kTable[(sum ^ byte) & 0xff];
  return ~sum;
}

// What a switch or a router may change counts as ones.
void mask_variant_fields(std::span<uint8_t> packet) {
  const bool is_global = (packet[1] & 3) == 3 && packet.size() >= kLeastPacket + LOOMIB_GRH_BYTES;
  uint8_t* const behind = &packet[LOOMIB_LRH_BYTES];
  packet[0] |= 0xf0;  // the lane
  behind[is_global ? LOOMIB_GRH_BYTES + 4 : 4] = 0xff;
  if (!is_global) return;
  std::fill_n(packet.begin(), LOOMIB_LRH_BYTES, 0xff);
  behind[0] |= 0x0f;  // the traffic class and the flow label
  std::fill_n(behind + 1, 3, 0xff);
  behind[7] = 0xff;  // the hop limit
}

}  // namespace

std::vector<uint8_t> with_crcs(View packet) {
  std::vector<uint8_t> whole(packet.begin(), packet.end());
  const auto append = [&whole](auto sum) {
    whole.insert(whole.end(), view_of(sum).begin(), view_of(sum).end());
  };
  mask_variant_fields(whole);
  append(crc<uint32_t, 0xedb88320>(whole));
  std::ranges::copy(packet, whole.begin());
  append(crc<uint16_t, 0xd008>(whole));
  return whole;
}

void add_packets_of_frame(File& file, Time time, View frame) {
  const uint64_t fraction = (uint64_t{time.nanoseconds} << 32) / 1'000'000'000;
  trunk_record record;
  for (size_t at = sizeof(trunk_header); at + sizeof record <= frame.size();) {
    memcpy(&record, &frame[at], sizeof record);
    const size_t length = be16_to_cpu(record.length);
    at += sizeof record + length;
    if (at > frame.size()) return;
    if (record.kind != TRUNK_PACKET || record.port >= TRUNK_MAX_PORTS || length < kLeastPacket) {
      continue;
    }
    const std::vector<uint8_t> packet = with_crcs(frame.subspan(at - length, length));
    const ErfHeader header{.time = uint64_t{time.seconds} << 32 | fraction,
                           .record_length = cpu_to_be16(sizeof header + packet.size()),
                           .wire_length = cpu_to_be16(packet.size())};
    file.add(1 + record.port, time, view_of(header), packet);
  }
}

}  // namespace loom::capture
