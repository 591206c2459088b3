// SPDX-License-Identifier: GPL-2.0
// The sockets to which watched programs send their findings.
#pragma once

#include <filesystem>
#include <loom/fd.hpp>

#include "ledger.hpp"

namespace loom::sanitizer {

// Is this a node of one of our clusters?
bool is_in_guest();

// A folder in memory that nobody can list, and that goes with this object.
class PrivateFolder {
 public:
  PrivateFolder();
  PrivateFolder(const PrivateFolder&) = delete;
  PrivateFolder& operator=(const PrivateFolder&) = delete;
  ~PrivateFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

class Collector {
 public:
  // It listens on a network only in a guest, whose networks lead nowhere but to the other nodes.
  explicit Collector(const PrivateFolder& folder);

  [[nodiscard]] const std::string& address() const { return address_; }
  // For the other nodes, or empty.
  [[nodiscard]] const std::string& address_afar() const { return address_afar_; }

  // Takes findings until `other` can be read and none is waiting.
  void collect(Ledger& ledger, int other) const;

 private:
  Fd near_, afar_;
  std::string address_, address_afar_;
};

}  // namespace loom::sanitizer
