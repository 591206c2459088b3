// SPDX-License-Identifier: GPL-2.0
// Streams and round trips over an RC connection. The timed paths call libibverbs directly, with
// requests built beforehand, so that the figures hold as little of this program as possible.
#include <algorithm>
#include <array>
#include <stdexcept>

#include <loom/pair.hpp>

#include "workload.hpp"

namespace loom::bench {
namespace {

using verbs::Buffer;
using verbs::Mr;

ibv_sge entry(const uint8_t* data, size_t size, const Mr& mr) {
  return {reinterpret_cast<uintptr_t>(data), static_cast<uint32_t>(size), mr->lkey};
}

// Counts the requests of one work queue, whose ids are their numbers.
class Progress {
 public:
  // A completion must be for the `step` requests after the last one.
  Progress(const verbs::Cq& cq, size_t step) : cq_(cq.get()), step_(step) {}

  [[nodiscard]] size_t done() const { return done_; }

  // Takes what is there, sleeping first if that is nothing.
  void advance() {
    while (!poll()) {
      if (const int error = ibv_req_notify_cq(cq_, 0)) throw_errno("ibv_req_notify_cq", error);
      if (poll()) return;
      ibv_cq* notified = nullptr;
      void* cookie = nullptr;
      check(ibv_get_cq_event(cq_->channel, &notified, &cookie), "waiting for a completion");
      ibv_ack_cq_events(notified, 1);
    }
  }

  void reach(size_t count) {
    while (done_ < count) advance();
  }

 private:
  bool poll() {
    const int count = check(ibv_poll_cq(cq_, kInFlight, batch_.data()), "ibv_poll_cq");
    for (const ibv_wc& completion : std::span(batch_.data(), count)) {
      if (completion.status != IBV_WC_SUCCESS) {
        throw std::runtime_error(ibv_wc_status_str(completion.status));
      }
      done_ += step_;
      if (completion.wr_id != done_ - 1) throw std::runtime_error("a completion is out of order");
    }
    return count > 0;
  }

  ibv_cq* cq_;
  size_t step_;
  size_t done_ = 0;
  std::array<ibv_wc, kInFlight> batch_{};
};

// Posts a ring of prepared requests, `batch` at a time, with the last of each batch signalled.
class Sender : public Progress {
 public:
  Sender(const verbs::Endpoint& end, size_t batch)
      : Progress(end.send_cq, batch), qp_(end.qp.get()), batch_(batch) {}

  void prepare(size_t n, ibv_wr_opcode opcode, ibv_sge local, verbs::Remote remote = {}) {
    const bool last = (n + 1) % batch_ == 0;
    entries_.at(n) = local;
    ibv_send_wr& request = ring_.at(n);
    request.next = last ? nullptr : &ring_.at(n + 1);
    request.sg_list = &entries_.at(n);
    request.num_sge = 1;
    request.opcode = opcode;
    request.send_flags = last ? IBV_SEND_SIGNALED : 0;
    request.wr.rdma = {remote.address, remote.key};
  }

  [[nodiscard]] size_t posted() const { return posted_; }

  void post() {
    ibv_send_wr* first = &ring_[posted_ % kInFlight];
    posted_ += batch_;
    first[batch_ - 1].wr_id = posted_ - 1;
    ibv_send_wr* refused = nullptr;
    if (const int error = ibv_post_send(qp_, first, &refused)) {
      throw_errno("ibv_post_send", std::abs(error));
    }
  }

 private:
  ibv_qp* qp_;
  size_t batch_;
  size_t posted_ = 0;
  std::array<ibv_sge, kInFlight> entries_{};
  std::array<ibv_send_wr, kInFlight> ring_{};
};

// Keeps a ring of receives posted.
class Receiver : public Progress {
 public:
  explicit Receiver(const verbs::Endpoint& end) : Progress(end.recv_cq, 1), qp_(end.qp.get()) {}

  void prepare(size_t n, ibv_sge local) { entries_.at(n) = local; }

  void refill() {
    for (; posted_ < done() + kInFlight; ++posted_) {
      ibv_recv_wr request{posted_, nullptr, &entries_[posted_ % kInFlight], 1};
      ibv_recv_wr* refused = nullptr;
      if (const int error = ibv_post_recv(qp_, &request, &refused)) {
        throw_errno("ibv_post_recv", std::abs(error));
      }
    }
  }

 private:
  ibv_qp* qp_;
  size_t posted_ = 0;
  std::array<ibv_sge, kInFlight> entries_{};
};

verbs::CmPairOptions pair_options(const Route& route) {
  const verbs::CmChannel channel;
  const verbs::CmId probe(channel);
  probe.bind(route.server);
  const ibv_device_attr device = probe.context().query();
  const auto reads = static_cast<uint8_t>(
      std::min({static_cast<int>(kInFlight), device.max_qp_rd_atom, device.max_qp_init_rd_atom}));
  // Room for the SEND that follows a stream of WRITEs, and for those of earlier runs.
  const verbs::EndpointOptions end{.qp = {.send_depth = 2 * kInFlight, .recv_depth = kInFlight}};
  const verbs::ConnectOptions depths{.responder_resources = reads, .initiator_depth = reads};
  return {
      .client = end, .server = end, .connect = depths, .accept = depths, .source = route.client};
}

// Before the regions go, as receives are still posted in them.
void stop(verbs::CmPair& pair) {
  pair.client.qp.reset();
  pair.server.qp.reset();
}

// The client posts and the server is the target, so a READ has its source at the server.
class Transfer : public Runner {
 public:
  Transfer(const Workload& workload, const Route& route, Payload& payload)
      : workload_(workload),
        payload_(payload),
        pair_(route.server.host(), pair_options(route)),
        source_(reads() ? pair_.server.pd : pair_.client.pd, payload.source()),
        sink_(reads() ? pair_.client.pd : pair_.server.pd, payload.sink()),
        requests_(pair_.client, workload.batch),
        arrivals_(pair_.server) {
    for (size_t n = 0; n < kInFlight; ++n) {
      const ibv_sge from = entry(payload.source(n), workload.size(n), source_);
      const ibv_sge to = entry(payload.sink(n), workload.size(n), sink_);
      if (reads()) {
        requests_.prepare(n, IBV_WR_RDMA_READ, to, {from.addr, source_->rkey});
      } else {
        requests_.prepare(n, sends() ? IBV_WR_SEND : IBV_WR_RDMA_WRITE, from,
                          {to.addr, sink_->rkey});
      }
      arrivals_.prepare(n, sends() ? to : marker_in_.sge());
    }
    arrivals_.refill();
  }

