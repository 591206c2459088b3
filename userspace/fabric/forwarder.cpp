// SPDX-License-Identifier: GPL-2.0
#include "forwarder.hpp"

#include <cstring>

namespace loom::fabric {
namespace {

using enum Drops::Why;

// Real switches end a loop by a packet's lifetime. This leaves room for an SMP's way out and back.
constexpr unsigned kMaxHops = 4 * SMP_MAX_HOPS;
constexpr std::chrono::seconds kTrapInterval(1);

void fill(Packet& packet, const loomib_packet& head, View mad) {
  packet.head = head;
  packet.bytes.resize(LOOMIB_MAX_HEADERS);
  packet.payload_at = loomib_wire_build(packet.bytes.data(), &head);
  packet.bytes.resize(packet.payload_at);
  packet.bytes.insert(packet.bytes.end(), mad.begin(), mad.end());
}

void fill(Packet& packet, const smp& mad, smp_lids lids) {
  loomib_packet head;
  loomib_wire_smp(&head, lids.destination, lids.source);
  fill(packet, head, view_of(mad));
}

void count(Port& port, subnet_counter words, const Packet& packet) {
  subnet_count_traffic(&port, words, packet.head.dlid, 1, packet.bytes.size() + LOOMIB_ICRC_BYTES);
}

uint64_t seconds_now() {
  return std::chrono::floor<std::chrono::seconds>(Clock::now().time_since_epoch()).count() + 1;
}

}  // namespace

void Forwarder::inject(Port& from, Packet packet) {
  if (packet.head.service == LOOMIB_UD) drops_.learn(packet.head.slid, from);
  cross(from, std::move(packet));
  drain();
}

void Forwarder::drop(Drops::Why why, Port& at, subnet_counter counter, const Packet& packet) {
  subnet_count(&at, counter, 1);
  drops_.add(why, at, packet.head);
}

// A guest knows its own ports' states. Here they are only up or down.
std::optional<Drops::Why> Forwarder::hindrance(const Port& exit, const Packet& packet) const {
  if (!exit.peer || exit.state == SUBNET_DOWN) return kCableDown;
  if (!subnet_sends(&exit, packet.head.management || is_guests(exit))) return kNotActive;
  if (packet.hops > kMaxHops) return kLoop;
  if (!is_guests(exit) && packet.head.length > subnet_mtu_bytes(&exit)) return kMtu;
  return {};
}

void Forwarder::cross(Port& exit, Packet packet) {
  ++packet.hops;
  if (const auto why = hindrance(exit, packet)) {
    drop(*why, exit, SUBNET_XMIT_DISCARDS, packet);
    return;
  }
  count(exit, SUBNET_XMIT_WORDS, packet);
  Port& far = *exit.peer;
  if (faults_.affects(exit)) {
    if (const auto fate = faults_.fate(exit, packet); fate != Faults::Fate::kArrives) {
      const bool lost = fate == Faults::Fate::kLost;
      drop(lost ? kLost : kSpoiled, far, lost ? SUBNET_SYMBOL_ERRORS : SUBNET_RCV_ERRORS, packet);
      if (is_guests(far)) edge_.report(far, lost ? TRUNK_LOST : TRUNK_SPOILED);
      return;
    }
    if (packet.charge.is_overdrawn()) {
      drop(kBacklog, exit, SUBNET_XMIT_DISCARDS, packet);
      return;
    }
    const auto now = Clock::now(), due = faults_.arrival(exit, packet, now);
    if (due > now || held_for_.contains(&far)) {
      ++held_for_[&far];
      held_.emplace(due, Hop{&far, std::move(packet)});
      return;
    }
  }
  under_way_.push_back({&far, std::move(packet)});
}

void Forwarder::drain() {
  for (take_changes(); !under_way_.empty(); take_changes()) {
    Hop hop = std::move(under_way_.front());
    under_way_.pop_front();
    arrive(*hop.arrival, std::move(hop.packet));
  }
}

void Forwarder::arrive(Port& port, Packet packet) {
  const loomib_packet& head = packet.head;
  if (!subnet_takes(&port, head.management || is_guests(port))) {
    drops_.add(port.state == SUBNET_DOWN ? kCableDown : kNotActive, port, head);
    return;
  }
  count(port, SUBNET_RCV_WORDS, packet);
  if (is_guests(port)) {
    edge_.deliver(port, std::move(packet));
  } else if (head.management) {
    pass_smp(port, std::move(packet));
  } else if (!subnet_partition_passes(&port, head.pkey, SUBNET_ENFORCE_IN)) {
    drop(kPartition, port, SUBNET_RCV_CONSTRAINT_ERRORS, packet);
  } else if (subnet_owns_lid(subnet_end_port(&port), head.dlid)) {
    answer(port, std::move(packet));
  } else if (!port.node->is_switch) {
    drops_.add(kNobody, port, head);
  } else if (subnet_is_multicast(head.dlid)) {
    replicate(port, std::move(packet));
  } else if (Port* exit = subnet_relay(&port, head.dlid)) {
    relay(port, *exit, std::move(packet));
  } else {
    drop(kNoRoute, port, SUBNET_RELAY_ERRORS, packet);
  }
}

void Forwarder::relay(Port& arrival, Port& exit, Packet packet) {
  if (subnet_lane(&arrival, &exit, packet.head.sl) == SUBNET_MANAGEMENT_LANE) {
    drop(kLane, arrival, SUBNET_RELAY_ERRORS, packet);
  } else if (!subnet_partition_passes(&exit, packet.head.pkey, SUBNET_ENFORCE_OUT)) {
    drop(kPartition, exit, SUBNET_XMIT_CONSTRAINT_ERRORS, packet);
  } else {
    cross(exit, std::move(packet));
  }
}

// A switch that meets a packet for the second time is in a loop, which would multiply it.
void Forwarder::replicate(Port& arrival, Packet packet) {
  Node& node = *arrival.node;
  if (!packet.copied_by) packet.copied_by = std::make_shared<std::unordered_set<const Node*>>();
  if (!packet.copied_by->insert(&node).second) {
    drop(kLoop, arrival, SUBNET_RELAY_ERRORS, packet);
    return;
  }
  for (Port& exit : ports_of(node)) {
    if (&exit != &arrival && subnet_replicates(&exit, packet.head.dlid))
      relay(arrival, exit, packet);
  }
}

void Forwarder::pass_smp(Port& arrival, Packet packet) {
  if (!packet.is_mad()) return;
  smp mad;
  smp_lids lids{packet.head.slid, packet.head.dlid};
  std::memcpy(&mad, packet.payload().data(), sizeof mad);
  if (Port* exit = smp_pass(&network_.state(), &arrival, &mad, &lids, seconds_now())) {
    fill(packet, mad, lids);
    cross(*exit, std::move(packet));
  }
}

void Forwarder::answer(Port& arrival, Packet packet) {
  if (!packet.is_mad()) {
    drops_.add(kNobody, arrival, packet.head);
    return;
  }
  uint8_t mad[PMA_MAD_BYTES];
  std::ranges::copy(packet.payload(), mad);
  const auto pkey = pma_admit(subnet_end_port(&arrival), packet.head.pkey, packet.head.source.qkey);
  Port* exit = subnet_way_back(&arrival, packet.head.slid);
  if (!pkey || !pma_answer(arrival.node, mad) || !exit) return;
  loomib_packet reply;
  loomib_wire_reply(&reply, &packet.head, pkey);
  fill(packet, reply, mad);
  cross(*exit, std::move(packet));
}

Port* Forwarder::trace(Port& from, uint16_t dlid) const {
  Port* exit = &from;
  for (unsigned hops = 0; hops < kMaxHops && exit && exit->state != SUBNET_DOWN; ++hops) {
    if (!exit->peer->node->is_switch) return is_guests(*exit->peer) ? exit->peer : nullptr;
    exit = subnet_relay(exit->peer, dlid);
  }
  return nullptr;
}

void Forwarder::send_trap(Port& port) {
  smp mad;
  if (!sma_next_trap(&port, &mad)) return;
  if (trapping_.empty()) next_traps_ = Clock::now() + kTrapInterval;
  trapping_.insert(&port);
  if (Port* exit = subnet_way_back(&port, port.sm_lid)) {
    Packet packet{.charge = {nullptr, sizeof mad + Charge::kOverhead}};
    fill(packet, mad, {port.lid, port.sm_lid});
    cross(*exit, std::move(packet));
  }
}

void Forwarder::take_changes() {
  while (Port* port = subnet_next_changed(&network_.state())) {
    port->events = 0;
    if (is_guests(*port)) edge_.retrained(*port);
    if (std::exchange(port->has_new_trap, false)) send_trap(*port);
  }
}

void Forwarder::hurry() {
  for (auto& [due, hop] : held_) under_way_.push_back(std::move(hop));
  held_.clear();
  held_for_.clear();
  drain();
}

// A trap is repeated until the subnet manager represses it.
Clock::time_point Forwarder::advance(Clock::time_point now) {
  if (now >= next_traps_) {
    for (Port* port : std::exchange(trapping_, {})) send_trap(*port);
  }
  for (; !held_.empty() && held_.begin()->first <= now; held_.erase(held_.begin())) {
    Hop& hop = held_.begin()->second;
    if (--held_for_[hop.arrival] == 0) held_for_.erase(hop.arrival);
    under_way_.push_back(std::move(hop));
  }
  drain();
  return std::min(held_.empty() ? Clock::time_point::max() : held_.begin()->first,
                  trapping_.empty() ? Clock::time_point::max() : next_traps_);
}

}  // namespace loom::fabric
