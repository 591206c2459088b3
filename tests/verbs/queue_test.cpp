// SPDX-License-Identifier: GPL-2.0
// Which requests complete and in what order, on a QP's own queues and on a shared receive queue.
// Needs: siw roce ib
#include "any_link.hpp"

namespace loom::test {
namespace {

using Queue = Connected;
ON_EACH_LINK(Queue);

TEST_P(Queue, UnsignalledRequestsWorkSilently) {
  near.fill(1, 0, 16);
  server.qp.receive(far.sge(8, 8));
  std::array list{
      Send{.opcode = IBV_WR_RDMA_WRITE, .local = {near.sge(0, 8)}, .remote = far.remote()},
      Send{.local = {near.sge(8, 8)}},
      Send{.opcode = IBV_WR_RDMA_READ, .local = {near.sge(16, 16)}, .remote = far.remote()}};
  for (Send& request : list) request.flags = 0;
  client.qp.post(list);
  await_peer(client);
  EXPECT_TRUE(near.holds(1, 16, 16));
}

TEST_P(Queue, OneThatSignalsAllCompletesEveryRequest) {
  const CmPair loud = connect({.qp = {.signal_all = true}});
  loud.client.qp.post(Send{.id = 1, .opcode = IBV_WR_RDMA_WRITE, .flags = 0});
  EXPECT_THAT(loud.client.send_cq.next(), Ends(1));
  await_peer(loud.client);
}

TEST_P(Queue, OneFullOfReadsCompletesInOrder) {
  constexpr size_t kEach = 100;
  std::vector<Send> list(client.qp.capabilities().max_send_wr, {.opcode = IBV_WR_RDMA_READ});
  ASSERT_GE(list.size(), 64U);
  for (size_t id = 0; id < list.size(); ++id) {
    list[id].id = id;
    list[id].local = {near.sge(id * kEach, kEach)};
    list[id].remote = far.remote(id * kEach);
  }
  far.fill(1);
  client.qp.post(list);
  for (const Send& request : list) ASSERT_THAT(client.send_cq.next(), Ends(request.id));
  EXPECT_TRUE(near.holds(1, 0, list.size() * kEach));
}

TEST_P(Queue, OneOfASingleEntryIsFreeAgainWhenItsRequestCompletes) {
  const CmPair tiny = connect({.qp = {.send_depth = 1, .recv_depth = 1}, .cq_depth = 1});
  const Buffer from(tiny.client.pd, 8);
  const Buffer to(tiny.server.pd, 8);
  for (uint64_t id = 0; id < 300; ++id) {
    tiny.server.qp.receive(to.sge(), id);
    tiny.client.qp.send(from.sge(), id);
    ASSERT_THAT(tiny.client.send_cq.next(), Ends(id));
    ASSERT_THAT(tiny.server.recv_cq.next(), Ends(id));
  }
}

TEST_P(Queue, MovingToErrorUnderLoadCompletesEachRequestOnceAndInOrder) {
  constexpr uint64_t kDepth = 64;
  for (uint64_t id = 0; id < kDepth; ++id) {
    client.qp.receive(near.sge(), id);
    client.qp.post(Send{.id = id,
                        .opcode = id % 3 == 0 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
                        .local = {near.sge()},
                        .remote = far.remote()});
  }
  client.qp.move_to(IBV_QPS_ERR);

  bool flushing = false;
  for (uint64_t id = 0; id < kDepth; ++id) {
    const ibv_wc completion = client.send_cq.next();
    flushing = flushing || completion.status != IBV_WC_SUCCESS;
    EXPECT_THAT(completion, flushing ? IsFlushed(id) : Ends(id));
    EXPECT_THAT(client.recv_cq.next(), IsFlushed(id));
  }
  expect_spent(client);
  // Only iWARP's connection is one with its QP.
  if (on_iwarp()) {
    pair.client_channel.expect(RDMA_CM_EVENT_DISCONNECTED);
    pair.server_channel.expect(RDMA_CM_EVENT_DISCONNECTED);
  }
}

TEST_P(Queue, SendsAreFlushedLongAfterTheError) {
  client.qp.move_to(IBV_QPS_ERR);
  for (uint64_t id = 0; id < uint64_t{3} * client.qp.capabilities().max_send_wr; ++id) {
    client.qp.send(near.sge(), id);
    ASSERT_THAT(client.send_cq.next(), IsFlushed(id));
  }
  expect_spent(client);
}

// Two connections whose server ends share an SRQ and a CQ.
struct SharedQueue : AnyLink {
  static constexpr uint32_t kDepth = 8;
  static constexpr size_t kMessage = 64 * kPage;

