// SPDX-License-Identifier: GPL-2.0
// What loom-sanitize must find.
#include <malloc.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <thread>

#include "twins.hpp"

namespace loom::twins {
namespace {

template <size_t Size, size_t Byte>
void changed() {
  const Link link({}, Size);
  link.near.qp.post(link.write());  // here: changed changed-large changed-end changed-word
  if (is_faulty) link.here.data()[Byte] = 1;
  link.near.send_cq.next_ok();
  link.here.data()[Byte] = 2;
}

void changed_inline() {
  const Link link({.client = {.qp = {.max_inline = 64}}}, 64);
  link.near.qp.post(
      link.write(IBV_SEND_SIGNALED | pick(0, IBV_SEND_INLINE)));  // here: changed-inline
  link.here.fill(1);
  link.near.send_cq.next_ok();
}

void changed_unsignalled() {
  const Link link;
  link.near.qp.post(link.write(0));  // here: changed-unsignalled
  link.near.qp.post(Send{.opcode = IBV_WR_RDMA_WRITE});
  if (is_faulty) link.here.fill(1);
  link.near.send_cq.next_ok();
  link.here.fill(2);
}

void await_byte(const volatile uint8_t* byte, uint8_t value) {
  while (*byte != value) std::this_thread::yield();
}

// The far end watches its memory, as a poll of its own would count as an answer.
void answered() {
  const Link link;
  const Buffer request(link.near.pd, kSize);
  link.far.qp.receive(link.there.sge());
  link.near.qp.receive(link.here.sge());
  request.fill(1);
  link.near.qp.send(request.sge());  // here: answered
  await_byte(link.there.data(), request.data()[0]);
  if (is_faulty) request.fill(2);
  link.far.qp.post(Send{});
  link.near.recv_cq.next_ok();
  request.fill(3);
  link.near.send_cq.next_ok();
}

// As ibv_rc_pingpong does, it has the answer land in the very buffer that it has sent.
void answered_in_place() {
  const Link link;
  link.far.qp.receive(link.there.sge(0, 1));
  link.near.qp.receive(link.here.sge(pick(1, 0), 1));
  link.here.data()[0] = 1;
  link.there.data()[1] = 2;
  link.near.qp.send(link.here.sge(0, 1));  // here: answered-in-place
  await_byte(link.there.data(), 1);
  if (is_faulty) link.here.data()[0] = 3;
  link.far.qp.send(link.there.sge(1, 1));
  link.near.recv_cq.next_ok();
}

void answered_by_write() {
  const Link link;
  const Buffer flag(link.near.pd, kSize);
  link.here.data()[0] = link.there.data()[1] = 1;
  link.near.qp.write(link.here.sge(0, 1), link.there.remote());  // here: answered-by-write
  await_byte(link.there.data(), 1);
  if (!is_faulty) {
    link.far.qp.write(link.there.sge(1, 1), flag.remote());
    await_byte(flag.data(), 1);
  }
  link.here.data()[0] = 2;
  link.near.send_cq.next_ok();
  link.close();
}

// The twin has given the QP up, and uses the buffer for its next try.
void given_up() {
  const Link link, other;
  link.near.qp.send(link.here.sge());  // here: given-up
  if (!is_faulty) link.near.qp.move_to(IBV_QPS_ERR);
  link.here.fill(1);
  other.far.qp.post(Receive{});
  other.near.qp.post(Send{});
  other.far.recv_cq.next_ok();
}

// It hangs if the cancelled thread has left the queue locked.
void cancelled() {
  const Link link;
  const auto post = [](void* argument) -> void* {
    const Link& link = *static_cast<Link*>(argument);
    ::pthread_cancel(::pthread_self());
    link.near.qp.post(link.write());
    return nullptr;
  };
  pthread_t thread{};
  void* result = nullptr;
  ::pthread_create(&thread, nullptr, post, const_cast<Link*>(&link));
  ::pthread_join(thread, &result);
  link.near.qp.post(link.write());
  if (result != PTHREAD_CANCELED) throw std::runtime_error("the thread has not been cancelled");
  (void)link.near.send_cq.take(2);
}

void extended() {
  const Link link;
  ibv_cq_init_attr_ex size{.cqe = 16};
  ibv_cq_ex* const cq = ibv_create_cq_ex(link.near.context.get(), &size);
  ibv_qp_init_attr_ex wanted{.send_cq = ibv_cq_ex_to_cq(cq),
                             .recv_cq = ibv_cq_ex_to_cq(cq),
                             .cap = {2, 1, 1, 1, 0},
                             .qp_type = IBV_QPT_RC,
                             .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
                             .pd = link.near.pd.get(),
                             .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE};
  struct Extended : Qp {
    explicit Extended(ibv_qp* qp) { own(qp, ibv_destroy_qp, "ibv_create_qp_ex"); }
  } const near(ibv_create_qp_ex(link.near.context.get(), &wanted));
  const Qp far(link.far.pd, link.far.send_cq, link.far.recv_cq);
  near.bring_up(route_to(link.far.context), far.number());
  far.bring_up(route_to(link.near.context), near.number());

  ibv_qp_ex* const qp = ibv_qp_to_qp_ex(near.get());
  for (uint64_t round = 0; round < 6; ++round) {
    ibv_wr_start(qp);
    qp->wr_id = round;
    qp->wr_flags = IBV_SEND_SIGNALED;
    ibv_wr_rdma_write(qp, link.there.remote().key, link.there.remote().address);  // here: extended
    ibv_wr_set_sge(qp, link.here.sge().lkey, link.here.sge().addr, kSize);
    link.here.fill(round);
    if (round % 2) {
      ibv_wr_abort(qp);
      continue;
    }
    ibv_wr_complete(qp);
    if (is_faulty) link.here.fill(99);
    for (ibv_poll_cq_attr none{}; ibv_start_poll(cq, &none);) std::this_thread::yield();
    ibv_end_poll(cq);
  }
}

// Several post on one QP, and another polls.
void threads() {
  constexpr int kThreads = 3, kRounds = 50;
  const Link link;
  std::array<std::atomic<int>, kThreads> completed{};
  std::vector<std::jthread> posters;
  for (uint64_t n = 0; n < kThreads; ++n) {
    posters.emplace_back([&, n] {
      for (int round = 0; round < kRounds; ++round) {
        link.near.qp.write(link.here.sge(8 * n, 8), link.there.remote(), n);  // here: threads
        if (is_faulty) link.here.fill(round + 99, 8 * n, 8);
        completed[n].wait(round);
        link.here.fill(round, 8 * n, 8);
      }
    });
  }
  for (int left = kThreads * kRounds; left; --left) {
    std::atomic<int>& count = completed[link.near.send_cq.next_ok().wr_id];
    ++count;
    count.notify_one();
  }
}

template <bool Moves>
void freed() {
  const Link link;
  auto* const memory = static_cast<uint8_t*>(std::calloc(kSize, 1));
  const Mr mr(link.near.pd, {memory, kSize});
  link.near.qp.write({reinterpret_cast<uintptr_t>(memory), kSize, mr->lkey},
                     link.there.remote());  // here: freed reallocated
  if (!is_faulty) link.near.send_cq.next_ok();
  void* const rest = Moves ? std::realloc(memory, 1 << 24) : memory;
  if (Moves) link.close();
  std::free(rest);
}

void unmapped() {
  const Link link;
  link.near.qp.read(link.here.sge(), link.there.remote());  // here: unmapped
  if (!is_faulty) link.near.send_cq.next_ok();
  ::munmap(link.here.data(), kSize);
}

void unmapped_before() {
  const Link link;
  if (is_faulty) ::munmap(link.here.data(), kSize);
  link.near.qp.post(link.write());  // here: unmapped-before
  link.near.send_cq.next_ok();
}

template <uint32_t Shared>
void deregistered() {
  Link link({.server = {.srq_depth = Shared}});
  const Receive receive{.local = {link.there.sge()}};
  Shared ? link.far.srq.post(receive) : link.far.qp.post(receive);  // here: deregistered shared
  if (!is_faulty) link.far.qp.move_to(IBV_QPS_ERR);
  link.there.deregister();
}

// The twin destroys its QP next, as UCX does.
void datagram_deregistered() {
  Link link({.client = {.qp = {.type = IBV_QPT_UD}}, .server = {.qp = {.type = IBV_QPT_UD}}});
  link.far.qp.receive(link.there.sge());  // here: datagram-deregistered
  link.there.deregister();
  if (is_faulty) link.far.qp.post(Receive{});
}

// A child's memory is its own.
void forked() {
  const Link link;
  link.far.qp.receive(link.there.sge());  // here: forked
  if (::fork() == 0) std::exit(::munmap(link.there.data(), kSize));
  ::wait(nullptr);
  if (is_faulty) ::munmap(link.there.data(), kSize);
}

void outside() {
  const Link link;
  link.far.qp.receive(link.there.sge(1, pick(kSize, kSize - 1)));  // here: outside
}

void unknown_key() {
  const Link link;
  ibv_sge entry = link.there.sge();
  entry.lkey ^= pick(1, 0);
  link.far.qp.receive(entry);  // here: unknown-key
}

void dead_key() {
  Link link;
  if (is_faulty) link.there.deregister();
  link.far.qp.receive(link.there.sge());  // here: dead-key
}

void other_domain() {
  const Link link;
  const Pd other(link.far.context);
  const Buffer buffer(is_faulty ? other : link.far.pd, kSize);
  link.far.qp.receive(buffer.sge());  // here: other-domain
  link.close();
}

void read_only() {
  const Link link;
  const Buffer buffer(link.far.pd, kSize, pick<int>(0, IBV_ACCESS_LOCAL_WRITE));
  link.far.qp.receive(buffer.sge());  // here: read-only
  link.close();
}

// Each request has completed before the next, so the drivers have room for all.
void never_polled() {
  const Link link;
  for (uint32_t i = 1; i <= 10 * link.near.qp.capabilities().max_send_wr; ++i) {
    link.near.send_cq.arm();
    link.near.qp.post(Send{.opcode = IBV_WR_RDMA_WRITE});  // here: never-polled
    if (!link.near.send_cq.notified()) throw std::runtime_error("no completion");
    if (!is_faulty) link.near.send_cq.next_ok();
  }
}

void too_many_receives() {
  const Link link;
  for (uint32_t i = pick(0, 1); i <= link.far.qp.capabilities().max_recv_wr; ++i) {
    (void)link.far.qp.try_post(Receive{});  // here: too-many-receives
  }
}

void never_signalled() {
  const Link link;
  const uint32_t depth = link.near.qp.capabilities().max_send_wr;
  for (uint32_t i = 1; i <= 2 * depth; ++i) {
    const bool signals = !is_faulty && i % depth == 0;
    (void)link.near.qp.try_post(
        link.write(signals ? IBV_SEND_SIGNALED : 0));  // here: never-signalled
    if (signals) link.near.send_cq.next_ok();
  }
}

void small_send_cq() {
  const Link link({.client = {.cq_depth = pick(4, 16)}});
  for (int i = 0; i < 16; ++i) (void)link.near.qp.try_post(link.write());  // here: small-send-cq
  if (!is_faulty) (void)link.near.send_cq.take(16);
}

enum Sequel { kEnds, kPolls, kReadsEvent };

template <Sequel Then>
void overrun() {
  const Link link(
      {.server = {.cq_depth = pick(4, 16)}});  // here: overrun overrun-polled overrun-event
  for (int i = 0; i < 16; ++i) link.far.qp.receive(link.there.sge());
  for (int i = 0; i < 16; ++i) link.near.qp.post(Send{.flags = 0});
  if (!is_faulty) (void)link.far.recv_cq.take(16);
  while (is_faulty && link.far.qp.state() != IBV_QPS_ERR) std::this_thread::yield();
  if (is_faulty && Then == kReadsEvent) link.far.context.await_event(IBV_EVENT_CQ_ERR);
  if (is_faulty)
    (void)wait_readable(link.far.context->async_fd, Timeout(Then == kReadsEvent ? 0 : 30'000));
  while (Then == kPolls && link.far.recv_cq.poll()) continue;
  if (Then != kEnds) ::_exit(0);
}

// In the twin, another thread is late with its acknowledgement.
void cq_event() {
  const Link link;
  ibv_cq* cq = link.near.send_cq.get();
  void* cookie = nullptr;
  link.near.send_cq.arm();
  link.near.qp.post(link.write());
  ibv_get_cq_event(cq->channel, &cq, &cookie);
  link.near.send_cq.next_ok();
  link.close();
  std::jthread other;
  if (!is_faulty) {
    other = std::jthread([=] {
      std::this_thread::sleep_for(Timeout(20));
      ibv_ack_cq_events(cq, 1);
    });
  }
  link.near.send_cq.reset();  // here: cq-event
}

void async_event() {
  const Link link({.server = {.srq_depth = 4}});
  link.far.qp.move_to(IBV_QPS_ERR);
  ibv_async_event event{};
  ibv_get_async_event(link.far.context.get(), &event);
  if (!is_faulty) ibv_ack_async_event(&event);
  link.far.qp.reset();  // here: async-event
}

void cm_event() {
  const CmChannel channel;
  CmId id(channel);
  Address own(std::getenv("LOOM_SIW_ADDR"));
  rdma_resolve_addr(id.get(), nullptr, own.get(), 30'000);
  rdma_cm_event* event = nullptr;
  rdma_get_cm_event(channel.get(), &event);
  if (!is_faulty) rdma_ack_cm_event(event);
  id.reset();  // here: cm-event
}

void busy() {
  const Context context(first_device());
  Pd pd(context);
  Buffer buffer(pd, kSize);
  if (!is_faulty) buffer.deregister();
  pd.reset();  // here: busy
}

// What takes an RC QP from RESET to INIT, but for `change`.
void to_init(const std::function<void(ibv_qp_attr&, int&)>& change) {
  const Endpoint end(first_device());
  ibv_qp_attr attributes{.qp_state = IBV_QPS_INIT, .port_num = 1};
  int mask = IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS;
  if (is_faulty) change(attributes, mask);
  ibv_modify_qp(end.qp.get(), &attributes, mask);  // here: missing excess wrong-value skipped
}

void read_without_right() {
  const Link link;
  const Buffer sink(link.near.pd, kSize, pick<int>(IBV_ACCESS_LOCAL_WRITE, kReadWrite));
  link.there.fill(1);
  link.near.qp.read(sink.sge(), link.there.remote());  // here: read-without-right
  link.near.send_cq.next_ok();
  if (!sink.holds(1)) throw std::runtime_error("the READ has not worked");
}

void scattered_read() {
  const Link link({.client = {.qp = {.send_sges = 2}}});
  const auto entries = pick(std::vector{link.here.sge(0, 8), link.here.sge(8)}, {link.here.sge()});
  link.there.fill(1);
  link.near.qp.post(Send{.opcode = IBV_WR_RDMA_READ,
                         .local = entries,
                         .remote = link.there.remote()});  // here: scattered-read
  link.near.send_cq.next_ok();
  if (!link.here.holds(1)) throw std::runtime_error("the READ has not worked");
}

void too_much_inline() {
  const Link link({.client = {.qp = {.max_inline = pick(8U, 64U)}}}, 64);
  (void)link.near.qp.try_post(link.write(IBV_SEND_INLINE));  // here: too-much-inline
}

void too_many_entries() {
  const Link link({.server = {.qp = {.recv_sges = pick(1U, 2U)}}});
  (void)link.far.qp.try_post(
      Receive{.local = {link.there.sge(0, 8), link.there.sge(8)}});  // here: too-many-entries
}

void before_rts() {
  const Endpoint end(first_device());
  end.qp.to_init();
  end.qp.to_rtr(route_to(end.context), end.qp.number());
  if (!is_faulty) end.qp.to_rts();
  (void)end.qp.try_post(Send{.opcode = IBV_WR_RDMA_WRITE});  // here: before-rts
}

void leaked() {
  const Context context(first_device());
  Pd pd(context);  // here: leaked
  if (is_faulty) pd.release();
}

// It prints by how many bytes its heap has grown over a long stream.
void stream() {
  const Link link;
  const auto heap_after = [&](int rounds) {
    for (int i = 0; i < rounds; ++i) {
      link.far.qp.receive(link.there.sge(), i);
      link.near.qp.post(link.write(0));
      link.near.qp.send(link.here.sge(), i);
      link.near.send_cq.next_ok();
      link.far.recv_cq.next_ok();
    }
    return static_cast<ssize_t>(::mallinfo2().uordblks);
  };
  std::array<ssize_t, 2> sizes{};
  for (const int i : {0, 1}) sizes.at(i) = heap_after(i ? 3000 : 100);
  std::cout << sizes[1] - sizes[0] << '\n';
}

}  // namespace
}  // namespace loom::twins

int main(int argc, char** argv) {
  using namespace loom::twins;  // NOLINT(google-build-using-namespace)
  return run(
      argc, argv,
      {{"changed", changed<kSize, kSize - 1>},
       {"changed-large", changed<(1 << 20) + 3, 777'777>},
       {"changed-word", changed<(1 << 20), 4096 + 511>},
       {"changed-end", changed<9001, 9000>},
       {"changed-inline", changed_inline},
       {"changed-unsignalled", changed_unsignalled},
       {"answered", answered},
       {"answered-in-place", answered_in_place},
       {"answered-by-write", answered_by_write},
       {"given-up", given_up},
       {"cancelled", cancelled},
       {"extended", extended},
       {"threads", threads},
       {"freed", freed<false>},
       {"reallocated", freed<true>},
       {"unmapped", unmapped},
       {"unmapped-before", unmapped_before},
       {"deregistered", deregistered<0>},
       {"shared", deregistered<4>},
       {"datagram-deregistered", datagram_deregistered},
       {"forked", forked},
       {"outside", outside},
       {"unknown-key", unknown_key},
       {"dead-key", dead_key},
       {"other-domain", other_domain},
       {"read-only", read_only},
       {"never-polled", never_polled},
       {"too-many-receives", too_many_receives},
       {"never-signalled", never_signalled},
       {"small-send-cq", small_send_cq},
       {"overrun", overrun<kEnds>},
       {"overrun-polled", overrun<kPolls>},
       {"overrun-event", overrun<kReadsEvent>},
       {"cq-event", cq_event},
       {"async-event", async_event},
       {"cm-event", cm_event},
       {"busy", busy},
       {"missing", [] { to_init([](auto&, int& mask) { mask &= ~IBV_QP_PKEY_INDEX; }); }},
       {"excess", [] { to_init([](auto&, int& mask) { mask |= IBV_QP_QKEY; }); }},
       {"wrong-value", [] { to_init([](auto& wanted, int&) { wanted.port_num = 0; }); }},
       {"skipped", [] { to_init([](auto& wanted, int&) { wanted.qp_state = IBV_QPS_RTS; }); }},
       {"read-without-right", read_without_right},
       {"scattered-read", scattered_read},
       {"too-much-inline", too_much_inline},
       {"too-many-entries", too_many_entries},
       {"before-rts", before_rts},
       {"leaked", leaked},
       {"stream", stream}});
}
