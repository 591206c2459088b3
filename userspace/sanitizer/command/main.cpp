// SPDX-License-Identifier: GPL-2.0
// loom-sanitize: runs a command with the sanitizer's library in each of its processes.
#include <fcntl.h>
#include <getopt.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <loom/text.hpp>

#include "collector.hpp"
#include "json.hpp"
#include "launch.hpp"

namespace loom::sanitizer {
namespace {

constexpr int kFound = 122, kFailed = 125, kCannotRun = 126, kNotFound = 127, kSignalled = 128;
constexpr const char* kUsage = R"(Usage: loom-sanitize [OPTION]... [--] COMMAND [ARGUMENT]...
Runs COMMAND, and reports how it and its children misuse RDMA verbs.

  --leaks              also report the objects that are never destroyed
  --suppressions FILE  leave out the findings that FILE names; may be given again
  --json FILE          append the run to FILE, as one line of JSON

The status is the command's own, but a finding turns 0 into 122.
)";

struct Options {
  bool leaks = false, wants_help = false;
  Suppressions suppressions;
  Fd json;
  const char* joined = nullptr;  // the setting of a loom-sanitize on another node, from ssh
  std::span<char* const> command;
};

Options parse(int argc, char** argv) {
  static const option known[] = {{"leaks", 0, nullptr, 'l'}, {"suppressions", 1, nullptr, 's'},
                                 {"json", 1, nullptr, 'j'},  {"join", 1, nullptr, 'J'},
                                 {"help", 0, nullptr, 'h'},  {}};
  Options options;
  opterr = 0;
  for (int found; (found = ::getopt_long(argc, argv, "+h", known, nullptr)) != -1;) {
    if (found == 'l') options.leaks = true;
    if (found == 's') options.suppressions.read(optarg);
    if (found == 'J') options.joined = optarg;
    if (found == 'h') options.wants_help = true;
    if (found == 'j') {
      options.json = Fd(::open(optarg, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
      if (!options.json) throw_errno("cannot write " + printable(optarg));
    }
    if (found == '?')
      throw std::invalid_argument(
          "an option is unknown, or lacks its value. See `loom-sanitize --help`");
  }
  options.command = {argv + optind, argv + argc};
  if (options.command.empty() && !options.wants_help)
    throw std::invalid_argument("there is no command. See `loom-sanitize --help`");
  return options;
}

// LD_PRELOAD cannot hold a path with a space or a colon.
std::string library(const PrivateFolder& folder) {
  const auto file = std::filesystem::read_symlink("/proc/self/exe").replace_filename(kLibraryName);
  if (::access(file.c_str(), R_OK)) throw_errno("cannot read " + printable(file.native()));
  if (file.native().find_first_of(" :") == std::string::npos) return file;
  std::filesystem::create_symlink(file, folder.path() / kLibraryName);
  return folder.path() / kLibraryName;
}

void set_environment(const Options& options, const PrivateFolder& folder,
                     const Collector& collector) {
  const auto earlier = [](const char* name) { return std::string(std::getenv(name) ?: ""); };
  const auto setting = [&](const std::string& address) {
    return options.joined ? options.joined : std::string(options.leaks ? kWithLeaks : "") + address;
  };
  ::setenv(kSetting, setting(collector.address()).c_str(), 1);
  if (!collector.address_afar().empty())
    ::setenv(kSettingAfar, setting(collector.address_afar()).c_str(), 1);
  ::setenv("LD_PRELOAD", preloading(library(folder), earlier("LD_PRELOAD")).c_str(), 1);
  // For a program whose own __asan_default_options() hides the library's.
  ::setenv("ASAN_OPTIONS", ("verify_asan_link_order=0:" + earlier("ASAN_OPTIONS")).c_str(), 1);
}

pid_t start(std::span<char* const> command, const sigset_t& mask) {
  const pid_t child = check(::fork(), "fork");
  if (child) return child;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::sigprocmask(SIG_SETMASK, &mask, nullptr);
  ::execvp(command[0], command.data());
  const int error = errno;
  std::fprintf(stderr, "loom-sanitize: cannot run %s: %s\n", printable(command[0]).c_str(),
               std::strerror(error));
  ::_exit(error == ENOENT ? kNotFound : kCannotRun);
}

// A terminal signals the whole group, and so does a guest's agent, which is process 1.
bool has_reached_the_command(const signalfd_siginfo& signal) {
  return signal.ssi_code == SI_KERNEL || (signal.ssi_pid == 1 && is_in_guest());
}

int supervise(std::span<char* const> command, const Collector& collector, Ledger& ledger) {
  sigset_t taken, before;
  sigemptyset(&taken);
  for (const int number :
       {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGPIPE})
    sigaddset(&taken, number);
  std::signal(SIGCHLD, SIG_DFL);
  ::sigprocmask(SIG_BLOCK, &taken, &before);
  const Fd signals(check(::signalfd(-1, &taken, SFD_CLOEXEC), "signalfd"));

  const pid_t child = start(command, before);
  for (int status = 0;;) {
    collector.collect(ledger, signals.get());
    signalfd_siginfo signal{};
    check(::read(signals.get(), &signal, sizeof signal), "read a signal");
    if (::waitpid(child, &status, WNOHANG) == child)
      return WIFEXITED(status) ? WEXITSTATUS(status) : kSignalled + WTERMSIG(status);
    if (signal.ssi_signo != SIGCHLD && signal.ssi_signo != SIGPIPE &&
        !has_reached_the_command(signal)) {
      ::kill(child, static_cast<int>(signal.ssi_signo));
    }
  }
}

int run(Options options) {
  if (options.wants_help) return std::fputs(kUsage, stdout) < 0 ? kFailed : 0;
  const PrivateFolder folder;
  const Collector collector(folder);
  Ledger ledger(std::move(options.suppressions));
  set_environment(options, folder, collector);
  if (const auto finding = would_escape(find_program(options.command[0]))) ledger.add(*finding);

  const int status = supervise(options.command, collector, ledger);
  ledger.print_repeats();
  if (options.json) {
    // In one write, as several may share the file.
    const std::string line = to_json(ledger, options.command, status);
    errno = ENOSPC;
    if (::write(options.json.get(), line.data(), line.size()) != std::ssize(line))
      throw_errno("cannot write the JSON");
  }
  return status == 0 && !ledger.findings().empty() ? kFound : status;
}

}  // namespace
}  // namespace loom::sanitizer

int main(int argc, char** argv) try {
  return loom::sanitizer::run(loom::sanitizer::parse(argc, argv));
} catch (const std::exception& error) {
  std::fprintf(stderr, "loom-sanitize: %s\n", error.what());
  return loom::sanitizer::kFailed;
}
