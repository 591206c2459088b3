// SPDX-License-Identifier: GPL-2.0
// Needs: ib
// Seeded random RC traffic, compared with a shadow copy of both ends' memory: through the switch,
// and through a cable that loses, repeats and delays packets.
#include <algorithm>
#include <cstring>
#include <future>
#include <map>
#include <random>
#include <thread>

#include "wire.hpp"

namespace loom::test {
namespace {

constexpr uint32_t kDepth = 16;
constexpr uint32_t kSges = 4;

// One direction of a connection, with memory of its own at both ends.
class Traffic {
 public:
  // The memory has 2 to the power of `order` bytes, and a message has fewer.
  Traffic(const Endpoint& from, const Endpoint& to, uint64_t seed, size_t order)
      : from_(from),
        to_(to),
        order_(order),
        random_(seed),
        near_(from.pd, size_),
        far_(to.pd, size_) {
    near_.refill(seed);
    far_.refill(seed + 1);
  }

  void run(int rounds) {
    while (rounds-- > 0 && !testing::Test::HasFailure()) {
      std::vector<Send> list(1 + below(kDepth));
      std::vector<Receive> receives;
      fetched_.clear();
      for (Send& request : list) {
        request = invent(receives);
        fence_if_needed(request, receives);
      }
      list.back().flags |= IBV_SEND_SIGNALED;

      // The receives come second, so that sends also have to wait for them.
      from_.qp.post(list);
      for (const Receive& receive : receives) to_.qp.post(receive);
      for (const Receive& receive : receives) EXPECT_EQ(to_.recv_cq.next_ok().byte_len, receive.id);
      from_.send_cq.next_ok();
      EXPECT_TRUE(near_.agrees()) << rounds << " rounds before the end";
      EXPECT_TRUE(far_.agrees()) << rounds << " rounds before the end";
      if (rounds % 8 == 0) near_.refill(random_());
    }
  }

 private:
  struct Memory {
    Memory(const Pd& pd, size_t size) : real(pd, size, kFullAccess), shadow(size) {}
    void refill(uint64_t seed) {
      real.fill(seed);
      std::ranges::copy(real.bytes(), shadow.begin());
    }
    [[nodiscard]] bool agrees() const {
      return memcmp(real.data(), shadow.data(), real.size()) == 0;
    }
    uint8_t* at(uint64_t address) { return &shadow[address - real.remote().address]; }

    std::vector<uint8_t> gather(const std::vector<ibv_sge>& list) {
      std::vector<uint8_t> bytes;
      for (const ibv_sge& sge : list) {
        bytes.insert(bytes.end(), at(sge.addr), at(sge.addr) + sge.length);
      }
      return bytes;
    }
    void scatter(const std::vector<ibv_sge>& list, const void* bytes) {
      const auto* next = static_cast<const uint8_t*>(bytes);
      for (const ibv_sge& sge : list) {
        std::copy_n(next, sge.length, at(sge.addr));
        next += sge.length;
      }
    }

    Buffer real;
    std::vector<uint8_t> shadow;
  };

  size_t below(size_t limit) { return random_() % limit; }

  std::vector<ibv_sge> pieces(const Memory& memory, size_t length) {
    std::vector<ibv_sge> list;
    for (size_t left = 1 + below(kSges); left > 0; --left) {
      const size_t part = left == 1 ? length : below(length + 1);
      list.push_back(memory.real.sge(below(size_ - part), part));
      length -= part;
    }
    return list;
  }

  Send invent_atomic() {
    const bool add = below(2) == 0;
    Send request{.opcode = add ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP,
                 .local = pieces(near_, 8),
                 .remote = far_.real.remote(below(size_ / 8) * 8),
                 .flags = 0,
                 .swap = random_()};
    auto& word = *reinterpret_cast<uint64_t*>(far_.at(request.remote.address));
    near_.scatter(request.local, &word);
    request.compare_add = below(2) == 0 ? word : random_();
    if (add) {
      word += request.compare_add;
    } else if (word == request.compare_add) {
      word = request.swap;
    }
    return request;
  }

  // A request gets a fence only if it could tell that it has overtaken a READ or an atomic.
  void fence_if_needed(Send& request, const std::vector<Receive>& receives) {
    std::vector<ibv_sge> touched = request.local;
    uint32_t length = 0;
    for (const ibv_sge& sge : request.local) length += sge.length;
    if (request.opcode == IBV_WR_SEND) {
      touched.insert(touched.end(), receives.back().local.begin(), receives.back().local.end());
    } else {
      touched.push_back({request.remote.address, length, 0});
    }
    const auto overlap = [](const ibv_sge& a, const ibv_sge& b) {
      return a.addr < b.addr + b.length && b.addr < a.addr + a.length;
    };
    if (std::ranges::find_first_of(touched, fetched_, overlap) != touched.end()) {
      request.flags |= IBV_SEND_FENCE;
      fetched_.clear();
    }
    if (request.opcode >= IBV_WR_RDMA_READ) {
      fetched_.insert(fetched_.end(), touched.begin(), touched.end());
    }
  }

