// SPDX-License-Identifier: GPL-2.0
#include "fixture.hpp"

namespace loom::iwarp {

Bytes Wire::as_request(Frame frame) {
  if (frame.key.empty()) frame.key = kRequestKey;
  return frame.encode();
}

Bytes Wire::as_reply(Frame frame) {
  if (frame.key.empty()) frame.key = kReplyKey;
  return frame.encode();
}

void Wire::make_end(CmId id) {
  memory = Buffer();
  end.emplace(std::move(id), shape);
  memory = Buffer(pd(), kMemory);
}

void Wire::dial(int backlog) {
  if (!listener) {
    listener = CmId(channel);
    listener.listen(Address(address), backlog);
  }
  peer = Peer::dial(listener.local_address(), peer_mss);
}

CmEvent Wire::take_request() {
  CmEvent request = channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
  make_end(CmId(request));
  return request;
}

Frame Wire::accept(const Frame& request, const ConnectOptions& options) {
  dial();
  peer.put(as_request(request));
  take_request();
  end.value().id.accept(options);
  Frame reply = peer.take_frame();
  peer.use_crc(request.crc || reply.crc);
  // In peer-to-peer mode the event may wait for the ready-to-receive message.
  if (!request.enhanced || !request.enhanced->peer_to_peer) {
    channel.expect(RDMA_CM_EVENT_ESTABLISHED);
  }
  return reply;
}

Frame Wire::call(const ConnectOptions& options) {
  peer_listener.emplace(address);
  make_end(resolved_id(channel, peer_listener->address()));
  end.value().id.connect(options);
  peer = peer_listener->accept();
  Frame request = peer.take_frame();
  device_wants_crc_ = request.crc;
  return request;
}

CmEvent Wire::answer(Frame reply) {
  peer.use_crc(device_wants_crc_ || reply.crc);
  peer.put(as_reply(std::move(reply)));
  return channel.next();
}

void Wire::expect_working() {
  qp().receive(memory.sge(0, 100), 901);
  peer.put(peer.send(pattern(37, 901)));
  const ibv_wc received = recv_cq().next();
  EXPECT_THAT(received, Succeeded(901));
  EXPECT_EQ(contents(memory, 0, received.byte_len), pattern(37, 901));

  qp().send(memory.sge(0, 37), 902);
  EXPECT_EQ(peer.take_message().payload, pattern(37, 901));
  EXPECT_THAT(send_cq().next(), Succeeded(902));
}

void Wire::synchronise() {
  const Remote source = memory.remote();
  peer.put(
      peer.read_request({.size = 1, .source_stag = source.key, .source_offset = source.address}));
  ASSERT_EQ(peer.take().opcode, kReadResponse);
}

// Answers and requests take turns, so one answer could pass a request that is ready.
void Wire::expect_silence() {
  synchronise();
  synchronise();
}

void Wire::expect_down() {
  channel.expect(RDMA_CM_EVENT_DISCONNECTED);
  EXPECT_EQ(qp().state(), IBV_QPS_ERR);
}

Terminate Wire::expect_terminate() {
  Terminate terminate = peer.take_terminate();
  EXPECT_FALSE(peer.try_take()) << "something follows the TERMINATE";
  EXPECT_TRUE(qp_errors(end.value().context, 1).contains(qp().get()));
  peer.close();
  expect_down();
  return terminate;
}

}  // namespace loom::iwarp
