// SPDX-License-Identifier: GPL-2.0
// What objects cost in kernel memory, and that it all comes back.
// Needs: siw
#include <sys/stat.h>

#include <deque>
#include <fstream>
#include <iostream>
#include <sstream>

#include "common.hpp"

namespace loom::siw {
namespace {

constexpr int64_t kKiB = 1024;

// The sum of the numbers that follow `label` in a file of /proc.
int64_t total_after(const std::string& path, const std::string& label) {
  std::ifstream file(path);
  int64_t total = 0;
  for (std::string word; file >> word;) {
    int64_t value = 0;
    if (word == label && file >> value) total += value;
  }
  return total;
}

// Memory that is neither free, nor a program's own, nor a file's.
int64_t kernel_bytes() {
  write_file("/proc/sys/vm/stat_refresh", "1");
  int64_t kib = total_after("/proc/meminfo", "MemTotal:");
  for (const char* label : {"MemFree:", "AnonPages:", "Cached:"}) {
    kib -= total_after("/proc/meminfo", label);
  }
  const int64_t free_on_cpus = total_after("/proc/zoneinfo", "count:");
  return kib * kKiB - free_on_cpus * static_cast<int64_t>(kPage);
}

int64_t slab_objects() {
  std::ifstream file("/proc/slabinfo");
  int64_t total = 0;
  for (std::string line; std::getline(file, line);) {
    std::string cache;
    int64_t active = 0;
    if (std::istringstream(line) >> cache >> active) total += active;
  }
  return total;
}

// Connections that share one PD and one CQ, so that each costs only itself.
struct Scale : Serving {
  struct End {
    CmId id;
    Qp qp;
  };

  void SetUp() override {
    if (test::on_kasan()) GTEST_SKIP() << "not applicable: KASAN holds memory";
    // Closed sockets would linger for a minute, and use up the ports.
    write_file(kLingering, "0");
  }
  void TearDown() override { write_file(kLingering, lingering_before); }

  void connect(std::deque<End>& ends) const {
    End& client = ends.emplace_back(End{resolved_id(client_channel, address)});
    client.qp = client.id.create_qp(pd, init_attributes(cq, cq, {}));
    client.id.connect();
    End& server = ends.emplace_back(End{CmId(channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST))});
    server.qp = server.id.create_qp(pd, init_attributes(cq, cq, {}));
    server.id.accept();
    client_channel.expect(RDMA_CM_EVENT_ESTABLISHED);
    channel.expect(RDMA_CM_EVENT_ESTABLISHED);
  }

  void use(const End& client, const End& server) const {
    server.qp.receive(buffer.sge(8, 8));
    client.qp.post(Send{.local = {buffer.sge(0, 8)}, .flags = 0});
    cq.next_ok();
  }

  // Returns the bytes that one pair took.
  [[nodiscard]] int64_t hold_pairs(int64_t count) const {
    const auto start = std::chrono::steady_clock::now();
    const int64_t before = kernel_bytes();
    std::deque<End> ends;
    for (int64_t i = 0; i < count; ++i) connect(ends);
    for (size_t i = 0; i < ends.size(); i += 2) use(ends[i], ends[i + 1]);
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    std::cout << count << " pairs took " << time.count() << " s\n";
    return (kernel_bytes() - before) / count;
  }

  void cycle(int count) const {
    for (int i = 0; i < count; ++i) {
      std::deque<End> ends;
      connect(ends);
      use(ends[0], ends[1]);
      // In turn the client disconnects, the server does, and both are simply destroyed.
      if (i % 3 == 2) continue;
      ends[i % 3].id.disconnect();
      client_channel.expect(RDMA_CM_EVENT_DISCONNECTED);
      channel.expect(RDMA_CM_EVENT_DISCONNECTED);
    }
  }

  // One object or one page lost by every other connection would show.
  static void expect_no_leak(int connections, const std::function<void()>& work) {
    const int64_t objects = slab_objects();
    const int64_t bytes = kernel_bytes();
    work();

    const int64_t slack = connections / 2;
    // Some of it is freed after a grace period.
    EXPECT_TRUE(eventually([&] {
      return slab_objects() - objects < slack &&
             kernel_bytes() - bytes < slack * static_cast<int64_t>(kPage);
    }));
    std::cout << "left over: " << slab_objects() - objects << " objects, "
              << (kernel_bytes() - bytes) / kKiB << " KiB\n";
  }

  static constexpr const char* kLingering = "/proc/sys/net/ipv4/tcp_max_tw_buckets";
  std::string lingering_before = read_file(kLingering);

