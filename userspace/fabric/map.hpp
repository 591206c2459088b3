// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "faults.hpp"

namespace loom::fabric {

// The subnet as SVG: its nodes, its dead cables, and the traffic on each of the others.
std::string draw_map(Network& network, const Faults& faults);

}  // namespace loom::fabric
