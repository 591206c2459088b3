// SPDX-License-Identifier: GPL-2.0
#include "ib/wire.hpp"

#include <fcntl.h>

namespace loom::test {
namespace {

constexpr size_t kLrh = 8;
constexpr size_t kBth = 12;
constexpr size_t kIcrc = 4;
constexpr uint8_t kBthFollows = 2;
constexpr uint8_t kGrhFollows = 3;

uint32_t field(const Bytes& bytes, size_t offset, size_t size) {
  uint32_t value = 0;
  for (size_t i = 0; i < size; ++i) value = value << 8 | bytes.at(offset + i);
  return value;
}

Bytes slice(const Bytes& bytes, size_t from, size_t to) {
  const std::span part = std::span(bytes).subspan(from, to - from);
  return {part.begin(), part.end()};
}

}  // namespace

Bytes join(std::initializer_list<Bytes> parts) {
  Bytes all;
  for (const Bytes& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

Bytes big_endian(uint64_t value, size_t size) {
  Bytes bytes(size);
  for (; size > 0; value >>= 8) bytes[--size] = value & 0xff;
  return bytes;
}

Bytes reth(Remote remote, uint32_t length) {
  return join({big_endian(remote.address, 8), big_endian(remote.key), big_endian(length)});
}

Bytes atomic_eth(Remote remote, uint64_t swap_or_add, uint64_t compare) {
  return join({big_endian(remote.address, 8), big_endian(remote.key), big_endian(swap_or_add, 8),
               big_endian(compare, 8)});
}

Bytes aeth(uint8_t syndrome, uint32_t msn) { return join({{syndrome}, big_endian(msn, 3)}); }

Bytes copy_of(const Buffer& buffer, size_t offset, size_t length) {
  const std::span part = buffer.bytes(offset, length);
  return {part.begin(), part.end()};
}

std::ostream& operator<<(std::ostream& out, const Packet& packet) {
  return out << "opcode " << packet.opcode << ", PSN " << packet.psn << ", SE " << packet.solicited
             << ", M " << packet.migrated << ", " << packet.body.size() << " bytes "
             << testing::PrintToString(packet.body);
}

Tap::Tap(const std::string& device)
    : fd_(check(open(("/sys/kernel/debug/loom_ib/" + device + "/port2").c_str(), O_RDWR),
                "opening the tap")) {}

std::optional<Bytes> Tap::read(Timeout timeout) const {
  if (!wait_readable(fd(), timeout)) return std::nullopt;
  Bytes packet(kPage + 128);
  packet.resize(check(::read(fd(), packet.data(), packet.size()), "reading the tap"));
  return packet;
}

void Tap::write(const Bytes& packets) const {
  EXPECT_EQ(check(::write(fd(), packets.data(), packets.size()), "writing to the tap"),
            std::ssize(packets));
}

Scripted::Scripted(const QpSettings& settings, ibv_qp_type type, uint64_t operations, size_t size)
    : Endpoint(first_hca()), own(*this, operations, type), memory(pd, size, kFullAccess) {
  own.bring_up(route(), kPeerQpn, settings);
  memory.fill(1);
}

ibv_ah_attr Scripted::route() {
  ibv_ah_attr way{};
  way.dlid = kPeerLid;
  way.sl = kLevel;
  way.port_num = kSpare;
  return way;
}

Packet Scripted::next() {
  // The port's QP1 may have something to say to the SA meanwhile.
  Bytes bytes;
  do {
    const auto read = tap.read(kDeadline);
    if (!read) throw_errno("waiting for a packet", ETIMEDOUT);
    bytes = *read;
  } while (field(bytes, 2, 2) != kPeerLid);

  const bool global = (bytes[1] & 3) == kGrhFollows;
  const size_t bth = kLrh + (global ? kGrh : 0);
  EXPECT_EQ(field(bytes, 0, 2), kLevel << 4U | (global ? kGrhFollows : kBthFollows));
  EXPECT_EQ(field(bytes, 4, 2) * 4, bytes.size() + kIcrc);
  EXPECT_EQ(field(bytes, 6, 2), lid);
  EXPECT_EQ(bytes.at(bth + 1) & 0xf, 0) << "the version";
  EXPECT_EQ(field(bytes, bth + 2, 2), 0xffffU) << "the P_Key";
  EXPECT_EQ(field(bytes, bth + 4, 4), kPeerQpn);
  EXPECT_EQ(bytes.at(bth + 8) & 0x7f, 0) << "reserved bits";
  last_grh = slice(bytes, kLrh, bth);
  last_asked_for_ack = (bytes[bth + 8] & 0x80) != 0;

  const size_t padding = bytes[bth + 1] >> 4 & 3;
  return {.opcode = bytes[bth],
          .psn = field(bytes, bth + 9, 3),
          .body = slice(bytes, bth + kBth, bytes.size() - padding),
          .solicited = (bytes[bth + 1] & 0x80) != 0,
          .migrated = (bytes[bth + 1] & 0x40) != 0};
}

Bytes Scripted::encode(const Packet& packet) const {
  const size_t padding = -packet.body.size() & 3;
  const size_t words = (kLrh + kBth + packet.body.size() + padding + kIcrc) / 4;
  const size_t bits = (packet.solicited ? 0x80 : 0) | (packet.migrated ? 0x40 : 0) | padding << 4;
  return join({big_endian(kBthFollows, 2), big_endian(lid, 2), big_endian(words, 2),
               big_endian(kPeerLid, 2), big_endian(packet.opcode, 1), big_endian(bits, 1),
               big_endian(0xffff, 2), big_endian(own.number()), big_endian(packet.psn), packet.body,
               Bytes(padding)});
}

void Scripted::send(const std::vector<Packet>& packets) const {
  Bytes all;
  for (const Packet& packet : packets) all = join({all, encode(packet)});
  tap.write(all);
}

}  // namespace loom::test