  ~Transfer() override { stop(pair_); }

  void play_prelude(size_t messages) override {
    if (messages == 0) return;
    const verbs::Endpoint& client = pair_.client;
    const Buffer from(client.pd, kLargest);
    const Buffer to(pair_.server.pd, kLargest);
    for (size_t n = 0; n < messages; ++n) {
      client.qp.write(from.sge(), to.remote());
      client.send_cq.next_ok();
    }
    // Its answer shows that the WRITEs have arrived.
    client.qp.read(from.sge(0, 1), to.remote());
    client.send_cq.next_ok();
  }

  void run(size_t operations) override {
    const size_t window = workload_.shape == Shape::kStream ? kInFlight : 1;
    const size_t end = requests_.posted() + operations;
    while (requests_.posted() < end) {
      if (requests_.posted() + workload_.batch > requests_.done() + window) {
        take_completions();
      } else if (sends() && requests_.posted() == arrivals_.done() + window) {
        // iWARP has no flow control of its own: a SEND must find its receive.
        arrivals_.advance();
        arrivals_.refill();
      } else {
        requests_.post();
      }
    }
    if (workload_.verb == Verb::kWrite) {
      // A WRITE may complete long before it arrives, but this cannot overtake it.
      pair_.client.qp.post(verbs::Send{.local = {marker_out_.sge()}, .flags = 0});
      ++markers_;
    }
    if (reads() || payload_.reusing()) take_all_completions();
    arrivals_.reach(sends() ? end : markers_);
  }

  void settle() override {
    take_all_completions();
    arrivals_.refill();
  }

 private:
  [[nodiscard]] bool reads() const { return workload_.verb == Verb::kRead; }
  [[nodiscard]] bool sends() const { return workload_.verb == Verb::kSend; }

  void take_completions() {
    const size_t before = requests_.done();
    requests_.advance();
    payload_.release(before, requests_.done() - before);
  }

  void take_all_completions() {
    while (requests_.done() < requests_.posted()) take_completions();
  }

  const Workload& workload_;
  Payload& payload_;
  verbs::CmPair pair_;
  Mr source_;
  Mr sink_;
  Buffer marker_out_{pair_.client.pd, 1};
  Buffer marker_in_{pair_.server.pd, 1};
  size_t markers_ = 0;
  Sender requests_;
  Receiver arrivals_;
};

// The server sends back each message that it gets.
class Echo : public Runner {
 public:
  Echo(const Workload& workload, const Route& route, const Payload& payload)
      : pair_(route.server.host(), pair_options(route)),
        source_(pair_.client.pd, payload.source()),
        sink_(pair_.client.pd, payload.sink()),
        middle_(pair_.server.pd, kInFlight * workload.size()) {
    for (size_t n = 0; n < kInFlight; ++n) {
      const ibv_sge middle = middle_.sge(n * workload.size(), workload.size());
      pings_.prepare(n, IBV_WR_SEND, entry(payload.source(n), workload.size(), source_));
      at_server_.prepare(n, middle);
      pongs_.prepare(n, IBV_WR_SEND, middle);
      at_client_.prepare(n, entry(payload.sink(n), workload.size(), sink_));
    }
    at_server_.refill();
    at_client_.refill();
  }

  ~Echo() override { stop(pair_); }

  void run(size_t operations) override {
    for (size_t n = 0; n < operations; ++n) {
      pass(pings_, at_server_);
      pass(pongs_, at_client_);
    }
  }

  void settle() override {
    pings_.reach(pings_.posted());
    pongs_.reach(pongs_.posted());
    std::ranges::fill(middle_.bytes(), 0);
  }

 private:
  static void pass(Sender& from, Receiver& to) {
    if (from.posted() == from.done() + kInFlight / 2) from.advance();
    from.post();
    to.reach(from.posted());
    to.refill();
  }

  verbs::CmPair pair_;
  Mr source_;
  Mr sink_;
  Buffer middle_;
  Sender pings_{pair_.client, 1};
  Sender pongs_{pair_.server, 1};
  Receiver at_server_{pair_.server};
  Receiver at_client_{pair_.client};
};

}  // namespace

std::unique_ptr<Runner> rdma_runner(const Workload& workload, const Route& route,
                                    Payload& payload) {
  if (workload.shape == Shape::kConnect) return rdma_connector(route);
  if (workload.shape == Shape::kRoundTrip && workload.verb == Verb::kSend) {
    return std::make_unique<Echo>(workload, route, payload);
  }
  return std::make_unique<Transfer>(workload, route, payload);
}

}  // namespace loom::bench
