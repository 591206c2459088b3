// SPDX-License-Identifier: GPL-2.0
// The command line of loom-sa.
#include <CLI/CLI.hpp>
#include <iostream>

#include "commands.hpp"

namespace loom::sa {
namespace {

constexpr unsigned kHourInMs = 3'600'000;

class CommandLine {
 public:
  CommandLine() {
    app_.require_subcommand(1);
    add_serve();
    add_register();
    add_delete();
    add_selectors(add_client("resolve", "List the services that match, or all", resolve));

    CLI::App& check = add_command("check", "Read a service file and list its records", check_file);
    check.add_option("file", options_.file, "The service file")->required();
    add_json(check);
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? kSuccess : kUsage;
    }
    return command_(options_);
  }

 private:
  using Command = ExitStatus (*)(const Options&);

  CLI::App& add_command(const char* name, const char* help, Command command) {
    return *app_.add_subcommand(name, help)->callback([this, command] { command_ = command; });
  }

  void add_json(CLI::App& app) { app.add_flag("--json", options_.json, "Print JSON"); }

  void add_port(CLI::App& app) {
    app.add_option("-d,--device", options_.device,
                   "RDMA device (needed where there are several SAs)");
    app.add_option("-i,--ib-port", options_.ib_port, "Port of the device")
        ->check(CLI::Range(1, 255));
  }

  CLI::App& add_client(const char* name, const char* help, Command command) {
    CLI::App& app = add_command(name, help, command);
    add_port(app);
    app.add_option_function<std::string>(
        "--sa", [this](const std::string& text) { options_.server = parse_gid(text); },
        "IPv6 address of an SA on RoCE (default: loom_sa's roce_sa)");
    app.add_option("--timeout", options_.timeout_ms, "Milliseconds to wait for each answer")
        ->check(CLI::Range(1U, kHourInMs))
        ->capture_default_str();
    add_json(app);
    return app;
  }

  // `option` is the field's name in a service file, with dashes.
  CLI::Option* add_field(CLI::App& app, const std::string& option, const char* help) {
    std::string field = option.substr(option.find_first_not_of('-'));
    std::replace(field.begin(), field.end(), '-', '_');
    const auto set = [this, field](const CLI::results_t& values) {
      options_.fields.set(field, values);
      return true;
    };
    CLI::Option* added = app.add_option(option, CLI::callback_t(set), help)->type_name("VALUE");
    if (CLI::Option* file = app.get_option_no_throw("--file")) added->excludes(file);
    return added;
  }

  void add_selectors(CLI::App& app) {
    add_field(app, "name", "Name of the service");
    add_field(app, "--address", "IPv4 address, IPv6 address or GID of its host");
    add_field(app, "--port", "Port on which it listens");
    add_field(app, "--port-space", "Of that port: tcp (default), udp, ib or ipoib");
    add_field(app, "--id", "Service ID, in place of a port");
    add_field(app, "--pkey", "Partition key");
  }

  void add_register() {
    CLI::App& app = add_client("register", "Add or renew services", register_services);
    app.add_option("-f,--file", options_.file, "Register all the services of this file");
    add_selectors(app);
    add_field(app, "--lease", "Seconds until the record expires (default: never)");
    add_field(app, "--key", "32 hexadecimal digits, needed to change or delete the record");
    for (const char* option : {"--data8", "--data16", "--data32", "--data64"}) {
      add_field(app, option, "Numbers for the application, with commas between them")
          ->delimiter(',')
          ->take_all();
    }
  }

  void add_delete() {
    CLI::App& app = add_client("delete", "Delete the services that match", delete_services);
    app.add_option("-f,--file", options_.file, "Delete all the services of this file");
    add_selectors(app);
    add_field(app, "--key", "The key with which they were registered");
  }

  void add_serve() {
    CLI::App& app = add_command("serve", "Be the SA for ServiceRecords on a RoCE port", serve);
    add_port(app);
    app.add_option("-f,--file", options_.file, "Start with the services of this file");
    app.add_option("--daemon", options_.pid_file,
                   "Once serving, go into the background and write the process ID to this file");
    app.add_option("--fault-file", options_.fault_file, "Take the faults that `fault` leaves here");
    add_faults(app);

    CLI::App& fault = add_command("fault", "Replace the faults of a running server", change_faults);
    fault.add_option("file", options_.fault_file, "The server's --fault-file")->required();
    add_faults(fault);
  }

  void add_faults(CLI::App& app) {
    static const std::map<std::string, uint16_t> refusals{
        {"busy", UMAD_STATUS_BUSY},
        {"denied", sa_status(UMAD_SA_STATUS_REQ_DENIED)},
        {"invalid", sa_status(UMAD_SA_STATUS_REQ_INVALID)},
        {"no-records", sa_status(UMAD_SA_STATUS_NO_RECORDS)},
        {"no-resources", sa_status(UMAD_SA_STATUS_NO_RESOURCES)},
        {"too-many", sa_status(UMAD_SA_STATUS_TOO_MANY_RECORDS)}};
    Faults& faults = options_.faults;

    CLI::Option* drop = app.add_flag("--drop", faults.drop, "Do not answer look-ups");
    app.add_option_function<unsigned>(
           "--delay", [&faults](unsigned ms) { faults.delay = milliseconds(ms); },
           "Answer look-ups this many milliseconds late")
        ->check(CLI::Range(0U, kHourInMs))
        ->excludes(drop);
    app.add_option_function<std::string>(
           "--refuse", [&faults](const std::string& why) { faults.refusal = refusals.at(why); },
           "Refuse look-ups with this status")
        ->check(CLI::IsMember(refusals))
        ->excludes(drop);
    app.add_option("--fault-count", faults.count, "Drop, delay or refuse only this many requests")
        ->check(CLI::NonNegativeNumber);
  }

  CLI::App app_{"Serves, registers and resolves InfiniBand ServiceRecords.", "loom-sa"};
  Options options_;
  Command command_ = nullptr;
};

}  // namespace
}  // namespace loom::sa

int main(int argc, char** argv) {
  try {
    return loom::sa::CommandLine().run(argc, argv);
  } catch (const std::invalid_argument& error) {
    std::cerr << "loom-sa: " << error.what() << '\n';
    return loom::sa::kUsage;
  } catch (const std::exception& error) {
    std::cerr << "loom-sa: " << error.what() << '\n';
    return loom::sa::kFailure;
  }
}
