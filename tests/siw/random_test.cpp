// SPDX-License-Identifier: GPL-2.0
// Random traffic, checked against a shadow copy.
// Needs: siw
#include <rdma/siw-abi.h>

#include <algorithm>
#include <cstring>

#include "common.hpp"
#include "dice.hpp"

namespace loom::siw {
namespace {

// Registered memory, and what it must hold once all that has been posted has happened.
struct Shadowed {
  static constexpr size_t kSize = 2 * kMiB;

  Shadowed(const Endpoint& owner, uint64_t seed) : end(owner), real(owner.pd, kSize) {
    real.fill(seed);
    shadow = contents(real);
  }

  const Endpoint& end;
  Buffer real;
  Bytes shadow;
  // The requests of one round share no memory, so their order cannot matter.
  size_t unused = 0;
  std::vector<uint64_t> signalled;
  std::vector<uint32_t> message_sizes;
};

struct Traffic : Seeded {
  static constexpr size_t kLongest = 150'000;

  // Claims `size` bytes, in up to `pieces` places.
  std::vector<ibv_sge> claim(Shadowed& side, size_t size, size_t pieces) {
    std::vector<ibv_sge> list;
    for (size_t left = 1 + dice.below(pieces); left > 0; --left) {
      const size_t length = left == 1 ? size : dice.below(size + 1);
      side.unused += dice.below(64);
      list.push_back(side.real.sge(side.unused, length));
      side.unused += length;
      size -= length;
    }
    return list;
  }

  static void model(const Shadowed& from, const std::vector<ibv_sge>& gather, Shadowed& to,
                    const std::vector<ibv_sge>& scatter) {
    Bytes message;
    for (const ibv_sge& piece : gather) {
      const uint8_t* const start = &from.shadow.at(piece.addr - from.real.sge().addr);
      message.insert(message.end(), start, start + piece.length);
    }
    std::span<const uint8_t> rest = message;
    for (const ibv_sge& piece : scatter) {
      const size_t length = std::min<size_t>(piece.length, rest.size());
      std::ranges::copy(rest.first(length), &to.shadow.at(piece.addr - to.real.sge().addr));
      rest = rest.subspan(length);
    }
  }

  Send invent(Shadowed& near, Shadowed& far) {
    const size_t size =
        dice.below(std::array{8UL, 81UL, 2000UL, 20'000UL, kLongest}[dice.below(5)]);
    Send request{
        .id = dice.any(),
        .opcode = std::array{IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}[dice.below(3)],
        .flags = static_cast<unsigned>(dice.any() &
                                       (IBV_SEND_SIGNALED | IBV_SEND_FENCE | IBV_SEND_SOLICITED))};
    const bool reads = request.opcode == IBV_WR_RDMA_READ;
    const bool sends = request.opcode == IBV_WR_SEND;
    request.local = claim(near, size, reads ? 1 : SIW_MAX_SGE);
    const auto remote = sends ? claim(far, size + dice.below(9), SIW_MAX_SGE) : claim(far, size, 1);
    request.remote = {remote[0].addr, far.real.remote().key};
    if (!reads && size <= SIW_MAX_INLINE && dice.one_in(2)) request.flags |= IBV_SEND_INLINE;

    reads ? model(far, remote, near, request.local) : model(near, request.local, far, remote);
    if ((request.flags & IBV_SEND_SIGNALED) != 0) near.signalled.push_back(request.id);
    if (sends) {
      far.end.qp.post(Receive{.id = far.message_sizes.size(), .local = remote});
      far.message_sizes.push_back(size);
    }
    return request;
  }

  void play_round(std::array<Shadowed, 2>& sides) {
    constexpr size_t kLongestList = 4;
    const auto has_room = [](const Shadowed& side) {
      return side.unused + kLongestList * (kLongest + kPage) < Shadowed::kSize;
    };
    for (Shadowed& side : sides) side.unused = dice.below(Shadowed::kSize / 4);
    for (int lists = 0; lists < 14 && std::ranges::all_of(sides, has_room); ++lists) {
      const size_t who = dice.below(2);
      std::vector<Send> list(1 + dice.below(kLongestList));
      for (Send& request : list) request = invent(sides.at(who), sides.at(1 - who));
      sides.at(who).end.qp.post(list);
    }
  }

  static void settle(Shadowed& side) {
    for (const uint64_t id : std::exchange(side.signalled, {})) {
      ASSERT_THAT(side.end.send_cq.next(), Succeeded(id));
    }
    await_placement(side.end);
    uint64_t id = 0;
    for (const uint32_t size : std::exchange(side.message_sizes, {})) {
      const ibv_wc completion = side.end.recv_cq.next();
      ASSERT_THAT(completion, Succeeded(id++));
      ASSERT_EQ(completion.byte_len, size);
    }
  }
};

TEST_P(Traffic, LeavesMemoryAsAModelDoes) {
  const Setting crc("crc", GetParam() & 1);
  const Setting large("large_fpdus", GetParam() >> 1 & 1);
  const auto depth = static_cast<uint8_t>(1 + dice.below(8));
  const ConnectOptions depths{.responder_resources = depth, .initiator_depth = depth};
  const CmPair pair(host(),
                    {.client = kRoomy, .server = kRoomy, .connect = depths, .accept = depths});
  std::array sides{Shadowed(pair.client, 1), Shadowed(pair.server, 2)};

  for (int round = 0; round < 30; ++round) {
    SCOPED_TRACE(round);
    play_round(sides);
    for (Shadowed& side : sides) ASSERT_NO_FATAL_FAILURE(settle(side));
    for (const Shadowed& side : sides) {
      ASSERT_EQ(std::memcmp(side.real.data(), side.shadow.data(), Shadowed::kSize), 0);
      // Each side's last READ has completed behind all else that it posted.
      ASSERT_THAT(drain(side.end.send_cq, 0), testing::IsEmpty());
      ASSERT_THAT(drain(side.end.recv_cq, 0), testing::IsEmpty());
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Traffic, testing::Range(0, 4), testing::PrintToStringParamName());

}  // namespace
}  // namespace loom::siw
