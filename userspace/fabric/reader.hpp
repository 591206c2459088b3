// SPDX-License-Identifier: GPL-2.0
// Topologies by name, and from the files of ibnetdiscover and ibsim.
#pragma once

#include "topology.hpp"

namespace loom::fabric {

inline constexpr size_t kMaxFileBytes = 64 << 20;

// Errors are std::invalid_argument, and begin with `source` and the line.
Topology parse_topology(std::string_view text, const std::string& source);
// `name` is star, fat-tree:K or a file.
Topology load_topology(const std::string& name, unsigned guests);

}  // namespace loom::fabric
