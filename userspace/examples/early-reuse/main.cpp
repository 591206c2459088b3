// SPDX-License-Identifier: GPL-2.0
// early-reuse: a program with a bug for loom-sanitize to find. It needs the link siw.
#include <cstdlib>
#include <iostream>
#include <loom/pair.hpp>

using loom::verbs::Buffer;

static void send_message(ibv_qp* qp, const Buffer& buffer) {
  ibv_sge entry = buffer.sge();
  ibv_send_wr request{.wr_id = 41,
                      .sg_list = &entry,
                      .num_sge = 1,
                      .opcode = IBV_WR_SEND,
                      .send_flags = IBV_SEND_SIGNALED};
  ibv_send_wr* refused = nullptr;
  if (const int error = ibv_post_send(qp, &request, &refused))
    loom::throw_errno("ibv_post_send", error);
}

int main() try {
  const char* const address = std::getenv("LOOM_SIW_ADDR");
  if (!address) throw std::runtime_error("run this with `rdma-loom run --sanitize`");
  const loom::verbs::CmPair pair(address);
  const Buffer message(pair.client.pd, 256), inbox(pair.server.pd, 256);
  pair.server.qp.receive(inbox.sge());

  send_message(pair.client.qp.get(), message);
  message.bytes().back() = 1;  // The bug: the adapter may not have read it yet.
  pair.client.send_cq.next_ok();
  pair.server.recv_cq.next_ok();
  return 0;
} catch (const std::exception& error) {
  std::cerr << "early-reuse: " << error.what() << '\n';
  return 1;
}
