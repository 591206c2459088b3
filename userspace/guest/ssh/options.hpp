// OpenSSH's command line, as far as it means anything inside a cluster.
#pragma once

#include <string>

namespace loom::guest {

struct Options {
  // Throws for what cannot be done, such as forwarding. What concerns keys and logins is ignored.
  static Options parse(int argc, char** argv);

  std::string host;
  std::string command;  // for the shell; empty for an interactive one
  bool input = true;
  bool background = false;
  bool terminal = false;
};

}  // namespace loom::guest
