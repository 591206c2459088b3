// SPDX-License-Identifier: GPL-2.0
#include "commands.hpp"

#include <fcntl.h>

#include <csignal>
#include <fstream>
#include <iostream>
#include <set>

#include "loom/sa_client.hpp"
#include "output.hpp"
#include "service_file.hpp"

namespace loom::sa {
namespace {

// The active ports that the options allow: at least one.
std::vector<Port> allowed_ports(const Options& options, bool roce_only) {
  std::vector<Port> ports;
  for (const Port& port : active_ports()) {
    if ((options.device.empty() || port.device == options.device) &&
        (options.ib_port == 0 || port.number == options.ib_port) && (port.roce || !roce_only)) {
      ports.push_back(port);
    }
  }
  if (!ports.empty()) return ports;
  throw std::runtime_error(
      std::string("there is no active ") + (roce_only ? "RoCE" : "InfiniBand or RoCE") + " port" +
      (options.ib_port == 0 ? "" : " " + std::to_string(options.ib_port)) +
      (options.device.empty() ? "" : " on " + printable(options.device)) + "; see `rdma link`");
}

// The first port that has an SA, provided that no other port has another.
Port port_of_only_sa(const std::vector<Port>& ports) {
  std::set<std::string> known;
  const Port* chosen = &ports.front();
  std::string choices;
  for (const Port& port : ports) {
    const std::string sa = default_sa(port);
    if (sa.empty() || !known.insert(sa).second) continue;
    if (known.size() == 1) chosen = &port;
    choices += "\n  -d " + printable(port.device) + " -i " + std::to_string(port.number) +
               "  for " + (port.roce ? "RoCE, at " : "InfiniBand, at ") + printable(sa);
  }
  if (known.size() > 1) throw std::invalid_argument("which SA is meant? Add one of:" + choices);
  return *chosen;
}

Client connect(const Options& options) {
  const std::vector<Port> ports = allowed_ports(options, options.server.has_value());
  return {options.server ? ports.front() : port_of_only_sa(ports), options.server,
          milliseconds(options.timeout_ms)};
}

void print(const Options& options, std::span<const Record> records) {
  (options.json ? print_json : print_table)(std::cout, records);
  if (!std::cout.flush()) throw std::runtime_error("cannot write the output");
}

ExitStatus print_matches(const Options& options, std::span<const Record> records) {
  print(options, records);
  if (!records.empty()) return kSuccess;
  std::cerr << "loom-sa: no service matches\n";
  return kNoMatch;
}

// Prints the records that were changed. A refusal concerns one record, so the others are still
// tried. Any other failure would only be repeated for each of them.
ExitStatus change_each(const Options& options, Client& client,
                       Record (Client::*change)(const Record&), std::span<const Record> records) {
  std::vector<Record> changed;
  bool failed = false;
  size_t left = records.size();
  for (const Record& record : records) {
    --left;
    try {
      changed.push_back((client.*change)(record));
    } catch (const Refusal& refusal) {
      // Its lease may have run out, or the answer to an earlier try may have been lost.
      const bool gone =
          change == &Client::remove && refusal.status() == sa_status(UMAD_SA_STATUS_NO_RECORDS);
      std::cerr << "loom-sa: " << record << ": " << (gone ? "already gone" : refusal.what())
                << '\n';
      failed = failed || !gone;
    } catch (const std::runtime_error& error) {
      std::cerr << "loom-sa: " << record << ": " << error.what() << '\n';
      if (left != 0) std::cerr << "loom-sa: records not tried: " << left << '\n';
      failed = true;
      break;
    }
  }
  print(options, changed);
  if (failed) return kFailure;
  return changed.empty() && !records.empty() ? kNoMatch : kSuccess;
}

// Returns true in the child, which has let go of the terminal and of the caller's pipes.
bool fork_daemon(const std::string& pid_file) {
  std::ofstream out(pid_file);
  if (!out) throw_errno(printable(pid_file));
  const Fd null(check(::open("/dev/null", O_RDWR | O_CLOEXEC), "/dev/null"));

  if (const pid_t child = check(::fork(), "fork"); child != 0) {
    if (out << child << '\n' << std::flush) return false;
    ::kill(child, SIGTERM);
    throw std::runtime_error("cannot write " + printable(pid_file));
  }
  check(::setsid(), "setsid");
  check(::chdir("/"), "chdir");
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) ::dup2(null.get(), fd);
  return true;
}

}  // namespace

ExitStatus serve(const Options& options) {
  std::vector<Record> records;
  if (!options.file.empty()) records = read_service_file(options.file);
  Store store;
  for (const Record& record : records) store.set(record);

  const Port port = allowed_ports(options, true).front();
  Server server(port, std::move(store), options.faults, options.fault_file);
  std::cout << "loom-sa: serving on " << port.label() << "; records: " << records.size() << '\n'
            << std::flush;
  if (!options.pid_file.empty() && !fork_daemon(options.pid_file)) return kSuccess;
  server.run();
}

ExitStatus change_faults(const Options& options) {
  leave_faults(options.fault_file, options.faults);
  return kSuccess;
}

ExitStatus register_services(const Options& options) {
  // Mistakes come to light before the first record is sent.
  std::vector<Record> records = options.file.empty() ? std::vector{options.fields.whole(Gid{})}
                                                     : read_service_file(options.file);
  Client client = connect(options);
  if (options.file.empty()) records = {options.fields.whole(client.local_gid())};
  return change_each(options, client, &Client::set, records);
}

ExitStatus delete_services(const Options& options) {
  if (!options.file.empty()) {
    const std::vector<Record> records = read_service_file(options.file);
    Client client = connect(options);
    return change_each(options, client, &Client::remove, records);
  }

  const Record pattern = options.fields.pattern();
  if ((options.fields.mask() & ~kByPkey) == 0) {
    throw std::invalid_argument("say what to delete: a name, --id, --port, --address or --file");
  }
  Client client = connect(options);
  std::vector<Record> records = client.get_table(pattern, options.fields.mask());
  if (records.empty()) return print_matches(options, records);
  for (Record& record : records) record.key = pattern.key;
  return change_each(options, client, &Client::remove, records);
}

ExitStatus resolve(const Options& options) {
  const Record pattern = options.fields.pattern();
  return print_matches(options, connect(options).get_table(pattern, options.fields.mask()));
}

ExitStatus check_file(const Options& options) {
  print(options, read_service_file(options.file));
  return kSuccess;
}

}  // namespace loom::sa
