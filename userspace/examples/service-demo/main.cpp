// SPDX-License-Identifier: GPL-2.0
// Finds a service by name and connects to it, then injects an event and reads it back.
// It plays both ends, and talks to /dev/infiniband/rdma_cm itself, so it needs no recent librdmacm.
//
//   loom-sa register greeter --address 198.51.100.1 --port 7471
//   service-demo greeter roce 198.51.100.1 7471
#include <charconv>
#include <iostream>

#include "loom/service_record.hpp"
#include "loom/ucma.hpp"

namespace {

using loom::ucma::Address;
using loom::ucma::Channel;
using loom::ucma::conn_param;
using loom::ucma::Event;
using loom::ucma::Id;

// The handshake passes on each end's QP number. This program moves no data, and so has no QPs.
constexpr uint32_t kClientQp = 0x1001;
constexpr uint32_t kServerQp = 0x1002;

// RoCE binds to an IP address and a port, InfiniBand to a GID and a service ID.
Address local_address(bool infiniband, const std::string& host, uint16_t port) {
  if (!infiniband) return Address::ip(host, port);
  return Address::ib(loom::sa::parse_gid(host),
                     port == 0 ? 0 : loom::sa::service_id(LOOM_UCM_PS_TCP, port));
}

void resolve(Id& client, const std::string& name) {
  client.resolve_service({.name = name});
  const Event answer = client.channel().next_event();
  if (answer.event != LOOM_UCM_EVENT_ADDRINFO_RESOLVED) {
    loom::throw_errno("cannot resolve " + loom::printable(name), -answer.status);
  }
  for (const loom_ucm_service_rec& record : client.query_services().entries) {
    const Address address = Address::of(record);
    std::cout << "resolved " << loom::printable(name) << " to "
              << loom::sa::format_gid(address.gid()) << " port " << address.port() << '\n';
  }
  // With no address of our choosing, the route leads to the first record.
  client.resolve_route();
  client.channel().expect(LOOM_UCM_EVENT_ROUTE_RESOLVED);
}

// Returns the server's end.
Id connect(Id& client, Channel& server_channel) {
  client.connect(conn_param(kClientQp));
  Id server = server_channel.adopt(server_channel.expect(LOOM_UCM_EVENT_CONNECT_REQUEST));
  server.accept(conn_param(kServerQp, "hello"));

  const Event response = client.channel().expect(LOOM_UCM_EVENT_CONNECT_RESPONSE);
  client.accept();
  server_channel.expect(LOOM_UCM_EVENT_ESTABLISHED);

  const auto& data = response.param.conn.private_data;
  const std::string greeting(std::begin(data), std::end(data));
  std::cout << "connected; the server says: "
            << loom::printable(greeting.substr(0, greeting.find('\0'))) << '\n';
  return server;
}

void inject_and_read(Id& id) {
  id.inject(LOOM_UCM_EVENT_USER, 7, 0x1122334455667788);
  const Event event = id.channel().expect(LOOM_UCM_EVENT_USER);
  std::cout << "read back a USER event: status " << event.status << ", argument "
            << loom::hex(event.arg(), 16) << '\n';
}

void run(const std::string& name, bool infiniband, const std::string& host, uint16_t port) {
  Channel server_channel;
  Id listener = server_channel.create_id();
  listener.bind(local_address(infiniband, host, port));
  listener.listen();

  // The binding tells the kernel which port's SA to ask.
  Channel client_channel;
  Id client = client_channel.create_id();
  client.bind(local_address(infiniband, host, 0));
  resolve(client, name);

  const Id server = connect(client, server_channel);
  inject_and_read(client);
  client.disconnect();
  server_channel.expect(LOOM_UCM_EVENT_DISCONNECTED);
}

bool parse_port(std::string_view text, uint16_t& port) {
  return std::from_chars(text.begin(), text.end(), port).ptr == text.end() && port != 0;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> args(argv + 1, argv + argc);
  uint16_t port = 0;
  if (args.size() != 4 || (args[1] != "roce" && args[1] != "ib") || !parse_port(args[3], port)) {
    std::cerr << "usage: service-demo NAME roce IP-ADDRESS PORT\n"
                 "       service-demo NAME ib GID PORT\n"
                 "Listens on the local address and port, and connects to the service NAME.\n";
    return 2;
  }
  run(args[0], args[1] == "ib", args[2], port);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "service-demo: " << error.what() << '\n';
  return 1;
}
