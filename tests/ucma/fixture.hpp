// SPDX-License-Identifier: GPL-2.0
// What the ucma tests share. Over ib_cm they connect with made-up QP numbers and no QPs.
#pragma once

#include <fcntl.h>
#include <infiniband/verbs.h>

#include <loom/ucma.hpp>

#include "support/setting.hpp"

#define SKIP_ON_STOCK(reason) \
  if (::loom::test::on_stock()) GTEST_SKIP() << "not applicable: the stock module " reason

namespace loom::test {

using ucma::Address;
using ucma::Channel;
using ucma::conn_param;
using ucma::Event;
using ucma::Id;
using ucma::user_pointer;

inline constexpr uint64_t kUnmapped = 16;
inline constexpr uint32_t kUnknownHandle = 0x7fff'fff0;
inline constexpr uint32_t kUdpQkey = 0x0123'4567;
inline constexpr int kRejectNoListener = 8;
inline constexpr int kRejectByConsumer = 28;

// For a deliberate difference; docs/reference/ucma.md lists each.
template <typename Value>
Value ours_or_stock(Value ours, Value stock) {
  return on_stock() ? stock : ours;
}

Setting module_parameter(const std::string& name, const std::string& value);

Address roce(uint16_t port = 0);
Address roce6(uint16_t port = 0);
// A multicast group.
Address group(int number = 1);

// The private data of an event, up to the padding.
std::string text_of(const loom_ucm_conn_param& param);
std::string text_of(const loom_ucm_ud_param& param);
// How many rdma_cm ids are bound to `device`, seen by user space or not.
size_t ids_on(const std::string& device);
// The node GUID of a device, as replies carry it.
uint64_t guid_of(const std::string& device);

Id bound(Channel& channel, const Address& local, uint16_t port_space = LOOM_UCM_PS_TCP);
Id listening(Channel& channel, const Address& local, uint32_t backlog = 0,
             uint16_t port_space = LOOM_UCM_PS_TCP);
// These three take their events from `channel`.
Id addressed(Channel& channel, const Address& peer, uint16_t port_space = LOOM_UCM_PS_TCP);
Id routed(Channel& channel, const Address& peer, uint16_t port_space = LOOM_UCM_PS_TCP);
Id connecting(Channel& channel, const Address& peer, uint16_t port_space = LOOM_UCM_PS_TCP);

// Calls a RoCE port that has no listener. Those events pass through each of the kernel's queues,
// behind whatever was under way, and must be the channel's next.
void expect_no_event(Channel& channel);
// How many REQs have come to the RoCE port.
uint64_t requests_received();

struct Connection {
  Id active;
  Id passive;
};
// Completes the connection of a `connecting` id.
Connection establish(Id active, Channel& server);

// Checks that the intended module serves the device.
class UcmaTest : public testing::Test {
 protected:
  void SetUp() override;

  Channel client;
  Channel server;
};

}  // namespace loom::test
