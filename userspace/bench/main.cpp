// SPDX-License-Identifier: GPL-2.0
// loom-bench: the part of `make bench` that runs in the guest. It reads the monotonic clock, which
// counts instructions when QEMU runs with -icount shift=0.
#include <getopt.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <fstream>
#include <iostream>
#include <map>
#include <stdexcept>

#include "workload.hpp"

namespace loom::bench {
namespace {

constexpr const char* kUsage = R"(usage: loom-bench [OPTION]... [WORKLOAD]...

Runs both ends of each workload (by default, of all) and prints a line for it: its name, then
the nanoseconds that one operation took in each sample.

  --transport NAME  rdma (the default), tcp or memcpy
  --server ADDRESS  the local address to listen on, which selects the device
  --client ADDRESS  the local address to connect from
  --wire NETDEV     fail unless all the bytes cross this interface
  --samples N       how often to measure each workload (1)
  --sample-ms N     size a sample to take about this long, not to a fixed count
  --enough-ms N     take no more samples of a workload once they add up to this
  --pairs N         instead: measure "connect" with N other connections open, and print
                    "connect-at-N" and "bytes-per-qp-at-N"; may be given again, with a larger N
  --list            print the names of the workloads
)";

// A wait in the timed paths has no deadline of its own, since that would cost a system call.
constexpr unsigned kStallSeconds = 300;

using MakeRunner = decltype(&rdma_runner);

struct Options {
  MakeRunner make_runner = rdma_runner;
  Route route;
  std::string wire;
  size_t samples = 1;
  size_t sample_ms = 0;
  std::optional<size_t> enough_ms;
  std::vector<size_t> pairs;
  std::vector<Workload> workloads;
};

size_t parse_count(std::string_view text) {
  constexpr size_t kMost = 100'000;
  size_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc() || end != text.end() || count == 0 || count > kMost) {
    throw std::invalid_argument("not a number from 1 to 100000: " + std::string(text));
  }
  return count;
}

MakeRunner find_transport(const std::string& name) {
  if (name == "rdma") return rdma_runner;
  if (name == "tcp") return tcp_runner;
  if (name == "memcpy") return memcpy_runner;
  throw std::invalid_argument("no transport " + name + ": use rdma, tcp or memcpy");
}

Workload find_workload(const std::string& name) {
  for (const Workload& workload : all_workloads()) {
    if (workload.name == name) return workload;
  }
  throw std::invalid_argument("no workload " + name + ": see --list");
}

// Returns nothing if the command line only asked for some text.
std::optional<Options> parse(int argc, char** argv) {
  constexpr std::array<option, 11> kOptions{{{"transport", required_argument, nullptr, 't'},
                                             {"server", required_argument, nullptr, 's'},
                                             {"client", required_argument, nullptr, 'c'},
                                             {"wire", required_argument, nullptr, 'w'},
                                             {"samples", required_argument, nullptr, 'n'},
                                             {"sample-ms", required_argument, nullptr, 'm'},
                                             {"enough-ms", required_argument, nullptr, 'e'},
                                             {"pairs", required_argument, nullptr, 'p'},
                                             {"list", no_argument, nullptr, 'l'},
                                             {"help", no_argument, nullptr, 'h'},
                                             {}}};
  Options options;
  for (int key = 0; (key = getopt_long(argc, argv, "", kOptions.data(), nullptr)) != -1;) {
    switch (key) {
      case 't':
        options.make_runner = find_transport(optarg);
        break;
      case 's':
        options.route.server = verbs::Address(optarg);
        break;
      case 'c':
        options.route.client = verbs::Address(optarg);
        break;
      case 'w':
        options.wire = optarg;
        break;
      case 'n':
        options.samples = parse_count(optarg);
        break;
      case 'm':
        options.sample_ms = parse_count(optarg);
        break;
      case 'e':
        options.enough_ms = parse_count(optarg);
        break;
      case 'p':
        options.pairs.push_back(parse_count(optarg));
        break;
      case 'l':
        for (const Workload& workload : all_workloads()) std::cout << workload.name << '\n';
        return std::nullopt;
      case 'h':
        std::cout << kUsage;
        return std::nullopt;
      default:
        throw std::invalid_argument("see --help");
    }
  }
  for (const char* name : std::span(argv + optind, argv + argc)) {
    options.workloads.push_back(find_workload(name));
  }
  if (options.workloads.empty()) options.workloads = all_workloads();
  if (options.make_runner != memcpy_runner && options.route.server.family() == AF_UNSPEC) {
    throw std::invalid_argument("--server is needed: see --help");
  }
  if (!options.pairs.empty() && (options.make_runner != rdma_runner || optind != argc ||
                                 !std::ranges::is_sorted(options.pairs))) {
    throw std::invalid_argument("--pairs takes rising counts, the rdma transport and no workload");
  }
  return options;
}

