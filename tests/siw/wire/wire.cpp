// SPDX-License-Identifier: GPL-2.0
#include "wire.hpp"

#include <array>
#include <stdexcept>

namespace loom::iwarp {
namespace {

constexpr size_t kKeySize = 16;
constexpr size_t kReadRequestSize = 28;

void put(Bytes& out, uint64_t value, size_t width) {
  while (width-- > 0) out.push_back(static_cast<uint8_t>(value >> (8 * width)));
}

constexpr unsigned bit(bool set, unsigned position) { return set ? 1U << position : 0; }
constexpr bool has_bit(uint64_t word, unsigned position) { return (word >> position & 1) != 0; }

class Reader {
 public:
  explicit Reader(View bytes) : rest_(bytes) {}

  Bytes take(size_t count) {
    if (count > rest_.size()) throw std::runtime_error("a message from the device is cut short");
    Bytes taken(rest_.begin(), rest_.begin() + static_cast<ptrdiff_t>(count));
    rest_ = rest_.subspan(count);
    return taken;
  }
  template <typename Number>
  Number number() {
    return static_cast<Number>(big_endian(take(sizeof(Number))));
  }
  [[nodiscard]] View rest() const { return rest_; }
  void expect_end() const {
    if (!rest_.empty()) throw std::runtime_error("a message from the device has bytes to spare");
  }

