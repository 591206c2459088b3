// SPDX-License-Identifier: GPL-2.0
// A record's fields as text. The command line and the service file spell them alike.
#pragma once

#include <optional>
#include <set>

#include "loom/service_record.hpp"

namespace loom::sa {

// A mistake throws std::invalid_argument.
class Fields {
 public:
  // The data fields take several values, the others one.
  void set(const std::string& field, const std::vector<std::string>& values);
  // The others are numbers, or unknown.
  static bool is_text(std::string_view field);
  [[nodiscard]] bool has(const std::string& field) const { return given_.contains(field); }

  // A record that can be registered.
  [[nodiscard]] Record whole(const std::optional<Gid>& default_address = {}) const;
  // For a look-up: the record so far, and which of its name, ID, address and P_Key are given.
  [[nodiscard]] Record pattern() const;
  [[nodiscard]] uint64_t mask() const;

 private:
  void set_single(const std::string& field, const std::string& value);

  std::set<std::string> given_;
  Record record_;
  uint16_t port_ = 0;
  std::optional<uint16_t> port_space_;
};

}  // namespace loom::sa
