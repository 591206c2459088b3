// The frames that pass between the agent and the launcher, or `ssh`.
// vm/rdma_loom/guest/protocol.py says what each one means.
#pragma once

#include <cstdint>
#include <loom/fd.hpp>
#include <string>
#include <string_view>

namespace loom::guest {

enum class Kind : uint8_t {
  kSpawn = 1,
  kInput,
  kSignal,
  kRead,
  kOutputTaken,
  kCloseOutput,
  kKeepFresh,
  kAllowLogins,
  kKernelLog,

  kReady = 16,
  kStdout,
  kStderr,
  kInputTaken,
  kExit,
  kOutputEnded,
};

struct Frame {
  Kind kind;
  uint32_t job;
  std::string payload;
};

class Port {
 public:
  Port(Fd fd, std::string peer) : fd_(std::move(fd)), peer_(std::move(peer)) {}

  [[nodiscard]] int fd() const { return fd_.get(); }
  void send(Kind kind, uint32_t job, std::string_view payload = {});
  // Waits for a whole frame. Throws when the peer has gone.
  Frame receive();

 private:
  void fill(char* data, size_t size);

  Fd fd_;
  std::string peer_;
  std::string outgoing_;
};

}  // namespace loom::guest
