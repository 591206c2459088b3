// SPDX-License-Identifier: GPL-2.0
// What each kind of request does to memory, and what its completions say.
// Needs: siw roce ib
#include <endian.h>
#include <sys/mman.h>

#include <algorithm>

#include "any_link.hpp"

namespace loom::test {
namespace {

// A range of memory, as its owner and as the peer name it.
struct Range {
  ibv_sge local;
  Remote remote;
};

Range range_of(const Mr& region, size_t offset, size_t length) {
  const uint64_t address = reinterpret_cast<uintptr_t>(region->addr) + offset;
  return {{address, static_cast<uint32_t>(length), region->lkey}, {address, region->rkey}};
}

// Pieces of a buffer, each an offset and a length.
using Pieces = std::vector<std::pair<size_t, size_t>>;

std::vector<ibv_sge> scatter_list(const Buffer& buffer, const Pieces& pieces) {
  std::vector<ibv_sge> list;
  for (const auto& [offset, length] : pieces) list.push_back(buffer.sge(offset, length));
  return list;
}

Bytes joined(const Buffer& buffer, const Pieces& pieces) {
  Bytes all;
  for (const auto& [offset, length] : pieces) {
    std::ranges::copy(buffer.bytes(offset, length), std::back_inserter(all));
  }
  return all;
}

struct Transfer : Connected {
  [[nodiscard]] const Pd& source_pd(ibv_wr_opcode opcode) const {
    return (opcode == IBV_WR_RDMA_READ ? server : client).pd;
  }
  [[nodiscard]] const Pd& target_pd(ibv_wr_opcode opcode) const {
    return (opcode == IBV_WR_RDMA_READ ? client : server).pd;
  }

  // A request of the client's. It returns when the data has arrived.
  void move(ibv_wr_opcode opcode, const Range& from, const Range& to) const {
    if (opcode == IBV_WR_RDMA_READ) {
      client.qp.read(to.local, from.remote, 1);
      EXPECT_EQ(next(client.send_cq, client, 1, IBV_WC_RDMA_READ).byte_len, from.local.length);
    } else if (opcode == IBV_WR_RDMA_WRITE) {
      client.qp.write(from.local, to.remote, 1);
      next(client.send_cq, client, 1, IBV_WC_RDMA_WRITE);
      // Only on iWARP does a WRITE complete before it has arrived.
      if (on_iwarp()) await_peer(client);
    } else {
      server.qp.receive(to.local, 2);
      client.qp.send(from.local, 1);
      next(client.send_cq, client, 1, IBV_WC_SEND);
      EXPECT_EQ(next(server.recv_cq, server, 2, IBV_WC_RECV).byte_len, from.local.length);
    }
  }

  static ibv_wc next(const Cq& cq, const Endpoint& end, uint64_t id, ibv_wc_opcode opcode) {
    const ibv_wc completion = cq.next_ok();
    EXPECT_EQ(completion.wr_id, id);
    EXPECT_EQ(completion.opcode, opcode);
    EXPECT_EQ(completion.qp_num, end.qp.number());
    return completion;
  }

