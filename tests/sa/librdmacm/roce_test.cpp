// SPDX-License-Identifier: GPL-2.0
// rdma_resolve_addrinfo() against `loom-sa serve`.
// Needs: sa
#include "client.hpp"

namespace loom::test {
namespace {

class Roce : public OnOurUcma {
 protected:
  sa::Port port{env("LOOM_ROCE_DEV"), 1, true};
  std::string host = env("LOOM_ROCE_ADDR");
  Resolver client{verbs::Address(host), RDMA_PS_TCP};
};

class RoceCount : public Roce, public testing::WithParamInterface<size_t> {};
INSTANTIATE_TEST_SUITE_P(, RoceCount, testing::Values(1, 6, 7, 50, 372),
                         testing::PrintToStringParamName());

TEST_P(RoceCount, TheRecordsComeBackExact) {
  const Registered service(port, make_records("counted", GetParam(), sa::parse_gid(host)));
  EXPECT_EQ(destinations(client.resolve("counted")), destinations(service.records()));
}

TEST_F(Roce, NoRecordIsAnErrorAndTheIdMayTryAgainById) {
  EXPECT_THAT(client.outcome("late"), FailsWith(ENODATA));
  const Registered service(port, make_records("late", 2, sa::parse_gid(host)));
  const Record& second = service.records()[1];
  EXPECT_EQ(destinations(client.resolve(hex(second.id, 1))), destinations(Records{second}));
}

TEST_F(Roce, AnIdWithoutAChannelResolvesSynchronously) {
  const Registered service(port, make_records("sync", 2, sa::parse_gid(host)));
  rdma_cm_id* id = nullptr;
  ASSERT_THAT(rdma_create_id(nullptr, &id, nullptr, RDMA_PS_TCP), Succeeds());
  EXPECT_THAT(rdma_bind_addr(id, verbs::Address(host).get()), Succeeds());

  const rdma_addrinfo hints{.ai_flags = RAI_SA};
  rdma_addrinfo* list = nullptr;
  EXPECT_THAT(rdma_resolve_addrinfo(id, nullptr, "sync", &hints), Succeeds());
  EXPECT_THAT(rdma_query_addrinfo(id, &list), Succeeds());
  EXPECT_EQ(destinations(AddrInfo(list)), destinations(service.records()));
  rdma_destroy_id(id);
}

class RoceConnection : public OnOurUcma, public testing::WithParamInterface<std::string> {
 protected:
  std::string host = env(GetParam().c_str());
  Registered service{{env("LOOM_ROCE_DEV"), 1, true}, make_records("two", 2, sa::parse_gid(host))};
  Listener first{verbs::Address(host, kFirstPort), RDMA_PS_TCP};
  Listener second{verbs::Address(host, kFirstPort + 1), RDMA_PS_TCP};
  Resolver client{verbs::Address(host), RDMA_PS_TCP};
};
INSTANTIATE_TEST_SUITE_P(, RoceConnection, testing::Values("LOOM_ROCE_ADDR", "LOOM_ROCE_ADDR6"),
                         [](const auto& info) { return info.index == 0 ? "IPv4" : "IPv6"; });

TEST_P(RoceConnection, ToTheFirstRecord) {
  client.resolve("two");
  client.connect(first);
}

TEST_P(RoceConnection, ToAnotherRecord) {
  client.choose(*client.resolve("two")->ai_next);
  client.connect(second);
}

}  // namespace
}  // namespace loom::test
