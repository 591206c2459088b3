// SPDX-License-Identifier: GPL-2.0
// A request for memory that it may not touch fails, moves nothing, and has the rest flushed.
// Needs: siw roce ib
#include <map>

#include "any_link.hpp"

namespace loom::test {
namespace {

using testing::AnyOf;
using testing::ElementsAre;
using Status = testing::Matcher<ibv_wc_status>;

enum Flaw { kUnknownKey, kStaleKey, kDeregistered, kOtherDomain, kNoRight, kEarly, kLate, kWraps };

std::vector<Flaw> flaws() {
  std::vector all{kUnknownKey, kStaleKey, kDeregistered, kOtherDomain, kNoRight, kEarly, kLate};
  // rxe is not ours to make safe against an address that wraps.
  if (!AnyLink::on_rxe()) all.push_back(kWraps);
  return all;
}

// rxe refuses what it should, but the status that it gives the QP at fault varies with the kernel.
Status local_error(ibv_wc_status status) {
  return AnyLink::on_rxe() ? Status(testing::Ne(IBV_WC_SUCCESS)) : Status(status);
}

// A new connection, with sound memory at both ends, and a range with a flaw at one of them.
struct Trial {
  // `right` is the one that kNoRight takes away. An atomic's range stays aligned.
  Trial(Flaw flaw, Endpoint CmPair::* owner, int right)
      : other_pd((pair.*owner).context), memory(other_pd, 3 * kPage) {
    const bool atomic = right == IBV_ACCESS_REMOTE_ATOMIC;
    const uint32_t length = atomic ? 8 : 64;
    const uint64_t step = atomic ? 8 : 1;
    // Neither remote right to write may be given without the local one.
    const int rest =
        right == IBV_ACCESS_LOCAL_WRITE ? IBV_ACCESS_REMOTE_READ : kFullAccess & ~right;
    region = Mr(flaw == kOtherDomain ? other_pd : (pair.*owner).pd, memory.bytes(kPage, kPage),
                flaw == kNoRight ? rest : kFullAccess);

    const uint32_t spoil = flaw == kUnknownKey ? 0x00a5a500 : flaw == kStaleKey ? 1 : 0;
    uint64_t address = memory.remote(kPage).address;
    if (flaw == kEarly) address -= step;
    if (flaw == kLate) address += kPage - length + step;
    if (flaw == kWraps) address = UINT64_MAX - 7;
    local = {address, length, region->lkey ^ spoil};
    remote = {address, region->rkey ^ spoil};
    if (flaw == kDeregistered) region.reset();
    near.fill(1);
    far.fill(2);
  }

  void expect_untouched() const {
    EXPECT_TRUE(memory.is_zero());
    EXPECT_TRUE(near.holds(1));
    EXPECT_TRUE(far.holds(2));
  }

  // Both QPs have failed. On iWARP each reports that, and their connection ends.
  void expect_both_spent(bool access_event) const {
    if (AnyLink::on_iwarp()) {
      std::map<ibv_qp*, ibv_event_type> first;
      while (first.size() < 2) {
        const ibv_async_event event = server.context.next_event();
        if (testing::Value(event.event_type, AnyOf(IBV_EVENT_QP_FATAL, IBV_EVENT_QP_REQ_ERR,
                                                   IBV_EVENT_QP_ACCESS_ERR))) {
          first.emplace(event.element.qp, event.event_type);
        }
      }
      EXPECT_TRUE(first.contains(client.qp.get()));
      EXPECT_TRUE(!access_event || first.at(server.qp.get()) == IBV_EVENT_QP_ACCESS_ERR);
      pair.client_channel.expect(RDMA_CM_EVENT_DISCONNECTED);
      pair.server_channel.expect(RDMA_CM_EVENT_DISCONNECTED);
    } else if (access_event && AnyLink::on_fabric()) {  // rxe raises none
      EXPECT_EQ(server.context.await_event(IBV_EVENT_QP_ACCESS_ERR).element.qp, server.qp.get());
    }
    expect_spent(client);
    expect_spent(server);
  }

  CmPair pair = AnyLink::connect();
  const Endpoint& client = pair.client;
  const Endpoint& server = pair.server;
  Buffer near{client.pd, kPage};
  Buffer far{server.pd, kPage};
  Pd other_pd;
  Buffer memory;
  Mr region;
  ibv_sge local{};
  Remote remote;
};

struct Protection : AnyLink {
  static void expect_remote_refusal(ibv_wr_opcode opcode, int right, Flaw flaw) {
    SCOPED_TRACE(testing::Message() << "opcode " << opcode << ", flaw " << flaw);
    const Trial trial(flaw, &CmPair::server, right);
    trial.server.qp.receive(trial.far.sge(), 3);
    trial.client.qp.post(Send{.id = 1,
                              .opcode = opcode,
                              .local = {trial.near.sge(0, trial.local.length)},
                              .remote = trial.remote});
    trial.client.qp.read(trial.near.sge(), trial.far.remote(), 2);

    // On iWARP a WRITE may complete before its target has seen it.
    const Status status =
        on_iwarp() && opcode == IBV_WR_RDMA_WRITE
            ? Status(AnyOf(IBV_WC_SUCCESS, IBV_WC_REM_ACCESS_ERR, IBV_WC_WR_FLUSH_ERR))
            : Status(IBV_WC_REM_ACCESS_ERR);
    EXPECT_THAT(trial.client.send_cq.take(2), ElementsAre(Ends(1, status), IsFlushed(2)));
    EXPECT_THAT(trial.server.recv_cq.next(), Ends(3, local_error(IBV_WC_WR_FLUSH_ERR)));
    trial.expect_both_spent(true);
    trial.expect_untouched();
  }

