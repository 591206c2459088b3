// SPDX-License-Identifier: GPL-2.0
// A call that must block, made on a thread of its own.
#pragma once

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <future>

#include "support/support.hpp"

namespace loom::test {

template <typename Result>
class Blocked {
 public:
  // Starts `body`, and returns once it sleeps in the system call with that number.
  Blocked(int call, const std::function<Result()>& body)
      : result_(std::async(std::launch::async, [this, body] {
          thread_ = gettid();
          return body();
        })) {
    EXPECT_TRUE(eventually([&] { return ended() || sleeps_in(call); }));
    EXPECT_FALSE(ended()) << "the call must block";
  }

  void interrupt() const {
    struct sigaction action{};
    action.sa_handler = [](int) {};
    sigaction(SIGUSR1, &action, nullptr);
    tgkill(getpid(), thread_, SIGUSR1);
  }

  // Interrupts a call that is still asleep at the deadline.
  Result get() {
    if (!ended(kDeadline)) interrupt();
    return result_.get();
  }

 private:
  [[nodiscard]] bool ended(std::chrono::milliseconds within = {}) const {
    return result_.wait_for(within) == std::future_status::ready;
  }

  [[nodiscard]] bool sleeps_in(int call) const {
    const std::string path = "/proc/self/task/" + std::to_string(thread_) + "/syscall";
    std::string text;
    // There is no such file before the thread has started, or after it has ended.
    errno_of([&] { text = read_file(path); });
    return text.starts_with(std::to_string(call) + " ");
  }

  std::atomic<pid_t> thread_ = 0;
  std::future<Result> result_;
};

}  // namespace loom::test
