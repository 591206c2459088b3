// Waits until every node of the cluster has called it.
//
// The call on node1 listens, and the others connect to it and give their number. It closes the
// listener before it lets them go, so a quick node's next call cannot join the same round.
#include <charconv>
#include <cstdio>
#include <cstring>
#include <list>
#include <set>
#include <thread>
#include <vector>

#include "network.hpp"

namespace loom::guest {
namespace {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)
using Clock = std::chrono::steady_clock;

constexpr int kUsage = 2, kTimeout = 1;
constexpr int kDefaultSeconds = 120;
constexpr auto kRetry = 100ms;

int positive(const char* text) {
  int value = 0;
  const char* end = text ? text + std::strlen(text) : nullptr;
  if (std::from_chars(text, end, value).ptr != end || value < 1) {
    throw std::invalid_argument("usage, in a guest: loom-barrier [--timeout SECONDS]");
  }
  return value;
}

struct Caller {
  Fd socket;
  uint8_t node = 0;  // until it has said which it is
};

// These two return the nodes that are missing at the deadline.
std::string gather(int nodes, Clock::time_point deadline) {
  Fd listener = listen_on(kBarrierPort);
  std::list<Caller> callers;
  for (;;) {
    std::set<int> present{1};
    std::vector<pollfd> waiting{{listener.get(), POLLIN}};
    for (const Caller& caller : callers) {
      present.insert(caller.node);
      waiting.push_back({caller.socket.get(), POLLIN});
    }
    std::string missing;
    for (int node = 1; node <= nodes; ++node) {
      if (!present.contains(node)) missing += " node" + std::to_string(node);
    }
    if (missing.empty()) break;
    if (Clock::now() > deadline) return missing;

    ::poll(waiting.data(), waiting.size(), kRetry.count());
    // One that has given up no longer counts.
    callers.remove_if([](Caller& caller) {
      const ssize_t size = ::recv(caller.socket.get(), &caller.node, 1, MSG_DONTWAIT);
      return size == 0 || (size < 0 && errno != EAGAIN);
    });
    if (Fd socket{::accept(listener.get(), nullptr, nullptr)}) {
      callers.push_back({std::move(socket)});
    }
  }
  listener.reset();
  for (const Caller& caller : callers) ::send(caller.socket.get(), "", 1, MSG_NOSIGNAL);
  return "";
}

std::string join(uint8_t node, Clock::time_point deadline) {
  for (; Clock::now() < deadline; std::this_thread::sleep_for(kRetry)) {
    try {
      const Fd socket = dial("node1", kBarrierPort, 1s);
      check(::send(socket.get(), &node, 1, MSG_NOSIGNAL), "send");
      while (!wait_readable(socket.get(), kRetry)) {
        if (Clock::now() > deadline) return " a node that node1's call will name";
      }
      char go = 0;
      if (::recv(socket.get(), &go, 1, 0) == 1) return "";
    } catch (const std::system_error&) {
      // node1 has not come yet.
    }
  }
  return " node1";
}

}  // namespace
}  // namespace loom::guest

int main(int argc, char** argv) try {
  using namespace loom::guest;  // NOLINT(google-build-using-namespace)
  const bool has_timeout = argc == 3 && std::string_view(argv[1]) == "--timeout";
  const int seconds = argc == 1 ? kDefaultSeconds : positive(has_timeout ? argv[2] : nullptr);
  const int node = positive(std::getenv("LOOM_NODE")), nodes = positive(std::getenv("LOOM_NODES"));
  const auto deadline = Clock::now() + std::chrono::seconds(seconds);
  const std::string missing = node == 1 ? gather(nodes, deadline) : join(node, deadline);
  if (missing.empty()) return 0;
  std::fprintf(stderr, "loom-barrier: after %d s node%d still waits for%s\n", seconds, node,
               missing.c_str());
  return kTimeout;
} catch (const std::exception& error) {
  std::fprintf(stderr, "loom-barrier: %s\n", error.what());
  return loom::guest::kUsage;
}
