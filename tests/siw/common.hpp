// SPDX-License-Identifier: GPL-2.0
// What the tests of the verbs and those of the wire share.
#pragma once

#include <gmock/gmock.h>

#include <map>

#include <loom/pair.hpp>

#include "bytes.hpp"
#include "support/mapped.hpp"
#include "support/setting.hpp"
#include "support/support.hpp"

inline void PrintTo(const ibv_wc& completion, std::ostream* out) {
  *out << "request " << completion.wr_id << ": " << ibv_wc_status_str(completion.status);
}

namespace loom::siw {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)
using namespace verbs;                 // NOLINT(google-build-using-namespace)
using test::env;
using test::errno_of;
using test::eventually;
using test::FailsWith;
using test::mapped_queues;
using test::Mapping;
using test::read_file;
using test::run;
using test::Succeeds;
using test::try_run;
using test::write_file;

inline constexpr size_t kPage = 4096;
inline constexpr size_t kMiB = 1 << 20;

inline std::string device() { return env("LOOM_SIW_DEV"); }
inline std::string host() { return env("LOOM_SIW_ADDR"); }
inline std::string host6() { return env("LOOM_SIW_ADDR6"); }

Bytes pattern(size_t size, uint64_t seed = 1);
Bytes contents(const Buffer& buffer, size_t offset = 0, size_t length = Buffer::kRest);

// A key that names no region, and one that names the region of `key` but is out of date.
constexpr uint32_t unknown_key(uint32_t key) { return key ^ 0x00a5a500; }
constexpr uint32_t stale_key(uint32_t key) { return key ^ 1; }

MATCHER_P2(Completed, id, status,
           "request " + std::to_string(id) + ": " + ibv_wc_status_str(status)) {
  return arg.wr_id == static_cast<uint64_t>(id) && arg.status == status;
}
inline auto Succeeded(uint64_t id) { return Completed(id, IBV_WC_SUCCESS); }
inline auto Flushed(uint64_t id) { return Completed(id, IBV_WC_WR_FLUSH_ERR); }
inline auto ReportsQpError() {
  return testing::AnyOf(IBV_EVENT_QP_FATAL, IBV_EVENT_QP_REQ_ERR, IBV_EVENT_QP_ACCESS_ERR);
}

// Waits for `count` completions, and adds any that come ahead of a marker that it then queues.
std::vector<ibv_wc> drain(const Cq& cq, size_t count);
// The asynchronous events that come ahead of a marker that it raises.
std::vector<ibv_event_type> events_so_far(const Context& context);

// Waits until `count` QPs have reported an error, and gives the first report of each.
std::map<ibv_qp*, ibv_event_type> qp_errors(const Context& context, size_t count);

// Returns once the peer has placed all that `end` has sent. No signalled request may be out.
void await_placement(const Endpoint& end);
// The same, and the peer has also raised the notifications and events that follow from it.
void await_effects(const Endpoint& end);
void expect_delivery(const Endpoint& from, const Endpoint& to);

inline constexpr EndpointOptions kRoomy{
    .qp = {.send_depth = 64, .recv_depth = 64, .send_sges = 6, .recv_sges = 6, .max_inline = 80}};

struct Connected : testing::Test {
  static constexpr size_t kSize = 64 * kPage;

  CmPair pair{host(), {.client = kRoomy, .server = kRoomy}};
  const Endpoint& client = pair.client;
  const Endpoint& server = pair.server;
  Buffer near{client.pd, kSize};
  Buffer far{server.pd, kSize};
};

// A listener, with a domain and a CQ that any number of its connections can share.
struct Serving : testing::Test {
  CmChannel channel;
  CmId listener{channel};
  Address address = listener.listen(Address(host()));
  Context context = listener.context();
  Pd pd{context};
  Cq cq{context, 64};
};

// Changes a setting of a link for as long as it lives.
class Setting : test::Setting {
 public:
  Setting(const std::string& name, int value, const std::string& link = device())
      : test::Setting(path(name, link), std::to_string(value)) {}

  static std::string path(const std::string& name, const std::string& link = device());
};

// How far each of a link's counters has moved since this was made.
class Counters {
 public:
  explicit Counters(const std::string& link = device());
  [[nodiscard]] uint64_t gain(const std::string& name) const;

 private:
  std::string folder_;
  std::map<std::string, uint64_t> start_;
};

// Names each case of a TEST_P after the `name` of its parameter.
inline constexpr auto kByName = [](const auto& info) { return std::string(info.param.name); };

}  // namespace loom::siw
