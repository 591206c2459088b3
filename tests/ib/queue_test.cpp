// SPDX-License-Identifier: GPL-2.0
// Needs: ib
// QP states, completion queues, shared receive queues, and the limits of each.
#include <cstring>
#include <semaphore>
#include <thread>

#include "links.hpp"

namespace loom::test {
namespace {

TEST(States, PostingNeedsTheRightOne) {
  const Endpoint end(first_hca());
  EXPECT_EQ(end.qp.try_post(Receive{}), EINVAL);
  end.qp.to_init();
  EXPECT_EQ(end.qp.try_post(Receive{}), 0);
  EXPECT_EQ(end.qp.try_post(Send{}), EINVAL);
  EXPECT_THAT([&] { end.qp.to_rts(); }, FailsWith(EINVAL));
  end.qp.to_rtr(route_to(end.context), end.qp.number());
  EXPECT_EQ(end.qp.try_post(Send{}), EINVAL);

  // What was refused does not go out later.
  end.qp.to_rts();
  end.qp.post(Send{.id = 1, .opcode = IBV_WR_RDMA_WRITE});
  EXPECT_EQ(end.send_cq.next_ok().wr_id, 1u);
}

TEST(Provider, ItsDoorbellIsRefusedToAChildOfFork) {
  const Link link;
  in_child([&] { EXPECT_EQ(link.client.qp.try_post(Send{}), EACCES); });
}

TEST(States, ABadAttributeChangesNothing) {
  const Endpoint end(first_hca());
  const ibv_ah_attr route = route_to(end.context);
  EXPECT_THAT([&] { end.qp.to_init({.pkey_index = 32}); }, FailsWith(EINVAL));
  end.qp.to_init({.pkey_index = 31});
  EXPECT_THAT([&] { end.qp.to_rtr(route, 1 << 24); }, FailsWith(EINVAL));
  EXPECT_THAT([&] { end.qp.to_rtr(route, 9, {.mtu = ibv_mtu{}}); }, FailsWith(EINVAL));
  EXPECT_THAT([&] { end.qp.to_rtr(route, 9, {.responder_resources = 17}); }, FailsWith(EINVAL));
  EXPECT_EQ(end.qp.query(IBV_QP_DEST_QPN).dest_qp_num, 0u);
  end.qp.to_rtr(route, 9, {.responder_resources = 16});
  EXPECT_THAT([&] { end.qp.to_rts({.timeout = 32}); }, FailsWith(EINVAL));
  EXPECT_THAT([&] { end.qp.to_rts({.retry_count = 8}); }, FailsWith(EINVAL));
  end.qp.to_rts({.timeout = 31, .retry_count = 5});

  const ibv_qp_attr got = end.qp.query(IBV_QP_STATE | IBV_QP_AV);
  EXPECT_EQ(got.ah_attr.dlid, route.dlid);
  EXPECT_EQ(got.pkey_index, 31);
  EXPECT_EQ(got.dest_qp_num, 9u);
  EXPECT_EQ(got.timeout, 31);
  EXPECT_EQ(got.retry_cnt, 5);
}

TEST(States, SqdHoldsSendsUntilRts) {
  const Link link;
  ASSERT_EQ(next_event_or_drain(link.client), IBV_EVENT_SQ_DRAINED);
  link.client.qp.write(link.here.sge(), link.there.remote());
  link.expect_held();
  link.client.qp.move_to(IBV_QPS_RTS);
  link.client.send_cq.next_ok();
  EXPECT_TRUE(link.there.holds(1));
}

TEST(States, SqdDrainsOnlyOnceWhatWasBegunHasEnded) {
  const Link link;
  link.client.qp.send(link.here.sge());  // waits: the server has no receive
  link.expect_held();
  ibv_qp_attr change{};
  change.qp_state = IBV_QPS_SQD;
  change.en_sqd_async_notify = 1;
  link.client.qp.modify(change, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY);
  link.expect_held();
  EXPECT_TRUE(link.client.qp.query().sq_draining);
  EXPECT_THAT([&] { link.client.qp.move_to(IBV_QPS_RTS); }, FailsWith(EINVAL));

  link.server.qp.receive(link.there.sge());
  link.client.context.await_event(IBV_EVENT_SQ_DRAINED);
  EXPECT_TRUE(link.client.send_cq.poll());
  EXPECT_FALSE(link.client.qp.query().sq_draining);
}

TEST(States, AllThatWasPostedBehindAFailedRequestIsFlushed) {
  constexpr uint32_t kDepth = 2000;
  const Link link(both({.qp = {.type = IBV_QPT_UC, .send_depth = kDepth}, .cq_depth = kDepth}));
  std::vector list(kDepth, link.request(IBV_WR_RDMA_WRITE));
  list.front().local[0].lkey ^= 1;
  link.client.qp.post(list);
  ASSERT_EQ(link.client.send_cq.next().status, IBV_WC_LOC_PROT_ERR);
  link.client.qp.move_to(IBV_QPS_RTS);
  EXPECT_THAT(link.client.send_cq.take(kDepth - 1),
              testing::Each(testing::Field(&ibv_wc::status, IBV_WC_WR_FLUSH_ERR)));
}

TEST(States, ResetForgetsRequestsAndCompletions) {
  const Link link;
  link.client.send_cq.arm();
  link.client.qp.write(link.here.sge(), link.there.remote(), 1);
  ASSERT_TRUE(link.client.send_cq.notified());
  link.client.qp.send(link.here.sge(), 2);
  for (const auto& [end, peer] :
       {std::pair{&link.client, &link.server}, std::pair{&link.server, &link.client}}) {
    end->qp.move_to(IBV_QPS_RESET);
    end->qp.bring_up(route_to(peer->context), peer->qp.number());
  }
  link.server.qp.receive(link.there.sge());
  link.client.qp.write(link.here.sge(), link.there.remote(), 3);
  EXPECT_EQ(link.client.send_cq.next_ok().wr_id, 3u);
  link.expect_nothing_received();
}

TEST(Limits, CreationStopsExactlyAtWhatIsAdvertised) {
  const Endpoint end(first_hca());
  const ibv_device_attr device = end.context.query();
  const std::pair<uint32_t QpOptions::*, int> limits[] = {
      {&QpOptions::send_depth, device.max_qp_wr},
      {&QpOptions::recv_depth, device.max_qp_wr},
      {&QpOptions::send_sges, device.max_sge},
      {&QpOptions::recv_sges, device.max_sge},
      {&QpOptions::max_inline, 512}};
  for (const auto& [field, most] : limits) {
    QpOptions options;
    const auto create = [&] { return Qp(end.pd, end.send_cq, end.recv_cq, options); };
    options.*field = static_cast<uint32_t>(most);
    EXPECT_THAT(create, Succeeds());
    ++(options.*field);
    EXPECT_THAT(create, FailsWith(EINVAL));
  }
  EXPECT_THAT([&] { return Cq(end.context, device.max_cqe + 1); }, FailsWith(EINVAL));

  const auto shared = [&](int depth, int sges) {
    const ibv_srq_attr size{static_cast<uint32_t>(depth), static_cast<uint32_t>(sges), 0};
    return errno_of([&] { return Srq(end.pd, size); }).value;
  };
  EXPECT_EQ(shared(device.max_srq_wr, 1), 0);
  EXPECT_EQ(shared(device.max_srq_wr + 1, 1), EINVAL);
  EXPECT_EQ(shared(1, device.max_srq_sge), 0);
  EXPECT_EQ(shared(1, device.max_srq_sge + 1), EINVAL);
}

TEST(Limits, AFullQueueOrALongListIsRefused) {
  const Link link(both({.qp = {.send_depth = 2, .recv_depth = 2}}));
  const std::vector two{link.here.sge(), link.here.sge()};
  EXPECT_EQ(link.client.qp.try_post(Send{.local = two}), EINVAL);
  EXPECT_EQ(link.client.qp.try_post(Receive{.local = two}), EINVAL);
  for (const int expected : {0, 0, ENOMEM}) {
    EXPECT_EQ(link.client.qp.try_post(Send{}), expected);  // the server has no receive
    EXPECT_EQ(link.client.qp.try_post(Receive{}), expected);
  }
}

TEST(Limits, AGroupTakesAsManyQpsAsAdvertised) {
  const Endpoint end(first_hca());
  const int most = end.context.query().max_mcast_qp_attach;
  const ibv_gid group{.raw = {0xff, 0x12, 0x4c}};
  std::vector<Qp> members;
  for (int i = 0; i <= most; ++i) {
    members.emplace_back(end.pd, end.send_cq, end.recv_cq, QpOptions{.type = IBV_QPT_UD});
    EXPECT_EQ(ibv_attach_mcast(members.back().get(), &group, 0xc3e0), i < most ? 0 : ENOMEM);
  }
  for (const Qp& member : members) ibv_detach_mcast(member.get(), &group, 0xc3e0);
}

TEST(SlowLimits, AddressHandlesAndAttachmentsRunOutAndComeBack) {
  const Station station(first_hca());
  const ibv_device_attr device = station.context.query();
  // The kernel's own clients hold a few attachments.
  const auto nearly = [](int most) {
    return testing::AllOf(testing::Gt(most - 100), testing::Le(most));
  };
  const ibv_ah_attr route = station.route(station);
  std::vector<Ah> handles;
  const auto add_handle = [&] { handles.emplace_back(station.pd, route); };
  for (int i = 0; i < device.max_ah && errno_of(add_handle).value == 0;) ++i;
  EXPECT_THAT(add_handle, FailsWith(ENOMEM));
  EXPECT_EQ(std::ssize(handles), device.max_ah);
  // Sending an SMP takes a handle of the kernel's.
  EXPECT_EQ(try_run({"smpquery", "-C", first_hca(), "-D", "nodeinfo", "0,1"}).status, 0);
  handles.clear();
  EXPECT_THAT(add_handle, Succeeds());

  const auto group = [](int number) {
    ibv_gid gid{.raw = {0xff, 0x12}};
    gid.global.interface_id = static_cast<uint64_t>(number);
    return gid;
  };
  int count = 0;
  int error = 0;
  for (; error == 0 && count <= device.max_total_mcast_qp_attach; ++count) {
    const ibv_gid gid = group(count);
    error = ibv_attach_mcast(station.qp.get(), &gid, 0xc3e0);
  }
  EXPECT_EQ(error, ENOMEM);
  EXPECT_THAT(--count, nearly(device.max_total_mcast_qp_attach));
  while (count-- > 0) {
    const ibv_gid gid = group(count);
    ASSERT_EQ(ibv_detach_mcast(station.qp.get(), &gid, 0xc3e0), 0);
  }
}

TEST(Cq, AnOverrunIsFatalToTheQp) {
  const Link link({.client = {.cq_depth = 2}});
  ASSERT_EQ(link.client.send_cq->cqe, 3);
  for (int i = 0; i < 4; ++i) link.client.qp.write(link.here.sge(), link.there.remote());
  link.client.context.await_event(IBV_EVENT_CQ_ERR);
  link.client.context.await_event(IBV_EVENT_QP_FATAL);
  EXPECT_EQ(link.client.qp.state(), IBV_QPS_ERR);
}

TEST(Cq, ResizingKeepsWhatItHolds) {
  const Link link({.client = {.cq_depth = 3}});
  const Cq& cq = link.client.send_cq;
  EXPECT_EQ(link.write(), IBV_WC_SUCCESS);  // so that the ring wraps
  for (uint64_t id = 0; id < 3; ++id)
    link.client.qp.post(Send{.id = id, .opcode = IBV_WR_RDMA_WRITE});
  // The data of a READ behind them shows that they have completed, and takes nothing from the CQ.
  link.there.fill(2);
  Send marker = link.request(IBV_WR_RDMA_READ);
  marker.flags = 0;
  link.client.qp.post(marker);
  ASSERT_TRUE(eventually([&] { return link.here.holds(2); }));
  EXPECT_EQ(ibv_resize_cq(cq.get(), 2), EINVAL);
  ASSERT_EQ(ibv_resize_cq(cq.get(), 4), 0);
  link.client.qp.post(Send{.id = 3, .opcode = IBV_WR_RDMA_WRITE});
  for (uint64_t id = 0; id < 4; ++id) EXPECT_EQ(cq.next_ok().wr_id, id);
}

TEST(Cq, ADestroyedQpTakesOnlyItsOwnCompletions) {
  const Endpoint end(first_hca());
  Qp doomed(end.pd, end.send_cq, end.recv_cq);
  for (const Qp* qp : {&std::as_const(doomed), &end.qp}) {
    qp->to_init();
    qp->post(Receive{});
    qp->move_to(IBV_QPS_ERR);
    // The marker. The same turn flushes both queues.
    qp->post(Send{});
    EXPECT_EQ(end.send_cq.next().qp_num, qp->number());
  }
  doomed.reset();
  EXPECT_EQ(end.recv_cq.next().qp_num, end.qp.number());
  end.qp.post(Receive{.id = 1});
  EXPECT_EQ(end.recv_cq.next().wr_id, 1u);
}

TEST(Cq, PollingMayRaceTheDestructionOfAQp) {
  const Endpoint end(first_hca());
  constexpr uint32_t kDepth = 64;
  std::counting_semaphore<> polling(0);
  // A request's id is its place in the queue, above the number of its QP.
  const std::jthread poller([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      if (const auto wc = end.recv_cq.poll()) {
        EXPECT_EQ(wc->qp_num, static_cast<uint32_t>(wc->wr_id));
        if (wc->wr_id >> 32 == 0) polling.release();
      }
    }
  });
  for (int i = 0; i < 200; ++i) {
    Qp qp(end.pd, end.send_cq, end.recv_cq, {.recv_depth = kDepth});
    qp.to_init();
    for (uint64_t j = 0; j < kDepth; ++j) qp.post(Receive{.id = j << 32 | qp.number()});
    qp.move_to(IBV_QPS_ERR);
    // The QP goes as soon as the poller has begun on its completions.
    ASSERT_TRUE(polling.try_acquire_for(kDeadline));
    qp.reset();
  }
}

TEST(Srq, ServesSeveralQpsInOrderAndReportsItsLimitOnce) {
  const Link link({.server = {.srq_depth = 4}});
  const Endpoint& server = link.server;
  const Qp near(link.client.pd, link.client.send_cq, link.client.recv_cq);
  const Qp far(server.pd, server.send_cq, server.recv_cq, {}, &server.srq);
  near.bring_up(route_to(server.context), far.number());
  far.bring_up(route_to(link.client.context), near.number());
  for (uint64_t id = 0; id < 4; ++id) server.srq.receive(link.there.sge(), id);
  EXPECT_EQ(server.srq.try_post({}), ENOMEM);
  EXPECT_EQ(far.try_post(Receive{}), EINVAL);
  server.srq.set_limit(2);

  for (uint64_t id = 0; id < 4; ++id) {
    (id % 2 != 0 ? near : link.client.qp).send(link.here.sge());
    const ibv_wc received = server.recv_cq.next_ok();
    EXPECT_EQ(received.wr_id, id);
    EXPECT_EQ(received.qp_num, (id % 2 != 0 ? far : server.qp).number());
    if (id == 2) {
      EXPECT_EQ(server.context.next_event().event_type, IBV_EVENT_SRQ_LIMIT_REACHED);
    }
    EXPECT_EQ(server.srq.query().srq_limit, id < 2 ? 2u : 0u);
  }
  EXPECT_EQ(next_event_or_drain(server), IBV_EVENT_SQ_DRAINED);
}

TEST(Srq, KeepsItsRequestsWhenAQpFailsAndWhenItIsResized) {
  const Link link({.server = {.srq_depth = 2}});
  const Endpoint& server = link.server;
  server.srq.receive(link.there.sge(), 1);
  server.srq.receive(link.there.sge(), 2);
  server.qp.move_to(IBV_QPS_ERR);
  // This event comes behind the QP's last completion.
  server.context.await_event(IBV_EVENT_QP_LAST_WQE_REACHED);
  EXPECT_FALSE(server.recv_cq.poll());

  for (const uint32_t size : {1, 3}) {
    ibv_srq_attr attributes{.max_wr = size, .max_sge = 0, .srq_limit = 0};
    EXPECT_EQ(ibv_modify_srq(server.srq.get(), &attributes, IBV_SRQ_MAX_WR),
              size == 1 ? EINVAL : 0);
  }
  server.srq.receive(link.there.sge(), 3);
  server.qp.move_to(IBV_QPS_RESET);
  server.qp.bring_up(route_to(link.client.context), link.client.qp.number());
  for (uint64_t id = 1; id <= 3; ++id) {
    link.client.qp.send(link.here.sge());
    EXPECT_EQ(server.recv_cq.next_ok().wr_id, id);
  }
}

}  // namespace
}  // namespace loom::test
