// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <span>
#include <string>

namespace loom::fabric {

// Gives a running fabric a command, through its socket or else over a guest's trunk, and returns
// the answer. A refusal is std::invalid_argument.
std::string ask(const std::string& socket, const std::string& trunk,
                std::span<const std::string> words);

}  // namespace loom::fabric
