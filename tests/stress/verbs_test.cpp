// SPDX-License-Identifier: GPL-2.0
// Each verb that creates something, with no memory for it.
// Needs: siw ib
#include <loom/pair.hpp>

#include "module.hpp"
#include "support/allocation.hpp"

namespace loom::test {
namespace {

using namespace verbs;  // NOLINT(google-build-using-namespace)

struct Driver {
  const char* module;
  const char* device_variable;
};

class Verbs : public testing::TestWithParam<Driver> {
 protected:
  void SetUp() override { SKIP_WITHOUT_FAULT_INJECTION(); }

  static int errors_in(const Steps& steps) {
    return fail_each({.under = Code::of_module(GetParam().module)}, steps);
  }

  std::string device = env(GetParam().device_variable);
};

INSTANTIATE_TEST_SUITE_P(, Verbs,
                         testing::Values(Driver{"loom_siw", "LOOM_SIW_DEV"},
                                         Driver{"loom_ib", "LOOM_IB_DEV"}),
                         [](const auto& info) { return info.param.module; });

TEST_P(Verbs, OfAProgram) {
  const auto create = [&] {
    // A queue of one page is allocated otherwise than a longer one.
    const Endpoint own(device, {.qp = {.send_depth = 64}, .cq_depth = 4});
    const Srq srq(own.pd, {.max_wr = 4, .max_sge = 1, .srq_limit = 0});
    const Qp sharing(own.pd, own.send_cq, own.recv_cq, {}, &srq);
    const Buffer memory(own.pd, 8192);
  };
  EXPECT_GE(errors_in(create), 8);
}

TEST_P(Verbs, OfAKernelClient) {
  EXPECT_GE(errors_in([&] { const Module probe("loom_verbs_probe", "device=" + device); }), 6);
}

TEST(FabricVerbs, ForDatagramsAndResizing) {
  SKIP_WITHOUT_FAULT_INJECTION();
  const auto must = [](int error) {
    if (error != 0) throw_errno("verb", error);
  };
  const Context context(env("LOOM_IB_DEV"));
  const Pd pd(context);
  const auto create = [&] {
    const Cq cq(context, 4);
    must(ibv_resize_cq(cq.get(), 64));
    const Srq srq(pd, {.max_wr = 4, .max_sge = 1, .srq_limit = 0});
    ibv_srq_attr longer{.max_wr = 64, .max_sge = 0, .srq_limit = 0};
    must(ibv_modify_srq(srq.get(), &longer, IBV_SRQ_MAX_WR));
    const Qp qp(pd, cq, cq, {.type = IBV_QPT_UD});
    const Ah ah(pd, route_to(context));
    const ibv_gid group{.raw = {0xff, 0x12}};
    constexpr uint16_t kLid = 0xc200;
    must(ibv_attach_mcast(qp.get(), &group, kLid));
    must(ibv_detach_mcast(qp.get(), &group, kLid));
  };
  EXPECT_GE(fail_each({.under = Code::of_module("loom_ib")}, create), 6);
}

}  // namespace
}  // namespace loom::test
