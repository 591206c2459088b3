// SPDX-License-Identifier: GPL-2.0
// The calls of librdmacm that rest on WRITE_CM_EVENT.
// Needs: roce
#include <sys/syscall.h>

#include <future>

#include "client.hpp"

namespace loom::test {
namespace {

class Events : public testing::Test {
 protected:
  void SetUp() override { skip_on_old_ucma(); }

  // Blocks until a USER event comes, and returns its status and argument.
  std::pair<int, uint64_t> read_user_event() {
    rdma_cm_event* event = nullptr;
    check(rdma_get_cm_event(channel.get(), &event), "rdma_get_cm_event");
    EXPECT_EQ(event->event, RDMA_CM_EVENT_USER);
    EXPECT_EQ(event->id, id.get());
    const std::pair<int, uint64_t> carried{event->status, event->param.arg};
    rdma_ack_cm_event(event);
    return carried;
  }

  verbs::CmChannel channel;
  verbs::CmId id{channel};
};

TEST_F(Events, AWrittenEventWakesABlockedReader) {
  constexpr uint64_t kArgument = 0xfedcba9876543210;
  std::promise<pid_t> thread;
  auto reader = std::async(std::launch::async, [&] {
    thread.set_value(::gettid());
    return read_user_event();
  });
  // The file names a system call only while the thread sleeps in it. librdmacm asks by write().
  const std::string call =
      "/proc/self/task/" + std::to_string(thread.get_future().get()) + "/syscall";
  EXPECT_TRUE(
      eventually([&] { return read_file(call).starts_with(std::to_string(SYS_write) + " "); }));

  ASSERT_THAT(rdma_write_cm_event(id.get(), RDMA_CM_EVENT_USER, -5, kArgument), Succeeds());
  EXPECT_EQ(reader.get(), std::pair(-5, kArgument));
}

TEST_F(Events, WrittenEventsKeepTheirOrder) {
  for (int i = 0; i < 100; ++i) {
    ASSERT_THAT(rdma_write_cm_event(id.get(), RDMA_CM_EVENT_USER, i, ~uint64_t{0} - i), Succeeds());
  }
  for (int i = 0; i < 100; ++i) EXPECT_EQ(read_user_event(), std::pair(i, ~uint64_t{0} - i));
  ASSERT_THAT(rdma_write_cm_event(id.get(), RDMA_CM_EVENT_USER, 100, 0), Succeeds());
  EXPECT_EQ(read_user_event().first, 100) << "an event was repeated";
}

TEST_F(Events, RaiDnsResolvesAsynchronouslyAndConnects) {
  const std::string host = env("LOOM_ROCE_ADDR");
  const Listener listener(verbs::Address(host, kFirstPort), RDMA_PS_TCP);
  Resolver client(verbs::Address(host), RDMA_PS_TCP);

  const rdma_addrinfo hints{.ai_flags = RAI_DNS, .ai_port_space = RDMA_PS_TCP};
  ASSERT_THAT(rdma_resolve_addrinfo(client.id.get(), host.c_str(),
                                    std::to_string(kFirstPort).c_str(), &hints),
              Succeeds());
  client.channel.expect(RDMA_CM_EVENT_ADDRINFO_RESOLVED);
  rdma_addrinfo* list = nullptr;
  ASSERT_THAT(rdma_query_addrinfo(client.id.get(), &list), Succeeds());
  const AddrInfo found(list);

  client.choose(*found);
  client.connect(listener);
}

}  // namespace
}  // namespace loom::test
