// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "fabric.hpp"

namespace loom::fabric {

// Serves on a Unix socket that only its owner can use, until SIGINT, SIGTERM or SIGHUP; or, with
// `follows_input`, until standard input ends. It prints a line once the socket is there.
void serve(Fabric& fabric, const std::string& path, bool follows_input);

}  // namespace loom::fabric