  static void expect_local_refusal(ibv_wr_opcode opcode, Flaw flaw) {
    SCOPED_TRACE(testing::Message() << "opcode " << opcode << ", flaw " << flaw);
    const Trial trial(flaw, &CmPair::client, IBV_ACCESS_LOCAL_WRITE);
    trial.server.qp.receive(trial.far.sge(), 4);
    // InfiniBand looks at the target of a READ only when the data comes, with what follows sent.
    const unsigned wait = on_iwarp() ? 0 : IBV_SEND_FENCE;
    trial.client.qp.post(std::array{Send{.id = 1, .opcode = IBV_WR_RDMA_WRITE},
                                    Send{.id = 2,
                                         .opcode = opcode,
                                         .local = {trial.local},
                                         .remote = trial.far.remote(),
                                         .flags = 0},
                                    Send{.id = 3, .local = {trial.near.sge()}, .flags = wait}});

    EXPECT_THAT(trial.client.send_cq.take(3),
                ElementsAre(Ends(1, AnyOf(IBV_WC_SUCCESS, IBV_WC_WR_FLUSH_ERR)),
                            Ends(2, local_error(IBV_WC_LOC_PROT_ERR)), IsFlushed(3)));
    // Only on iWARP does the peer learn of it.
    if (!on_iwarp()) {
      EXPECT_EQ(trial.server.qp.state(), IBV_QPS_RTS);
      trial.server.qp.move_to(IBV_QPS_ERR);
    }
    EXPECT_THAT(trial.server.recv_cq.next(), IsFlushed(4));
    trial.expect_both_spent(false);
    trial.expect_untouched();
  }

  // On iWARP a SEND may complete before its target has seen it.
  static Status told(ibv_wc_status status) {
    return on_iwarp() ? Status(testing::_) : Status(status);
  }
};
ON_EACH_LINK(Protection);

TEST_P(Protection, StopsAPeersWriteAndRead) {
  for (const Flaw flaw : flaws()) {
    expect_remote_refusal(IBV_WR_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE, flaw);
    expect_remote_refusal(IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ, flaw);
  }
}

TEST_P(Protection, StopsAPeersAtomicsAndWriteWithImmediate) {
  if (on_iwarp()) GTEST_SKIP() << "not applicable: iWARP has neither";
  for (const Flaw flaw : flaws()) {
    expect_remote_refusal(IBV_WR_RDMA_WRITE_WITH_IMM, IBV_ACCESS_REMOTE_WRITE, flaw);
    expect_remote_refusal(
        flaw == kNoRight ? IBV_WR_ATOMIC_CMP_AND_SWP : IBV_WR_ATOMIC_FETCH_AND_ADD,
        IBV_ACCESS_REMOTE_ATOMIC, flaw);
  }
}

TEST_P(Protection, StopsAProgramsOwnRequests) {
  for (const Flaw flaw : flaws()) {
    expect_local_refusal(IBV_WR_RDMA_READ, flaw);
    // Reading one's own memory takes no right.
    if (flaw == kNoRight) continue;
    expect_local_refusal(IBV_WR_SEND, flaw);
    expect_local_refusal(IBV_WR_RDMA_WRITE, flaw);
  }
}

TEST_P(Protection, StopsAReceive) {
  for (const Flaw flaw : flaws()) {
    SCOPED_TRACE(testing::Message() << "flaw " << flaw);
    const Trial trial(flaw, &CmPair::server, IBV_ACCESS_LOCAL_WRITE);
    trial.server.qp.receive(trial.local, 1);
    trial.server.qp.receive(trial.far.sge(), 2);
    trial.client.qp.send(trial.near.sge(0, trial.local.length), 3);

    EXPECT_THAT(trial.server.recv_cq.take(2),
                ElementsAre(Ends(1, local_error(IBV_WC_LOC_PROT_ERR)), IsFlushed(2)));
    EXPECT_THAT(trial.client.send_cq.next(), Ends(3, told(IBV_WC_REM_OP_ERR)));
    trial.expect_both_spent(false);
    trial.expect_untouched();
  }
}

TEST_P(Protection, AReceiveTakesItsSizeButNotOneByteMore) {
  constexpr size_t kRoom = 100;
  const Trial trial(kNoRight, &CmPair::server, 0);  // which leaves the range sound
  const Buffer inbox(trial.server.pd, kPage);
  for (uint64_t id = 0; id < 4; ++id) trial.server.qp.receive(inbox.sge(id * kRoom, kRoom), id);
  for (uint64_t id = 0; id < 3; ++id) trial.client.qp.send(trial.near.sge(0, kRoom - 1 + id), id);

  EXPECT_THAT(
      trial.server.recv_cq.take(4),
      ElementsAre(Ends(0), Ends(1), Ends(2, local_error(IBV_WC_LOC_LEN_ERR)), IsFlushed(3)));
  // Some versions of rxe answer as they do for a bad key.
  const Status refused = on_rxe() ? Status(AnyOf(IBV_WC_REM_INV_REQ_ERR, IBV_WC_REM_OP_ERR))
                                  : told(IBV_WC_REM_INV_REQ_ERR);
  EXPECT_THAT(
      trial.client.send_cq.take(3),
      ElementsAre(Ends(0, told(IBV_WC_SUCCESS)), Ends(1, told(IBV_WC_SUCCESS)), Ends(2, refused)));
  trial.expect_both_spent(false);
  EXPECT_TRUE(inbox.is_zero(3 * kRoom));
}

}  // namespace
}  // namespace loom::test
