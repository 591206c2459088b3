// SPDX-License-Identifier: GPL-2.0
#include "network.hpp"

#include <cstring>

#include "cursor.hpp"

namespace loom::fabric {
namespace {

// A port can do whatever is less than its cable's rate, but for 2X and FDR10, which are rare.
void give_abilities(Port& port, Rate rate) {
  port.widths_supported = SUBNET_1X | rate.width | (lanes_of(rate.width) > 4 ? SUBNET_4X : 0);
  port.speeds_supported = rate.speed | ((rate.speed - 1) & ~SUBNET_FDR10);
}

bool is_adapter(const Node& node) { return !node.is_switch && !node.is_router; }

std::optional<unsigned> guest_called(std::string_view name, size_t guests) {
  Cursor at(name);
  const auto number = at.take("node") ? at.try_number() : std::nullopt;
  if (!number || *number < 1 || *number > guests || name != "node" + std::to_string(*number)) {
    return {};
  }
  return *number - 1;
}

}  // namespace

Network::Network(Topology topology, unsigned guests, std::span<const std::string> places)
    : topology_(std::move(topology)), seats_(guests), seat_of_(topology_.nodes.size(), -1) {
  make_nodes();
  make_tables();
  make_cables();
  seat_all(places);
  for (Node& node : nodes_) {
    node.powered = seat_of(node) < 0;
    subnet_reset(&node);
  }
  for (Port* end : cables_) subnet_retrain(&state_, end);
}

void Network::make_nodes() {
  size_t count = 0;
  for (const auto& given : topology_.nodes) count += given.port_count + 1;
  ports_.reserve(count);
  nodes_.resize(topology_.nodes.size());
  for (uint32_t index = 0; index < nodes_.size(); ++index) {
    const Topology::Node& given = topology_.nodes[index];
    Node& node = nodes_[index];
    node = {.guid = given.guid,
            .system_guid = given.system_guid,
            .vendor = given.vendor,
            .device = given.device,
            .is_switch = given.kind == Kind::kSwitch,
            .is_router = given.kind == Kind::kRouter,
            .index = index,
            .port_count = static_cast<uint8_t>(given.port_count),
            .ports = ports_.data() + ports_.size()};
    std::ranges::copy(given.description, node.description);
    for (unsigned number = !node.is_switch; number <= node.port_count; ++number) {
      Port& port = ports_.emplace_back(Port{.node = &node, .number = static_cast<uint8_t>(number)});
      port.guids[0] = given.port_guid(number);
      give_abilities(port, {SUBNET_4X, SUBNET_QDR});
    }
  }
}

// Most of this is never written, and so takes no memory.
void Network::make_tables() {
  const auto maps = [](const Node& node) {
    return (node.port_count + 1UL) * (node.port_count + 1);
  };
  const auto masks = [](const Node& node) {
    return size_t{SUBNET_MLIDS} * subnet_mask_words(&node);
  };
  const auto size = [&](const Node& node) {
    return node.is_switch ? maps(node) * sizeof(u64) + masks(node) * sizeof(u16) + SUBNET_FIRST_MLID
                          : 0;
  };
  size_t total = 1;
  for (const Node& node : nodes_) total += size(node);
  tables_.reset(static_cast<char*>(std::calloc(total, 1)));
  if (!tables_) throw std::bad_alloc();

  char* next = tables_.get();
  for (Node& node : nodes_) {
    if (!node.is_switch) continue;
    node.tables.can_enforce = true;
    node.tables.lane_maps = reinterpret_cast<u64*>(next);
    node.tables.multicast = reinterpret_cast<u16*>(node.tables.lane_maps + maps(node));
    node.tables.unicast = reinterpret_cast<u8*>(node.tables.multicast + masks(node));
    next += size(node);
  }
}

void Network::make_cables() {
  for (const Topology::Cable& cable : topology_.cables) {
    Port* near = subnet_port(&nodes_[cable.ends[0].node], cable.ends[0].port);
    Port* far = subnet_port(&nodes_[cable.ends[1].node], cable.ends[1].port);
    near->peer = far;
    far->peer = near;
    near->link = far->link = cables_.size();
    give_abilities(*near, cable.rate);
    give_abilities(*far, cable.rate);
    cables_.push_back(near);
  }
}

void Network::seat(unsigned guest, Node& adapter) {
  if (!is_adapter(adapter)) refuse(label(adapter) + " is not an adapter");
  if (seat_of(adapter) >= 0) refuse(label(adapter) + " is taken");
  if (adapter.port_count > SUBNET_MAX_HCA_PORTS) {
    refuse(label(adapter) + " has more ports than the 2 that a guest's adapter can have");
  }
  if (std::ranges::none_of(ports_of(adapter), &Port::peer))
    refuse(label(adapter) + " has no cable");
  seat_of_[adapter.index] = static_cast<int>(guest);
  seats_[guest].adapters.push_back(&adapter);
  for (Port& port : ports_of(adapter)) seats_[guest].ports.push_back(&port);
}

void Network::seat_all(std::span<const std::string> places) {
  for (const std::string_view place : places) {
    const size_t equals = place.find('=');
    const auto guest = guest_called(place.substr(0, equals), seats_.size());
    if (!guest || equals == place.npos) {
      refuse(quote(place) + " is not nodeK=ADAPTER, with K from 1 to " +
             std::to_string(seats_.size()));
    }
    if (seats_[*guest].adapters.size() == TRUNK_MAX_HCAS) refuse("a node has at most 2 adapters");
    seat(*guest, match(place.substr(equals + 1)));
  }

  auto next = nodes_.begin();
  for (unsigned guest = 0; guest < seats_.size(); ++guest) {
    const unsigned wanted = seats_[guest].adapters.empty() ? topology_.adapters_of_guest : 0;
    for (unsigned i = 0; i < wanted; ++i) {
      next = std::find_if(next, nodes_.end(), [this](const Node& node) {
        return is_adapter(node) && seat_of(node) < 0 && node.port_count <= SUBNET_MAX_HCA_PORTS &&
               std::ranges::any_of(ports_of(node), &Port::peer);
      });
      if (next == nodes_.end()) {
        refuse("the topology has no cabled adapter left for node" + std::to_string(guest + 1));
      }
      seat(guest, *next);
    }
  }
}

// Exactly one node. Hosts describe their adapters as "NAME HCA-1", so the first word will do.
Node& Network::match(std::string_view name) {
  Cursor digits(name);
  const auto guid = name.starts_with("0x") ? digits.try_number<uint64_t>(16) : std::nullopt;
  std::vector<Node*> whole, by_word;
  for (Node& node : nodes_) {
    const Topology::Node& given = topology_.nodes[node.index];
    const auto has_guid = [&](const Port& port) { return port.peer && port.guids[0] == *guid; };
    if (guid && *guid && digits.rest().empty()) {
      if (node.guid == *guid) return node;
      if (std::ranges::any_of(ports_of(node), has_guid)) whole.push_back(&node);
    }
    if (name.empty()) break;
    if (given.name == name) return node;
    if (given.description == name) whole.push_back(&node);
    if (Cursor(given.description).word() == name) by_word.push_back(&node);
  }
  const std::vector<Node*>& found = whole.empty() ? by_word : whole;
  if (found.empty()) refuse("nothing in the subnet is called " + quote(name));
  if (found.size() > 1) {
    refuse(quote(name) + " fits " + std::to_string(found.size()) + " nodes. Give a GUID, such as " +
           hex(found.front()->guid, 16));
  }
  return *found.front();
}

std::vector<Node*> Network::find(std::string_view name) {
  const auto guest = guest_called(name, seats_.size());
  return guest ? seats_[*guest].adapters : std::vector{&match(name)};
}

std::vector<Port*> Network::find_cables(std::string_view target) {
  if (target == "all") return cables_;
  const size_t colon = target.rfind(':');
  Cursor digits(colon == target.npos ? "" : target.substr(colon + 1));
  auto number = digits.try_number();
  if (!digits.rest().empty()) number.reset();

  std::vector<Port*> found;
  unsigned counted = 0;
  for (const Node* node : find(number ? target.substr(0, colon) : target)) {
    for (Port& port : ports_of(*node)) {
      if (++counted == number.value_or(counted) && port.peer) found.push_back(&port);
    }
  }
  if (found.empty()) refuse(quote(target) + " has no cable");
  return found;
}

std::string Network::label(const Node& node) const {
  const std::string& description = topology_.nodes[node.index].description;
  const std::string own = description.empty() ? hex(node.guid, 16) : printable(description);
  const std::string guest = "node" + std::to_string(seat_of(node) + 1);
  return seat_of(node) < 0 || own.starts_with(guest + " ") ? own : guest + " (" + own + ")";
}

}  // namespace loom::fabric
