// SPDX-License-Identifier: GPL-2.0
#include "output.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ostream>

namespace loom::sa {
namespace {

uint16_t port_of(const Record& record) { return static_cast<uint16_t>(record.id); }

}  // namespace

void print_table(std::ostream& out, std::span<const Record> records) {
  if (records.empty()) return;
  using Row = std::array<std::string, 6>;
  std::vector<Row> rows{{"NAME", "ADDRESS", "PORT", "ID", "PKEY", "LEASE"}};
  for (const Record& record : records) {
    rows.push_back({printable(record.name), format_gid(record.gid), std::to_string(port_of(record)),
                    hex(record.id, 16), hex(record.pkey, 4),
                    record.lease == kForever ? "forever" : std::to_string(record.lease) + "s"});
  }

  std::array<size_t, std::tuple_size_v<Row> - 1> widths{};
  for (const Row& row : rows) {
    for (size_t i = 0; i < widths.size(); ++i)
      widths.at(i) = std::max(widths.at(i), printed_width(row.at(i)));
  }
  for (const Row& row : rows) {
    for (size_t i = 0; i < widths.size(); ++i) {
      out << row.at(i) << std::string(widths.at(i) + 2 - printed_width(row.at(i)), ' ');
    }
    out << row.back() << '\n';
  }
}

// 64-bit values are strings, since many readers of JSON would round them.
void print_json(std::ostream& out, std::span<const Record> records) {
  using Json = nlohmann::ordered_json;
  out << '[';
  const char* separator = "\n  ";
  for (const Record& record : records) {
    const Json object{
        {"name", record.name},
        {"address", format_gid(record.gid)},
        {"port", port_of(record)},
        {"id", hex(record.id, 16)},
        {"pkey", record.pkey},
        {"lease", record.lease == kForever ? Json() : Json(record.lease)},
        {"data8", record.data8},
        {"data16", record.data16},
        {"data32", record.data32},
        {"data64", Json::array({hex(record.data64[0], 16), hex(record.data64[1], 16)})}};
    const bool escape = printable(record.name) != record.name;
    out << separator << object.dump(-1, ' ', escape, Json::error_handler_t::replace);
    separator = ",\n  ";
  }
  out << (records.empty() ? "]\n" : "\n]\n");
}

}  // namespace loom::sa