  static constexpr std::array kMoves{IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ};
};
ON_EACH_LINK(Transfer);

TEST_P(Transfer, PlacesEverySizeExactly) {
  // Each side of where something changes: padding, a packet, a TCP segment, a page, an FPDU, and
  // the piece that the fabric copies at a time.
  std::vector<size_t> sizes{0,    1,    2,    3,     4,     5,     1023,  1024,  1025,  1447, 1448,
                            4095, 4096, 4097, 16383, 16384, 16385, 65517, 65521, 65536, 65537};
  // rxe has no step beyond those, and is slow.
  if (!on_rxe()) sizes.insert(sizes.end(), {256 << 10, (1 << 20) + 3, 3 << 20});
  for (const ibv_wr_opcode opcode : kMoves) {
    const Buffer from(source_pd(opcode), sizes.back() + kPage);
    const Buffer to(target_pd(opcode), from.size());
    for (const size_t size : sizes) {
      SCOPED_TRACE(testing::Message() << "opcode " << opcode << ", size " << size);
      from.fill(size, 3, size + 64);
      move(opcode, range_of(from.mr(), 3, size), range_of(to.mr(), 7, size));
      EXPECT_TRUE(to.holds(size, 7, size));
      EXPECT_TRUE(to.is_zero(0, 7));
      EXPECT_TRUE(to.is_zero(7 + size, 64));
    }
  }
}

TEST_P(Transfer, FillsARegionThatIsNotPageAligned) {
  constexpr size_t kLength = 2 * kPage + 2;
  for (const ibv_wr_opcode opcode : kMoves) {
    SCOPED_TRACE(opcode);
    const Buffer source(source_pd(opcode), 4 * kPage);
    const Buffer target(target_pd(opcode), 4 * kPage);
    const Mr from(source_pd(opcode), source.bytes(kPage - 1, kLength));
    const Mr to(target_pd(opcode), target.bytes(123, kLength));
    source.fill(1, kPage - 1);
    move(opcode, range_of(from, 0, kLength), range_of(to, 0, kLength));
    EXPECT_TRUE(target.holds(1, 123, kLength));
    EXPECT_TRUE(target.is_zero(0, 123) && target.is_zero(123 + kLength));
  }
}

TEST_P(Transfer, ScatterListsNeedNotLineUp) {
  const Pieces out{{90000, 1}, {5, 0}, {100, 70000}, {80000, 4097}, {3, 2}, {99999, 900}};
  const Pieces in{{4090, 10}, {0, 3}, {100000, 20000}, {9, 0}, {8000, 54000}, {70000, 987}};
  near.fill(1);
  const Bytes message = joined(near, out);
  server.qp.post(Receive{.local = scatter_list(far, in)});
  client.qp.post(Send{.local = scatter_list(near, out), .flags = 0});
  EXPECT_EQ(server.recv_cq.next_ok().byte_len, message.size());
  EXPECT_TRUE(joined(far, in) == message);

  client.qp.post(Send{.opcode = IBV_WR_RDMA_WRITE,
                      .local = scatter_list(near, out),
                      .remote = far.remote(),
                      .flags = 0});
  await_peer(client);
  EXPECT_TRUE(joined(far, {{0, message.size()}}) == message);
}

TEST_P(Transfer, AReadScattersOverAsManyEntriesAsAdvertised) {
  const auto most = static_cast<uint32_t>(client.context.query().max_sge_rd);
  ASSERT_GE(most, 1U);
  Pieces in;
  for (size_t left = most; left > 0; --left) in.emplace_back(left * 1000, 99 + left);
  const CmPair wide = connect({.qp = {.send_sges = most}});
  const Buffer from(wide.server.pd, kSize);
  const Buffer to(wide.client.pd, kSize);
  from.fill(1);
  wide.client.qp.post(
      Send{.opcode = IBV_WR_RDMA_READ, .local = scatter_list(to, in), .remote = from.remote()});
  EXPECT_EQ(wide.client.send_cq.next_ok().byte_len, joined(to, in).size());
  EXPECT_TRUE(holds_pattern(joined(to, in), 1));
}

TEST_P(Transfer, OneScatterEntryTooManyIsRefusedWhenPosted) {
  const std::vector list(client.context.query().max_sge + 1, near.sge(0, 1));
  EXPECT_EQ(client.qp.try_post(Send{.local = list}), EINVAL);
  EXPECT_EQ(client.qp.try_post(Receive{.local = list}), EINVAL);
  expect_delivery();
}

TEST_P(Transfer, AnEmptyRequestNeedsNoScatterEntryAndNoKey) {
  // siw's provider takes no receive without one.
  server.qp.post(on_iwarp() ? Receive{.local = {far.sge()}} : Receive{});
  for (const ibv_wr_opcode opcode : kMoves) client.qp.post(Send{.id = opcode, .opcode = opcode});
  for (const ibv_wr_opcode opcode : kMoves) EXPECT_THAT(client.send_cq.next(), Ends(opcode));
  EXPECT_EQ(server.recv_cq.next_ok().byte_len, 0U);
  await_peer(client);
}

TEST_P(Transfer, InlineDataIsTakenAtThePostUpToTheAdvertisedSize) {
  const uint32_t most = client.qp.query().cap.max_inline_data;
  ASSERT_GE(most, 80U);
  const auto post = [&](ibv_wr_opcode opcode, uint32_t size) {
    near.fill(size, 0, size);
    Send request{.opcode = opcode,
                 .local = {near.sge(0, size / 2), near.sge(size / 2, size - size / 2)},
                 .remote = far.remote(kPage),
                 .flags = IBV_SEND_INLINE};
    for (ibv_sge& entry : request.local) entry.lkey = 0;
    const int error = client.qp.try_post(request);
    std::ranges::fill(near.bytes(0, size), 0);
    return error;
  };

  for (const uint32_t size : {0U, 1U, most - 1, most}) {
    SCOPED_TRACE(size);
    server.qp.receive(far.sge(0, kPage));
    ASSERT_EQ(post(IBV_WR_RDMA_WRITE, size), 0);
    ASSERT_EQ(post(IBV_WR_SEND, size), 0);
    EXPECT_EQ(server.recv_cq.next_ok().byte_len, size);
    EXPECT_TRUE(far.holds(size, 0, size) && far.holds(size, kPage, size));
  }
  EXPECT_EQ(post(IBV_WR_SEND, most + 1), EINVAL);
}

TEST_P(Transfer, ImmediateDataArrivesWithSendAndWithWrite) {
  for (const auto opcode : {IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE_WITH_IMM}) {
    const bool write = opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
    const Send request{.opcode = opcode,
                       .local = {near.sge(0, kPage)},
                       .remote = far.remote(),
                       .immediate = 0x01020304};
    if (on_iwarp()) {
      EXPECT_EQ(client.qp.try_post(request), EINVAL) << "iWARP has no immediate data";
      continue;
    }
    near.fill(opcode);
    server.qp.post(write ? Receive{} : Receive{.local = {far.sge()}});
    client.qp.post(request);
    client.send_cq.next_ok();
    const ibv_wc received = server.recv_cq.next_ok();
    EXPECT_EQ(received.opcode, write ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV);
    // Each packet of RoCE has a GRH.
    EXPECT_EQ(received.wc_flags & ~(on_rxe() ? unsigned{IBV_WC_GRH} : 0U), IBV_WC_WITH_IMM);
    EXPECT_EQ(be32toh(received.imm_data), request.immediate);
    EXPECT_EQ(received.byte_len, kPage);
    EXPECT_TRUE(far.holds(opcode, 0, kPage));
  }
  expect_delivery();
}

TEST_P(Transfer, AtomicsReturnTheOldValue) {
  const Buffer shared(server.pd, kPage, kFullAccess);
  auto& word = *reinterpret_cast<uint64_t*>(shared.data());
  const auto& fetched = *reinterpret_cast<const uint64_t*>(near.data());
  const auto request = [&](ibv_wr_opcode opcode, uint64_t operand) {
    return Send{.opcode = opcode,
                .local = {near.sge(0, 8)},
                .remote = shared.remote(),
                .compare_add = operand,
                .swap = 7};
  };
  ASSERT_EQ(client.context.query().atomic_cap == IBV_ATOMIC_NONE, on_iwarp());
  if (on_iwarp()) {
    EXPECT_EQ(client.qp.try_post(request(IBV_WR_ATOMIC_FETCH_AND_ADD, 2)), EINVAL);
    EXPECT_EQ(client.qp.try_post(request(IBV_WR_ATOMIC_CMP_AND_SWP, 2)), EINVAL);
    expect_delivery();
    return;
  }

  word = 40;
  client.qp.post(request(IBV_WR_ATOMIC_FETCH_AND_ADD, 2));
  EXPECT_EQ(next(client.send_cq, client, 0, IBV_WC_FETCH_ADD).byte_len, 8U);
  EXPECT_EQ(fetched, 40U);
  for (const uint64_t guess : {41, 42}) {
    client.qp.post(request(IBV_WR_ATOMIC_CMP_AND_SWP, guess));
    next(client.send_cq, client, 0, IBV_WC_COMP_SWAP);
    EXPECT_EQ(fetched, 42U);
    EXPECT_EQ(word, guess == 42 ? 7U : 42U);
  }
}

TEST_P(Transfer, AFencedWriteForwardsWhatAReadFetched) {
  constexpr size_t kHalf = kSize / 2;
  far.fill(1, 0, kHalf);
  Send fetch{.opcode = IBV_WR_RDMA_READ, .local = {near.sge(0, kHalf)}, .remote = far.remote()};
  Send forward{.opcode = IBV_WR_RDMA_WRITE, .local = fetch.local, .remote = far.remote(kHalf)};
  fetch.flags = 0;
  forward.flags = IBV_SEND_FENCE;
  client.qp.post(std::array{fetch, forward});
  await_peer(client);
  EXPECT_TRUE(far.holds(1, kHalf));
}

TEST_P(Transfer, ABufferMayBeReusedTheMomentItsRequestCompletes) {
  constexpr size_t kRounds = 8;
  const size_t most = (on_rxe() ? 16 : 64) * kPage;
  const Buffer source(client.pd, most);
  const Buffer target(server.pd, kRounds * most);
  for (const size_t size : {size_t{64}, kPage, 4 * kPage, most / 4, most}) {
    for (size_t round = 0; round < kRounds; ++round) {
      source.fill(size + round, 0, size);
      client.qp.write(source.sge(0, size), target.remote(round * size));
      client.send_cq.next_ok();
    }
    source.fill(0, 0, size);
    await_peer(client);
    for (size_t round = 0; round < kRounds; ++round) {
      EXPECT_TRUE(target.holds(size + round, round * size, size)) << size << ", round " << round;
    }
  }
}

TEST_P(Transfer, ARegionAnswersAtTheAddressThatItWasGiven) {
  constexpr uint64_t kAddress = 0x4000'0000'0000'0010;
  ibv_mr* region =
      ibv_reg_mr_iova(server.pd.get(), far.data() + 0x10, 2 * kPage, kAddress, kReadWrite);
  ASSERT_THAT(region, Succeeds());
  near.fill(1);
  move(IBV_WR_RDMA_WRITE, range_of(near.mr(), 0, kPage), {{}, {kAddress + kPage, region->rkey}});
  EXPECT_TRUE(far.holds(1, 0x10 + kPage, kPage));
  EXPECT_EQ(ibv_dereg_mr(region), 0);
}

TEST_P(Transfer, ARegionIsRefusedAFlagThatItWouldIgnore) {
  if (on_rxe()) GTEST_SKIP() << "not applicable: rxe is not ours";
  for (const int flag : {IBV_ACCESS_ZERO_BASED, IBV_ACCESS_HUGETLB, IBV_ACCESS_ON_DEMAND}) {
    const auto attempt = [&] { return Mr(client.pd, near.bytes(), kReadWrite | flag); };
    // Some kernels refuse the last one themselves, in other words.
    EXPECT_THAT(errno_of(attempt).value, testing::AnyOf(EOPNOTSUPP, EINVAL)) << flag;
  }
  EXPECT_TRUE(Mr(client.pd, near.bytes(), kReadWrite | IBV_ACCESS_RELAXED_ORDERING));
}

TEST_P(Transfer, ARegionKeepsItsPagesWhenTheyAreUnmapped) {
  far.fill(1);
  ASSERT_EQ(mmap(far.data(), kSize, PROT_READ, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
            far.data());
  move(IBV_WR_RDMA_READ, range_of(far.mr(), 0, kSize), range_of(near.mr(), 0, kSize));
  EXPECT_TRUE(near.holds(1));
}

// iWARP adapters also want REMOTE_WRITE on the target of a READ. Our driver does not.
TEST_P(Transfer, EachEndNeedsOnlyTheRightThatItUses) {
  const std::tuple<ibv_wr_opcode, int, int> least[] = {
      {IBV_WR_SEND, 0, IBV_ACCESS_LOCAL_WRITE},
      {IBV_WR_RDMA_WRITE, 0, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE},
      {IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ, IBV_ACCESS_LOCAL_WRITE}};
  for (const auto& [opcode, source_rights, target_rights] : least) {
    SCOPED_TRACE(opcode);
    const Buffer from(source_pd(opcode), kPage, source_rights);
    const Buffer to(target_pd(opcode), kPage, target_rights);
    from.fill(1);
    move(opcode, range_of(from.mr(), 0, kPage), range_of(to.mr(), 0, kPage));
    EXPECT_TRUE(to.holds(1));
  }
}

}  // namespace
}  // namespace loom::test
