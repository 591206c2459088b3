#include "job.hpp"

#include <fcntl.h>
#include <pty.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <csignal>

namespace loom::guest {
namespace {

constexpr int kWindow = 64;  // frames of one stream that the launcher has not taken yet
// More than a pipe holds. A daemon that the job left may write without end.
constexpr int kLastFrames = 32;
constexpr int kSignalled = 128;

std::array<char, 1 << 16> chunk;

std::array<Fd, 2> make_pipe() {
  std::array<int, 2> ends{};
  check(::pipe2(ends.data(), O_CLOEXEC), "pipe");
  return {Fd(ends[0]), Fd(ends[1])};
}

Fd copy_of(int fd) { return Fd(check(::fcntl(fd, F_DUPFD_CLOEXEC, 0), "dup")); }

}  // namespace

Children::Children() {
  sigset_t blocked;
  ::sigemptyset(&blocked);
  ::sigaddset(&blocked, SIGCHLD);
  signals_ = Fd(check(::signalfd(-1, &blocked, SFD_CLOEXEC), "signalfd"));
  ::sigaddset(&blocked, SIGPIPE);
  ::sigprocmask(SIG_BLOCK, &blocked, nullptr);
}

void Children::reap(const std::function<void(pid_t, int)>& ended) const {
  signalfd_siginfo signal{};
  check(::read(fd(), &signal, sizeof signal), "signalfd");
  int status = 0;
  for (pid_t pid; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) ended(pid, status);
}

Job::Job(Port& port, uint32_t number, const std::optional<winsize>& terminal, bool throttled,
         const std::function<void()>& body)
    : port_(port), number_(number), throttled_(throttled) {
  const auto standard = terminal ? open_terminal(*terminal) : open_pipes();
  for (const Fd* ours : {&input_, &outputs_[0].fd, &outputs_[1].fd}) {
    if (*ours) ::fcntl(ours->get(), F_SETFL, O_NONBLOCK);
  }
  pid_ = check(::fork(), "fork");
  if (pid_) return;

  ::setsid();
  for (int fd = 0; fd < 3; ++fd) ::dup2(standard[fd].get(), fd);
  if (terminal) ::ioctl(STDIN_FILENO, TIOCSCTTY, 0);
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  body();
}

std::array<Fd, 3> Job::open_pipes() {
  auto in = make_pipe(), out = make_pipe(), error = make_pipe();
  input_ = std::move(in[1]);
  outputs_[0].fd = std::move(out[0]);
  outputs_[1].fd = std::move(error[0]);
  return {std::move(in[0]), std::move(out[1]), std::move(error[1])};
}

std::array<Fd, 3> Job::open_terminal(const winsize& size) {
  int ours = -1, theirs = -1;
  check(::openpty(&ours, &theirs, nullptr, nullptr, &size), "openpty");
  const Fd our_end(ours), their_end(theirs);
  input_ = copy_of(ours);
  outputs_[0].fd = copy_of(ours);
  return {copy_of(theirs), copy_of(theirs), copy_of(theirs)};
}

void Job::watch(std::vector<pollfd>& waiting) const {
  if (!unfed_.empty()) waiting.push_back({input_.get(), POLLOUT});
  for (const auto& output : outputs_) {
    if (output.fd && output.untaken < kWindow) waiting.push_back({output.fd.get(), POLLIN});
  }
}

void Job::serve(int fd) {
  if (fd == input_.get()) feed();
  for (auto& output : outputs_) {
    if (fd == output.fd.get()) relay(output);
  }
}

// Returns whether there may be more.
bool Job::relay(Output& output) {
  const ssize_t size = ::read(output.fd.get(), chunk.data(), chunk.size());
  if (size > 0) {
    port_.send(output.kind, number_, {chunk.data(), static_cast<size_t>(size)});
    output.untaken += throttled_;
  } else if (size == 0 || errno != EAGAIN) {  // a terminal ends with EIO
    output.fd.reset();
  }
  return size > 0;
}

void Job::feed() {
  const ssize_t size = ::write(input_.get(), unfed_.data(), unfed_.size());
  if (size < 0 && errno == EAGAIN) return;
  // Input that nothing will read is dropped.
  unfed_.erase(0, size < 0 ? unfed_.size() : size);
  if (unfed_.empty()) port_.send(Kind::kInputTaken, number_);
}

Job::Output& Job::output(char kind) { return outputs_[static_cast<Kind>(kind) == Kind::kStderr]; }

void Job::take(const Frame& frame) {
  if (frame.kind == Kind::kInput && frame.payload.empty()) {
    input_.reset();
    unfed_.clear();
  } else if (frame.kind == Kind::kInput) {
    unfed_ += frame.payload;
    feed();
  } else if (frame.kind == Kind::kSignal && pid_) {
    // It may not have made its session yet.
    if (::killpg(pid_, frame.payload.at(0)) < 0) ::kill(pid_, frame.payload.at(0));
  } else if (frame.kind == Kind::kOutputTaken) {
    --output(frame.payload.at(0)).untaken;
  } else if (frame.kind == Kind::kCloseOutput) {
    output(frame.payload.at(0)).fd.reset();
  }
}

void Job::reap(pid_t pid, int wait_status) {
  if (pid != pid_) return;
  pid_ = 0;
  input_.reset();
  unfed_.clear();
  for (auto& output : outputs_) {
    for (int frames = 0; output.fd && frames < kLastFrames && relay(output);) ++frames;
  }
  const char status = static_cast<char>(
      WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : kSignalled + WTERMSIG(wait_status));
  port_.send(Kind::kExit, number_, {&status, 1});
}

}  // namespace loom::guest
