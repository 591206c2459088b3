// SPDX-License-Identifier: GPL-2.0
// The ServiceRecord attribute of the InfiniBand subnet administrator (SA).
#pragma once

#include <array>
#include <cstdint>
#include <iosfwd>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <loom/text.hpp>

namespace loom::sa {

using Gid = std::array<uint8_t, 16>;
using Bytes = std::vector<uint8_t>;

inline constexpr size_t kRecordSize = 176;
inline constexpr size_t kNameSize = 64;
inline constexpr uint32_t kForever = UINT32_MAX;

// The bits of a component mask. One for each data element follows them.
inline constexpr uint64_t kById = 1U << 0U;
inline constexpr uint64_t kByGid = 1U << 1U;
inline constexpr uint64_t kByPkey = 1U << 2U;
inline constexpr uint64_t kByLease = 1U << 4U;
inline constexpr uint64_t kByKey = 1U << 5U;
inline constexpr uint64_t kByName = 1U << 6U;
inline constexpr uint64_t kEveryField = ((1ULL << 37U) - 1) & ~(1ULL << 3U);

// Numbers are in host order. An SA holds one record for each `id`, `gid` and `pkey`.
struct Record {
  uint64_t id = 0;
  Gid gid{};
  uint16_t pkey = 0xffff;
  uint32_t lease = kForever;  // in seconds
  std::array<uint8_t, 16> key{};
  std::string name{};
  std::array<uint8_t, 16> data8{};
  std::array<uint16_t, 8> data16{};
  std::array<uint32_t, 4> data32{};
  std::array<uint64_t, 2> data64{};

  bool operator==(const Record&) const = default;
  // Whether the fields named by `mask` equal those of `pattern`.
  [[nodiscard]] bool matches(const Record& pattern, uint64_t mask) const;
};
std::ostream& operator<<(std::ostream& out, const Record& record);

// The wire format. In a table, each record starts `stride` bytes after the one before it.
Bytes pack(std::span<const Record> records, size_t stride = kRecordSize);
// Throws std::runtime_error unless `table` is whole records.
std::vector<Record> unpack(std::span<const uint8_t> table, size_t stride = kRecordSize);

// The service ID under which rdma_cm listens on `port`. `port_space` is an rdma_port_space.
constexpr uint64_t service_id(uint16_t port_space, uint16_t port) {
  return uint64_t{port_space} << 16U | port;
}

// Takes a GID, an IPv6 address or an IPv4 address. Throws std::invalid_argument.
Gid parse_gid(const std::string& text);
std::string format_gid(const Gid& gid);
bool is_ipv4(const Gid& gid);

}  // namespace loom::sa
