// SPDX-License-Identifier: GPL-2.0
// A call of loom_sa_get_services(), made through the module in tests/support/kernel/sa_probe.
#pragma once

#include <fcntl.h>
#include <net/if.h>

#include <cstring>

#include "scripted_sa.hpp"
#include "support/kernel/sa_probe/probe.h"

namespace loom::test {

inline constexpr size_t kMaxRecords = 4096;

struct QueryOptions {
  Record pattern{};
  uint64_t mask = 0;
  std::chrono::milliseconds timeout = kDeadline;
  bool release_in_callback = false;
  const char* netdev = SaLink::kNetdev;
  uint32_t port = 1;
};

class KernelQuery {
 public:
  explicit KernelQuery(const QueryOptions& options = {})
      : fd_(check(::open("/dev/loom_sa_probe", O_RDWR | O_CLOEXEC), "loom_sa_probe")) {
    sa_probe_request request{.comp_mask = options.mask,
                             .ifindex = if_nametoindex(options.netdev),
                             .port_num = options.port,
                             .timeout_ms = static_cast<uint32_t>(options.timeout.count()),
                             .release_in_callback = options.release_in_callback ? 1U : 0U};
    std::ranges::copy(sa::pack({&options.pattern, 1}), std::begin(request.match));
    check(::write(fd_.get(), &request, sizeof(request)), "loom_sa_get_services");
  }

  void cancel() const { check(::write(fd_.get(), "", 1), "loom_sa_cancel"); }

  // Waits for the callback. Its status is thrown as std::system_error.
  [[nodiscard]] Records records() const {
    sa_probe_result result{};
    sa::Bytes bytes(sizeof(result) + kMaxRecords * sa::kRecordSize);
    check(::read(fd_.get(), bytes.data(), bytes.size()), "loom_sa_probe");
    std::memcpy(&result, bytes.data(), sizeof(result));
    EXPECT_EQ(result.callbacks, 1U);
    EXPECT_EQ(result.count == 0, result.status != 0);
    if (result.status != 0) throw_errno("the query", -result.status);
    return sa::unpack(std::span(bytes).subspan(sizeof(result), result.count * sa::kRecordSize));
  }
  [[nodiscard]] Errno outcome() const {
    return errno_of([this] { return records(); });
  }

 private:
  Fd fd_;
};

class KernelQueryTest : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    if (!std::filesystem::exists("/dev/loom_sa_probe")) run({"loom-insmod", "loom_sa_probe"});
  }

  static Records table(size_t count) {
    return make_records("scripted", count, sa::parse_gid("2001:db8::7"));
  }

  SaLink link;
  ScriptedSa server;
};

}  // namespace loom::test
