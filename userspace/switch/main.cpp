// loom-switch FD...: an Ethernet switch between guests, on the host. Each FD is a port: a datagram
// socket whose other end is QEMU's. It runs until its standard input ends.
#include <sys/socket.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <deque>
#include <loom/fd.hpp>
#include <unordered_map>
#include <vector>

namespace loom {
namespace {

constexpr size_t kAddress = 6, kHeader = 14;
// More than a sender has in flight, so only a guest that has stopped reading loses frames.
constexpr size_t kQueueBytes = 4 << 20;
constexpr size_t kFrameOverhead = 64;
constexpr size_t kMaxStations = 4096;
constexpr int kBurst = 64;

class Port {
 public:
  explicit Port(int fd) : fd_(fd) {}

  [[nodiscard]] int fd() const { return fd_; }
  [[nodiscard]] bool has_backlog() const { return !queue_.empty(); }

  void send(std::string_view frame) {
    if (queue_.empty() && try_send(frame)) return;
    if (queued_ + frame.size() > kQueueBytes) return;
    queue_.emplace_back(frame);
    queued_ += frame.size() + kFrameOverhead;
  }

  void flush() {
    for (; !queue_.empty() && try_send(queue_.front()); queue_.pop_front()) {
      queued_ -= queue_.front().size() + kFrameOverhead;
    }
  }

 private:
  // Returns false if the frame must wait.
  [[nodiscard]] bool try_send(std::string_view frame) const {
    return ::send(fd_, frame.data(), frame.size(), MSG_DONTWAIT) >= 0 || errno != EAGAIN;
  }

  int fd_;
  std::deque<std::string> queue_;
  size_t queued_ = 0;
};

uint64_t address_at(std::string_view frame, size_t offset) {
  uint64_t address = 0;
  std::memcpy(&address, frame.data() + offset, kAddress);
  return address;
}

class Switch {
 public:
  explicit Switch(std::vector<Port> ports) : ports_(std::move(ports)) {}

  void run() {
    for (std::vector<pollfd> waiting;; waiting.clear()) {
      for (const Port& port : ports_) {
        waiting.push_back({port.fd(), static_cast<short>(POLLIN | port.has_backlog() * POLLOUT)});
      }
      waiting.push_back({STDIN_FILENO, POLLIN});
      ::poll(waiting.data(), waiting.size(), -1);
      if (waiting.back().revents) return;
      for (size_t i = 0; i < ports_.size(); ++i) {
        if (waiting[i].revents & POLLOUT) ports_[i].flush();
        if (waiting[i].revents & ~POLLOUT) receive(ports_[i]);
      }
    }
  }

 private:
  void receive(Port& from) {
    for (int frames = 0; frames < kBurst; ++frames) {
      const ssize_t size = ::recv(from.fd(), buffer_.data(), buffer_.size(), MSG_DONTWAIT);
      if (size < 0) return;
      if (static_cast<size_t>(size) >= kHeader) forward(from, {buffer_.data(), size_t(size)});
    }
  }

  void forward(Port& from, std::string_view frame) {
    if (stations_.size() == kMaxStations) stations_.clear();
    const bool from_group = frame[kAddress] & 1;
    if (!from_group) stations_[address_at(frame, kAddress)] = &from;
    if (const auto known = stations_.find(address_at(frame, 0)); known != stations_.end()) {
      if (known->second != &from) known->second->send(frame);
      return;
    }
    for (Port& port : ports_) {
      if (&port != &from) port.send(frame);
    }
  }

  std::vector<Port> ports_;
  std::unordered_map<uint64_t, Port*> stations_;
  std::array<char, (1 << 16) + 4096> buffer_;  // QEMU's largest frame
};

}  // namespace
}  // namespace loom

int main(int argc, char** argv) try {
  std::vector<loom::Port> ports;
  for (int i = 1; i < argc; ++i) ports.emplace_back(std::stoi(argv[i]));
  loom::Switch(std::move(ports)).run();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "loom-switch: %s\n", error.what());
  return 1;
}
