// SPDX-License-Identifier: GPL-2.0
// iWARP as bytes: MPA (RFC 5044, RFC 6581), DDP (RFC 5041) and RDMAP (RFC 5040). It shares nothing
// with the driver, so that a misreading of the specifications there is not repeated here. Every
// field can be given a wrong value.
#pragma once

#include <cstdint>
#include <optional>
#include <ostream>
#include <span>
#include <string>
#include <vector>

#include "siw/bytes.hpp"

namespace loom::iwarp {

using siw::Bytes;
using siw::operator+;
using View = std::span<const uint8_t>;

uint64_t big_endian(View bytes);
uint32_t crc32c(View bytes);

inline constexpr const char* kRequestKey = "MPA ID Req Frame";
inline constexpr const char* kReplyKey = "MPA ID Rep Frame";
inline constexpr size_t kFrameHeaderSize = 20;
inline constexpr size_t kTaggedHeaderSize = 14;
inline constexpr size_t kUntaggedHeaderSize = 18;
inline constexpr size_t kMaxUlpdu = 0xffff;

// The four bytes that RFC 6581 puts before the private data.
struct Enhanced {
  uint16_t ird = 8;
  uint16_t ord = 8;
  bool peer_to_peer = false;
  bool send_rtr = false;
  bool write_rtr = false;
  bool read_rtr = false;
};

// An MPA request or reply.
struct Frame {
  std::string key{};  // Empty: the right one for its direction.
  bool markers = false;
  bool crc = false;
  bool rejected = false;
  uint8_t reserved = 0;
  uint8_t revision = 2;
  std::optional<Enhanced> enhanced = Enhanced{};
  Bytes private_data{};

  static Frame version1() { return {.revision = 1, .enhanced = std::nullopt}; }
  static Frame parse(View bytes);
  [[nodiscard]] Bytes encode() const;
};

enum Opcode : uint8_t {
  kWrite,
  kReadRequest,
  kReadResponse,
  kSend,
  kSendInvalidate,
  kSendSolicited,
  kSendSolicitedInvalidate,
  kTerminate,
};

enum Queue : uint32_t { kSendQueue, kReadQueue, kTerminateQueue };

// One DDP segment with its RDMAP control field.
struct Segment {
  bool tagged = false;
  bool last = true;
  uint8_t ddp_reserved = 0;
  uint8_t ddp_version = 1;
  uint8_t rdmap_version = 1;
  uint8_t rdmap_reserved = 0;
  uint8_t opcode = kSend;
  uint32_t stag = 0;  // In an untagged segment, the STag to invalidate.
  uint32_t queue = kSendQueue;
  uint32_t msn = 0;
  uint64_t offset = 0;  // Tagged offset or message offset.
  Bytes payload{};

  static Segment parse(View ulpdu);
  [[nodiscard]] Bytes header() const;
  [[nodiscard]] Bytes encode() const { return header() + payload; }
};

struct ReadRequest {
  uint32_t sink_stag = 0x5151;
  uint64_t sink_offset = 0x7000'0000'1000;
  uint32_t size = 0;
  uint32_t source_stag = 0;
  uint64_t source_offset = 0;

  static ReadRequest parse(View payload);
  [[nodiscard]] Bytes encode() const;
};

// Layer, error type and error code: the first 16 bits of a TERMINATE.
enum class Cause : uint16_t {
  kLocalCatastrophe = 0x0000,
  kRdmapInvalidStag = 0x0100,
  kRdmapBounds = 0x0101,
  kRdmapAccessRights = 0x0102,
  kRdmapForeignStag = 0x0103,
  kRdmapOffsetWrap = 0x0104,
  kProtectionCannotInvalidate = 0x0109,
  kRdmapVersion = 0x0205,
  kUnexpectedOpcode = 0x0206,
  kStreamCatastrophe = 0x0207,
  kOperationCannotInvalidate = 0x0209,
  kUnspecifiedOperation = 0x02ff,
  kInvalidStag = 0x1100,
  kBounds = 0x1101,
  kForeignStag = 0x1102,
  kOffsetWrap = 0x1103,
  kTaggedVersion = 0x1104,
  kInvalidQueue = 0x1201,
  kNoBuffer = 0x1202,
  kMsnRange = 0x1203,
  kInvalidOffset = 0x1204,
  kTooLong = 0x1205,
  kUntaggedVersion = 0x1206,
  kCrc = 0x2002,
  kInsufficientIrd = 0x2006,
  kNoMatchingRtr = 0x2007,
};
std::ostream& operator<<(std::ostream& out, Cause cause);

// The payload of a TERMINATE. A header that is empty is absent, and its flag is clear.
struct Terminate {
  Cause cause{};
  std::optional<uint16_t> segment_length{};
  Bytes ddp_header{};
  Bytes rdmap_header{};

  static Terminate parse(View payload);
  [[nodiscard]] Bytes encode() const;
};

// Length, ULPDU, padding and CRC. Without `crc` the last field is there, and zero.
Bytes fpdu(const Bytes& ulpdu, bool crc);

}  // namespace loom::iwarp
