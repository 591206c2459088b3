// SPDX-License-Identifier: GPL-2.0
// What each subcommand does. They return the exit status, or throw.
#pragma once

#include "fields.hpp"
#include "server.hpp"

namespace loom::sa {

enum ExitStatus { kSuccess = 0, kFailure = 1, kUsage = 2, kNoMatch = 3 };

struct Options {
  std::string device;
  unsigned ib_port = 0;  // 0: any
  std::optional<Gid> server;
  unsigned timeout_ms = 6000;
  bool json = false;
  std::string file;
  Fields fields;
  Faults faults;
  std::string fault_file;
  std::string pid_file;
};

ExitStatus serve(const Options& options);
ExitStatus change_faults(const Options& options);
ExitStatus register_services(const Options& options);
ExitStatus delete_services(const Options& options);
ExitStatus resolve(const Options& options);
ExitStatus check_file(const Options& options);

}  // namespace loom::sa
