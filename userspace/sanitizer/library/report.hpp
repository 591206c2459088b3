// SPDX-License-Identifier: GPL-2.0
// The one lock of the library, and the findings that are made under it.
#pragma once

#include <utility>

#include "mutex.hpp"
#include "stack.hpp"
#include "words.hpp"

namespace loom::sanitizer {

// Guards all that the library knows. It may be taken again by the thread that holds it. Letting it
// go sends the findings that were made meanwhile, and restores errno.
class Lock {
 public:
  Lock();
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock();

  // By this thread: then what is being freed is the library's own.
  static bool is_held() { return depth_ != 0; }

 private:
  friend void hold_lock_across_forks(void (*in_child)());

  static inline constinit thread_local unsigned depth_ = 0;
  int errno_;
};

void hold_lock_across_forks(void (*in_child)());

// While it lives, the thread cannot be cancelled.
class Uncancelled {
 public:
  enum End { kQuietly, kThenTest };  // the second makes its end a point of cancellation

  explicit Uncancelled(End end = kQuietly);
  Uncancelled(const Uncancelled&) = delete;
  Uncancelled& operator=(const Uncancelled&) = delete;
  ~Uncancelled();

 private:
  End end_;
  bool is_needed_;
  int before_ = 0;
};

struct Draft {
  struct Place {
    const char* label;
    const Stack* stack;
  };

  Kind kind;
  std::string title;  // with the places, this says which findings are repeats
  std::string detail;
  std::vector<Place> places;
  std::string advice;
};

// Hold the Lock.
[[gnu::cold, gnu::noinline]] void report(Draft draft);
// The counts of the repeats that have not been sent yet. Hold the Lock.
void report_repeats();

// At once. It returns when the finding has been printed.
void send(const Finding& finding);

// What LOOM_SANITIZE held when the program began.
const std::string& setting();
bool wants_leaks();

}  // namespace loom::sanitizer
