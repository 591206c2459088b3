// SPDX-License-Identifier: GPL-2.0
#include "support/support.hpp"

#include <fcntl.h>
#include <grp.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <future>
#include <iostream>
#include <loom/fd.hpp>
#include <random>
#include <stdexcept>
#include <thread>

namespace loom::test {
namespace {

std::string read_all(const Fd& fd, const std::string& what) {
  std::string text;
  std::array<char, 4096> block{};
  while (auto size = check(::read(fd.get(), block.data(), block.size()), what.c_str())) {
    text.append(block.data(), size);
  }
  return text;
}

int wait_for(pid_t pid) {
  int status = 0;
  check(::waitpid(pid, &status, 0), "waitpid");
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace

std::string env(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr) {
    throw std::runtime_error(std::string(name) + " is not set. Does the file lack a Needs: line?");
  }
  return value;
}

bool on_stock() { return env("LOOM_STOCK") == "1"; }

bool on_kasan() { return env("LOOM_KASAN") == "1"; }

std::uint64_t seed() {
  const char* given = std::getenv("LOOM_SEED");
  const std::uint64_t value = given != nullptr ? std::stoull(given) : std::random_device()();
  std::cout << "To repeat this run, set LOOM_SEED=" << value << std::endl;
  return value;
}

void on_seeded_threads(const std::function<void(std::uint64_t seed)>& body) {
  std::uint64_t next = seed();
  std::array<std::future<void>, 4> threads;
  for (auto& thread : threads) thread = std::async(std::launch::async, body, next++);
  for (auto& thread : threads) thread.get();
}

std::uint32_t fresh_qpn() {
  static std::atomic<std::uint32_t> next{0x1'0000 + std::random_device()() % 0xe0'0000};
  return next++;
}

bool eventually(const std::function<bool()>& condition, std::chrono::milliseconds timeout) {
  const auto end = std::chrono::steady_clock::now() + timeout;
  while (!condition()) {
    if (std::chrono::steady_clock::now() >= end) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return true;
}

Output try_run(const std::vector<std::string>& words) {
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (const auto& word : words) argv.push_back(const_cast<char*>(word.c_str()));
  argv.push_back(nullptr);

  std::array<int, 2> ends{};
  check(::pipe2(ends.data(), O_CLOEXEC), "pipe");
  const Fd reader(ends[0]);
  Fd writer(ends[1]);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, writer.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, writer.get(), STDERR_FILENO);
  pid_t pid = 0;
  const int error = ::posix_spawnp(&pid, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw_errno(words[0], error);

  writer.reset();
  std::string text = read_all(reader, words[0]);
  return {wait_for(pid), std::move(text)};
}

std::string run(const std::vector<std::string>& words) {
  Output output = try_run(words);
  if (output.status != 0) {
    throw std::runtime_error(testing::PrintToString(words) + " exited with status " +
                             std::to_string(output.status) + ": " + output.text);
  }
  return std::move(output.text);
}

std::string read_file(const std::string& path) {
  const Fd fd(check(::open(path.c_str(), O_RDONLY | O_CLOEXEC), path.c_str()));
  std::string text = read_all(fd, path);
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

void write_file(const std::string& path, const std::string& text) {
  const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC;
  const Fd fd(check(::open(path.c_str(), flags, 0644), path.c_str()));
  const auto written = check(::write(fd.get(), text.data(), text.size()), path.c_str());
  if (std::cmp_not_equal(written, text.size())) throw_errno(path, EIO);
}

void in_child(const std::function<void()>& body) {
  std::cout.flush();
  const pid_t pid = check(::fork(), "fork");
  if (pid == 0) {
    EXPECT_NO_THROW(body());
    std::cout.flush();
    ::_exit(testing::Test::HasFailure() ? 1 : 0);
  }
  EXPECT_EQ(wait_for(pid), 0) << "the child process failed";
}

void as_user(const std::function<void()>& body) {
  in_child([&] {
    check(::setgroups(0, nullptr), "setgroups");
    check(::setgid(kNobody), "setgid");
    check(::setuid(kNobody), "setuid");
    // Changing user gave /proc/self to root.
    check(::prctl(PR_SET_DUMPABLE, 1), "prctl");
    body();
  });
}

std::ostream& operator<<(std::ostream& out, Errno error) {
  if (error.value == 0) return out << "success";
  const char* name = ::strerrorname_np(error.value);
  return name != nullptr ? out << name : out << "errno " << error.value;
}

}  // namespace loom::test