uint64_t bytes_through(const std::string& netdev) {
  const auto read = [&](const char* counter) {
    uint64_t value = 0;
    if (!(std::ifstream("/sys/class/net/" + netdev + "/statistics/" + counter) >> value)) {
      throw std::invalid_argument("no network interface " + netdev);
    }
    return value;
  };
  // The loopback interface counts each byte twice.
  return read("tx_bytes") + (netdev == "lo" ? 0 : read("rx_bytes"));
}

// In the kernel and in user space together. Cached files are not in use.
int64_t memory_in_use() {
  std::map<std::string, int64_t> kib;
  std::ifstream file("/proc/meminfo");
  for (std::string name, rest; file >> name >> kib[name];) std::getline(file, rest);
  return (kib.at("MemTotal:") - kib.at("MemFree:") - kib.at("Cached:")) * 1024;
}

// Nanoseconds an operation.
double time_run(Runner& runner, size_t operations) {
  alarm(kStallSeconds);
  const auto start = std::chrono::steady_clock::now();
  runner.run(operations);
  const std::chrono::duration<double, std::nano> taken = std::chrono::steady_clock::now() - start;
  runner.settle();
  alarm(0);
  return taken.count() / static_cast<double>(operations);
}

void measure(const Workload& workload, const Options& options, Payload& payload) {
  payload.shape_for(workload);
  const auto runner = options.make_runner(workload, options.route, payload);
  if (!runner) return;

  const auto sample = [&](size_t operations, bool reuse) {
    runner->play_prelude(workload.prelude);
    const uint64_t before = options.wire.empty() ? 0 : bytes_through(options.wire);
    payload.begin(reuse);
    const double each = time_run(*runner, operations);
    payload.verify();
    if (!options.wire.empty() && bytes_through(options.wire) - before < payload.bytes(operations)) {
      throw std::runtime_error("the data did not cross " + options.wire);
    }
    return each;
  };
  // The first run loads the code, lets TCP size its buffers, and checks the reuse of sources.
  const size_t slots = workload.slots();
  double last = sample(slots, true);

  std::string line = workload.name;
  double total_ms = 0;
  for (size_t n = 0; n < options.samples; ++n) {
    size_t operations = workload.operations;
    if (options.sample_ms != 0) {
      const auto fit = static_cast<size_t>(static_cast<double>(options.sample_ms) * 1e6 / last);
      operations = (fit / slots + 1) * slots;
    }
    last = sample(operations, false);
    line += ' ' + std::to_string(last);
    total_ms += last * static_cast<double>(operations) / 1e6;
    if (options.enough_ms && total_ms >= static_cast<double>(*options.enough_ms)) break;
  }
  std::cout << line << '\n' << std::flush;
}

void measure_scale(const Options& options) {
  const size_t operations = find_workload("connect").operations;
  const auto connector = rdma_connector(options.route);
  time_run(*connector, 1);
  const int64_t before = memory_in_use();
  for (const size_t pairs : options.pairs) {
    connector->keep_open(pairs);
    const int64_t each = (memory_in_use() - before) / static_cast<int64_t>(2 * pairs);
    std::cout << "bytes-per-qp-at-" << pairs << ' ' << each << '\n';
    const double cost = time_run(*connector, operations);
    std::cout << "connect-at-" << pairs << ' ' << std::to_string(cost) << '\n' << std::flush;
  }
}

void run(const Options& options) {
  // Without SA_RESTART, the alarm makes a wait that has stalled fail with EINTR.
  struct sigaction action{};
  action.sa_handler = [](int) {};
  check(sigaction(SIGALRM, &action, nullptr), "sigaction");

  if (!options.pairs.empty()) {
    measure_scale(options);
    return;
  }
  Payload payload;
  for (const Workload& workload : options.workloads) {
    try {
      measure(workload, options, payload);
    } catch (const std::exception& error) {
      throw std::runtime_error(workload.name + ": " + error.what());
    }
  }
}

}  // namespace
}  // namespace loom::bench

int main(int argc, char** argv) {
  try {
    if (const auto options = loom::bench::parse(argc, argv)) loom::bench::run(*options);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "loom-bench: " << error.what() << '\n';
    return 1;
  }
}
