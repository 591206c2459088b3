// Process 1 of a guest: it starts commands for the launcher. If it ends, the kernel panics.
//
// The kernel never kills process 1 for lack of memory. With its pages locked and a real-time
// priority, it also goes on answering while the jobs use up the memory or the CPUs.
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>

#include <cstdio>
#include <map>

#include "job.hpp"
#include "login.hpp"
#include "network.hpp"
#include "overlay.hpp"
#include "request.hpp"

namespace loom::guest {
namespace {

constexpr int kPriority = 2;  // above the brakes of loom-capture

Fd open_file(const char* path, int flags) {
  return Fd(check(::open(path, flags | O_CLOEXEC), path));
}

class Agent {
 public:
  explicit Agent(const char* port) : port_(open_file(port, O_RDWR), "the launcher") {}

  [[noreturn]] void serve() {
    enum { kLauncher, kChildren, kLogins, kOverlay, kJobs };
    port_.send(Kind::kReady, 0);
    for (;;) {
      waiting_ = {{port_.fd(), POLLIN},
                  {children_.fd(), POLLIN},
                  {logins_.get(), POLLIN},
                  {overlay_.fd(), POLLPRI}};
      for (const auto& [number, job] : jobs_) job.watch(waiting_);
      ::poll(waiting_.data(), waiting_.size(), overlay_.timeout_ms());
      overlay_.serve(waiting_[kOverlay].revents);
      // The jobs come first, since the others can close a descriptor and use its number again.
      for (size_t i = kJobs; i < waiting_.size(); ++i) {
        if (!waiting_[i].revents) continue;
        for (auto& [number, job] : jobs_) job.serve(waiting_[i].fd);
      }
      if (waiting_[kChildren].revents) reap();
      if (waiting_[kLogins].revents) {
        overlay_.refresh();
        accept_login(logins_.get(), user_);
      }
      if (waiting_[kLauncher].revents) take(port_.receive());
      std::erase_if(jobs_, [this](const auto& entry) {
        if (entry.second.finished()) port_.send(Kind::kOutputEnded, entry.first);
        return entry.second.finished();
      });
    }
  }

 private:
  void reap() {
    children_.reap([this](pid_t pid, int status) {
      for (auto& [number, job] : jobs_) job.reap(pid, status);
    });
  }

  void end(uint32_t job, char status) {
    port_.send(Kind::kExit, job, {&status, 1});
    port_.send(Kind::kOutputEnded, job);
  }

  void start(const Frame& frame) {
    try {
      if (frame.kind == Kind::kRead) {
        jobs_.try_emplace(frame.job, port_, frame.job, std::nullopt, false,
                          [&] { print_file(frame.payload); });
      } else {
        const auto request = Request::parse(frame.payload);
        jobs_.try_emplace(frame.job, port_, frame.job, request.terminal, request.throttled,
                          [&] { request.become(); });
      }
    } catch (const std::exception& error) {
      port_.send(Kind::kStderr, frame.job, std::string(error.what()) + '\n');
      end(frame.job, kCannotRun);
    }
  }

  // With no process of its own, this is cheap enough to ask of every node after every command.
  void send_kernel_log(uint32_t job) {
    constexpr size_t kRecord = 8192, kBatch = 32768;
    constexpr int kMaxBatches = 512;  // more than the log holds, but a kernel can go on adding
    std::array<char, kRecord> record;
    std::string batch;
    for (int batches = 0; batches < kMaxBatches;) {
      const ssize_t size = ::read(kernel_log_.get(), record.data(), record.size());
      if (size > 0) {
        batch.append(record.data(), size);
      } else if (size < 0 && errno == EPIPE) {
        batch += "0,0,0,-;WARNING: the kernel log overflowed\n";
      } else {
        break;
      }
      if (batch.size() < kBatch) continue;
      port_.send(Kind::kStdout, job, std::exchange(batch, {}));
      ++batches;
    }
    if (!batch.empty()) port_.send(Kind::kStdout, job, batch);
    end(job, 0);
  }

  void take(const Frame& frame) {
    // Whatever the host did before it sent these is seen by the job that gets them.
    if (frame.kind == Kind::kSpawn || frame.kind == Kind::kInput) overlay_.refresh();
    if (frame.kind == Kind::kSpawn || frame.kind == Kind::kRead) {
      start(frame);
    } else if (frame.kind == Kind::kKernelLog) {
      send_kernel_log(frame.job);
    } else if (frame.kind == Kind::kKeepFresh) {
      overlay_.keep_fresh(frame.payload);
    } else if (frame.kind == Kind::kAllowLogins) {
      user_ = Request::parse(frame.payload);
      if (!logins_) logins_ = listen_on(kLoginPort);
      end(frame.job, 0);
    } else if (const auto job = jobs_.find(frame.job); job != jobs_.end()) {
      job->second.take(frame);
    }
  }

  Port port_;
  Children children_;
  Fd kernel_log_ = open_file("/dev/kmsg", O_RDONLY | O_NONBLOCK);
  Overlay overlay_;
  Fd logins_;
  Request user_;  // what a login becomes
  std::map<uint32_t, Job> jobs_;
  std::vector<pollfd> waiting_;
};

}  // namespace
}  // namespace loom::guest

int main(int argc, char** argv) try {
  if (argc != 2 || ::getpid() != 1) throw std::runtime_error("this runs only as a guest's init");
  const sched_param priority{loom::guest::kPriority};
  loom::check(::sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &priority), "priority");
  loom::check(::mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT), "mlockall");
  loom::guest::Agent(argv[1]).serve();
} catch (const std::exception& error) {
  std::fprintf(stderr, "loom-agent: %s\n", error.what());
  return 1;
}
