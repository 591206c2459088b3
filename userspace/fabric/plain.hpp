// SPDX-License-Identifier: GPL-2.0
// The module's plain code, which loom-fabric shares.
#pragma once

#include <kernel.h>

#include <span>
#include <utility>

extern "C" {
#include "ib/link/frame.h"
#include "ib/link/wire.h"
#include "ib/subnet/pma.h"
#include "ib/subnet/star.h"
}

namespace loom::fabric {

// In C, a struct and a function may share a name.
using Port = struct subnet_port;
using Node = subnet_node;

// Those that can have a cable.
inline std::span<Port> ports_of(const Node& node) {
  return {node.ports + node.is_switch, node.port_count};
}

}  // namespace loom::fabric
