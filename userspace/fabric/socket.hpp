// SPDX-License-Identifier: GPL-2.0
// The fabric's Unix socket, from either side.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <loom/fd.hpp>

#include "text.hpp"

namespace loom::fabric {

// `call` is bind or connect. On failure the result is empty, and errno says why.
inline Fd unix_socket(const std::string& path, int (*call)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof address.sun_path) {
    refuse("the path of a socket has from 1 to 107 bytes");
  }
  path.copy(address.sun_path, path.size());
  Fd socket(check(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
  if (call(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0) {
    socket.reset();
  }
  return socket;
}

}  // namespace loom::fabric
