// SPDX-License-Identifier: GPL-2.0
// A run as JSON, for CI.
#pragma once

#include "ledger.hpp"

namespace loom::sanitizer {

// One line. `status` is the command's own.
std::string to_json(const Ledger& ledger, std::span<char* const> command, int status);

}  // namespace loom::sanitizer