  CmChannel client_channel;
  Buffer buffer{pd, kPage};
};

TEST_F(Scale, AQpWithSixteenDeepQueuesTakesAtMost35KiB) {
  constexpr int64_t kCount = 1000;
  std::vector<Qp> qps;
  qps.reserve(kCount);
  const int64_t before = kernel_bytes();
  for (int64_t i = 0; i < kCount; ++i) qps.emplace_back(pd, cq, cq);
  const int64_t each = (kernel_bytes() - before) / kCount;

  std::cout << "a QP takes " << each << " bytes\n";
  EXPECT_THAT(each, testing::AllOf(testing::Gt(2 * kPage), testing::Le(35 * kKiB)));
}

constexpr const char* kGroup = "/sys/fs/cgroup/siw";

void in_own_cgroup(const std::function<void()>& body) {
  write_file("/sys/fs/cgroup/cgroup.subtree_control", "+memory");
  ASSERT_EQ(mkdir(kGroup, 0755), 0);
  test::in_child([&] {
    write_file(std::string(kGroup) + "/cgroup.procs", "0");
    body();
  });
  EXPECT_TRUE(eventually([&] { return rmdir(kGroup) == 0; }));
}

int64_t charged(const std::string& kind) {
  return total_after(std::string(kGroup) + "/memory.stat", kind);
}

TEST_F(Scale, QueuesAreChargedToTheCgroupOfTheirMaker) {
  in_own_cgroup([] {
    const Endpoint end(device(),
                       {.qp = {.send_depth = 8192}, .cq_depth = 32768, .srq_depth = 8192});
    int64_t mapped = 0;
    for (const Mapping& queue : mapped_queues()) mapped += std::ssize(queue.bytes);

    // The parent's CQ is mapped here too, and takes one page.
    EXPECT_GE(charged("kernel"), mapped - kPage);
  });
}

TEST(Cgroup, IsChargedForWhatWaitsToBeSent) {
  constexpr int64_t kPairs = 16;
  // With no receive posted, the message backs up through TCP into the driver.
  const Setting wait("recv_wait_ms", 60'000);
  in_own_cgroup([] {
    std::deque<CmPair> pairs;
    for (int i = 0; i < kPairs; ++i) pairs.emplace_back(host());
    std::vector<uint8_t> memory(8 * kMiB);
    std::vector<Mr> regions;
    for (const CmPair& pair : pairs) regions.emplace_back(pair.client.pd, memory);
    const int64_t before = charged("kernel");

    for (int i = 0; i < kPairs; ++i) {
      pairs[i].client.qp.send(
          {reinterpret_cast<uintptr_t>(memory.data()), 8 * kMiB, regions[i]->lkey});
    }
    EXPECT_TRUE(eventually([&] { return charged("kernel") - before >= kPairs * 128 * kKiB; }));
  });
}

TEST(Cgroup, IsChargedForTheCrcBuffersOfBothEnds) {
  const Setting crc("crc", 1);
  in_own_cgroup([] {
    const CmPair pair(host());
    EXPECT_TRUE(eventually([] { return charged("vmalloc") >= 2 * (64 * kKiB); }));
  });
}

TEST_F(Scale, AProcessMayMapEveryQueueThatALinkAllows) {
  constexpr int64_t kUsualRoom = 65'530;
  const size_t before = mapped_queues().size();
  const Qp qp(pd, cq, cq);
  const auto per_qp = static_cast<int64_t>(mapped_queues().size() - before);
  const ibv_device_attr limits = context.query();

  EXPECT_EQ(per_qp, 2);
  EXPECT_GE(std::stoll(read_file("/proc/sys/vm/max_map_count")),
            per_qp * limits.max_qp + limits.max_cq + limits.max_srq + kUsualRoom);
}

using SlowScale = Scale;

TEST_F(SlowScale, OneProcessHoldsMoreQpsThanLinuxsDefaultOfMappingsAllows) {
  constexpr size_t kCount = 33'000;
  std::vector<Qp> qps;
  qps.reserve(kCount);
  for (size_t i = 0; i < kCount; ++i) ASSERT_NO_THROW(qps.emplace_back(pd, cq, cq)) << i;
}

TEST_F(SlowScale, FiveThousandPairsCostTheSameEachAndLeaveNothing) {
  const int64_t among_few = hold_pairs(500);
  expect_no_leak(5000, [&] {
    const int64_t among_many = hold_pairs(5000);
    std::cout << "a pair takes " << among_few << " bytes among 500, " << among_many
              << " among 5,000\n";
    EXPECT_LT(among_many, among_few * 5 / 4);
  });
}

TEST_F(SlowScale, TwentyThousandConnectionsLeaveNothing) {
  cycle(100);
  expect_no_leak(20'000, [&] { cycle(20'000); });
}

}  // namespace
}  // namespace loom::siw
