// SPDX-License-Identifier: GPL-2.0
#include "faults.hpp"

#include <functional>
#include <random>

#include "cursor.hpp"

namespace loom::fabric {
namespace {

constexpr size_t kMaxHistory = 1 << 15;

struct Unit {
  std::string_view name;
  double size;
};

double amount(std::string_view text, std::initializer_list<Unit> units, double least, double most,
              const char* what) {
  double value = 0;
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, value);
  for (const Unit& unit : units) {
    const double scaled = value * unit.size;
    if (error == std::errc() && std::string_view(end, last) == unit.name && scaled >= least &&
        scaled <= most) {
      return scaled;
    }
  }
  refuse(quote(text) + " is not " + what);
}

uint64_t whole_number(std::string_view text, uint64_t least, const char* what) {
  Cursor at(text);
  const auto number = at.try_number<uint64_t>();
  if (!number || *number < least || !at.rest().empty()) refuse(quote(text) + " is not " + what);
  return *number;
}

template <int Class, int Attribute = 0>
bool is_mad(const Packet& packet) {
  return packet.is_mad() && packet.payload()[1] == Class &&
         (!Attribute || get_unaligned_be16(&packet.payload()[16]) == Attribute);
}

template <int... Kinds>
bool is_connected(const Packet& packet) {
  return packet.head.service != LOOMIB_UD && ((packet.head.kind == Kinds) || ...);
}

template <bool Refusal>
bool is_answer(const Packet& packet) {
  return is_connected<LOOMIB_ACK>(packet) &&
         Refusal == bool(packet.head.reply.syndrome & LOOMIB_SYNDROME_TYPE);
}

auto matcher_for(std::string_view kind) {
  constexpr int kSa = 3, kCm = 7;
  static const std::pair<std::string_view, bool (*)(const Packet&)> kinds[] = {
      {"any", [](const Packet&) { return true; }},
      {"smp", [](const Packet& packet) { return packet.head.management; }},
      {"sa", is_mad<kSa>},
      {"cm", is_mad<kCm>},
      {"cm-req", is_mad<kCm, 0x10>},
      {"cm-rej", is_mad<kCm, 0x12>},
      {"cm-rep", is_mad<kCm, 0x13>},
      {"cm-rtu", is_mad<kCm, 0x14>},
      {"cm-dreq", is_mad<kCm, 0x15>},
      {"cm-drep", is_mad<kCm, 0x16>},
      {"ud", [](const Packet& p) { return p.head.service == LOOMIB_UD && p.head.qpn > 1; }},
      {"send", is_connected<LOOMIB_SEND>},
      {"write", is_connected<LOOMIB_WRITE>},
      {"read", is_connected<LOOMIB_READ>},
      {"read-response", is_connected<LOOMIB_READ_RESPONSE>},
      {"atomic", is_connected<LOOMIB_COMPARE_SWAP, LOOMIB_FETCH_ADD>},
      {"atomic-ack", is_connected<LOOMIB_ATOMIC_ACK>},
      {"ack", is_answer<false>},
      {"nak", is_answer<true>}};
  std::string names;
  for (const auto& [name, matches] : kinds) {
    if (name == kind) return matches;
    names += (names.empty() ? "" : ", ") + std::string(name);
  }
  refuse(quote(kind) + " is not one of " + names);
}

}  // namespace

bool Faults::Chance::strikes(const Port& exit, bool forwards, const Packet& packet) {
  if (share == 0) return false;
  const loomib_packet& head = packet.head;
  const uint32_t kind =
      head.service == LOOMIB_UD ? LOOMIB_KINDS + std::min(head.qpn, 2U) : head.kind;
  const uint64_t number = seen[forwards][kind]++;
  // Each draw stands alone, so it depends on nothing but these.
  std::seed_seq mixer{seed, seed >> 32, uint64_t{exit.link}, uint64_t{kind} * 2 + forwards, number};
  uint32_t draws[4];
  mixer.generate(std::begin(draws), std::end(draws));
  return draws[0] < share * 0x1p32;
}

