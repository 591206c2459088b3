// SPDX-License-Identifier: GPL-2.0
// The floors under the RDMA figures: plain TCP and memcpy, moving the same bytes.
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "workload.hpp"

namespace loom::bench {
namespace {

Fd open_socket(const verbs::Address& address) {
  Fd fd(check(socket(address.family(), SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
  const int on = 1;
  // An accepted socket inherits this from its listener.
  check(setsockopt(fd.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)), "TCP_NODELAY");
  return fd;
}

struct Sockets {
  Fd client;
  Fd server;
};

class Listener {
 public:
  explicit Listener(const Route& route) : route_(route), fd_(open_socket(route.server)) {
    socklen_t size = route_.server.size();
    check(bind(fd_.get(), route_.server.get(), size), "bind");
    check(listen(fd_.get(), 1), "listen");
    check(getsockname(fd_.get(), route_.server.get(), &size), "getsockname");
  }

  [[nodiscard]] Sockets connect() const {
    Fd client = open_socket(route_.server);
    if (const auto& source = route_.client) {
      check(bind(client.get(), source->get(), source->size()), "bind");
    }
    check(::connect(client.get(), route_.server.get(), route_.server.size()), "connect");
    return {std::move(client),
            Fd(check(accept4(fd_.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept"))};
  }

 private:
  Route route_;
  Fd fd_;
};

size_t receive(const Fd& from, uint8_t* data, size_t size, int flags = 0) {
  const ssize_t count = check(recv(from.get(), data, size, flags), "recv");
  if (count == 0) throw std::runtime_error("the connection closed");
  return count;
}

// One send() stands for one post. The receiver takes whatever has come, as a driver would.
class TcpStream : public Runner {
 public:
  TcpStream(const Workload& workload, const Route& route, const Payload& payload)
      : workload_(workload), payload_(payload), sockets_(Listener(route).connect()) {}

  void play_prelude(size_t messages) override {
    if (messages == 0) return;
    std::vector<uint8_t> buffer(kLargest);
    for (size_t left = messages * kLargest, in_flight = 0; left + in_flight != 0;) {
      const size_t sent = left == 0 ? 0 : send_some(buffer.data(), std::min(left, kLargest));
      left -= sent;
      in_flight += sent;
      in_flight -= receive(sockets_.server, buffer.data(), buffer.size());
    }
  }

  void run(size_t operations) override {
    const size_t total = payload_.bytes(operations);
    const size_t window = payload_.bytes(kInFlight);
    const std::span<uint8_t> sink = payload_.sink();
    sent_ = 0;
    posts_ = 0;
    for (size_t received = 0; received < total;) {
      send_up_to(std::min(total, received + window));
      const size_t at = received % sink.size();
      received += receive(sockets_.server, &sink[at], sink.size() - at);
    }
  }

 private:
  size_t send_some(const uint8_t* data, size_t size) const {
    const ssize_t count = send(sockets_.client.get(), data, size, MSG_DONTWAIT);
    return count < 0 && errno == EAGAIN ? 0 : check(count, "send");
  }

  // Stops early when the socket is full.
  void send_up_to(size_t limit) {
    const std::span<uint8_t> source = payload_.source();
    for (;; ++posts_) {
      const size_t end = payload_.bytes((posts_ + 1) * workload_.batch);
      if (end > limit) return;
      sent_ += send_some(&source[sent_ % source.size()], end - sent_);
      if (sent_ < end) return;
    }
  }

  size_t sent_ = 0;
  size_t posts_ = 0;  // that have been sent whole
  const Workload& workload_;
  const Payload& payload_;
  Sockets sockets_;
};

class TcpEcho : public Runner {
 public:
  TcpEcho(const Workload& workload, const Route& route, const Payload& payload)
      : payload_(payload), middle_(workload.size()), sockets_(Listener(route).connect()) {}

  void run(size_t operations) override {
    const size_t size = middle_.size();
    for (size_t n = 0; n < operations; ++n) {
      check(send(sockets_.client.get(), payload_.source(n), size, 0), "send");
      receive(sockets_.server, middle_.data(), size, MSG_WAITALL);
      check(send(sockets_.server.get(), middle_.data(), size, 0), "send");
      receive(sockets_.client, payload_.sink(n), size, MSG_WAITALL);
    }
  }

 private:
  const Payload& payload_;
  std::vector<uint8_t> middle_;
  Sockets sockets_;
};

class TcpConnector : public Runner {
 public:
  explicit TcpConnector(const Route& route) : listener_(route) {}

  void run(size_t operations) override {
    for (size_t n = 0; n < operations; ++n) {
      Sockets sockets = listener_.connect();
      sockets.client.reset();
      char byte = 0;
      if (check(recv(sockets.server.get(), &byte, 1, 0), "recv") != 0) {
        throw std::runtime_error("data came where the close was expected");
      }
    }
  }

 private:
  Listener listener_;
};

class Copier : public Runner {
 public:
  explicit Copier(const Payload& payload) : payload_(payload) {}

  void run(size_t operations) override {
    for (size_t n = 0; n < operations; ++n) {
      std::memcpy(payload_.sink(n), payload_.source(n), payload_.size(n));
    }
  }

 private:
  const Payload& payload_;
};

}  // namespace

std::unique_ptr<Runner> tcp_runner(const Workload& workload, const Route& route, Payload& payload) {
  if (workload.shape == Shape::kConnect) return std::make_unique<TcpConnector>(route);
  if (workload.shape == Shape::kRoundTrip) {
    return std::make_unique<TcpEcho>(workload, route, payload);
  }
  return std::make_unique<TcpStream>(workload, route, payload);
}

std::unique_ptr<Runner> memcpy_runner(const Workload& workload, const Route& /*route*/,
                                      Payload& payload) {
  if (workload.shape != Shape::kStream || workload.prelude != 0) return nullptr;
  return std::make_unique<Copier>(payload);
}

}  // namespace loom::bench
