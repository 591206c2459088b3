// SPDX-License-Identifier: GPL-2.0
// The limits of completion queues and of shared receive queues.
// Needs: siw
#include "common.hpp"

namespace loom::siw {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TEST(CompletionQueue, HoldsItsSizeAndReportsOneMore) {
  const CmPair pair(host(), {.server = {.qp = {.recv_depth = 64}, .cq_depth = 8}});
  const Cq& cq = pair.server.recv_cq;
  const Buffer buffer(pair.server.pd, kPage);
  const auto deliver = [&](uint64_t id) {
    pair.server.qp.receive(buffer.sge(), id);
    pair.client.qp.post(Send{.flags = 0});
  };
  const auto size = static_cast<uint64_t>(cq->cqe);
  ASSERT_GE(size, 8U);

  for (uint64_t id = 0; id < size; ++id) deliver(id);
  await_effects(pair.client);
  EXPECT_THAT(events_so_far(pair.server.context), IsEmpty());

  deliver(size);
  EXPECT_EQ(pair.server.context.await_event(IBV_EVENT_CQ_ERR).element.cq, cq.get());
  for (uint64_t id = 0; id < size; ++id) EXPECT_THAT(cq.next(), Succeeded(id));
  pair.server_channel.expect(RDMA_CM_EVENT_DISCONNECTED);
}

TEST(CompletionQueue, CannotGoWhileAQpUsesIt) {
  const Endpoint end(device());
  // The provider unmaps the queue before it asks, so it is not polled again.
  EXPECT_EQ(ibv_destroy_cq(end.recv_cq.get()), EBUSY);
  const Buffer buffer(end.pd, kPage);
  end.qp.receive(buffer.sge(), 1);
  end.qp.move_to(IBV_QPS_ERR);
}

// Two connections whose server ends share one SRQ and one CQ.
struct Shared : Serving {
  struct Connection {
    explicit Connection(const Shared& shared)
        : client(resolved_id(channel, shared.listener.local_address())) {
      client.id.connect();
      id = CmId(shared.channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST));
      qp = id.create_qp(shared.pd, init_attributes(shared.cq, shared.cq, {}, &shared.srq));
      id.accept();
      channel.expect(RDMA_CM_EVENT_ESTABLISHED);
      shared.channel.expect(RDMA_CM_EVENT_ESTABLISHED);
    }

    void deliver() const {
      client.qp.post(Send{.flags = 0});
      await_effects(client);
    }

    CmChannel channel;
    Endpoint client;
    CmId id;
    Qp qp;
  };

  void post(uint64_t count) const {
    for (uint64_t id = 0; id < count; ++id) srq.receive(buffer.sge(id * kMessage, kMessage), id);
  }

  static constexpr size_t kMessage = 64 * kPage;
  static constexpr uint32_t kDepth = 8;

  Srq srq{pd, {.max_wr = kDepth, .max_sge = 2, .srq_limit = 0}};
  Buffer buffer{pd, kDepth* kMessage};
  Connection first{*this};
  Connection second{*this};
};

TEST_F(Shared, TheLimitMayEqualTheSizeButNotExceedIt) {
  EXPECT_THAT([&] { srq.set_limit(kDepth + 1); }, FailsWith(EINVAL));
  post(kDepth);
  EXPECT_EQ(srq.try_post({.local = {buffer.sge()}}), ENOMEM);

  srq.set_limit(kDepth);
  first.deliver();
  context.await_event(IBV_EVENT_SRQ_LIMIT_REACHED);
}

TEST_F(Shared, AnEmptyQueueEndsOnlyTheQpThatFindsItSo) {
  first.client.qp.post(Send{});
  EXPECT_TRUE(qp_errors(context, 2).contains(first.qp.get()));

  post(1);
  second.deliver();
  EXPECT_THAT(drain(cq, 1), ElementsAre(Succeeded(0)));
}

// The provider maps the queue once, so it cannot move.
TEST_F(Shared, GrowingIsRefusedAndChangesNothing) {
  post(1);
  ibv_srq_attr larger{.max_wr = 100 * kDepth, .max_sge = 0, .srq_limit = 1};
  EXPECT_NE(ibv_modify_srq(srq.get(), &larger, IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT), 0);

  first.deliver();
  EXPECT_THAT(cq.next(), Succeeded(0));
  EXPECT_THAT(events_so_far(context), IsEmpty()) << "the limit was set";
}

TEST(SharedQueue, ChecksReceivesAgainstItsOwnDomain) {
  const CmChannel client_channel;
  const CmChannel channel;
  const CmId listener(channel);
  const Endpoint client(resolved_id(client_channel, listener.listen(Address(host()))));
  const Pd srq_pd(client.context);
  const Pd qp_pd(client.context);
  const Cq cq(client.context, 4);
  const Srq srq(srq_pd, {.max_wr = 4, .max_sge = 1, .srq_limit = 0});
  const Buffer from(client.pd, 8);
  const Buffer to(srq_pd, 8);
  srq.receive(to.sge(), 1);

  client.id.connect();
  const CmId id(channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST));
  const Qp qp = id.create_qp(qp_pd, init_attributes(cq, cq, {}, &srq));
  id.accept();
  client_channel.expect(RDMA_CM_EVENT_ESTABLISHED);
  client.qp.send(from.sge());
  EXPECT_THAT(cq.next(), Succeeded(1));
}

}  // namespace
}  // namespace loom::siw
