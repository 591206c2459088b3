// SPDX-License-Identifier: GPL-2.0
// Who pays for kernel memory, that it comes back, and what happens when there is none.
// Needs: roce
#include <filesystem>
#include <iostream>

#include "fixture.hpp"
#include "support/allocation.hpp"

namespace loom::test {
namespace {

int64_t number_after(const std::string& key, const std::string& path) {
  const std::string text = read_file(path);
  return std::stoll(text.substr(text.find(key) + key.size()));
}

// Runs the calling process in a memory cgroup of its own.
class Charge : public UcmaTest {
 protected:
  void SetUp() override {
    UcmaTest::SetUp();
    const std::string membership = read_file("/proc/self/cgroup");
    home_ = kRoot + membership.substr(membership.find('/'));
    write_file(kRoot + "/cgroup.subtree_control", "+memory");
    std::filesystem::create_directory(own_);
    write_file(own_ + "/cgroup.procs", "0");
  }
  void TearDown() override {
    write_file(home_ + "/cgroup.procs", "0");
    std::filesystem::remove(own_);
  }

  // Whether doing `action` kCount times costs the cgroup at least `bytes` each.
  bool costs(int64_t bytes, const std::function<void()>& action) const {
    const auto used = [&] { return number_after("\nkernel ", own_ + "/memory.stat"); };
    const int64_t before = used();
    for (int i = 0; i < kCount; ++i) action();
    return eventually([&] { return used() - before >= bytes * kCount; },
                      on_stock() ? kStatisticsLag : kDeadline);
  }

 private:
  static constexpr int kCount = 2000;
  static constexpr std::chrono::seconds kStatisticsLag{3};
  inline static const std::string kRoot = "/sys/fs/cgroup";
  std::string home_;
  std::string own_ = kRoot + "/ucma-test";
};

TEST_F(Charge, IdsAndInjectedEventsGoToTheCallersCgroup) {
  EXPECT_EQ(costs(200, [&] { client.create_id().release(); }), ours_or_stock(true, false));
  Id id = client.create_id();
  EXPECT_EQ(costs(sizeof(Event), [&] { id.inject(LOOM_UCM_EVENT_USER); }),
            ours_or_stock(true, false));
}

TEST_F(Charge, SoDoEventsThatAWorkqueueMakes) {
  std::vector<Id> ids;
  ids.reserve(2000);
  for (int i = 0; i < 2000; ++i) ids.push_back(client.create_id());
  auto next = ids.begin();
  EXPECT_EQ(costs(sizeof(Event), [&] { next++->resolve_addr(roce(7471)); }),
            ours_or_stock(true, false));
}

class AllocationFailure : public UcmaTest {
 protected:
  void SetUp() override {
    UcmaTest::SetUp();
    SKIP_WITHOUT_FAULT_INJECTION();
  }

  static void fail_each(const Steps& steps) {
    EXPECT_GT(fail_each_in_this_thread(steps), 5);
    EXPECT_EQ(ids_on(env("LOOM_ROCE_DEV")), 0U);
  }
};

TEST_F(AllocationFailure, InTheCommandsOfOneId) {
  fail_each([] {
    Channel first;
    Channel second;
    Id id = bound(first, roce(), LOOM_UCM_PS_UDP);
    id.set_option(LOOM_UCM_LEVEL_ID, LOOM_UCM_OPTION_ID_TOS, uint8_t{4});
    id.inject(LOOM_UCM_EVENT_USER);
    id.migrate(second);
    second.get_event();
    id.leave(id.join(group(), 1, LOOM_UCM_JOIN_SEND_ONLY));
    (void)id.query_route();
    (void)id.query_gid();
    (void)id.query_paths();
    id.init_qp_attr(IBV_QPS_INIT);
    id.destroy();
  });
}

TEST_F(AllocationFailure, InAConnection) {
  fail_each([] {
    Channel near;
    Channel far;
    const Id listener = listening(far, roce());
    establish(connecting(near, listener.local()), far).active.disconnect();
  });
}

class SlowMemory : public UcmaTest {
 protected:
  static int64_t slab_kib() {
    write_file("/proc/sys/vm/drop_caches", "2");
    return number_after("SUnreclaim:", "/proc/meminfo");
  }

  // Two ids in four have an unread event, and the oldest goes first. Half are left to the close.
  static void fill_and_empty(int count) {
    const auto start = std::chrono::steady_clock::now();
    const int64_t before = slab_kib();
    Channel channel;
    std::vector<Id> ids;
    ids.reserve(count);
    for (int i = 0; i < count; ++i) {
      Id& id = ids.emplace_back(channel.create_id());
      if (i % 4 < 2) id.inject(LOOM_UCM_EVENT_USER);
    }
    const int64_t peak = slab_kib() - before;
    EXPECT_GT(peak, count) << "each id takes over 1 KiB, so the figure would show a leak";
    for (int i = 0; i < count; ++i) i % 2 == 0 ? ids[i].destroy() : ids[i].release();
    channel.close();
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    std::cout << count << " ids: " << peak << " KiB, " << time.count() << " s\n";
  }
};

TEST_F(SlowMemory, AHundredThousandIdsLeaveItWhereItStarted) {
  SKIP_ON_STOCK("walks the whole event queue for each id that it destroys");
  if (on_kasan()) {
    GTEST_SKIP() << "not applicable: KASAN holds freed memory back, and kmemleak looks for leaks";
  }
  fill_and_empty(10'000);
  const int64_t before = slab_kib();
  fill_and_empty(100'000);
  // A leak of the smallest allocation for each id would be over this, with its red zones.
  EXPECT_TRUE(eventually([&] { return slab_kib() - before < 1024; }));
  std::cout << "left over: " << slab_kib() - before << " KiB\n";
}

}  // namespace
}  // namespace loom::test
