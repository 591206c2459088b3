// The far end of `ssh`. It asks for no key: only the cluster's own nodes can reach it.
#pragma once

#include "request.hpp"

namespace loom::guest {

// Takes a connection, and serves it in a new process. Its command runs as `user` describes.
void accept_login(int listener, const Request& user);

}  // namespace loom::guest
