// SPDX-License-Identifier: GPL-2.0
#include "collector.hpp"

#include <arpa/inet.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cstring>
#include <loom/text.hpp>
#include <random>

#include "input.hpp"
#include "network.hpp"

namespace loom::sanitizer {
namespace {

constexpr size_t kMaxBytes = 1 << 20;
constexpr timeval kPatience{.tv_sec = 20};

// The receipt lets the program go on, so that a report comes before whatever its fault leads to.
void take_one(const Fd& listener, Ledger& ledger) {
  const Fd link(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!link) return;
  guest::set_option(link, SOL_SOCKET, SO_RCVTIMEO, kPatience);
  const auto bytes = read_all(link, kMaxBytes);
  const auto finding = bytes ? decode(*bytes) : std::nullopt;
  ledger.add(finding ? *finding
                     : make_finding(
                           Kind::kNotWatched, "a finding was cut short",
                           "its process was killed or stopped, or has a library of another release",
                           "Run the command again."));
  ::send(link.get(), "", 1, MSG_NOSIGNAL);
}

// The node's name will not do: with `--rw /etc` the hosts file is the host's. A lone node has no
// management network.
std::string own_address() {
  ifreq management{.ifr_ifrn = {"eth2"}};
  if (::ioctl(guest::tcp_socket(AF_INET).get(), SIOCGIFADDR, &management)) return "127.0.0.1";
  sockaddr_in address{};
  std::memcpy(&address, &management.ifr_addr, sizeof address);
  std::array<char, INET_ADDRSTRLEN> digits{};
  return ::inet_ntop(AF_INET, &address.sin_addr, digits.data(), digits.size());
}

}  // namespace

bool is_in_guest() { return ::access("/run/loom/hostfile", F_OK) == 0; }

// Whoever is told a name in it can use that, so that a program may change its user.
PrivateFolder::PrivateFolder() {
  std::string name = "/dev/shm/loom-sanitize-XXXXXX";
  if (!::mkdtemp(name.data())) throw_errno("cannot make a folder in /dev/shm");
  path_ = name;
  ::chmod(name.c_str(), 0711);
}

PrivateFolder::~PrivateFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

// In the abstract namespace a socket could not be reached from another network namespace.
Collector::Collector(const PrivateFolder& folder)
    : near_(check(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "socket")) {
  std::random_device random;
  address_ = folder.path() / hex(uint64_t{random()} << 32 | random(), 16);
  sockaddr_un address{.sun_family = AF_UNIX};
  address_.copy(address.sun_path, sizeof address.sun_path - 1);
  check(::bind(near_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), "bind");
  check(::chmod(address.sun_path, 0666), "chmod");
  check(::listen(near_.get(), SOMAXCONN), "listen");

  if (!is_in_guest()) return;
  afar_ = guest::listen_on(0);
  sockaddr_in6 bound{};
  socklen_t size = sizeof bound;
  check(::getsockname(afar_.get(), reinterpret_cast<sockaddr*>(&bound), &size), "getsockname");
  address_afar_ = own_address() + ":" + std::to_string(ntohs(bound.sin6_port));
}

void Collector::collect(Ledger& ledger, int other) const {
  // A process that the command has left behind may never stop reporting.
  for (int after = 0; after < SOMAXCONN;) {
    std::array<pollfd, 3> waiting{{{near_.get(), POLLIN}, {afar_.get(), POLLIN}, {other, POLLIN}}};
    if (::poll(waiting.data(), waiting.size(), -1) < 0) continue;
    if (waiting[0].revents) take_one(near_, ledger);
    if (waiting[1].revents) take_one(afar_, ledger);
    if (!waiting[0].revents && !waiting[1].revents) return;
    after += waiting[2].revents != 0;
  }
}

}  // namespace loom::sanitizer
