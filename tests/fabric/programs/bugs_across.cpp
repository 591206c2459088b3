// SPDX-License-Identifier: GPL-2.0
// bugs-across far|near PORT: the bugs of programs that hardware shows, between two nodes.
// `far` serves `near`, which finds it at $LOOM_IB_PEER and prints what came of each.
#include <arpa/inet.h>

#include <cstring>
#include <iostream>
#include <list>
#include <loom/pair.hpp>
#include <thread>

namespace {

using namespace loom::verbs;           // NOLINT(google-build-using-namespace)
using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)
using Clock = std::chrono::steady_clock;

constexpr size_t kSize = 64 << 10, kShort = 256;
constexpr int kMessages = 200;

// Both ends run the same cases, and meet over TCP.
class Meeting {
 public:
  Meeting(bool is_near, uint16_t port) : near(is_near) {
    sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port)};
    const auto* const name = reinterpret_cast<const sockaddr*>(&address);
    socket_ = loom::Fd(loom::check(::socket(AF_INET, SOCK_STREAM, 0), "socket"));
    if (near) {
      ::inet_pton(AF_INET, std::getenv("LOOM_IB_PEER"), &address.sin_addr);
      loom::check(::connect(socket_.get(), name, sizeof address), "connect");
      return;
    }
    loom::check(::bind(socket_.get(), name, sizeof address), "bind");
    loom::check(::listen(socket_.get(), 1), "listen");
    socket_ = loom::Fd(loom::check(::accept(socket_.get(), nullptr, nullptr), "accept"));
  }

  template <typename Plain = char>
  Plain swap(Plain value = {}) const {
    loom::check(::send(socket_.get(), &value, sizeof value, 0), "send");
    if (::recv(socket_.get(), &value, sizeof value, MSG_WAITALL) != sizeof value) {
      throw std::runtime_error("the other end has gone");
    }
    return value;
  }
  template <typename Value>
  void report(const char* name, const Value& value) const {
    if (near) std::cout << name << ' ' << value << std::endl;
    swap();
  }

  const bool near;

 private:
  loom::Fd socket_;
};

struct Side : Endpoint {
  Side(const Meeting& meeting, const QpSettings& settings, const QpOptions& options = {},
       bool takes_own_number = false)
      : Endpoint(std::getenv("LOOM_IB_DEV"), {.qp = options}), memory(pd, kSize) {
    struct Address {
      uint16_t lid;
      uint32_t qpn;
      Remote memory;
    };
    const auto peer = meeting.swap(Address{context.port().lid, qp.number(), memory.remote()});
    qp.bring_up({.dlid = peer.lid, .port_num = 1}, takes_own_number ? qp.number() : peer.qpn,
                settings);
    there = peer.memory;
    meeting.swap();
  }

  [[nodiscard]] ibv_wc_status outcome(const Send& request) const {
    qp.post(request);
    return send_cq.next().status;
  }

  Buffer memory;
  Remote there;
};

void fill_a_queue_unsignalled(const Meeting& meeting) {
  const Side side(meeting, {});
  const Send write{.opcode = IBV_WR_RDMA_WRITE, .flags = 0};
  int accepted = 0;
  for (; meeting.near && accepted < 160 && side.qp.try_post(write) == 0; ++accepted) {
    std::this_thread::sleep_for(5ms);
  }
  meeting.report("unsignalled", accepted);
}

void overwrite_after_posting(const Meeting& meeting) {
  const Side side(meeting, {});
  ibv_sge from = side.memory.sge(0, kShort);
  ibv_send_wr request{.sg_list = &from, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE}, *refused;
  request.send_flags = IBV_SEND_SIGNALED;
  int spoiled = 0;
  for (int i = 0; meeting.near && i < kMessages; ++i) {
    request.wr.rdma = {side.there.address + i * kShort, side.there.key};
    side.memory.fill(1, 0, kShort);
    ibv_post_send(side.qp.get(), &request, &refused);
    std::memset(side.memory.data(), 0, kShort);
    side.send_cq.next_ok();
  }
  meeting.swap();
  for (int i = 0; i < kMessages; ++i) spoiled += !side.memory.holds(1, i * kShort, kShort);
  meeting.report("spoiled", meeting.swap(spoiled));
}