  // Makes a request, and does to the shadows what it should do. A receive's id is its length.
  Send invent(std::vector<Receive>& receives) {
    constexpr ibv_wr_opcode kOpcodes[] = {IBV_WR_SEND, IBV_WR_RDMA_WRITE,
                                          IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ};
    if (below(5) == 0) return invent_atomic();
    const size_t length = below(size_t{1} << below(order_ + 1));
    const Send request{.opcode = kOpcodes[below(std::size(kOpcodes))],
                       .local = pieces(near_, length),
                       .remote = far_.real.remote(below(size_ - length)),
                       .flags = 0};
    uint8_t* remote = far_.at(request.remote.address);
    if (request.opcode == IBV_WR_RDMA_READ) {
      near_.scatter(request.local, remote);
    } else if (request.opcode == IBV_WR_SEND) {
      receives.push_back({.id = length, .local = pieces(far_, length)});
      far_.scatter(receives.back().local, near_.gather(request.local).data());
    } else {
      std::ranges::copy(near_.gather(request.local), remote);
      if (request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM) receives.push_back({.id = length});
    }
    return request;
  }

  const Endpoint& from_;
  const Endpoint& to_;
  size_t order_;
  size_t size_ = size_t{1} << order_;
  std::mt19937_64 random_;
  Memory near_;
  Memory far_;
  std::vector<ibv_sge> fetched_;  // what the READs and atomics since the last fence touch
};

// One direction of a bad cable.
class Lossy {
 public:
  Lossy(const Tap& from, const Tap& to, uint64_t seed) : from_(from), to_(to), random_(seed) {}

  // Returns how many packets were dropped, repeated and delayed.
  std::array<int, 3> stop() {
    thread_.request_stop();
    thread_.join();
    return counts_;
  }

 private:
  enum Fate { kDrop, kRepeat, kDelay, kFates = 40 };

  // A packet is delayed by a number of steps, each of them a packet or a pause.
  void carry(const std::stop_token& stop) {
    std::multimap<uint64_t, Bytes> delayed;
    for (uint64_t step = 0; !stop.stop_requested(); ++step) {
      if (const auto packet = from_.read(Timeout{2})) {
        const uint64_t fate = random_() % kFates;
        if (fate <= kDelay) ++counts_.at(fate);
        if (fate == kRepeat || fate == kDelay) delayed.emplace(step + random_() % 30, *packet);
        if (fate != kDrop && fate != kDelay) to_.write(*packet);
      }
      while (const auto due = delayed.extract(step)) to_.write(due.mapped());
    }
  }

  const Tap& from_;
  const Tap& to_;
  std::mt19937_64 random_;
  std::array<int, 3> counts_{};
  std::jthread thread_{[this](const std::stop_token& stop) { carry(stop); }};
};

constexpr EndpointOptions kEnd{
    .qp = {.send_depth = kDepth, .recv_depth = kDepth, .send_sges = kSges, .recv_sges = kSges}};

void run_both_ways(const Link& link, uint64_t start, size_t order, int rounds) {
  auto back = std::async(std::launch::async,
                         [&] { Traffic(link.server, link.client, ~start, order).run(rounds); });
  Traffic(link.client, link.server, start, order).run(rounds);
  back.get();
}

// A repeated SEND would take a later one's receive, and a repeated atomic would show in memory.
void run_over_a_bad_cable(int rounds) {
  const uint64_t start = seed();
  const Tap near(first_hca());
  const Tap far(second_hca());
  Lossy out(near, far, start + 1);
  Lossy back(far, near, start + 2);
  // The PSNs soon wrap. The retries outlast a pause of the cable's threads.
  const Link link(both(kEnd, {.port = kSpare, .mtu = IBV_MTU_256, .psn = 0xffff80, .timeout = 17}));
  run_both_ways(link, start, 13, rounds);
  EXPECT_THAT(out.stop(), testing::Each(testing::Gt(0)));
  EXPECT_THAT(back.stop(), testing::Each(testing::Gt(0)));
}

TEST(RandomTraffic, BothDirectionsAtOnceAgreeWithTheShadow) {
  run_both_ways(Link(both(kEnd)), seed(), 19, 100);
}

TEST(RandomTraffic, ArrivesOnceAndInOrderOverABadCable) { run_over_a_bad_cable(30); }
TEST(SlowRandomTraffic, ArrivesOnceAndInOrderOverABadCable) { run_over_a_bad_cable(600); }

}  // namespace
}  // namespace loom::test
