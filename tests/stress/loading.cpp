// SPDX-License-Identifier: GPL-2.0
// Loading each module. test_loading.py runs these in a guest that has none of ours yet.
#include "module.hpp"
#include "support/allocation.hpp"

namespace loom::test {
namespace {

// Registering a device is hundreds of the core's allocations, and ends the same way for us after
// any of them.
constexpr int kIntoTheCore = 40;

// What gcov allocates for each source file is not ours.
Sweep of_a_load(int tries = Sweep{}.tries) {
  static const Code gcov = Code::of_function("gcov_event");
  return {.under = Code::of_all_modules(), .spared = gcov, .tries = tries};
}

int errors_in_loading(const std::string& name, const std::string& parameters = "",
                      const Sweep& sweep = of_a_load()) {
  return fail_each(sweep, [&] { const Module module(name, parameters); });
}

TEST(Loading, TheFabric) {
  constexpr int kBeforeTheDevice = 30;
  EXPECT_GE(errors_in_loading("loom_ib", "hcas=1", of_a_load(kBeforeTheDevice + kIntoTheCore)), 10);
  const Sweep after_the_device{.under = Code::of_function("configfs_register_subsystem")};
  EXPECT_GE(errors_in_loading("loom_ib", "hcas=1", after_the_device), 3);
}

TEST(Loading, TheClients) {
  const Module fabric("loom_ib", "hcas=1");
  EXPECT_GE(errors_in_loading("loom_sa"), 1);
  EXPECT_GE(errors_in_loading("loom_cm"), 1);
  const Module sa("loom_sa");
  EXPECT_GE(errors_in_loading("loom_ucma"), 1);
}

TEST(Loading, SiwAndALink) {
  EXPECT_GE(errors_in_loading("loom_siw"), 1);
  const Module siw("loom_siw");
  const auto add_link = [] {
    const Output added = try_run({"rdma", "link", "add", "scarce", "type", "siw", "netdev", "lo"});
    if (added.status != 0) throw_errno(added.text, ENOMEM);
    run({"rdma", "link", "delete", "scarce"});
  };
  EXPECT_GE(fail_each({.under = Code::of_module("loom_siw"), .tries = kIntoTheCore}, add_link), 3);
}

}  // namespace
}  // namespace loom::test
