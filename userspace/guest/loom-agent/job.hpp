// A process that the launcher or `ssh` started, and the relay of its input and output.
#pragma once

#include <sys/ioctl.h>

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "port.hpp"

namespace loom::guest {

// The ends of this process's children. It also blocks SIGPIPE.
class Children {
 public:
  Children();

  [[nodiscard]] int fd() const { return signals_.get(); }
  // When `fd` is ready: calls `ended` with the id and the wait status of each.
  void reap(const std::function<void(pid_t, int)>& ended) const;

 private:
  Fd signals_;
};

class Job {
 public:
  // `body` runs in the new process, and does not return.
  Job(Port& port, uint32_t number, const std::optional<winsize>& terminal, bool throttled,
      const std::function<void()>& body);

  // Adds the descriptors that the job waits for. `serve` takes any that are ready.
  void watch(std::vector<pollfd>& waiting) const;
  void serve(int fd);

  void take(const Frame& frame);
  // Tells the job that a process has ended, which may be its own.
  void reap(pid_t pid, int wait_status);
  // What it left running can write after its end, so it lasts until its output closes.
  [[nodiscard]] bool finished() const { return !pid_ && !outputs_[0].fd && !outputs_[1].fd; }

 private:
  struct Output {
    Kind kind;
    Fd fd;
    int untaken = 0;  // frames
  };

  std::array<Fd, 3> open_pipes();
  std::array<Fd, 3> open_terminal(const winsize& size);
  Output& output(char kind);
  bool relay(Output& output);
  void feed();

  Port& port_;
  uint32_t number_;
  bool throttled_;
  pid_t pid_ = 0;
  Fd input_;
  std::string unfed_;
  std::array<Output, 2> outputs_{{{Kind::kStdout}, {Kind::kStderr}}};
};

}  // namespace loom::guest
