// SPDX-License-Identifier: GPL-2.0
// The soak's streams and disruptions, one pair at a time and with no other load. A stream that does
// not get through here is stuck, and not starved.
// Needs: siw ib
#include <sys/mman.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <thread>

#include <loom/pair.hpp>

#include "support/netdev.hpp"

namespace loom::test {
namespace {

using namespace verbs;  // NOLINT(google-build-using-namespace)

constexpr size_t kSize = 9000;

// A server and a client, each a process, that move verified data until something stops them.
class Stream {
 public:
  enum End { kServer, kClient };

  Stream(const std::string& server, const std::string& client) {
    void* page =
        ::mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) throw_errno("mmap");
    shared_ = new (page) Shared;
    pids_ = {spawn([&] { serve(server); }), spawn([&] { call(server, client); })};
  }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() {
    for (const End end : {kServer, kClient}) kill(end);
    for (const pid_t pid : pids_) ::waitpid(pid, nullptr, 0);
    EXPECT_FALSE(shared_->damaged);
    ::munmap(shared_, sizeof(Shared));
  }

  void kill(End end) const { ::kill(pids_.at(end), SIGKILL); }

  // Whether the client gets that far.
  [[nodiscard]] bool reaches(int step) const {
    const auto end = std::chrono::steady_clock::now() + kDeadline;
    while (shared_->step < step && !shared_->failed && std::chrono::steady_clock::now() < end) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return shared_->step >= step;
  }
  // The client counts a step for each stage of connecting, and then for each round trip.
  static constexpr int kFlowing = 6;

 private:
  struct Shared {
    std::atomic<uint16_t> port;
    std::atomic<int> step;
    std::atomic<bool> failed, damaged;
    Remote target;  // set before the server accepts
  };

  pid_t spawn(const std::function<void()>& body) {
    const pid_t pid = check(::fork(), "fork");
    if (pid != 0) return pid;
    try {
      body();
    } catch (const std::exception& error) {
      std::cerr << "at step " << shared_->step << ": " << error.what() << '\n';
    }
    shared_->failed = true;
    ::_exit(1);
  }

  void serve(const std::string& host) {
    const CmChannel channel;
    const CmId listener(channel);
    shared_->port = listener.listen(Address(host)).port();
    const Endpoint end(CmId(channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST)), {.cq_depth = 4});
    const Buffer target(end.pd, kSize);
    shared_->target = target.remote();
    end.id.accept();
    channel.expect(RDMA_CM_EVENT_ESTABLISHED);
    channel.expect(RDMA_CM_EVENT_DISCONNECTED, std::chrono::minutes(4));
  }

  void call(const std::string& server, const std::string& host) {
    const CmChannel channel;
    if (!eventually([&] { return shared_->port != 0; })) return;
    ++shared_->step;
    const Endpoint end(resolved_id(channel, Address(server, shared_->port), Address(host)),
                       {.cq_depth = 4});
    const Buffer memory(end.pd, 2 * kSize);
    ++shared_->step;
    end.id.connect();
    ++shared_->step;
    channel.expect(RDMA_CM_EVENT_ESTABLISHED);
    for (++shared_->step; !shared_->damaged; ++shared_->step) {
      memory.fill(shared_->step, 0, kSize);
      end.qp.write(memory.sge(0, kSize), shared_->target);
      end.qp.read(memory.sge(kSize), shared_->target);
      end.send_cq.next_ok();
      end.send_cq.next_ok();
      shared_->damaged = !memory.holds(shared_->step, kSize);
    }
  }

  Shared* shared_;
  std::array<pid_t, 2> pids_{};
};

// The parameter is the number of rounds.
class Recovery : public testing::TestWithParam<int> {
 protected:
  using Disruption = std::function<void(const Stream& stream, int round)>;

  // Each round strikes a stream at another stage. The very next stream must then get through.
  static void repeat(const std::string& server, const std::string& client,
                     const Disruption& strike) {
    // This loads the providers once. Only the children use librdmacm, which remembers devices.
    const DeviceList devices;
    for (int round = 0;; ++round) {
      {
        const Stream proof(server, client);
        ASSERT_TRUE(proof.reaches(Stream::kFlowing)) << "after " << round << " disruptions";
      }
      if (round == GetParam()) return;
      const Stream victim(server, client);
      ASSERT_TRUE(victim.reaches(Stream::kFlowing - round % Stream::kFlowing));
      strike(victim, round);
    }
  }

  static void on_iwarp(const std::function<void(const Netdev&, const Stream&, int)>& strike) {
    if (on_stock()) GTEST_SKIP() << "not applicable: the in-tree siw cannot lose a busy link";
    const std::string host = "198.18.7.1";
    const Netdev netdev("struck");
    netdev.bring_up(host + "/24");
    const RdmaLink link("siw_struck", "siw", netdev.name);
    repeat(host, host, [&](const Stream& stream, int round) { strike(netdev, stream, round); });
  }

  static void on_fabric(const Disruption& strike) {
    repeat(env("LOOM_IB_ADDR"), env("LOOM_IB_ADDR2"), strike);
  }

  // Each end is killed at each stage.
  static void kill_an_end(const Stream& stream, int round) {
    stream.kill(round / Stream::kFlowing % 2 == 0 ? Stream::kServer : Stream::kClient);
  }

  // IPoIB has a carrier once the SA answers the port again.
  static bool has_carrier(const char* netdev) {
    return read_file("/sys/class/net/" + env(netdev) + "/carrier") == "1";
  }
  static void await_subnet() {
    EXPECT_TRUE(
        eventually([] { return has_carrier("LOOM_IB_NETDEV") && has_carrier("LOOM_IB_NETDEV2"); }));
  }
};
INSTANTIATE_TEST_SUITE_P(Once, Recovery, testing::Values(1), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Slow, Recovery, testing::Values(200), testing::PrintToStringParamName());

TEST_P(Recovery, IwarpFromAKilledProgram) {
  on_iwarp([](const Netdev&, const Stream& stream, int round) { kill_an_end(stream, round); });
}

TEST_P(Recovery, IwarpFromADeletedLink) {
  on_iwarp([](const Netdev& netdev, const Stream&, int) {
    run({"rdma", "link", "del", "siw_struck"});
    run({"rdma", "link", "add", "siw_struck", "type", "siw", "netdev", netdev.name});
  });
}

TEST_P(Recovery, IwarpFromAnInterfaceThatWentDown) {
  on_iwarp([](const Netdev& netdev, const Stream&, int) {
    netdev.set({"down"});
    netdev.set({"up"});
  });
}

TEST_P(Recovery, TheFabricFromAKilledProgram) { on_fabric(kill_an_end); }

TEST_P(Recovery, TheFabricFromAPulledCable) {
  on_fabric([](const Stream&, int) {
    const std::string cable = "/sys/kernel/config/loom_ib/" + env("LOOM_IB_DEV2") + "/port1/cable";
    write_file(cable, "0");
    EXPECT_TRUE(eventually([] { return !has_carrier("LOOM_IB_NETDEV2"); }));
    write_file(cable, "1");
    await_subnet();
  });
}

TEST_P(Recovery, TheFabricFromARestartedManager) {
  on_fabric([](const Stream&, int) {
    run({"loom-sm", "stop"});
    run({"loom-sm", "start"});
    await_subnet();
  });
}

}  // namespace
}  // namespace loom::test