void Faults::change(std::span<const std::string> words, uint64_t seed) {
  const std::string verb = words.empty() ? "" : words[0];
  size_t used = 1;
  const auto next = [&](const char* what) -> const std::string& {
    if (used == words.size()) refuse(verb + " needs " + what);
    return words[used++];
  };

  std::function<void(Port&)> act;
  if (verb == "down" || verb == "up") {
    act = [&](Port& end) {
      subnet_plug(&network_.state(), network_.cables()[end.link], verb == "up");
    };
  } else if (verb == "loss" || verb == "corrupt") {
    const char* what = "a share from 0% to 100%";
    const Chance chance{amount(next(what), {{"%", 0.01}}, 0, 1, what),
                        verb == "loss" ? seed : ~seed};
    const auto member = verb == "loss" ? &Cable::loss : &Cable::corruption;
    act = [=, this](Port& end) { cables_[end.link].*member = chance; };
  } else if (verb == "delay") {
    const char* what = "a time up to 60s, such as 50us or 2ms";
    const std::chrono::nanoseconds delay(static_cast<int64_t>(
        amount(next(what), {{"us", 1e3}, {"ms", 1e6}, {"s", 1e9}}, 0, 60e9, what)));
    act = [=, this](Port& end) { cables_[end.link].delay = delay; };
  } else if (verb == "rate") {
    const char* what = "a rate from 1kbit up, such as 100mbit or 1gbit";
    const double rate =
        amount(next(what), {{"kbit", 1e3}, {"mbit", 1e6}, {"gbit", 1e9}}, 1e3, 1e13, what);
    act = [=, this](Port& end) { cables_[end.link].bits_a_second = rate; };
  } else if (verb == "drop") {
    const char* what = "a packet's number, from 1";
    const uint64_t number = whole_number(next(what), 1, what);
    const auto drop = std::make_shared<Drop>(Drop{++drops_, matcher_for(next("a kind")), number});
    act = [=, this](Port& end) { cables_[end.link].drop = drop; };
  } else {
    refuse(quote(verb) + " is not down, up, loss, corrupt, delay, rate, drop, list or clear");
  }

  // No cable changes unless every target is known.
  std::vector<Port*> ends =
      used == words.size() ? network_.find_cables("all") : std::vector<Port*>();
  for (const std::string& target : words.subspan(used)) {
    const auto more = network_.find_cables(target);
    ends.insert(ends.end(), more.begin(), more.end());
  }
  for (Port* end : ends) act(*end);
}

void Faults::apply(std::span<const std::string> given) {
  constexpr size_t kMaxWords = 64;
  if (given.size() > kMaxWords) refuse("a fault has at most 64 words");
  std::vector<std::string> words;
  std::optional<uint64_t> seed;
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i] == "--seed") {
      seed = whole_number(++i < given.size() ? given[i] : "", 0, "a seed");
    } else if (given[i].starts_with("--seed=")) {
      seed = whole_number(std::string_view(given[i]).substr(7), 0, "a seed");
    } else {
      words.push_back(given[i]);
    }
  }
  if (!seed) seed = std::random_device()();
  change(words, *seed);

  for (const std::string& word : words) history_ += printable(word) + " ";
  history_.pop_back();
  if (words[0] == "loss" || words[0] == "corrupt") history_ += " --seed " + std::to_string(*seed);
  history_ += '\n';
  while (history_.size() > kMaxHistory) history_.erase(0, history_.find('\n') + 1);
}

void Faults::clear() {
  cables_.clear();
  history_.clear();
  for (Port* end : network_.cables()) subnet_plug(&network_.state(), end, true);
}

Faults::Fate Faults::fate(const Port& exit, Packet& packet) {
  Cable& cable = cables_.at(exit.link);
  Drop* drop = cable.drop.get();
  if (drop && drop->left && packet.counted_by != drop->serial && drop->matches(packet)) {
    packet.counted_by = drop->serial;
    if (--drop->left == 0) return Fate::kLost;
  }
  const bool lost = cable.loss.strikes(exit, is_forwards(exit), packet);
  const bool spoiled = cable.corruption.strikes(exit, is_forwards(exit), packet);
  return lost ? Fate::kLost : spoiled ? Fate::kSpoiled : Fate::kArrives;
}

// SMPs have a lane of their own, which goes first. No other packet overtakes.
Clock::time_point Faults::arrival(const Port& exit, const Packet& packet, Clock::time_point now) {
  Cable& cable = cables_.at(exit.link);
  if (packet.head.management) return now + cable.delay;
  const bool way = is_forwards(exit);
  if (cable.bits_a_second > 0) {
    const std::chrono::duration<double> sending(packet.bytes.size() * 8.0 / cable.bits_a_second);
    now = cable.free_at[way] =
        std::max(now, cable.free_at[way]) + std::chrono::ceil<Clock::duration>(sending);
  }
  return cable.last_arrival[way] = std::max(now + cable.delay, cable.last_arrival[way]);
}

}  // namespace loom::fabric
