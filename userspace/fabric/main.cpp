// SPDX-License-Identifier: GPL-2.0
// loom-fabric: the switches and cables of an InfiniBand subnet that spans guests.
#include <getopt.h>

#include <cstdio>
#include <loom/fd.hpp>

#include "client.hpp"
#include "cursor.hpp"
#include "reader.hpp"
#include "server.hpp"

namespace loom::fabric {
namespace {

constexpr const char* kUsage = R"(Usage:
  loom-fabric serve --socket PATH [SUBNET] [--follow-input]   run a subnet
  loom-fabric check [SUBNET]                                  load one, and say what it has
  loom-fabric fault [WHERE] FAULT...                          as loom-fault does for cables
  loom-fabric map [WHERE]                                     print it as SVG
  loom-fabric why [WHERE]                                     list the last packets that it dropped
SUBNET: [--nodes N] [--topology star|fat-tree:K|FILE] [--place nodeK=ADAPTER]...
WHERE: --socket PATH on the host, or --trunk INTERFACE in a guest; the default is --trunk trunk.
)";

struct Options {
  std::string command, socket, trunk = "trunk", topology = "star";
  unsigned nodes = 1;
  std::vector<std::string> places, words;
  bool follows_input = false, wants_help = false;
};

unsigned node_count(std::string_view text) {
  Cursor at(text);
  const unsigned count = at.try_number().value_or(0);
  if (count < 1 || count > kMaxGuests || !at.rest().empty()) {
    refuse("--nodes takes a number from 1 to " + std::to_string(kMaxGuests));
  }
  return count;
}

Options parse(int argc, char** argv) {
  static const option known[] = {
      {"socket", 1, nullptr, 's'}, {"trunk", 1, nullptr, 'i'}, {"topology", 1, nullptr, 't'},
      {"nodes", 1, nullptr, 'n'},  {"place", 1, nullptr, 'p'}, {"follow-input", 0, nullptr, 'f'},
      {"seed", 1, nullptr, 'r'},   {"help", 0, nullptr, 'h'},  {}};
  Options options;
  opterr = 0;
  for (int found; (found = ::getopt_long(argc, argv, "h", known, nullptr)) != -1;) {
    if (found == 's') options.socket = optarg;
    if (found == 'i') options.trunk = optarg;
    if (found == 't') options.topology = optarg;
    if (found == 'n') options.nodes = node_count(optarg);
    if (found == 'p') options.places.emplace_back(optarg);
    if (found == 'r') options.words.push_back("--seed=" + std::string(optarg));
    if (found == 'f') options.follows_input = true;
    if (found == 'h') options.wants_help = true;
    if (found == '?') refuse("an option is unknown, or lacks its value. See `loom-fabric --help`");
  }
  if (optind < argc) options.command = argv[optind++];
  options.words.insert(options.words.begin(), argv + optind, argv + argc);
  return options;
}

std::string summary(Network& network) {
  const auto nodes = network.nodes();
  const size_t switches = std::ranges::count_if(nodes, &Node::is_switch);
  std::string text = "switches: " + std::to_string(switches) +
                     ", adapters: " + std::to_string(nodes.size() - switches) +
                     ", cables: " + std::to_string(network.cables().size()) + "\n";
  for (const Network::Seat& seat : network.seats()) {
    for (const Node* adapter : seat.adapters) {
      text += hex(adapter->guid, 16) + " " + network.label(*adapter) + "\n";
    }
  }
  return text;
}

std::string run(const Options& options) {
  const std::string& command = options.command;
  if (options.wants_help) return kUsage;
  if (command == "fault") return ask(options.socket, options.trunk, options.words);
  const bool asks = command == "map" || command == "why";
  if (!asks && command != "check" && command != "serve") {
    refuse("the command is serve, check, fault, map or why. See `loom-fabric --help`");
  }
  if (!options.words.empty())
    refuse(command + " takes only options, not " + quote(options.words[0]));
  if (asks) return ask(options.socket, options.trunk, std::span(&command, 1));
  if (command == "serve" && options.socket.empty()) refuse("serve needs --socket");

  Fabric fabric(load_topology(options.topology, options.nodes), options.nodes, options.places);
  if (command == "check") return summary(fabric.network());
  serve(fabric, options.socket, options.follows_input);
  return "";
}

}  // namespace
}  // namespace loom::fabric

int main(int argc, char** argv) try {
  const std::string text = loom::fabric::run(loom::fabric::parse(argc, argv));
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout)) {
    loom::throw_errno("cannot write");
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "loom-fabric: %s\n", error.what());
  return dynamic_cast<const std::invalid_argument*>(&error) ? 2 : 1;
}
