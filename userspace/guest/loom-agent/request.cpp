#include "request.hpp"

#include <fcntl.h>
#include <grp.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <array>
#include <cstdio>
#include <loom/fd.hpp>

namespace loom::guest {
namespace {

constexpr int kNotFound = 127;

void write_file(const std::string& path, std::string_view text) {
  const Fd file(check(::open(path.c_str(), O_WRONLY), path.c_str()));
  check(::write(file.get(), text.data(), text.size()), path.c_str());
}

std::vector<char*> pointers(const std::vector<std::string>& words) {
  std::vector<char*> list;
  for (const auto& word : words) list.push_back(const_cast<char*>(word.c_str()));
  list.push_back(nullptr);
  return list;
}

void print(std::string_view data) {
  while (!data.empty()) {
    data.remove_prefix(check(::write(STDOUT_FILENO, data.data(), data.size()), "write"));
  }
}

[[noreturn]] void fail(const std::exception& error, int status) {
  std::fprintf(stderr, "%s\n", error.what());
  ::_exit(status);
}

}  // namespace

Request Request::parse(std::string_view fields) {
  if (!fields.ends_with('\0')) throw std::invalid_argument("the request is cut short");
  Request request;
  while (!fields.empty()) {
    const char letter = fields.front();
    const std::string value(fields.substr(1, fields.find('\0') - 1));
    fields.remove_prefix(fields.find('\0') + 1);
    if (letter == 'a') request.arguments.push_back(value);
    if (letter == 'e') request.variables.push_back(value);
    if (letter == 'd') request.folder = value;
    if (letter == 'c') request.cgroup = value;
    if (letter == 'u') request.user = std::stoul(value);
    if (letter == 'g') request.groups.push_back(std::stoul(value));
    if (letter == 'm') request.mask = std::stoul(value);
    if (letter == 'r') request.terminal.emplace().ws_row = std::stoul(value);
    if (letter == 'w') request.terminal.value().ws_col = std::stoul(value);
    if (letter == 'f') request.for_user = true;
    if (letter == 't') request.throttled = true;
  }
  return request;
}

void Request::become() const {
  try {
    write_file(cgroup + "/cgroup.procs", "0");
    if (for_user) {
      const rlimit unlimited{RLIM_INFINITY, RLIM_INFINITY};
      check(::setrlimit(RLIMIT_MEMLOCK, &unlimited), "setrlimit");
      write_file("/proc/self/oom_score_adj", "1000");
    }
    ::umask(mask);
    check(::chdir(folder.c_str()), folder.c_str());
    if (!groups.empty()) {
      check(::setgroups(groups.size(), groups.data()), "setgroups");
      check(::setgid(groups.front()), "setgid");
    }
    // Opening /dev/stdout and its like needs the right to the pipe or terminal behind it.
    for (int fd = 0; fd < 3; ++fd) check(::fchown(fd, user, -1), "fchown");
    check(::setuid(user), "setuid");
  } catch (const std::exception& error) {
    fail(error, kCannotRun);
  }
  auto environment = pointers(variables);
  environ = environment.data();
  const auto words = pointers(arguments);
  ::execvp(words.front(), words.data());
  const std::system_error error(errno, std::generic_category(), arguments.front());
  fail(error, error.code().value() == ENOENT ? kNotFound : kCannotRun);
}

void print_file(const std::string& path) {
  try {
    const int file = check(::open(path.c_str(), O_RDONLY), path.c_str());
    std::array<char, 1 << 16> buffer;
    while (const size_t size = check(::read(file, buffer.data(), buffer.size()), path.c_str())) {
      print({buffer.data(), size});
    }
  } catch (const std::exception& error) {
    fail(error, 1);
  }
  ::_exit(0);
}

}  // namespace loom::guest
