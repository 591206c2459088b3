// What the launcher asks a new process to be.
#pragma once

#include <sys/ioctl.h>
#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace loom::guest {

constexpr int kCannotRun = 126;

struct Request {
  // Each field is a letter, a value and a zero byte.
  static Request parse(std::string_view fields);

  // Runs in the new process, which then ends with the status that a shell would give.
  [[noreturn]] void become() const;

  std::vector<std::string> arguments;
  std::vector<std::string> variables;
  std::string folder = "/";
  std::string cgroup;
  uid_t user = 0;
  std::vector<gid_t> groups;  // the first is the primary one
  mode_t mask = 022;
  std::optional<winsize> terminal;
  bool for_user = false;   // it may lock any amount of memory, and is killed first for lack of it
  bool throttled = false;  // its output waits until the launcher has taken what came before
};

// Runs in a new process: copies a file to standard output.
[[noreturn]] void print_file(const std::string& path);

}  // namespace loom::guest
