// SPDX-License-Identifier: GPL-2.0
#include "loom/service_record.hpp"

#include <arpa/inet.h>
#include <endian.h>
#include <loom/ucma.h>

#include <algorithm>
#include <cstring>
#include <ostream>
#include <stdexcept>

namespace loom::sa {
namespace {

// The kernel hands records to user space as they were on the wire.
using Wire = loom_ucm_service_rec;
static_assert(sizeof(Wire) == kRecordSize);

constexpr Gid kIpv4Prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
constexpr size_t kIpv4Offset = 12;

// Each converts in both directions.
uint16_t swap16(uint16_t value) { return htobe16(value); }
uint32_t swap32(uint32_t value) { return htobe32(value); }
uint64_t swap64(uint64_t value) { return htobe64(value); }

template <typename From, typename To>
void convert_all_but_name(const From& from, To& to) {
  to.id = swap64(from.id);
  to.pkey = swap16(from.pkey);
  to.lease = swap32(from.lease);
  std::ranges::copy(from.gid, std::begin(to.gid));
  std::ranges::copy(from.key, std::begin(to.key));
  std::ranges::copy(from.data8, std::begin(to.data8));
  std::ranges::transform(from.data16, std::begin(to.data16), swap16);
  std::ranges::transform(from.data32, std::begin(to.data32), swap32);
  std::ranges::transform(from.data64, std::begin(to.data64), swap64);
}

}  // namespace

bool Record::matches(const Record& pattern, uint64_t mask) const {
  // Each comparison uses up the next bit of the mask.
  bool same = true;
  const auto compare = [&](const auto& ours, const auto& theirs) {
    same = same && ((mask & 1U) == 0 || ours == theirs);
    mask >>= 1U;
  };
  const auto compare_each = [&](const auto& ours, const auto& theirs) {
    for (size_t i = 0; i < ours.size(); ++i) compare(ours[i], theirs[i]);
  };
  compare(id, pattern.id);
  compare(gid, pattern.gid);
  compare(pkey, pattern.pkey);
  mask >>= 1U;  // reserved
  compare(lease, pattern.lease);
  compare(key, pattern.key);
  compare(name, pattern.name);
  compare_each(data8, pattern.data8);
  compare_each(data16, pattern.data16);
  compare_each(data32, pattern.data32);
  compare_each(data64, pattern.data64);
  return same;
}

std::ostream& operator<<(std::ostream& out, const Record& record) {
  return out << printable(record.name) << " (" << hex(record.id, 16) << " at "
             << format_gid(record.gid) << ")";
}

Bytes pack(std::span<const Record> records, size_t stride) {
  if (stride < kRecordSize) throw std::invalid_argument("the stride is less than a record");
  Bytes table(records.size() * stride);
  for (size_t i = 0; i < records.size(); ++i) {
    Wire wire{};
    convert_all_but_name(records[i], wire);
    std::copy_n(records[i].name.begin(), std::min(records[i].name.size(), kNameSize), wire.name);
    std::memcpy(&table[i * stride], &wire, sizeof(wire));
  }
  return table;
}

std::vector<Record> unpack(std::span<const uint8_t> table, size_t stride) {
  std::vector<Record> records;
  for (size_t at = 0; at < table.size(); at += stride) {
    if (stride < kRecordSize || table.size() - at < kRecordSize) {
      throw std::runtime_error("the SA sent part of a record");
    }
    Wire wire{};
    std::memcpy(&wire, &table[at], sizeof(wire));
    Record& record = records.emplace_back();
    convert_all_but_name(wire, record);
    record.name.assign(std::begin(wire.name), std::ranges::find(wire.name, 0));
  }
  return records;
}

Gid parse_gid(const std::string& text) {
  Gid gid = kIpv4Prefix;
  if (text.find('\0') == std::string::npos &&
      (inet_pton(AF_INET, text.c_str(), &gid[kIpv4Offset]) == 1 ||
       inet_pton(AF_INET6, text.c_str(), gid.data()) == 1)) {
    return gid;
  }
  throw std::invalid_argument("'" + printable(text) +
                              "' is not an IPv4 address, an IPv6 address or a GID");
}

bool is_ipv4(const Gid& gid) {
  return std::equal(gid.begin(), gid.begin() + kIpv4Offset, kIpv4Prefix.begin());
}

std::string format_gid(const Gid& gid) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return is_ipv4(gid) ? inet_ntop(AF_INET, &gid[kIpv4Offset], text.data(), text.size())
                      : inet_ntop(AF_INET6, gid.data(), text.data(), text.size());
}

}  // namespace loom::sa
