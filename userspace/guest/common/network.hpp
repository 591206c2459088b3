// TCP between the nodes of a cluster.
#pragma once

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <nss.h>
#include <sys/socket.h>

#include <loom/fd.hpp>
#include <memory>
#include <stdexcept>

namespace loom::guest {

// Above the ports that Linux hands out by itself.
constexpr uint16_t kLoginPort = 61022;
constexpr uint16_t kBarrierPort = 61023;

template <typename Value>
void set_option(const Fd& socket, int level, int name, Value value) {
  check(::setsockopt(socket.get(), level, name, &value, sizeof value), "setsockopt");
}

// A peer that has crashed is given up after a minute. Accepted sockets inherit this.
inline Fd tcp_socket(int family) {
  Fd socket(check(::socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 15);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 5);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 9);
  return socket;
}

// On every address of both families. Accepting does not wait.
inline Fd listen_on(uint16_t port) {
  Fd socket = tcp_socket(AF_INET6);
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  const sockaddr_in6 any{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  check(::bind(socket.get(), reinterpret_cast<const sockaddr*>(&any), sizeof any), "bind");
  check(::listen(socket.get(), SOMAXCONN), "listen");
  check(::fcntl(socket.get(), F_SETFL, O_NONBLOCK), "fcntl");
  return socket;
}

inline Fd dial(const std::string& host, uint16_t port, std::chrono::seconds patience) {
  // The host's nsswitch.conf can name modules, which a static program cannot load.
  ::__nss_configure_lookup("hosts", "files");
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found)) {
    throw std::runtime_error(host + " is not in this cluster. /etc/hosts has its names.");
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owned(found, ::freeaddrinfo);
  Fd socket = tcp_socket(found->ai_family);
  set_option(socket, SOL_SOCKET, SO_SNDTIMEO, timeval{.tv_sec = patience.count()});
  if (::connect(socket.get(), found->ai_addr, found->ai_addrlen) < 0) {
    throw_errno("cannot reach " + host, errno == EINPROGRESS ? ETIMEDOUT : errno);
  }
  set_option(socket, SOL_SOCKET, SO_SNDTIMEO, timeval{});
  // Keepalive rests while data waits for its acknowledgement.
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, 60'000);
  return socket;
}

}  // namespace loom::guest