void read_too_deeply(const Meeting& meeting, const char* name, uint8_t depth) {
  const Side side(meeting, {.responder_resources = 1, .initiator_depth = depth});
  int status = IBV_WC_SUCCESS;
  for (int i = 0; meeting.near && i < 10; ++i) side.qp.read(side.memory.sge(), side.there);
  for (const ibv_wc& done : side.send_cq.take(meeting.near ? 10 : 0)) {
    if (!status) status = done.status;
  }
  meeting.report(name, status);
}

void post_the_receive_late(const Meeting& meeting) {
  const Side side(meeting, {.min_rnr_timer = 0});
  const auto start = Clock::now();
  if (meeting.near) side.qp.post(Send{});
  std::this_thread::sleep_for(50ms);
  meeting.swap();
  if (!meeting.near) side.qp.post(Receive{});
  (meeting.near ? side.send_cq : side.recv_cq).next_ok();
  meeting.report("late-receive-ms", (Clock::now() - start) / 1ms);
}

void never_post_a_receive(const Meeting& meeting) {
  const Side side(meeting, {.min_rnr_timer = 1, .rnr_retry = 6});
  const bool sends = meeting.near;
  if (sends) side.qp.post(Receive{});
  meeting.report("no-receive", sends ? side.outcome({}) : 0);
  meeting.report("flushed-is-receive", sends && side.recv_cq.next().opcode & IBV_WC_RECV);
}

// The answers wait their turns for far longer than the timeout.
void read_on_many_qps(const Meeting& meeting) {
  std::list<Side> sides;
  while (sides.size() < 24) {
    sides.emplace_back(
        meeting,
        QpSettings{
            .responder_resources = 16, .initiator_depth = 16, .timeout = 8, .retry_count = 0});
  }
  int failed = 0;
  for (const Side& side : sides) {
    for (int i = 0; meeting.near && i < 16; ++i) side.qp.read(side.memory.sge(), side.there);
  }
  for (const Side& side : sides) {
    for (const ibv_wc& done : side.send_cq.take(meeting.near ? 16 : 0)) failed += !!done.status;
  }
  meeting.report("crowded-reads-failed", failed);
}

void write_once(const Meeting& meeting, const char* name, bool takes_own_number) {
  // The far node takes far longer than these 8 microseconds to answer.
  const Side side(meeting, {.timeout = 1, .retry_count = 0}, {}, takes_own_number);
  meeting.report(name, meeting.near ? side.outcome({.opcode = IBV_WR_RDMA_WRITE}) : 0);
}

void disagree_on_the_psn(const Meeting& meeting) {
  const Side side(meeting, {.psn = meeting.near ? 4242U : 0, .timeout = 10, .retry_count = 0});
  meeting.report("wrong-psn", meeting.near ? side.outcome({.opcode = IBV_WR_RDMA_WRITE}) : 0);
  meeting.report("near-qp", side.qp.number());
  meeting.report("far-qp", meeting.swap(side.qp.number()));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: bugs-across far|near PORT");
  const Meeting meeting(argv[1] == std::string("near"), std::stoi(argv[2]));
  fill_a_queue_unsignalled(meeting);
  overwrite_after_posting(meeting);
  for (int i = 0; i < 10; ++i) read_too_deeply(meeting, "deep-reads", 16);
  read_too_deeply(meeting, "single-reads", 1);
  post_the_receive_late(meeting);
  never_post_a_receive(meeting);
  read_on_many_qps(meeting);
  write_once(meeting, "own-number", true);
  write_once(meeting, "short-timeout", false);
  disagree_on_the_psn(meeting);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
