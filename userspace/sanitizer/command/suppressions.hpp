// SPDX-License-Identifier: GPL-2.0
// Findings that the user has chosen not to hear of.
#pragma once

#include "finding.hpp"

namespace loom::sanitizer {

class Suppressions {
 public:
  // Lines of KIND:PATTERN. Throws std::invalid_argument, with the line, or std::system_error.
  void read(const std::string& path);
  [[nodiscard]] bool cover(const Finding& finding) const;

 private:
  struct Rule {
    std::string kind, pattern;
  };

  std::vector<Rule> rules_;
};

}  // namespace loom::sanitizer
