// SPDX-License-Identifier: GPL-2.0
// The topologies that need no file.
#pragma once

#include "topology.hpp"

namespace loom::fabric {

// One switch, and for each guest the two HCAs of two ports that it would have alone.
Topology star_of(unsigned guests);
// Three levels of switches with this many ports.
Topology fat_tree(unsigned ports);

}  // namespace loom::fabric
