// SPDX-License-Identifier: GPL-2.0
// Call stacks, cheap enough to take at every post.
#pragma once

#include "finding.hpp"

namespace loom::sanitizer {

class Stack {
 public:
  // The caller's, which lasts as long as the process. Hold the Lock.
  static const Stack* here();

  // The same, and sooner if it is `likely`, which may be null and is updated.
  static const Stack* here(const Stack*& likely);

  // The same for the same calls, in whichever thread.
  [[nodiscard]] uint64_t identity() const;
  // Without the sanitizer's own frames. Do not hold the Lock: this takes the loader's.
  [[nodiscard]] std::vector<Frame> frames() const;

 private:
  struct Return {
    const uintptr_t* slot;  // where on the stack the address lay
    uintptr_t address;
  };

  static const Stack* find(const void* top);
  void unwind();
  [[nodiscard]] bool is_current() const;

  const void* top_ = nullptr;  // of the frame that took it
  std::vector<Return> returns_;
};

}  // namespace loom::sanitizer
