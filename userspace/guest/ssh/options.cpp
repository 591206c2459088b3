#include "options.hpp"

#include <unistd.h>

#include <optional>
#include <stdexcept>
#include <string_view>

namespace loom::guest {
namespace {

constexpr const char* kLetters =
    "+:1246AaCfGgKkMNnqsTtVvXxYyB:b:c:D:E:e:F:I:i:J:L:l:m:O:o:P:p:Q:R:S:W:w:";
constexpr std::string_view kRefused = "DGJLNOQRsVWw";
constexpr const char* kUsage = "usage: ssh [-fnTt] [USER@]NODE [COMMAND]";

}  // namespace

Options Options::parse(int argc, char** argv) {
  Options options;
  std::optional<int> terminals;  // -tt asks for one even if the input is none
  // Options may stand on either side of the node.
  while (optind < argc) {
    const int letter = ::getopt(argc, argv, kLetters);
    if (letter == -1) {
      if (!options.host.empty() || optind == argc) break;
      const bool last = std::string_view(argv[optind - 1]) == "--";
      const std::string destination = argv[optind++];
      options.host = destination.substr(destination.rfind('@') + 1);
      if (last) break;
    } else if (letter == '?' || letter == ':') {
      throw std::runtime_error(kUsage);
    } else if (kRefused.find(static_cast<char>(letter)) != std::string_view::npos) {
      throw std::runtime_error(std::string("-") + static_cast<char>(letter) +
                               " is not supported: rdma-loom's ssh only runs commands");
    }
    if (letter == 'f') options.background = true;
    if (letter == 'f' || letter == 'n') options.input = false;
    if (letter == 't') terminals = terminals.value_or(0) + 1;
    if (letter == 'T') terminals = 0;
  }
  if (options.host.empty()) throw std::runtime_error(kUsage);

  for (int word = optind; word < argc; ++word) {
    options.command.append(word == optind ? "" : " ").append(argv[word]);
  }
  const int wanted = terminals.value_or(options.command.empty());
  options.terminal = wanted > 1 || (wanted && options.input && ::isatty(STDIN_FILENO));
  return options;
}

}  // namespace loom::guest