  struct Server {
    CmChannel channel;
    CmId listener{channel};
    Address address = listener.listen(Address(server_host()));
    Context context = listener.context();
    Pd pd{context};
    Cq cq{context, 64};
    Srq srq{pd, {.max_wr = kDepth, .max_sge = 1, .srq_limit = 0}};
    Buffer memory{pd, kMessage* kDepth};
  };

  struct Caller {
    explicit Caller(const Server& server)
        : end(resolved_id(channel, server.address, client_address())) {
      end.id.connect();
      far_id = CmId(server.channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST));
      far_qp = far_id.create_qp(server.pd, init_attributes(server.cq, server.cq, {}, &server.srq));
      far_id.accept();
      channel.expect(RDMA_CM_EVENT_ESTABLISHED);
      server.channel.expect(RDMA_CM_EVENT_ESTABLISHED);
    }

    // Returns once the server has the message and any event for it.
    void deliver() const {
      end.qp.post(Send{.flags = 0});
      await_peer(end);
    }

    CmChannel channel;
    Endpoint end;
    CmId far_id;
    Qp far_qp;
  };

  void post(uint64_t count) const {
    for (uint64_t id = 0; id < count; ++id) {
      server.srq.receive(server.memory.sge(id * kMessage, kMessage), id);
    }
  }

  Server server;
  Caller first{server};
  Caller second{server};
};
ON_EACH_LINK(SharedQueue);

TEST_P(SharedQueue, ReceivesGoInOrderToWhicheverQpNeedsOne) {
  for (int lap = 0; lap < 3; ++lap) {
    post(kDepth);
    for (uint64_t id = 0; id < kDepth; ++id) {
      const Caller& caller = id % 3 == 0 ? first : second;
      caller.deliver();
      const ibv_wc received = server.cq.next();
      EXPECT_THAT(received, Ends(id));
      EXPECT_EQ(received.qp_num, caller.far_qp.number());
    }
  }
}

TEST_P(SharedQueue, LongMessagesThatArriveTogetherDoNotMix) {
  const size_t length = on_rxe() ? kMessage / 8 : kMessage;
  const Buffer one(first.end.pd, length);
  const Buffer two(second.end.pd, length);
  one.fill(first.far_qp.number());
  two.fill(second.far_qp.number());
  post(kDepth);
  for (uint32_t sent = 0; sent < kDepth; sent += 2) {
    first.end.qp.send(one.sge());
    second.end.qp.send(two.sge());
  }
  for (uint32_t left = kDepth; left > 0; --left) {
    const ibv_wc received = server.cq.next_ok();
    EXPECT_TRUE(server.memory.holds(received.qp_num, received.wr_id * kMessage, length));
  }
}

TEST_P(SharedQueue, TheLimitEventComesOnceWhenFewerAreLeft) {
  post(5);
  server.srq.set_limit(3);
  first.deliver();
  second.deliver();
  EXPECT_FALSE(server.context.try_next_event()) << "with exactly the limit left";

  first.deliver();
  const ibv_async_event event = server.context.next_event();
  EXPECT_EQ(event.event_type, IBV_EVENT_SRQ_LIMIT_REACHED);
  EXPECT_EQ(event.element.srq, server.srq.get());
  first.deliver();
  EXPECT_FALSE(server.context.try_next_event()) << "it came twice";

  server.srq.set_limit(1);
  second.deliver();
  EXPECT_EQ(server.context.next_event().event_type, IBV_EVENT_SRQ_LIMIT_REACHED);
}

TEST_P(SharedQueue, AQpThatFailsLeavesTheReceivesToTheOthers) {
  post(2);
  first.far_qp.move_to(IBV_QPS_ERR);
  // The rxe of older kernels lacks this event.
  if (!on_rxe()) {
    EXPECT_EQ(server.context.await_event(IBV_EVENT_QP_LAST_WQE_REACHED).element.qp,
              first.far_qp.get());
  }
  second.deliver();
  second.deliver();
  EXPECT_THAT(server.cq.take(2), testing::ElementsAre(Ends(0), Ends(1)));
  EXPECT_EQ(server.cq.poll(), std::nullopt);
}

}  // namespace
}  // namespace loom::test
