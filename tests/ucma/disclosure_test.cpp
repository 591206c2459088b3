// SPDX-License-Identifier: GPL-2.0
// Replies carry nothing of the kernel's. Except under KASAN, the guest fills new and freed slab
// objects with poison.
// Needs: roce siw ib
#include <cstring>

#include "fixture.hpp"

namespace loom::test {
namespace {

bool is_the_kernels(uint64_t word) {
  const auto is_poison = [](uint32_t half) { return half == 0x6b6b6b6b || half == 0x5a5a5a5a; };
  // The direct map and the vmalloc area, since the guest boots with nokaslr.
  return is_poison(word) || is_poison(word >> 32) || word >> 36 == 0xffff888 ||
         word >> 36 == 0xffffc90;
}

template <typename Reply>
void expect_clean(const Reply& reply, const char* what) {
  std::array<uint64_t, (sizeof(reply) + 7) / 8> words{};
  std::memcpy(words.data(), &reply, sizeof(reply));
  EXPECT_THAT(words, testing::Each(testing::Not(testing::Truly(is_the_kernels)))) << what;
}

void expect_clean_queries(const Id& id) {
  expect_clean(id.query_route(), "QUERY_ROUTE");
  expect_clean(id.query_addr(), "QUERY_ADDR");
  expect_clean(id.query_gid(), "QUERY_GID");
  for (const auto& path : id.query_paths().entries) expect_clean(path, "QUERY_PATH");
}

class Disclosure : public UcmaTest, public testing::WithParamInterface<const char*> {};
INSTANTIATE_TEST_SUITE_P(, Disclosure, testing::Values("ROCE", "SIW", "IB"),
                         [](const auto& info) { return info.param; });

TEST_P(Disclosure, NoneInAnEventOrAQuery) {
  const std::string host = env(("LOOM_" + std::string(GetParam()) + "_ADDR").c_str());
  const Id listener = listening(server, Address::ip(host));
  Id id = client.create_id();
  expect_clean_queries(id);
  id.resolve_addr(listener.local());
  expect_clean(client.expect(LOOM_UCM_EVENT_ADDR_RESOLVED), "ADDR_RESOLVED");
  expect_clean_queries(id);
  id.resolve_route();
  expect_clean(client.expect(LOOM_UCM_EVENT_ROUTE_RESOLVED), "ROUTE_RESOLVED");
  expect_clean_queries(id);
  expect_clean(id.init_qp_attr(IBV_QPS_INIT), "INIT_QP_ATTR");
  // iWARP cannot connect with a made-up QP number.
  if (host == env("LOOM_SIW_ADDR")) return;

  id.connect(conn_param(fresh_qpn(), "hello"));
  const Event request = server.expect(LOOM_UCM_EVENT_CONNECT_REQUEST);
  expect_clean(request, "CONNECT_REQUEST");
  Id passive = server.adopt(request);
  expect_clean_queries(passive);
  passive.reject("no");
  expect_clean(client.expect(LOOM_UCM_EVENT_REJECTED), "REJECTED");
}

}  // namespace
}  // namespace loom::test
