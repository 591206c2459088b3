// SPDX-License-Identifier: GPL-2.0
#include "guests.hpp"

#include <algorithm>

namespace loom::fabric {
namespace {

constexpr size_t kPauseBytes = 512 << 10, kResumeBytes = 256 << 10;

}  // namespace

void Guests::post(Port& port, trunk_kind kind, Bytes body, Charge charge, Port* leaves_by) {
  if (Trunk* trunk = trunk_of(port)) {
    const auto& ports = network_.seats()[trunk->seat_].ports;
    const auto number = static_cast<uint8_t>(std::ranges::find(ports, &port) - ports.begin());
    trunk->outbox_->add({kind, number, std::move(body), std::move(charge), leaves_by});
  }
}

void Guests::deliver(Port& port, Packet packet) {
  if (const Trunk* trunk = trunk_of(port); !trunk || trunk->outbox_->refuses(packet.charge)) {
    forwarder_.drops().add(Drops::Why::kDeadGuest, port, packet.head);
  }
  post(port, TRUNK_PACKET, std::move(packet.bytes), std::move(packet.charge), port.peer);
}

void Guests::report(Port& port, trunk_kind damage) {
  post(port, damage, {}, {nullptr, Charge::kOverhead});
}

void Guests::retrained(Port& port) {
  if (Trunk* trunk = trunk_of(port)) trunk->owes_wiring_ = true;
}

void Guests::close(Trunk& trunk) {
  if (trunk.seat_ >= 0) {
    seated_[trunk.seat_] = nullptr;
    trunk.outbox_->give_up();
    for (Node* adapter : network_.seats()[trunk.seat_].adapters) {
      subnet_power(&network_.state(), adapter, false);
    }
  }
  trunk = {};
}

void Guests::begin(Trunk& trunk, uint32_t session, const trunk_status& status) {
  close(trunk);
  trunk.outbox_.emplace(session,
                        std::clamp<size_t>(be16_to_cpu(status.mtu), TRUNK_MIN_MTU, TRUNK_MAX_MTU));
}

void Guests::take_status(Trunk& trunk, const trunk_status& status) {
  const trunk_status earlier = std::exchange(trunk.status_, status);
  const bool is_new = trunk.seat_ < 0;
  trunk.owes_wiring_ = true;
  if (is_new) {
    const unsigned id = be16_to_cpu(status.id);
    trunk.refusal_ = id >= seated_.size() ? TRUNK_NO_SUCH_NODE
                     : seated_[id]        ? TRUNK_NODE_IS_TAKEN
                                          : TRUNK_WELCOME;
    if (trunk.refusal_ != TRUNK_WELCOME) return;
    trunk.seat_ = static_cast<int>(id);
    seated_[id] = &trunk;
  }
  const auto& ports = network_.seats()[trunk.seat_].ports;
  for (size_t i = 0; i < ports.size(); ++i) {
    Port& port = *ports[i];
    port.node->powered = true;
    port.disabled = !status.ports[i].can_train;
    port.widths = status.ports[i].widths & port.widths_supported;
    port.speeds = status.ports[i].speeds & port.speeds_supported;
    if (is_new || status.ports[i].trainings != earlier.ports[i].trainings) {
      subnet_retrain(&network_.state(), &port);
    }
  }
}

void Guests::take_packet(Trunk& trunk, Port& from, View body) {
  if (!from.peer || from.state == SUBNET_DOWN) return;
  Packet packet;
  const uint8_t* payload = nullptr;
  if (body.empty() ||
      loomib_wire_parse(body.data(), body.size(), &packet.head, &payload) != body.size()) {
    subnet_count(from.peer, SUBNET_RCV_ERRORS, 1);
    return;
  }
  const uint32_t flow = packet.head.dlid * 2 + (packet.head.service == LOOMIB_UD);
  packet.bytes.assign(body.begin(), body.end());
  packet.payload_at = payload - body.data();
  packet.charge = {trunk.flows_[flow].account, body.size() + Charge::kOverhead};
  forwarder_.inject(from, std::move(packet));
}

// It meets no fault, and comes back behind the far guest's answers to all that went before it.
void Guests::take_probe(Port& from, View body) {
  const auto probe = take_plain<trunk_probe>(body);
  if (!probe) return;
  const auto pass = [this, probe = *probe](Port& to, trunk_kind kind) {
    const View bytes = view_of(probe);
    post(to, kind, {bytes.begin(), bytes.end()}, {nullptr, Charge::kOverhead});
  };
  const auto echo = [pass, &from] { pass(from, TRUNK_ECHO); };
  Port* far = forwarder_.trace(from, be16_to_cpu(probe->dlid));
  if (Trunk* other = far ? trunk_of(*far) : nullptr) {
    pass(*far, TRUNK_PROBE);
    other->outbox_->after_queue(echo);
  } else {
    echo();
  }
}

// Only a STATUS begins a session. What is malformed ends its frame.
void Guests::take(Trunk& trunk, View frame) {
  const auto header = take_plain<trunk_header>(frame);
  if (!header || header->version != TRUNK_VERSION) return;
  const auto is_current = [&] {
    return trunk.outbox_ && trunk.outbox_->session() == header->session;
  };

  while (const auto record = take_plain<trunk_record>(frame)) {
    const size_t length = be16_to_cpu(record->length);
    if (record->kind == TRUNK_PADDING || length > frame.size()) break;
    View body = frame.first(length);
    frame = frame.subspan(length);
    if (record->kind == TRUNK_STATUS) {
      const auto status = take_plain<trunk_status>(body);
      if (!status) break;
      if (!is_current()) begin(trunk, header->session, *status);
      take_status(trunk, *status);
    } else if (is_current() && trunk.seat_ >= 0) {
      const auto& ports = network_.seats()[trunk.seat_].ports;
      if (record->port >= ports.size()) break;
      if (record->kind == TRUNK_PACKET) take_packet(trunk, *ports[record->port], body);
      if (record->kind == TRUNK_PROBE) take_probe(*ports[record->port], body);
    }
  }
  if (is_current()) trunk.outbox_->take_header(*header, Clock::now());
}

trunk_wiring Guests::wiring_of(const Trunk& trunk) const {
  trunk_wiring wiring{.serial = trunk.status_.serial, .refusal = static_cast<u8>(trunk.refusal_)};
  if (trunk.seat_ < 0) return wiring;
  const Network::Seat& seat = network_.seats()[trunk.seat_];
  for (const Node* adapter : seat.adapters) {
    auto& hca = wiring.hcas[wiring.hca_count++];
    hca = {cpu_to_be64(adapter->guid), cpu_to_be64(adapter->system_guid),
           cpu_to_be32(adapter->vendor), cpu_to_be16(adapter->device), adapter->port_count};
    std::ranges::copy(adapter->description, hca.description);
  }
  for (size_t i = 0; i < seat.ports.size(); ++i) {
    const Port& port = *seat.ports[i];
    const bool is_up = port.state != SUBNET_DOWN;
    wiring.ports[i] = {cpu_to_be64(port.guids[0]),  trunk.status_.ports[i].trainings,
                       cpu_to_be32(port.trainings), port.widths_supported,
                       port.speeds_supported,       is_up ? port.width : u8{},
                       is_up ? port.speed : u8{}};
  }
  return wiring;
}

// A sender is held up only for the LIDs at which its packets pile up.
void Guests::regulate(Trunk& trunk) {
  for (auto at = trunk.flows_.begin(); at != trunk.flows_.end();) {
    auto& [key, flow] = *at;
    const bool pauses = *flow.account > (flow.is_paused ? kResumeBytes : kPauseBytes);
    if (std::exchange(flow.is_paused, pauses) != pauses) {
      const trunk_pause pause{cpu_to_be16(key / 2), static_cast<u8>(key % 2), pauses};
      trunk.outbox_->add_urgent(TRUNK_PAUSE, view_of(pause));
    }
    at = *flow.account ? std::next(at) : trunk.flows_.erase(at);
  }
}

Clock::time_point Guests::write(Trunk& trunk, Bytes& out, Clock::time_point now) {
  if (!trunk.outbox_) return Clock::time_point::max();
  // While a guest reads nothing, its news is not queued but brought up to date.
  if (out.size() < 2 * TRUNK_WINDOW) {
    if (std::exchange(trunk.owes_wiring_, false)) {
      trunk.outbox_->add_urgent(TRUNK_WIRING, view_of(wiring_of(trunk)));
    }
    regulate(trunk);
  }
  return trunk.outbox_->write(out, now);
}

}  // namespace loom::fabric
