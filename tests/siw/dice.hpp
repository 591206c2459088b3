// SPDX-License-Identifier: GPL-2.0
// Seeded choices. A failure prints its seed, and LOOM_SEED repeats it.
#pragma once

#include <random>

#include "support/support.hpp"

namespace loom::siw {

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}
  uint64_t any() { return engine_(); }
  uint64_t below(uint64_t bound) { return any() % bound; }
  bool one_in(uint64_t count) { return below(count) == 0; }

 private:
  std::mt19937_64 engine_;
};

struct Seeded : testing::TestWithParam<int> {
  Dice dice{test::seed() + GetParam()};
};

}  // namespace loom::siw
