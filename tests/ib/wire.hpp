// SPDX-License-Identifier: GPL-2.0
// A test at the far end of a spare port's cable. The layouts and opcodes here are the
// specification's, and share nothing with the module.
#pragma once

#include <loom/fd.hpp>

#include "ib/extended.hpp"
#include "ib/meddling.hpp"

namespace loom::test {

// Those of RC. UC and UD add their own top bits.
enum Opcode : uint8_t {
  kSendFirst = 0x00,
  kSendMiddle,
  kSendLast,
  kSendLastImmediate,
  kSendOnly,
  kSendOnlyImmediate,
  kWriteFirst,
  kWriteMiddle,
  kWriteLast,
  kWriteLastImmediate,
  kWriteOnly,
  kWriteOnlyImmediate,
  kReadRequest,
  kReadFirst,
  kReadMiddle,
  kReadLast,
  kReadOnly,
  kAcknowledge,
  kAtomicAcknowledge,
  kCompareSwap,
  kFetchAdd,
  kReserved,
  kSendLastInvalidate,
  kSendOnlyInvalidate,
  kFlush = 0x1c,
  kAtomicWrite,
};
inline constexpr uint8_t kUc = 0x20;
inline constexpr uint8_t kUd = 0x60;

enum Syndrome : uint8_t {
  kAck = 0x1f,  // with no credit count
  kNotReady = 0x20,
  kSequenceError = 0x60,
  kInvalidRequest,
  kAccessError,
  kOperationError,
};

Bytes join(std::initializer_list<Bytes> parts);
Bytes big_endian(uint64_t value, size_t size = 4);
Bytes reth(Remote remote, uint32_t length);
Bytes atomic_eth(Remote remote, uint64_t swap_or_add, uint64_t compare = 0);
Bytes aeth(uint8_t syndrome, uint32_t msn = 0);
Bytes copy_of(const Buffer& buffer, size_t offset, size_t length);

struct Packet {
  int opcode = 0;
  uint32_t psn = 0;
  Bytes body{};  // the headers behind the BTH, and the payload without its padding
  bool solicited = false;
  bool migrated = true;

  bool operator==(const Packet&) const = default;
};
std::ostream& operator<<(std::ostream& out, const Packet& packet);

inline Packet reply(uint32_t psn, uint8_t syndrome = kAck, uint32_t msn = 0) {
  return {kAcknowledge, psn, aeth(syndrome, msn)};
}

class Tap {
 public:
  explicit Tap(const std::string& device);

  [[nodiscard]] int fd() const { return fd_.get(); }
  [[nodiscard]] std::optional<Bytes> read(Timeout timeout) const;
  void write(const Bytes& packets) const;

 private:
  Fd fd_;
};

// A QP of the first HCA, whose peer the test plays. `memory` begins with pattern 1.
struct Scripted : Endpoint {
  static constexpr uint16_t kPeerLid = 0x1234;
  static constexpr uint32_t kPeerQpn = 0xabcdef;
  static constexpr uint8_t kLevel = 3;
  static constexpr size_t kMtu = 256;
  // Nothing times out, unless a case asks for it.
  static constexpr QpSettings kSettings{.port = kSpare, .mtu = IBV_MTU_256, .timeout = 0};

  explicit Scripted(const QpSettings& settings = kSettings, ibv_qp_type type = IBV_QPT_RC,
                    uint64_t operations = IBV_QP_EX_WITH_SEND, size_t size = kPage);

  [[nodiscard]] static ibv_ah_attr route();
  // The next packet for the peer. What every packet has in common is checked here.
  Packet next();
  [[nodiscard]] Bytes encode(const Packet& packet) const;
  // They arrive back to back.
  void send(const std::vector<Packet>& packets) const;
  [[nodiscard]] Bytes data(size_t offset, size_t length) const {
    return copy_of(memory, offset, length);
  }

  Tap tap{first_hca()};
  ExtendedQp own;
  Buffer memory;
  uint16_t lid = context.port(kSpare).lid;
  Bytes last_grh;
  bool last_asked_for_ack = false;
};

}  // namespace loom::test
