// `ssh` for the nodes of a cluster: it has another node's agent run a command.
#include <sys/ioctl.h>
#include <termios.h>

#include <array>
#include <csignal>
#include <cstdio>

#include "network.hpp"
#include "options.hpp"
#include "port.hpp"

namespace loom::guest {
namespace {

constexpr int kFailed = 255;
constexpr std::chrono::seconds kPatience{30};

// Keys go to the other node untouched, Ctrl-C among them.
class RawTerminal {
 public:
  explicit RawTerminal(bool wanted) : raw_(wanted && ::tcgetattr(STDIN_FILENO, &saved_) == 0) {
    termios raw = saved_;
    ::cfmakeraw(&raw);
    if (raw_) ::tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
  }
  RawTerminal(const RawTerminal&) = delete;
  RawTerminal& operator=(const RawTerminal&) = delete;
  ~RawTerminal() {
    if (raw_) ::tcsetattr(STDIN_FILENO, TCSADRAIN, &saved_);
  }

 private:
  termios saved_{};
  bool raw_;
};

std::string request_for(const Options& options) {
  std::string fields;
  const auto add = [&fields](char letter, const std::string& value) {
    fields += letter + value + '\0';
  };
  // What a command under loom-sanitize starts on another node reports to the same place.
  if (const char* collector = std::getenv("LOOM_SANITIZE_AFAR")) {
    add('a', "loom-sanitize");
    add('a', std::string("--join=") + collector);
    add('a', "--");
  }
  const char* shell = std::getenv("SHELL");
  add('a', shell && *shell ? shell : "sh");
  if (!options.command.empty()) {
    add('a', "-c");
    add('a', options.command);
  }
  if (options.terminal) {
    winsize size{};
    ::ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
    add('r', std::to_string(size.ws_row));
    add('w', std::to_string(size.ws_col));
  }
  return fields;
}

// Returns whether anything still reads `fd`.
bool print(int fd, std::string_view data) {
  while (!data.empty()) {
    pollfd room{fd, POLLOUT};
    ::poll(&room, 1, -1);
    const ssize_t written = ::write(fd, data.data(), data.size());
    if (written >= 0) {
      data.remove_prefix(written);
    } else if (errno == EPIPE) {
      return false;
    } else if (errno != EAGAIN) {
      throw_errno("cannot write the command's output");
    }
  }
  return true;
}

int relay(Port& port, bool input) {
  // One of these is on its way at a time. It fits TCP's buffers, so sending it never waits for a
  // node that is itself waiting to send.
  std::array<char, 1 << 14> chunk;
  int status = kFailed;
  if (!input) port.send(Kind::kInput, 0);
  for (;;) {
    std::array<pollfd, 2> waiting{{{port.fd(), POLLIN}, {input ? STDIN_FILENO : -1, POLLIN}}};
    ::poll(waiting.data(), waiting.size(), -1);
    if (waiting[1].revents) {
      const ssize_t size = ::read(STDIN_FILENO, chunk.data(), chunk.size());
      if (size < 0 && errno == EAGAIN) continue;
      port.send(Kind::kInput, 0, {chunk.data(), size < 0 ? 0 : static_cast<size_t>(size)});
      input = false;
    }
    if (!waiting[0].revents) continue;
    const Frame frame = port.receive();
    if (frame.kind == Kind::kOutputEnded) return status;
    if (frame.kind == Kind::kExit) status = static_cast<uint8_t>(frame.payload.at(0));
    if (frame.kind == Kind::kInputTaken) input = true;
    if (frame.kind == Kind::kStdout || frame.kind == Kind::kStderr) {
      const int fd = frame.kind == Kind::kStdout ? STDOUT_FILENO : STDERR_FILENO;
      const Kind answer = print(fd, frame.payload) ? Kind::kOutputTaken : Kind::kCloseOutput;
      port.send(answer, 0, std::string(1, static_cast<char>(frame.kind)));
    }
  }
}

int run(const Options& options) {
  // A closed descriptor of the caller's must not become the connection.
  while (check(::open("/dev/null", O_RDWR | O_CLOEXEC), "/dev/null") < STDERR_FILENO) continue;
  std::signal(SIGPIPE, SIG_IGN);
  Port port(dial(options.host, kLoginPort, kPatience), options.host);
  port.send(Kind::kSpawn, 0, request_for(options));
  if (options.background) check(::daemon(1, 1), "fork");
  const RawTerminal raw(options.terminal && options.input);
  return relay(port, options.input);
}

}  // namespace
}  // namespace loom::guest

int main(int argc, char** argv) try {
  return loom::guest::run(loom::guest::Options::parse(argc, argv));
} catch (const std::exception& error) {
  std::fprintf(stderr, "ssh: %s\n", error.what());
  return loom::guest::kFailed;
}
