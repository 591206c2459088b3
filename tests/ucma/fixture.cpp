// SPDX-License-Identifier: GPL-2.0
#include "fixture.hpp"

#include <endian.h>

#include <algorithm>
#include <filesystem>

namespace loom::test {
namespace {

template <typename Param>
std::string private_text(const Param& param) {
  const auto* start = std::begin(param.private_data);
  return {start, std::find(start, start + param.private_data_len, 0)};
}

}  // namespace

Setting module_parameter(const std::string& name, const std::string& value) {
  return {"/sys/module/loom_ucma/parameters/" + name, value};
}

Address roce(uint16_t port) { return Address::ip(env("LOOM_ROCE_ADDR"), port); }

Address roce6(uint16_t port) { return Address::ip(env("LOOM_ROCE_ADDR6"), port); }

Address group(int number) { return Address::ip("239.1.1." + std::to_string(number)); }

std::string text_of(const loom_ucm_conn_param& param) { return private_text(param); }

std::string text_of(const loom_ucm_ud_param& param) { return private_text(param); }

size_t ids_on(const std::string& device) {
  return std::ranges::count(run({"rdma", "resource", "show", "cm_id", "link", device}), '\n');
}

uint64_t guid_of(const std::string& device) {
  std::string digits = read_file("/sys/class/infiniband/" + device + "/node_guid");
  std::erase(digits, ':');
  return htobe64(std::stoull(digits, nullptr, 16));
}

Id bound(Channel& channel, const Address& local, uint16_t port_space) {
  Id id = channel.create_id(port_space, IBV_QPT_RC);
  id.bind(local);
  return id;
}

Id listening(Channel& channel, const Address& local, uint32_t backlog, uint16_t port_space) {
  Id id = bound(channel, local, port_space);
  id.listen(backlog);
  return id;
}

Id addressed(Channel& channel, const Address& peer, uint16_t port_space) {
  Id id = channel.create_id(port_space, IBV_QPT_RC);
  id.resolve_addr(peer);
  channel.expect(LOOM_UCM_EVENT_ADDR_RESOLVED);
  return id;
}

Id routed(Channel& channel, const Address& peer, uint16_t port_space) {
  Id id = addressed(channel, peer, port_space);
  id.resolve_route();
  channel.expect(LOOM_UCM_EVENT_ROUTE_RESOLVED);
  return id;
}

Id connecting(Channel& channel, const Address& peer, uint16_t port_space) {
  Id id = routed(channel, peer, port_space);
  id.connect(conn_param(fresh_qpn()));
  return id;
}

void expect_no_event(Channel& channel) {
  constexpr uint16_t kUnusedPort = 9;
  Id marker = channel.create_id();
  marker.resolve_addr(roce(kUnusedPort));
  EXPECT_EQ(channel.expect(LOOM_UCM_EVENT_ADDR_RESOLVED).uid, marker.uid());
  marker.resolve_route();
  EXPECT_EQ(channel.expect(LOOM_UCM_EVENT_ROUTE_RESOLVED).uid, marker.uid());
  marker.connect(conn_param(fresh_qpn()));
  EXPECT_EQ(channel.expect(LOOM_UCM_EVENT_REJECTED).uid, marker.uid());
}

uint64_t requests_received() {
  return std::stoull(
      read_file("/sys/class/infiniband/" + env("LOOM_ROCE_DEV") + "/ports/1/cm_rx_msgs/req"));
}

Connection establish(Id active, Channel& server) {
  Id passive = server.adopt(server.expect(LOOM_UCM_EVENT_CONNECT_REQUEST));
  passive.accept(conn_param(fresh_qpn()));
  active.channel().expect(LOOM_UCM_EVENT_CONNECT_RESPONSE);
  active.accept();
  server.expect(LOOM_UCM_EVENT_ESTABLISHED);
  return {std::move(active), std::move(passive)};
}

void UcmaTest::SetUp() {
  // Only one of the two can be loaded, and the files are open.
  ASSERT_EQ(std::filesystem::exists("/sys/module/loom_ucma"), !on_stock());
  ASSERT_EQ(std::filesystem::exists("/sys/module/rdma_ucm"), on_stock());
}

}  // namespace loom::test
