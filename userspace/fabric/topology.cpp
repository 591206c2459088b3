// SPDX-License-Identifier: GPL-2.0
#include "topology.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "text.hpp"

namespace loom::fabric {
namespace {

// By the number of the bit.
constexpr std::array<unsigned, 5> kLanes{1, 4, 8, 12, 2};
constexpr std::array<std::string_view, 8> kSpeeds{"SDR", "DDR", "QDR", "FDR10",
                                                  "FDR", "EDR", "HDR", "NDR"};
constexpr uint64_t kMadeGuids = SUBNET_GUID_BASE | 1U << 31;

template <typename Table, typename Value>
uint8_t bit_of(const Table& table, Value value) {
  const auto found = std::ranges::find(table, value);
  return found == table.end() ? 0 : 1U << (found - table.begin());
}

uint64_t key_of(End end) { return uint64_t{end.node} << 8 | end.port; }

Rate lesser(Rate a, Rate b) {
  if (!a.width || (b.width && lanes_of(b.width) < lanes_of(a.width))) a.width = b.width;
  if (!a.speed || (b.speed && b.speed < a.speed)) a.speed = b.speed;
  return a;
}

[[noreturn]] void refuse_size(size_t limit, const char* what) {
  refuse("a subnet has at most " + std::to_string(limit) + " " + what);
}

}  // namespace

unsigned lanes_of(uint8_t width) { return kLanes.at(std::countr_zero(width)); }
uint8_t width_of(unsigned lanes) { return bit_of(kLanes, lanes); }
uint8_t speed_of(std::string_view name) { return bit_of(kSpeeds, name); }

std::string to_string(Rate rate) {
  return std::to_string(lanes_of(rate.width)) + "x" +
         std::string(kSpeeds.at(std::countr_zero(rate.speed)));
}

uint64_t Topology::Node::port_guid(unsigned port) const {
  const auto given = port_guids.find(port);
  return given == port_guids.end() ? guid + port : given->second;
}

uint32_t Builder::add(Topology::Node node) {
  const auto index = static_cast<uint32_t>(topology_.nodes.size());
  if (index == kMaxNodes) refuse_size(kMaxNodes, "nodes");
  if (node.kind == Kind::kSwitch && ++switches_ > kMaxSwitches) {
    refuse_size(kMaxSwitches, "switches");
  }
  if (node.description.size() > SUBNET_DESC_SIZE) refuse("a description has at most 64 bytes");
  if (!node.guid) node.guid = kMadeGuids | uint64_t{index} << 8;
  if (!node.system_guid) node.system_guid = node.guid;
  if (!guids_.insert(node.guid).second) refuse("two nodes have the GUID " + hex(node.guid, 16));
  const unsigned port_count = std::exchange(node.port_count, 0);
  topology_.nodes.push_back(std::move(node));
  grow(index, port_count);
  return index;
}

void Builder::grow(uint32_t node, unsigned port_count) {
  if (port_count < 1 || port_count > kMaxPortsOfNode) refuse("a node has the ports 1 to 254");
  unsigned& count = topology_.nodes[node].port_count;
  ports_ += std::max(count, port_count) - count;
  count = std::max(count, port_count);
  if (ports_ > kMaxPorts) refuse_size(kMaxPorts, "ports");
}

std::string Builder::label(End end) const {
  const Topology::Node& owner = node(end.node);
  return "port " + std::to_string(end.port) + " of " +
         (owner.name.empty() ? hex(owner.guid, 16) : quote(owner.name));
}

void Builder::check_exists(End end) const {
  const unsigned count = node(end.node).port_count;
  if (end.port < 1 || end.port > count) {
    refuse("there is no " + label(end) + ", which has the ports 1 to " + std::to_string(count));
  }
}

void Builder::connect(End near, End far, Rate rate) {
  if (near == far) refuse(label(near) + " is cabled to itself");
  for (const auto& [own, other] : {std::pair{near, far}, std::pair{far, near}}) {
    check_exists(own);
    const auto known = cable_at_.find(key_of(own));
    if (known == cable_at_.end()) continue;
    Topology::Cable& cable = topology_.cables[known->second];
    const End earlier = cable.ends[cable.ends[0] == own];
    if (earlier != other) refuse(label(own) + " is cabled to " + label(earlier) + " already");
    cable.rate = lesser(cable.rate, rate);
    return;
  }
  cable_at_[key_of(near)] = cable_at_[key_of(far)] = topology_.cables.size();
  topology_.cables.push_back({{near, far}, rate});
}

void Builder::set_port_guid(End end, uint64_t guid) {
  if (!guid) refuse("a GUID cannot be 0");
  const uint64_t known = topology_.nodes[end.node].port_guids.emplace(end.port, guid).first->second;
  if (known != guid) refuse(label(end) + " has the GUID " + hex(known, 16) + " already");
  const End owner = port_guids_.emplace(guid, end).first->second;
  if (owner != end) refuse(hex(guid, 16) + " is the GUID of " + label(owner) + " already");
}

Topology Builder::finish() {
  for (Topology::Cable& cable : topology_.cables) {
    if (!cable.rate.width) cable.rate.width = SUBNET_4X;
    if (!cable.rate.speed) cable.rate.speed = SUBNET_QDR;
    // The usual GUIDs can clash too, on the ports that a manager will see.
    for (End end : cable.ends) {
      if (node(end.node).kind == Kind::kSwitch) end.port = 0;
      set_port_guid(end, node(end.node).port_guid(end.port));
    }
  }
  return std::move(topology_);
}

}  // namespace loom::fabric
