// SPDX-License-Identifier: GPL-2.0
// Transfers with CRCs, the doorbell, and floods. tests/verbs has what holds for any link.
// Needs: siw
#include <algorithm>

#include "common.hpp"

namespace loom::siw {
namespace {

// Each side of the sizes at which something may change: padding, a page, a segment, an FPDU.
constexpr std::array<size_t, 19> kSizes{0,     1,     2,     3,     4,       5,     1447,
                                        1448,  4095,  4096,  4097,  16383,   16384, 16385,
                                        65517, 65521, 65536, 65537, kMiB + 3};

struct Way {
  const char* name;
  ibv_wr_opcode opcode;
  ibv_wc_opcode completion;
};

struct Move : testing::TestWithParam<Way> {
  static CmPair connect() {
    const Setting crc("crc", 1);
    return CmPair(host(), {.client = kRoomy, .server = kRoomy});
  }

  [[nodiscard]] static bool reads() { return GetParam().opcode == IBV_WR_RDMA_READ; }
  [[nodiscard]] const Pd& source_pd() const { return (reads() ? pair.server : pair.client).pd; }
  [[nodiscard]] const Pd& target_pd() const { return (reads() ? pair.client : pair.server).pd; }

  // Returns when the data has arrived. The keys of a region are equal on iWARP.
  void move(const ibv_sge& from, const ibv_sge& to) {
    const ibv_sge& near = reads() ? to : from;
    const ibv_sge& far = reads() ? from : to;
    const bool sends = GetParam().opcode == IBV_WR_SEND;
    if (sends) pair.server.qp.receive(to, 2);
    pair.client.qp.post(Send{
        .id = 1, .opcode = GetParam().opcode, .local = {near}, .remote = {far.addr, far.lkey}});

    const ibv_wc done = pair.client.send_cq.next();
    ASSERT_THAT(done, Succeeded(1));
    EXPECT_EQ(done.opcode, GetParam().completion);
    EXPECT_EQ(done.qp_num, pair.client.qp.number());
    if (reads()) {
      EXPECT_EQ(done.byte_len, from.length);
    } else if (sends) {
      const ibv_wc received = pair.server.recv_cq.next();
      ASSERT_THAT(received, Succeeded(2));
      EXPECT_EQ(received.opcode, IBV_WC_RECV);
      EXPECT_EQ(received.byte_len, from.length);
      EXPECT_EQ(received.qp_num, pair.server.qp.number());
    } else {
      await_placement(pair.client);
    }
  }

  CmPair pair = connect();
};

TEST_P(Move, PlacesEverySizeExactly) {
  const Buffer from(source_pd(), kSizes.back() + kPage);
  const Buffer to(target_pd(), from.size());
  for (const size_t size : kSizes) {
    SCOPED_TRACE(size);
    std::ranges::fill(to.bytes(0, 7 + size + 64), 0);
    from.fill(size, 3, size + 64);

    ASSERT_NO_FATAL_FAILURE(move(from.sge(3, size), to.sge(7, size)));
    EXPECT_TRUE(to.holds(size, 7, size));
    EXPECT_TRUE(to.is_zero(0, 7) && to.is_zero(7 + size, 64));
  }
}

TEST_P(Move, FillsARegionThatIsNotPageAligned) {
  const Buffer source(source_pd(), 4 * kPage);
  const Buffer target(target_pd(), 4 * kPage);
  constexpr uint32_t kSize = 2 * kPage + 2;
  const Mr from(source_pd(), source.bytes(kPage - 1, kSize));
  const Mr to(target_pd(), target.bytes(123, kSize));
  source.fill(1, kPage - 1, kSize);

  move({source.sge(kPage - 1).addr, kSize, from->lkey}, {target.sge(123).addr, kSize, to->lkey});
  EXPECT_TRUE(contents(target) == Bytes(123) + pattern(kSize) + Bytes(4 * kPage - 123 - kSize));
}

INSTANTIATE_TEST_SUITE_P(, Move,
                         testing::Values(Way{"SendCrc", IBV_WR_SEND, IBV_WC_SEND},
                                         Way{"WriteCrc", IBV_WR_RDMA_WRITE, IBV_WC_RDMA_WRITE},
                                         Way{"ReadCrc", IBV_WR_RDMA_READ, IBV_WC_RDMA_READ}),
                         kByName);

using Transfer = Connected;

// The provider rings only if the entry before its own has been taken, which races with the taking.
TEST_F(Transfer, NoDoorbellIsLost) {
  constexpr uint64_t kRequests = 3000;
  uint64_t posted = 0;
  for (uint64_t burst = 1; posted < kRequests; burst = burst % 7 + 1) {
    for (uint64_t i = 0; i < burst; ++i) client.qp.write(near.sge(0, 8), far.remote(), posted + i);
    for (uint64_t i = 0; i < burst; ++i) ASSERT_THAT(client.send_cq.next(), Succeeded(posted++));
  }
}

TEST_F(Transfer, BothEndsMayFloodEachOtherAtOnce) {
  constexpr size_t kPart = 4 * kMiB;
  const Buffer ours(client.pd, 3 * kPart);
  const Buffer theirs(server.pd, 3 * kPart);
  ours.fill(1, 0, kPart);
  theirs.fill(2, 0, kPart);
  client.qp.read(ours.sge(kPart, kPart), theirs.remote());
  server.qp.read(theirs.sge(kPart, kPart), ours.remote());
  client.qp.write(ours.sge(0, kPart), theirs.remote(2 * kPart));
  server.qp.write(theirs.sge(0, kPart), ours.remote(2 * kPart));

  for (const Endpoint* end : {&client, &server}) {
    end->send_cq.next_ok();
    end->send_cq.next_ok();
    await_placement(*end);
  }
  EXPECT_TRUE(ours.holds(2, kPart, kPart) && ours.holds(2, 2 * kPart));
  EXPECT_TRUE(theirs.holds(1, kPart, kPart) && theirs.holds(1, 2 * kPart));
}

}  // namespace
}  // namespace loom::siw
