// SPDX-License-Identifier: GPL-2.0
// What every suite needs: its guest's settings, deadlines, commands, files and errno matchers.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <ostream>
#include <string>
#include <system_error>
#include <type_traits>
#include <vector>

namespace loom::test {

// For something that must happen. It is reached only when a test fails.
inline constexpr std::chrono::milliseconds kDeadline = std::chrono::seconds(30);
// How long to watch for something that must not happen.
inline constexpr std::chrono::milliseconds kQuiet{200};
inline constexpr uid_t kNobody = 65534;

// A variable that the guest's set-ups gave. Throws if it is not there.
std::string env(const char* name);
// Whether the in-tree rdma_ucm and siw serve this guest, in place of ours.
bool on_stock();
// Whether the kernel has KASAN, which keeps freed memory for a while and does not poison the slab.
bool on_kasan();
// LOOM_SEED if that is set, or else a new seed. It is printed, so that a failure shows it.
std::uint64_t seed();
// Runs `body` on four threads, each with a seed of its own, and passes on what they throw.
void on_seeded_threads(const std::function<void(std::uint64_t seed)>& body);
// For connections with no QP: ib_cm takes a number that it has seen lately for a stale connection.
std::uint32_t fresh_qpn();

// Asks again until `condition` holds. For a state that raises no event.
bool eventually(const std::function<bool()>& condition,
                std::chrono::milliseconds timeout = kDeadline);

struct Output {
  int status;
  std::string text;  // standard output and standard error
};
// Runs a program, with no shell.
Output try_run(const std::vector<std::string>& words);
// The same, but returns the text, and throws unless the status is 0.
std::string run(const std::vector<std::string>& words);

// Both throw std::system_error. Reading drops the last newline.
std::string read_file(const std::string& path);
void write_file(const std::string& path, const std::string& text);

// Runs `body` in a child process. Its failures and exceptions fail the test.
void in_child(const std::function<void()>& body);
// The same as an ordinary user.
void as_user(const std::function<void()>& body);

// An errno value, or 0, that prints by name.
struct Errno {
  int value;
  bool operator==(const Errno&) const = default;
};
std::ostream& operator<<(std::ostream& out, Errno error);

// The errno of a call that returned -1 or null, or of the std::system_error that a callable
// throws; 0 for a success.
template <typename Outcome>
Errno errno_of(const Outcome& outcome) {
  if constexpr (std::is_invocable_v<const Outcome&>) {
    try {
      (void)outcome();
      return {0};
    } catch (const std::system_error& error) {
      return {error.code().value()};
    }
  } else if constexpr (std::is_pointer_v<Outcome>) {
    return {outcome == nullptr ? errno : 0};
  } else if constexpr (std::is_same_v<Outcome, Errno>) {
    return outcome;
  } else {
    static_assert(std::is_signed_v<Outcome>);
    return {outcome < 0 ? errno : 0};
  }
}

// GoogleMock matches again to explain a failure. This holds the first outcome, so that a callable
// runs once, and errno is read before anything else can change it.
class ErrnoMatcher {
 public:
  using is_gtest_matcher = void;
  explicit ErrnoMatcher(int expected) : expected_{expected} {}

  template <typename Outcome>
  bool MatchAndExplain(const Outcome& outcome, std::ostream* explanation) const {
    if (explanation == nullptr || found_.value < 0) found_ = errno_of(outcome);
    if (explanation != nullptr) *explanation << "which gives " << found_;
    return found_ == expected_;
  }
  void DescribeTo(std::ostream* out) const { *out << "gives " << expected_; }
  void DescribeNegationTo(std::ostream* out) const { *out << "does not give " << expected_; }

 private:
  Errno expected_;
  mutable Errno found_{-1};
};

inline ErrnoMatcher FailsWith(int error) { return ErrnoMatcher(error); }
inline ErrnoMatcher Succeeds() { return ErrnoMatcher(0); }

}  // namespace loom::test

// The statement throws this errno; with 0, that it does not throw.
#define EXPECT_ERRNO(error, ...) \
  EXPECT_EQ(::loom::test::errno_of([&] { (void)(__VA_ARGS__); }), ::loom::test::Errno{error})
