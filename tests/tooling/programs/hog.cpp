// SPDX-License-Identifier: GPL-2.0
// Creates deep QPs on a device until it cannot. Their queues are the kernel's memory, not its own.
#include <cstdio>
#include <loom/verbs.hpp>

int main(int /*argc*/, char** argv) try {
  using namespace loom::verbs;  // NOLINT(google-build-using-namespace)
  const Context context(argv[1]);
  const Pd pd(context);
  const Cq cq(context, 16);
  constexpr uint32_t kDepth = 16'384;
  std::vector<Qp> qps;
  for (int count = 0; count < context.query().max_qp; ++count) {
    qps.emplace_back(pd, cq, cq, QpOptions{IBV_QPT_RC, kDepth, kDepth, 16, 16});
  }
} catch (const std::system_error& error) {
  std::puts(error.what());
  return error.code().value();
}
