// SPDX-License-Identifier: GPL-2.0
// Owning handles over libibverbs. A call that fails throws std::system_error with its errno, and
// a wait that runs out throws ETIMEDOUT; the try_ forms return instead. get() and -> reach the C
// object for whatever is not wrapped. As in C, an object must not outlive those it was made from.
#pragma once

#include <infiniband/verbs.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <loom/fd.hpp>
#include <loom/pattern.hpp>

namespace loom::verbs {

using Timeout = std::chrono::milliseconds;
// For what is sure to happen, even in a slow guest.
inline constexpr Timeout kPatience{30'000};

template <typename Object>
class Handle {
 public:
  Handle() = default;

  [[nodiscard]] Object* get() const { return object_.get(); }
  Object* operator->() const { return get(); }
  explicit operator bool() const { return get() != nullptr; }
  void reset() { object_.reset(); }
  Object* release() { return object_.release(); }

 protected:
  using Destroy = std::function<void(Object*)>;

  // Takes the result of the call named `what`, which is null, with errno set, if it failed.
  void own(Object* object, Destroy destroy, const char* what) {
    if (object == nullptr) throw_errno(what);
    object_ = {object, std::move(destroy)};
  }

 private:
  std::unique_ptr<Object, Destroy> object_;
};

// The devices of this moment, for a range-based for.
class DeviceList {
 public:
  DeviceList();

  [[nodiscard]] ibv_device** begin() const { return list_.get(); }
  [[nodiscard]] ibv_device** end() const { return begin() + count_; }

 private:
  int count_ = 0;
  std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list_;
};

class Context : public Handle<ibv_context> {
 public:
  Context() = default;
  explicit Context(const std::string& device);
  // A context that stays somebody else's, such as librdmacm's.
  static Context borrow(ibv_context* context);

  [[nodiscard]] std::string name() const;
  [[nodiscard]] ibv_device_attr query() const;
  [[nodiscard]] ibv_port_attr port(uint8_t port = 1) const;
  [[nodiscard]] ibv_gid gid(int index = 0, uint8_t port = 1) const;

  // Asynchronous events, already acknowledged.
  [[nodiscard]] std::optional<ibv_async_event> try_next_event(Timeout timeout = {}) const;
  [[nodiscard]] ibv_async_event next_event(Timeout timeout = kPatience) const;
  // Skips events of other types.
  ibv_async_event await_event(ibv_event_type type, Timeout timeout = kPatience) const;
};

class Pd : public Handle<ibv_pd> {
 public:
  Pd() = default;
  explicit Pd(const Context& context);
};

class CompChannel : public Handle<ibv_comp_channel> {
 public:
  CompChannel() = default;
  explicit CompChannel(const Context& context);

  // The CQ that was notified, with the event acknowledged, or null.
  [[nodiscard]] ibv_cq* try_next(Timeout timeout = {}) const;
};

// A completion queue with a channel of its own, so that waiting sleeps.
class Cq {
 public:
  Cq() = default;
  Cq(const Context& context, int depth);

  [[nodiscard]] ibv_cq* get() const { return queue_.get(); }
  ibv_cq* operator->() const { return get(); }
  [[nodiscard]] const CompChannel& channel() const { return queue_.channel(); }
  void reset() { queue_.reset(); }

  void arm(bool solicited_only = false) const;
  // Whether a notification arrives, which is then used up.
  [[nodiscard]] bool notified(Timeout timeout = kPatience) const;

  // Neither waits nor arms.
  [[nodiscard]] std::optional<ibv_wc> poll() const;
  // These arm the queue when they have to wait, and return completions of any status.
  [[nodiscard]] std::optional<ibv_wc> try_next(Timeout timeout) const;
  [[nodiscard]] ibv_wc next(Timeout timeout = kPatience) const;
  [[nodiscard]] std::vector<ibv_wc> take(size_t count, Timeout timeout = kPatience) const;
  // As next(), but a status other than success throws std::runtime_error.
  ibv_wc next_ok(Timeout timeout = kPatience) const;

 private:
  // The queue's deleter holds the channel, which therefore goes last, also on assignment.
  class Queue : public Handle<ibv_cq> {
   public:
    Queue() = default;
    Queue(const Context& context, int depth);
    [[nodiscard]] const CompChannel& channel() const { return *channel_; }

   private:
    std::shared_ptr<CompChannel> channel_;
  } queue_;
};

inline constexpr int kReadWrite =
    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
inline constexpr int kFullAccess = kReadWrite | IBV_ACCESS_REMOTE_ATOMIC;

// The target of a READ, a WRITE or an atomic.
struct Remote {
  uint64_t address = 0;
  uint32_t key = 0;
};

// A registration of the caller's memory.
class Mr : public Handle<ibv_mr> {
 public:
  Mr() = default;
  Mr(const Pd& pd, std::span<uint8_t> memory, int access = kReadWrite);
};

// Registered memory, page-aligned and zeroed.
class Buffer {
 public:
  static constexpr size_t kRest = std::dynamic_extent;

  Buffer() = default;
  Buffer(const Pd& pd, size_t size, int access = kReadWrite);

  [[nodiscard]] size_t size() const { return bytes_.size(); }
  [[nodiscard]] uint8_t* data() const { return bytes_.data(); }
  [[nodiscard]] std::span<uint8_t> bytes(size_t offset = 0, size_t length = kRest) const;
  [[nodiscard]] const Mr& mr() const { return mr_; }
  // The memory stays, and sge() and remote() go on giving the dead keys.
  void deregister() { mr_.reset(); }

  // Not checked against the size, so that a test can ask for too much.
  [[nodiscard]] ibv_sge sge(size_t offset = 0, size_t length = kRest) const;
  [[nodiscard]] Remote remote(size_t offset = 0) const;

  // The pattern starts at `offset`, wherever that is.
  void fill(uint64_t seed, size_t offset = 0, size_t length = kRest) const;
  [[nodiscard]] bool holds(uint64_t seed, size_t offset = 0, size_t length = kRest) const;
  [[nodiscard]] bool is_zero(size_t offset = 0, size_t length = kRest) const;

 private:
  std::shared_ptr<void> mapping_;
  std::span<uint8_t> bytes_;
  Mr mr_;
  uint32_t lkey_ = 0;
  uint32_t rkey_ = 0;
};

class Ah : public Handle<ibv_ah> {
 public:
  Ah() = default;
  Ah(const Pd& pd, ibv_ah_attr attributes);
};

// The way from port `from_port` to port `to_port` of `to`: by LID, and with a GRH if `gid_index`
// is given, which RoCE needs.
ibv_ah_attr route_to(const Context& to, uint8_t to_port = 1, uint8_t from_port = 1,
                     std::optional<int> gid_index = {});

// Work requests: qp.post(Send{.opcode = IBV_WR_RDMA_READ, .local = {a.sge()}, .remote = ...}).
struct Send {
  uint64_t id = 0;
  ibv_wr_opcode opcode = IBV_WR_SEND;
  std::vector<ibv_sge> local{};
  Remote remote{};
  unsigned flags = IBV_SEND_SIGNALED;
  uint32_t immediate = 0;  // in host order; for the opcodes that invalidate, the key
  uint64_t compare_add = 0;
  uint64_t swap = 0;
  ibv_ah* ah = nullptr;  // with the next two, the destination of a datagram
  uint32_t remote_qpn = 0;
  uint32_t qkey = 0;
};

struct Receive {
  uint64_t id = 0;
  std::vector<ibv_sge> local{};
};

class Srq : public Handle<ibv_srq> {
 public:
  Srq() = default;
  Srq(const Pd& pd, ibv_srq_attr attributes);

  [[nodiscard]] ibv_srq_attr query() const;
  void set_limit(uint32_t limit) const;
  // Returns 0 or an errno.
  [[nodiscard]] int try_post(const Receive& request) const;
  void post(const Receive& request) const;
  void receive(ibv_sge into, uint64_t id = 0) const { post({.id = id, .local = {into}}); }
};

struct QpOptions {
  ibv_qp_type type = IBV_QPT_RC;
  uint32_t send_depth = 16;
  uint32_t recv_depth = 16;
  uint32_t send_sges = 1;
  uint32_t recv_sges = 1;
  uint32_t max_inline = 0;
  bool signal_all = false;
};

ibv_qp_init_attr init_attributes(const Cq& send_cq, const Cq& recv_cq, const QpOptions& options,
                                 const Srq* srq = nullptr);

// What the state transitions set. Each takes the fields that apply to the QP's type.
struct QpSettings {
  uint8_t port = 1;
  uint16_t pkey_index = 0;
  uint32_t qkey = 0x11111111;
  int access = kFullAccess;
  ibv_mtu mtu = IBV_MTU_1024;
  uint32_t psn = 0;
  uint8_t responder_resources = 4;
  uint8_t initiator_depth = 4;
  uint8_t min_rnr_timer = 12;
  uint8_t timeout = 18;
  uint8_t retry_count = 7;
  uint8_t rnr_retry = 7;
};

class Qp : public Handle<ibv_qp> {
 public:
  Qp() = default;
  Qp(const Pd& pd, ibv_qp_init_attr attributes);
  Qp(const Pd& pd, const Cq& send_cq, const Cq& recv_cq, const QpOptions& options = {},
     const Srq* srq = nullptr)
      : Qp(pd, init_attributes(send_cq, recv_cq, options, srq)) {}

  [[nodiscard]] uint32_t number() const { return get()->qp_num; }
  // What creation granted, which may be more than was asked for.
  [[nodiscard]] const ibv_qp_cap& capabilities() const { return capabilities_; }
  [[nodiscard]] ibv_qp_attr query(int mask = IBV_QP_STATE | IBV_QP_CAP) const;
  [[nodiscard]] ibv_qp_state state() const { return query().qp_state; }

  // Returns 0 or an errno.
  [[nodiscard]] int try_modify(ibv_qp_attr attributes, int mask) const;
  void modify(const ibv_qp_attr& attributes, int mask) const;
  // A transition that takes no attributes, such as that to ERR or RESET.
  void move_to(ibv_qp_state state) const;
  void to_init(const QpSettings& settings = {}) const;
  void to_rtr(const ibv_ah_attr& route, uint32_t peer_qpn, const QpSettings& settings = {}) const;
  void to_rts(const QpSettings& settings = {}) const;
  // All three. A UD QP ignores the route and the peer.
  void bring_up(const ibv_ah_attr& route = {}, uint32_t peer_qpn = 0,
                const QpSettings& settings = {}) const;

  // These return 0 or an errno. A list is posted by one call.
  [[nodiscard]] int try_post(std::span<const Send> list) const;
  [[nodiscard]] int try_post(const Send& request) const { return try_post({&request, 1}); }
  [[nodiscard]] int try_post(const Receive& request) const;
  void post(std::span<const Send> list) const;
  void post(const Send& request) const { post({&request, 1}); }
  void post(const Receive& request) const;

  // The common requests: signalled, with one scatter entry.
  void send(ibv_sge from, uint64_t id = 0) const;
  void receive(ibv_sge into, uint64_t id = 0) const;
  void write(ibv_sge from, Remote to, uint64_t id = 0) const;
  void read(ibv_sge into, Remote from, uint64_t id = 0) const;

 private:
  friend class CmId;

  ibv_qp_cap capabilities_{};
};

}  // namespace loom::verbs
