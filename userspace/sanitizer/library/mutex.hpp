// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <atomic>

namespace loom::sanitizer {

// A post takes two of these. The C library's would be a fifth of all that the sanitizer costs.
class Mutex {
 public:
  bool try_lock() {
    int expected = kFree;
    return state_.compare_exchange_strong(expected, kHeld, std::memory_order_acquire);
  }
  void lock() {
    if (!try_lock()) contend();
  }
  void unlock() {
    if (state_.exchange(kFree) == kWanted) wake();
  }

 private:
  enum : int { kFree, kHeld, kWanted };

  [[gnu::cold, gnu::noinline]] void contend() {
    while (state_.exchange(kWanted, std::memory_order_acquire) != kFree) state_.wait(kWanted);
  }
  [[gnu::cold, gnu::noinline]] void wake() { state_.notify_all(); }

  std::atomic<int> state_ = kFree;
};

}  // namespace loom::sanitizer
