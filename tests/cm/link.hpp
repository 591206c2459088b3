// SPDX-License-Identifier: GPL-2.0
// The links that the CM tests run on, and two ends that a test takes through a connection.
#pragma once

#include <loom/cm.hpp>
#include <loom/pair.hpp>

#include "support/support.hpp"

namespace loom::test {

using Bytes = std::vector<uint8_t>;

// Times as the CM counts them.
inline constexpr uint8_t kMillisecond = 8;
inline constexpr uint8_t kFourSeconds = 20;
inline constexpr uint8_t kMinute = 24;

enum RejReason : uint16_t {
  kNoResources = 3,
  kNoSuchService = 8,
  kStale = 10,
  kInvalidAltGid = 18,
  kConsumerDefined = 28,
};
enum SidrStatus : uint8_t { kSidrUnsupported = 1, kSidrNoQp = 3 };
enum AprStatus : uint8_t { kAprRejected = 3, kAprInvalidGid = 8 };

struct Link {
  // "roce" joins the rxe port to itself; "ib" joins two HCAs.
  static Link named(const std::string& name);
  static Link roce(const std::string& device, const std::string& address);

  // From the client to the server, between their ports of that number.
  [[nodiscard]] loom_cm_path path(uint8_t port = 1) const;

  std::string client_device;
  std::string server_device;
  int gid_index = 0;
};

// Unique to this process, so no test meets what another left in time-wait.
uint64_t new_service_id();

Bytes pattern(size_t size, uint64_t seed = 1);
Bytes data_of(const loom_cm_report& report);
loom_cm_path reversed(loom_cm_path path);
loom_cm_report await(const cm::Channel& channel, loom_cm_event_type type);
loom_cm_state state_of(const cm::Id& id);

// Messages that nothing will time out on, for a QP that does not exist.
loom_cm_req plain_req(uint64_t service_id, const loom_cm_path& path);
loom_cm_rep plain_rep();
loom_cm_sidr_req plain_sidr_req(uint64_t service_id, const loom_cm_path& path);
loom_cm_rej plain_rej();
loom_cm_lap plain_lap(const loom_cm_path& path);

// Sends a lookup along `path` and back. Its answer must be the channel's next event.
void expect_no_event(const cm::Channel& channel, const loom_cm_path& path);

// Sends one message and checks that it arrives whole.
void expect_delivery(const verbs::Endpoint& from, const verbs::Endpoint& to);

// A listener and a client. Each step returns the event that it causes at the other end.
struct Ends {
  explicit Ends(Link on);

  loom_cm_report request(cm::Data data = {});
  loom_cm_report reply(cm::Data data = {}) const;
  loom_cm_report confirm(cm::Data data = {}) const;
  void connect();
  void connect(const verbs::Endpoint& client_end, const verbs::Endpoint& server_end);
  loom_cm_report look_up(cm::Data data = {});

  Link link;
  loom_cm_req req;
  loom_cm_rep rep = plain_rep();
  cm::Channel client_events;
  cm::Channel server_events;
  cm::Id listener{server_events};
  cm::Id client{client_events};
  cm::Id server;
};

class OnEachLink : public testing::TestWithParam<const char*>, public Ends {
 protected:
  OnEachLink() : Ends(Link::named(GetParam())) {}
  [[nodiscard]] static bool on_roce() { return std::string_view(GetParam()) == "roce"; }
};

inline std::string name_of_link(const testing::TestParamInfo<const char*>& link) {
  return link.param;
}

#define LOOM_ON_EACH_LINK(suite) \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values("roce", "ib"), name_of_link)

}  // namespace loom::test
