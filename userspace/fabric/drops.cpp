// SPDX-License-Identifier: GPL-2.0
#include "drops.hpp"

#include "text.hpp"

namespace loom::fabric {
namespace {

constexpr size_t kMaxDrops = 4096;

// The cause's name, and the clause that tells of it.
std::pair<const char*, std::string> explain(Drops::Why why, const std::string& node, const Port& at,
                                            const loomib_packet& head, unsigned value) {
  using enum Drops::Why;
  const std::string port = "port " + std::to_string(at.number) + " of " + node;
  switch (why) {
    case kCableDown:
      return {"cable", "the cable at " + port + " is down"};
    case kNotActive:
      return {"cable", "the subnet manager has not activated " + port};
    case kMtu:
      return {"mtu", "it has " + std::to_string(head.length) + " bytes, and " + port +
                         " an MTU of " + std::to_string(value)};
    case kLoop:
      return {"no-route", "its route has a loop through " + node};
    case kLost:
      return {"fault", "an injected fault lost it on the cable at " + port};
    case kSpoiled:
      return {"fault", "an injected fault spoiled it on the cable at " + port};
    case kBacklog:
      return {"overrun", "too much waits for the cable at " + port};
    case kPartition:
      return {"pkey", "it has P_Key " + hex(head.pkey, 4) + ", which " + port + " does not admit"};
    case kLane:
      return {"no-route", port + " has no lane for SL " + std::to_string(head.sl)};
    case kNoRoute:
      return {"no-route", node + " has no route to that LID"};
    case kNobody:
      return {"lid", "it reached " + node + ", which has LID " + std::to_string(value) +
                         " and runs no program"};
    case kDeadGuest:
      break;
  }
  return {"no-answer", node + " takes no packets"};
}

}  // namespace

void Drops::add(Why why, const Port& at, const loomib_packet& head) {
  // A sweep tries every port, and an idle host is in IPoIB's group.
  if (head.management || (why == Why::kNobody && subnet_is_multicast(head.dlid))) return;
  // The manager soon takes the route to a dead cable away.
  if (const auto to = senders_.find(head.dlid);
      why == Why::kNoRoute && to != senders_.end() && to->second->state == SUBNET_DOWN) {
    add(Why::kCableDown, *to->second, head);
    return;
  }
  if (drops_.size() == kMaxDrops) {
    drops_.pop_front();
    ++forgotten_;
  }
  const unsigned lid = (at.node->is_switch ? *at.node->ports : at).lid;
  drops_.push_back({why, &at, head, why == Why::kMtu ? subnet_mtu_bytes(&at) : lid});
}

std::string Drops::text(const Network& network) const {
  std::string text;
  uint64_t serial = forgotten_;
  for (const auto& [why, at, head, value] : drops_) {
    const auto [cause, clause] = explain(why, network.label(*at->node), *at, head, value);
    text += std::to_string(++serial) + ": cause=" + cause +
            " owner=-1 unnoticed=" + std::to_string(loomib_loss_is_unnoticed(&head)) +
            " a QP at LID " + std::to_string(head.slid) + " sent " + loomib_kind_name(head.kind) +
            " to QP " + hex(head.qpn, 1) + " with DLID " + std::to_string(head.dlid) + "; " +
            clause + "\n";
  }
  return text;
}

}  // namespace loom::fabric
