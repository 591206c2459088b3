// Process 1 of a guest: it starts commands for the launcher. If it ends, the kernel panics.
//
// The kernel never kills process 1 for lack of memory. With its pages locked and a real-time
// priority, it also goes on answering while the jobs use up the memory or the CPUs.
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>
#include <map>

#include "job.hpp"
#include "request.hpp"

namespace loom::agent {
namespace {

using Clock = std::chrono::steady_clock;
constexpr std::chrono::milliseconds kFreshFor{50};
constexpr int kPriority = 2;  // above the brakes of loom-capture

Fd watch_children() {
  sigset_t blocked;
  ::sigemptyset(&blocked);
  ::sigaddset(&blocked, SIGCHLD);
  Fd children(check(::signalfd(-1, &blocked, SFD_CLOEXEC), "signalfd"));
  ::sigaddset(&blocked, SIGPIPE);
  ::sigprocmask(SIG_BLOCK, &blocked, nullptr);
  return children;
}

class Agent {
 public:
  explicit Agent(const char* port) : port_(port) {}

  [[noreturn]] void serve() {
    port_.send(Kind::kReady, 0);
    for (;;) {
      waiting_ = {{port_.fd(), POLLIN}, {children_.get(), POLLIN}};
      for (const auto& [number, job] : jobs_) job.watch(waiting_);
      ::poll(waiting_.data(), waiting_.size(), overlay_.empty() ? -1 : kFreshFor.count());
      if (Clock::now() - refreshed_ >= kFreshFor) refresh();
      // The jobs come first, since the other two can close a descriptor and use its number again.
      for (size_t i = 2; i < waiting_.size(); ++i) {
        if (!waiting_[i].revents) continue;
        for (auto& [number, job] : jobs_) job.serve(waiting_[i].fd);
      }
      if (waiting_[1].revents) reap();
      if (waiting_[0].revents) take(port_.receive());
      std::erase_if(jobs_, [this](const auto& entry) {
        if (entry.second.finished()) port_.send(Kind::kOutputEnded, entry.first);
        return entry.second.finished();
      });
    }
  }

 private:
  // An overlay remembers each name that it has looked up, and so misses what the host does to it.
  // A remount makes it forget the names that are not in use.
  void refresh() {
    if (!overlay_.empty()) ::mount(nullptr, overlay_.c_str(), nullptr, MS_REMOUNT, nullptr);
    refreshed_ = Clock::now();
  }

  void reap() {
    signalfd_siginfo signal{};
    check(::read(children_.get(), &signal, sizeof signal), "signalfd");
    int status = 0;
    for (pid_t pid; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      for (auto& [number, job] : jobs_) job.reap(pid, status);
    }
  }

  void start(const Frame& frame) {
    try {
      if (frame.kind == Kind::kRead) {
        jobs_.try_emplace(frame.job, port_, frame.job, std::nullopt, false,
                          [&] { print_file(frame.payload, kernel_log_.get()); });
      } else {
        const auto request = Request::parse(frame.payload);
        jobs_.try_emplace(frame.job, port_, frame.job, request.terminal, request.throttled,
                          [&] { request.become(); });
      }
    } catch (const std::exception& error) {
      port_.send(Kind::kStderr, frame.job, std::string(error.what()) + '\n');
      port_.send(Kind::kExit, frame.job, std::string(1, kCannotRun));
      port_.send(Kind::kOutputEnded, frame.job);
    }
  }

  void take(const Frame& frame) {
    // Whatever the host did before it sent these is seen by the job that gets them.
    if (frame.kind == Kind::kSpawn || frame.kind == Kind::kInput) refresh();
    if (frame.kind == Kind::kSpawn || frame.kind == Kind::kRead) {
      start(frame);
    } else if (frame.kind == Kind::kKeepFresh) {
      overlay_ = frame.payload;
    } else if (const auto job = jobs_.find(frame.job); job != jobs_.end()) {
      job->second.take(frame);
    }
  }

  Port port_;
  Fd children_ = watch_children();
  Fd kernel_log_{check(::open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC), "/dev/kmsg")};
  std::map<uint32_t, Job> jobs_;
  std::vector<pollfd> waiting_;
  std::string overlay_;
  Clock::time_point refreshed_;
};

}  // namespace
}  // namespace loom::agent

int main(int argc, char** argv) try {
  if (argc != 2 || ::getpid() != 1) throw std::runtime_error("this runs only as a guest's init");
  const sched_param priority{loom::agent::kPriority};
  loom::check(::sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &priority), "priority");
  loom::check(::mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT), "mlockall");
  loom::agent::Agent(argv[1]).serve();
} catch (const std::exception& error) {
  std::fprintf(stderr, "loom-agent: %s\n", error.what());
  return 1;
}
