// SPDX-License-Identifier: GPL-2.0
// Records, links and servers for the tests of service resolution.
#pragma once

#include <sys/syscall.h>

#include <algorithm>
#include <bit>
#include <csignal>
#include <filesystem>

#include "loom/sa_client.hpp"
#include "loom/ucma.hpp"
#include "support/setting.hpp"

namespace loom::test {

using sa::Record;
using Records = std::vector<Record>;
using Words = std::vector<std::string>;

inline constexpr uint16_t kFirstPort = 21000;

// Records for consecutive ports. No two data fields are alike, so a shift or a swap shows.
inline Records make_records(const std::string& name, size_t count, const sa::Gid& gid,
                            uint16_t port_space = LOOM_UCM_PS_TCP) {
  Records records(count, {.gid = gid, .name = name});
  uint64_t noise = 1;
  const auto next = [&noise] { return std::rotl(noise *= 0x9e3779b97f4a7c15, 32); };
  uint16_t port = kFirstPort;
  for (Record& record : records) {
    record.id = sa::service_id(port_space, port++);
    std::ranges::generate(record.data8, next);
    std::ranges::generate(record.data16, next);
    std::ranges::generate(record.data32, next);
    std::ranges::generate(record.data64, next);
  }
  return records;
}

// What the kernel gave, in host order.
inline Records records_of(const std::vector<loom_ucm_service_rec>& wire) {
  return sa::unpack({reinterpret_cast<const uint8_t*>(wire.data()), wire.size() * sa::kRecordSize});
}

// Keeps records in an SA for as long as it lives.
class Registered {
 public:
  Registered(const sa::Port& port, Records records)
      : client_(port, {}, kDeadline), records_(std::move(records)) {
    for (const Record& record : records_) client_.set(record);
  }
  Registered(const Registered&) = delete;
  ~Registered() {
    for (const Record& record : records_) EXPECT_NO_THROW(client_.remove(record));
  }

  [[nodiscard]] const Records& records() const { return records_; }

 private:
  sa::Client client_;
  Records records_;
};

// Points the kernel at another SA for as long as it lives.
struct RoceSa : Setting {
  explicit RoceSa(const std::string& address) : Setting(sa::kRoceSaParameter, address + "\n") {}
};

// Makes the kernel seek the SA on the link of the sa_spare set-up, where none runs yet.
class SaLink {
 public:
  static constexpr const char* kDevice = "rxe_sa";
  static constexpr const char* kNetdev = "sa0";
  static constexpr const char* kAddress = "198.18.90.1";
  static constexpr const char* kAddress6 = "2001:db8:5a::1";
  static constexpr const char* kLinkLocal = "fe80::5a";

  SaLink() {
    EXPECT_TRUE(eventually([] { return read_file(sysfs() + "/ports/1/state") == "4: ACTIVE"; }));
  }
  SaLink(const SaLink&) = delete;
  ~SaLink() {
    if (std::filesystem::exists(sysfs())) return;
    EXPECT_EQ(try_run({"rdma", "link", "add", kDevice, "type", "rxe", "netdev", kNetdev}).status,
              0);
  }

  static sa::Port port() { return {kDevice, 1, true}; }
  static void remove_device() { EXPECT_EQ(try_run({"rdma", "link", "delete", kDevice}).status, 0); }

 private:
  static std::string sysfs() { return std::string("/sys/class/infiniband/") + kDevice; }

  RoceSa roce_sa_{kAddress6};
};

// Ends a process that is not our child, and waits until it has closed its files.
inline void end_process(pid_t pid) {
  const Fd process(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
  ASSERT_TRUE(process) << "process " << pid << " has ended by itself";
  ::kill(pid, SIGTERM);
  EXPECT_TRUE(wait_readable(process.get(), kDeadline));
}

// `loom-sa serve` on the spare link.
class SpareServer {
 public:
  explicit SpareServer(const Words& options = {}) {
    const std::string pid_file = "/tmp/spare-sa.pid";
    Words words{"loom-sa", "serve", "--device", SaLink::kDevice, "--daemon", pid_file};
    words.insert(words.end(), options.begin(), options.end());
    run(words);
    pid_ = std::stoi(read_file(pid_file));
  }
  SpareServer(const SpareServer&) = delete;
  ~SpareServer() { end_process(pid_); }

 private:
  pid_t pid_ = 0;
};

// For tests that the in-tree rdma_ucm cannot pass: it asks no SA on RoCE.
class OnOurUcma : public testing::Test {
 protected:
  void SetUp() override {
    if (on_stock()) GTEST_SKIP() << "not applicable: the in-tree ucma has no services on RoCE";
  }
};

}  // namespace loom::test
