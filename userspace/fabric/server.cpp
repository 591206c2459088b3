// SPDX-License-Identifier: GPL-2.0
#include "server.hpp"

#include <sys/signalfd.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <list>

#include "socket.hpp"
#include "stream.hpp"

namespace loom::fabric {
namespace {

constexpr size_t kMaxConnections = 256;
constexpr size_t kReadBytes = 256 << 10;

class Listener {
 public:
  explicit Listener(std::string path) : path_(std::move(path)) {
    // Only a socket that an earlier run has left behind is replaced.
    struct stat found;
    if (::lstat(path_.c_str(), &found) == 0 && S_ISSOCK(found.st_mode) &&
        !unix_socket(path_, ::connect) && errno == ECONNREFUSED) {
      ::unlink(path_.c_str());
    }
    ::umask(0077);
    socket_ = unix_socket(path_, ::bind);
    if (!socket_) throw_errno("cannot listen on " + printable(path_));
    check(::listen(socket_.get(), kMaxConnections), "listen");
  }
  ~Listener() { ::unlink(path_.c_str()); }

  [[nodiscard]] int fd() const { return socket_.get(); }

 private:
  std::string path_;
  Fd socket_;
};

struct Connection {
  Fd socket;
  Fabric::Peer peer;
  Bytes in = Bytes(kReadBytes + kMaxFrame);
  size_t unread = 0;

  // False once it has ended. Its buffer always has room for the rest of a frame.
  bool read(Fabric& fabric) try {
    const ssize_t size = ::recv(socket.get(), &in[unread], in.size() - unread, MSG_DONTWAIT);
    if (size <= 0) return size < 0 && errno == EAGAIN;
    View rest(in.data(), unread + size);
    fabric.take(peer, rest);
    unread = rest.size();
    std::memmove(in.data(), rest.data(), unread);
    return true;
  } catch (const std::runtime_error& error) {
    std::fprintf(stderr, "loom-fabric: closed a connection: %s\n", error.what());
    return false;
  }

  // A failure shows in the next read.
  void write() {
    Bytes& out = peer.out;
    if (out.empty()) return;
    const ssize_t size = ::send(socket.get(), out.data(), out.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (size > 0) out.erase(out.begin(), out.begin() + size);
  }
};

Fd ending_signals() {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&set, number);
  ::sigprocmask(SIG_BLOCK, &set, nullptr);
  return Fd(check(::signalfd(-1, &set, SFD_CLOEXEC), "signalfd"));
}

void wait(std::vector<pollfd>& watched, Clock::time_point until) {
  using std::chrono::nanoseconds;
  const auto left =
      std::clamp<nanoseconds>(until - Clock::now(), {}, std::chrono::hours(1)).count();
  const timespec timeout{left / 1'000'000'000, left % 1'000'000'000};
  if (::ppoll(watched.data(), watched.size(), &timeout, nullptr) < 0 && errno != EINTR) {
    throw_errno("ppoll");
  }
}

void admit(const Listener& listener, std::list<Connection>& connections) {
  Fd socket(::accept4(listener.fd(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!socket || connections.size() == kMaxConnections) return;
  const int room = TRUNK_WINDOW;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
  connections.emplace_back().socket = std::move(socket);
}

}  // namespace

void serve(Fabric& fabric, const std::string& path, bool follows_input) {
  const Fd signals = ending_signals();
  const Listener listener(path);
  std::printf("listening on %s\n", printable(path).c_str());
  std::fflush(stdout);

  std::list<Connection> connections;
  std::vector<Fabric::Peer*> peers;
  for (std::vector<pollfd> watched;; peers.clear()) {
    for (Connection& connection : connections) peers.push_back(&connection.peer);
    auto next = fabric.advance(peers);
    watched = {{signals.get(), POLLIN},
               {follows_input ? STDIN_FILENO : -1, POLLIN},
               {listener.fd(), POLLIN}};
    for (Connection& connection : connections) {
      // With room in its output again, it may be given more.
      const bool was_full = connection.peer.out.size() >= 2 * TRUNK_WINDOW;
      connection.write();
      if (was_full && connection.peer.out.size() < 2 * TRUNK_WINDOW) next = Clock::now();
      const short events = connection.peer.out.empty() ? POLLIN : POLLIN | POLLOUT;
      watched.push_back({connection.socket.get(), events});
    }
    wait(watched, next);
    if (watched[0].revents || watched[1].revents) break;

    auto state = watched.begin() + 3;
    connections.remove_if([&](Connection& connection) {
      const bool ended = (state++)->revents & ~POLLOUT && !connection.read(fabric);
      if (ended) fabric.close(connection.peer);
      return ended;
    });
    if (watched[2].revents) admit(listener, connections);
  }
  for (Connection& connection : connections) fabric.close(connection.peer);
}

}  // namespace loom::fabric
