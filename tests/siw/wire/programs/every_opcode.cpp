// SPDX-License-Identifier: GPL-2.0
// every-opcode ADDRESS: connects to itself and sends each RDMAP opcode, for a capture.
#include <iostream>

#include <loom/pair.hpp>

namespace {

using namespace loom::verbs;  // NOLINT(google-build-using-namespace)

void exercise(const std::string& address) {
  constexpr size_t kLong = 100'001;
  const CmPair pair(address, {.connect = {.private_data = {1, 2, 3}}});
  const Endpoint& client = pair.client;
  const Endpoint& server = pair.server;
  const Buffer near(client.pd, kLong);
  const Buffer far(server.pd, kLong);
  near.fill(1);

  for (const size_t size : {0UL, 1UL, 2UL, 3UL, 64UL, kLong}) {
    client.qp.write(near.sge(0, size), far.remote());
    client.qp.read(near.sge(0, size), far.remote());
    client.send_cq.next_ok();
    client.send_cq.next_ok();
  }
  for (const ibv_wr_opcode opcode : {IBV_WR_SEND, IBV_WR_SEND_WITH_INV}) {
    for (const unsigned flags : {0U, unsigned{IBV_SEND_SOLICITED}}) {
      const Buffer doomed(server.pd, 1);
      server.qp.receive(far.sge());
      client.qp.post(Send{
          .opcode = opcode, .local = {near.sge(0, 33)}, .remote = doomed.remote(), .flags = flags});
      server.recv_cq.next_ok();
    }
  }

  // One byte beyond the region draws a TERMINATE.
  client.qp.read(near.sge(0, 2), far.remote(kLong - 1));
  pair.client_channel.expect(RDMA_CM_EVENT_DISCONNECTED);
  pair.server_channel.expect(RDMA_CM_EVENT_DISCONNECTED);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: every-opcode ADDRESS");
  exercise(argv[1]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "every-opcode: " << error.what() << '\n';
  return 1;
}
