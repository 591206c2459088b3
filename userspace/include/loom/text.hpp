// SPDX-License-Identifier: GPL-2.0
// Numbers and untrusted text, for people to read.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace loom {

// "0x" and at least `digits` digits.
std::string hex(uint64_t value, int digits);
// Text made safe for a terminal: what is not printable UTF-8 becomes \xNN.
std::string printable(std::string_view text);
// How many columns of a terminal that takes.
size_t printed_width(std::string_view text);

}  // namespace loom
