// SPDX-License-Identifier: GPL-2.0
#include "fabric.hpp"

#include "command.hpp"
#include "map.hpp"
#include "stream.hpp"
#include "text.hpp"

namespace loom::fabric {

std::string Fabric::execute(std::span<const std::string> words) {
  const std::string verb = words.empty() ? "" : words[0];
  if (verb != "map" && verb != "why" && verb != "list" && verb != "clear") {
    faults_.apply(words);
    return "";
  }
  if (words.size() > 1) refuse(verb + " takes nothing more");
  if (verb == "map") return draw_map(network_, faults_);
  if (verb == "why") return guests_.forwarder().drops().text(network_);
  if (verb == "list") return faults_.history();
  faults_.clear();
  guests_.forwarder().hurry();
  return "";
}

void Fabric::take_command(Peer& peer, View frame) {
  const auto request = take_plain<CommandHeader>(frame);
  // A peer that does not read its answers gets no more.
  if (!request || peer.out.size() > 4 * TRUNK_WINDOW) return;
  CommandHeader header = *request;
  const size_t length = be16_to_cpu(header.length);
  if (header.kind != CommandHeader::kRequest || length > frame.size()) return;

  std::vector<std::string> words(1);
  for (const uint8_t c : frame.first(length)) {
    if (c) words.back() += static_cast<char>(c);
    if (!c) words.emplace_back();
  }
  words.pop_back();
  std::string text;
  auto outcome = CommandHeader::kDone;
  try {
    text = execute(words);
  } catch (const std::invalid_argument& error) {
    text = error.what();
    outcome = CommandHeader::kRefused;
  }

  std::string_view rest = text;
  for (uint32_t part = 0; header.kind != outcome; ++part) {
    const std::string_view piece = rest.substr(0, kMaxCommandBytes);
    rest.remove_prefix(piece.size());
    header = {header.asker, cpu_to_be32(part), cpu_to_be16(piece.size()),
              rest.empty() ? outcome : CommandHeader::kPart};
    Bytes payload;
    append(payload, view_of(header));
    payload.insert(payload.end(), piece.begin(), piece.end());
    append_frame(peer.out, kCommandType, payload);
  }
}

void Fabric::take(Peer& peer, View& bytes) {
  while (const auto frame = take_frame(bytes)) {
    if (frame->type == TRUNK_ETHERTYPE) guests_.take(peer.trunk, frame->payload);
    if (frame->type == kCommandType) take_command(peer, frame->payload);
  }
}

// What leaves for one guest can end a pause of any other, hence the two passes.
Clock::time_point Fabric::advance(std::span<Peer* const> peers) {
  const auto now = Clock::now();
  auto next = guests_.forwarder().advance(now);
  for (int pass = 0; pass < 2; ++pass) {
    for (Peer* peer : peers) next = std::min(next, guests_.write(peer->trunk, peer->out, now));
  }
  return next;
}

}  // namespace loom::fabric