 private:
  View rest_;
};

}  // namespace

uint64_t big_endian(View bytes) {
  uint64_t value = 0;
  for (const uint8_t byte : bytes) value = value << 8 | byte;
  return value;
}

uint32_t crc32c(View bytes) {
  static constexpr auto kTable = [] {
    std::array<uint32_t, 256> table{};
    for (uint32_t index = 0; index < table.size(); ++index) {
      uint32_t entry = index;
      for (int i = 0; i < 8; ++i) entry = entry >> 1 ^ (has_bit(entry, 0) ? 0x82f63b78 : 0);
      table[index] = entry;
    }
    return table;
  }();
  uint32_t crc = ~0U;
  for (const uint8_t byte : bytes) crc = crc >> 8 ^ kTable[(crc ^ byte) & 0xff];
  return ~crc;
}

Bytes Frame::encode() const {
  Bytes data;
  if (enhanced) {
    put(data, bit(enhanced->peer_to_peer, 15) | bit(enhanced->send_rtr, 14) | enhanced->ird, 2);
    put(data, bit(enhanced->write_rtr, 15) | bit(enhanced->read_rtr, 14) | enhanced->ord, 2);
  }
  Bytes out(key.begin(), key.end());
  put(out,
      bit(markers, 7) | bit(crc, 6) | bit(rejected, 5) | bit(enhanced.has_value(), 4) | reserved,
      1);
  put(out, revision, 1);
  put(out, data.size() + private_data.size(), 2);
  return out + data + private_data;
}

Frame Frame::parse(View bytes) {
  Reader in(bytes);
  const Bytes key = in.take(kKeySize);
  const auto flags = in.number<uint8_t>();
  Frame frame{.key = {key.begin(), key.end()},
              .markers = has_bit(flags, 7),
              .crc = has_bit(flags, 6),
              .rejected = has_bit(flags, 5),
              .reserved = static_cast<uint8_t>(flags & 0xf),
              .revision = in.number<uint8_t>(),
              .enhanced = std::nullopt};
  in.number<uint16_t>();
  if (has_bit(flags, 4)) {
    const auto ird = in.number<uint16_t>();
    const auto ord = in.number<uint16_t>();
    frame.enhanced = Enhanced{.ird = static_cast<uint16_t>(ird & 0x3fff),
                              .ord = static_cast<uint16_t>(ord & 0x3fff),
                              .peer_to_peer = has_bit(ird, 15),
                              .send_rtr = has_bit(ird, 14),
                              .write_rtr = has_bit(ord, 15),
                              .read_rtr = has_bit(ord, 14)};
  }
  frame.private_data = in.take(in.rest().size());
  return frame;
}

Bytes Segment::header() const {
  Bytes out;
  put(out, bit(tagged, 7) | bit(last, 6) | ddp_reserved << 2 | ddp_version, 1);
  put(out, rdmap_version << 6 | rdmap_reserved << 4 | opcode, 1);
  put(out, stag, 4);
  if (!tagged) {
    put(out, queue, 4);
    put(out, msn, 4);
  }
  put(out, offset, tagged ? 8 : 4);
  return out;
}

Segment Segment::parse(View ulpdu) {
  Reader in(ulpdu);
  const auto ddp = in.number<uint8_t>();
  const auto rdmap = in.number<uint8_t>();
  Segment segment{.tagged = has_bit(ddp, 7),
                  .last = has_bit(ddp, 6),
                  .ddp_reserved = static_cast<uint8_t>(ddp >> 2 & 0xf),
                  .ddp_version = static_cast<uint8_t>(ddp & 3),
                  .rdmap_version = static_cast<uint8_t>(rdmap >> 6),
                  .rdmap_reserved = static_cast<uint8_t>(rdmap >> 4 & 3),
                  .opcode = static_cast<uint8_t>(rdmap & 0xf),
                  .stag = in.number<uint32_t>()};
  if (segment.tagged) {
    segment.offset = in.number<uint64_t>();
  } else {
    segment.queue = in.number<uint32_t>();
    segment.msn = in.number<uint32_t>();
    segment.offset = in.number<uint32_t>();
  }
  segment.payload = in.take(in.rest().size());
  return segment;
}

Bytes ReadRequest::encode() const {
  Bytes out;
  put(out, sink_stag, 4);
  put(out, sink_offset, 8);
  put(out, size, 4);
  put(out, source_stag, 4);
  put(out, source_offset, 8);
  return out;
}

ReadRequest ReadRequest::parse(View payload) {
  Reader in(payload);
  const ReadRequest request{in.number<uint32_t>(), in.number<uint64_t>(), in.number<uint32_t>(),
                            in.number<uint32_t>(), in.number<uint64_t>()};
  in.expect_end();
  return request;
}

std::ostream& operator<<(std::ostream& out, Cause cause) {
  const auto code = static_cast<unsigned>(cause);
  return out << "layer " << (code >> 12) << " type " << (code >> 8 & 0xf) << " code "
             << (code & 0xff);
}

Bytes Terminate::encode() const {
  Bytes out;
  put(out, static_cast<uint16_t>(cause), 2);
  put(out,
      bit(segment_length.has_value(), 15) | bit(!ddp_header.empty(), 14) |
          bit(!rdmap_header.empty(), 13),
      2);
  if (!ddp_header.empty()) put(out, segment_length.value_or(0), 2);
  return out + ddp_header + rdmap_header;
}

Terminate Terminate::parse(View payload) {
  Reader in(payload);
  Terminate terminate{.cause = static_cast<Cause>(in.number<uint16_t>())};
  const auto flags = in.number<uint16_t>();
  if (has_bit(flags, 15) || has_bit(flags, 14)) {
    const auto length = in.number<uint16_t>();
    if (has_bit(flags, 15)) terminate.segment_length = length;
  }
  if (has_bit(flags, 14)) {
    const bool tagged = !in.rest().empty() && has_bit(in.rest()[0], 7);
    terminate.ddp_header = in.take(tagged ? kTaggedHeaderSize : kUntaggedHeaderSize);
  }
  if (has_bit(flags, 13)) terminate.rdmap_header = in.take(kReadRequestSize);
  in.expect_end();
  return terminate;
}

Bytes fpdu(const Bytes& ulpdu, bool crc) {
  Bytes out;
  put(out, ulpdu.size(), 2);
  out.insert(out.end(), ulpdu.begin(), ulpdu.end());
  out.resize((out.size() + 3) / 4 * 4);
  // Unlike every other field, the CRC goes out with its low byte first.
  put(out, crc ? __builtin_bswap32(crc32c(out)) : 0, 4);
  return out;
}

}  // namespace loom::iwarp
