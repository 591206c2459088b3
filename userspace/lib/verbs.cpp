// SPDX-License-Identifier: GPL-2.0
#include <loom/verbs.hpp>

#include <arpa/inet.h>
#include <sys/mman.h>

#include <algorithm>
#include <stdexcept>

namespace loom::verbs {
namespace {

class Deadline {
 public:
  explicit Deadline(Timeout timeout) : end_(std::chrono::steady_clock::now() + timeout) {}

  [[nodiscard]] Timeout left() const {
    return std::max(Timeout{}, std::chrono::ceil<Timeout>(end_ - std::chrono::steady_clock::now()));
  }

 private:
  std::chrono::steady_clock::time_point end_;
};

// Verbs return an errno, but some providers return -1 and set errno, or a negated errno.
int error_of(int result) {
  if (result == -1) return errno;
  return result < 0 ? -result : result;
}

void require(int result, const char* what) {
  if (result != 0) throw_errno(what, error_of(result));
}

// The C requests point to their scatter lists without const, but only read them.
ibv_sge* scatter_list(const std::vector<ibv_sge>& entries) {
  return const_cast<ibv_sge*>(entries.data());
}

ibv_recv_wr to_c(const Receive& request) {
  return {.wr_id = request.id,
          .next = nullptr,
          .sg_list = scatter_list(request.local),
          .num_sge = static_cast<int>(request.local.size())};
}

ibv_send_wr to_c(const Send& request) {
  ibv_send_wr wr{};
  wr.wr_id = request.id;
  wr.sg_list = scatter_list(request.local);
  wr.num_sge = static_cast<int>(request.local.size());
  wr.opcode = request.opcode;
  wr.send_flags = request.flags;
  if (request.opcode == IBV_WR_SEND_WITH_INV || request.opcode == IBV_WR_LOCAL_INV) {
    wr.invalidate_rkey = request.immediate;
  } else {
    wr.imm_data = htonl(request.immediate);
  }
  if (request.ah != nullptr) {
    wr.wr.ud = {.ah = request.ah, .remote_qpn = request.remote_qpn, .remote_qkey = request.qkey};
  } else if (request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
             request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
    wr.wr.atomic = {.remote_addr = request.remote.address,
                    .compare_add = request.compare_add,
                    .swap = request.swap,
                    .rkey = request.remote.key};
  } else {
    wr.wr.rdma = {.remote_addr = request.remote.address, .rkey = request.remote.key};
  }
  return wr;
}

}  // namespace

DeviceList::DeviceList() : list_(ibv_get_device_list(&count_), ibv_free_device_list) {
  // ENOSYS says that ib_uverbs is not loaded.
  if (!list_ && errno != ENOSYS) throw_errno("ibv_get_device_list");
}

Context::Context(const std::string& device) {
  for (ibv_device* candidate : DeviceList()) {
    if (device == ibv_get_device_name(candidate)) {
      own(ibv_open_device(candidate), ibv_close_device, "ibv_open_device");
      return;
    }
  }
  throw_errno("RDMA device " + device, ENODEV);
}

Context Context::borrow(ibv_context* context) {
  if (context == nullptr) throw_errno("no device is bound", ENODEV);
  const auto keep = [](ibv_context*) {};
  Context borrowed;
  borrowed.own(context, keep, "borrow");
  return borrowed;
}

std::string Context::name() const { return ibv_get_device_name(get()->device); }

ibv_device_attr Context::query() const {
  ibv_device_attr attributes{};
  require(ibv_query_device(get(), &attributes), "ibv_query_device");
  return attributes;
}

ibv_port_attr Context::port(uint8_t port) const {
  ibv_port_attr attributes{};
  require(ibv_query_port(get(), port, &attributes), "ibv_query_port");
  return attributes;
}

ibv_gid Context::gid(int index, uint8_t port) const {
  ibv_gid gid{};
  require(ibv_query_gid(get(), port, index, &gid), "ibv_query_gid");
  return gid;
}

std::optional<ibv_async_event> Context::try_next_event(Timeout timeout) const {
  if (!wait_readable(get()->async_fd, timeout)) return std::nullopt;
  ibv_async_event event{};
  require(ibv_get_async_event(get(), &event), "ibv_get_async_event");
  ibv_ack_async_event(&event);
  return event;
}

ibv_async_event Context::next_event(Timeout timeout) const {
  if (const auto event = try_next_event(timeout)) return *event;
  throw_errno("waiting for an asynchronous event", ETIMEDOUT);
}

ibv_async_event Context::await_event(ibv_event_type type, Timeout timeout) const {
  const Deadline deadline(timeout);
  std::string others;
  while (const auto event = try_next_event(deadline.left())) {
    if (event->event_type == type) return *event;
    others += std::string("; saw ") + ibv_event_type_str(event->event_type);
  }
  throw_errno(std::string("waiting for ") + ibv_event_type_str(type) + others, ETIMEDOUT);
}

Pd::Pd(const Context& context) { own(ibv_alloc_pd(context.get()), ibv_dealloc_pd, "ibv_alloc_pd"); }

CompChannel::CompChannel(const Context& context) {
  own(ibv_create_comp_channel(context.get()), ibv_destroy_comp_channel, "ibv_create_comp_channel");
}

ibv_cq* CompChannel::try_next(Timeout timeout) const {
  if (!wait_readable(get()->fd, timeout)) return nullptr;
  ibv_cq* cq = nullptr;
  void* cookie = nullptr;
  require(ibv_get_cq_event(get(), &cq, &cookie), "ibv_get_cq_event");
  ibv_ack_cq_events(cq, 1);
  return cq;
}

Cq::Queue::Queue(const Context& context, int depth)
    : channel_(std::make_shared<CompChannel>(context)) {
  const auto destroy = [channel = channel_](ibv_cq* cq) { ibv_destroy_cq(cq); };
  own(ibv_create_cq(context.get(), depth, nullptr, channel_->get(), 0), destroy, "ibv_create_cq");
}

Cq::Cq(const Context& context, int depth) : queue_(context, depth) {}

void Cq::arm(bool solicited_only) const {
  require(ibv_req_notify_cq(get(), solicited_only ? 1 : 0), "ibv_req_notify_cq");
}

bool Cq::notified(Timeout timeout) const { return channel().try_next(timeout) != nullptr; }

std::optional<ibv_wc> Cq::poll() const {
  ibv_wc completion{};
  if (check(ibv_poll_cq(get(), 1, &completion), "ibv_poll_cq") == 0) return std::nullopt;
  return completion;
}

std::optional<ibv_wc> Cq::try_next(Timeout timeout) const {
  const Deadline deadline(timeout);
  do {
    if (const auto completion = poll()) return completion;
    arm();
    // One that came between the poll and the arming raises no event.
    if (const auto completion = poll()) return completion;
  } while (notified(deadline.left()));
  return std::nullopt;
}

ibv_wc Cq::next(Timeout timeout) const {
  if (const auto completion = try_next(timeout)) return *completion;
  throw_errno("waiting for a completion", ETIMEDOUT);
}

std::vector<ibv_wc> Cq::take(size_t count, Timeout timeout) const {
  std::vector<ibv_wc> completions;
  while (completions.size() < count) {
    const auto completion = try_next(timeout);
    if (!completion) {
      throw_errno("waiting for completion " + std::to_string(completions.size() + 1) + " of " +
                      std::to_string(count),
                  ETIMEDOUT);
    }
    completions.push_back(*completion);
  }
  return completions;
}

ibv_wc Cq::next_ok(Timeout timeout) const {
  const ibv_wc completion = next(timeout);
  if (completion.status != IBV_WC_SUCCESS) {
    throw std::runtime_error("request " + std::to_string(completion.wr_id) +
                             " failed: " + ibv_wc_status_str(completion.status));
  }
  return completion;
}

Mr::Mr(const Pd& pd, std::span<uint8_t> memory, int access) {
  own(ibv_reg_mr(pd.get(), memory.data(), memory.size(), access), ibv_dereg_mr, "ibv_reg_mr");
}

Buffer::Buffer(const Pd& pd, size_t size, int access) {
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw_errno("mmap");
  mapping_ = {start, [size](void* address) { munmap(address, size); }};
  bytes_ = {static_cast<uint8_t*>(start), size};
  mr_ = Mr(pd, bytes_, access);
  lkey_ = mr_->lkey;
  rkey_ = mr_->rkey;
}

std::span<uint8_t> Buffer::bytes(size_t offset, size_t length) const {
  if (offset > size() || (length != kRest && length > size() - offset)) {
    throw std::out_of_range("range past the end of the buffer");
  }
  return bytes_.subspan(offset, length);
}

ibv_sge Buffer::sge(size_t offset, size_t length) const {
  return {.addr = remote(offset).address,
          .length = static_cast<uint32_t>(length == kRest ? size() - offset : length),
          .lkey = lkey_};
}

Remote Buffer::remote(size_t offset) const {
  return {.address = reinterpret_cast<uintptr_t>(data()) + offset, .key = rkey_};
}

void Buffer::fill(uint64_t seed, size_t offset, size_t length) const {
  fill_pattern(bytes(offset, length), seed);
}

bool Buffer::holds(uint64_t seed, size_t offset, size_t length) const {
  return holds_pattern(bytes(offset, length), seed);
}

bool Buffer::is_zero(size_t offset, size_t length) const {
  return std::ranges::all_of(bytes(offset, length), [](uint8_t byte) { return byte == 0; });
}

Ah::Ah(const Pd& pd, ibv_ah_attr attributes) {
  own(ibv_create_ah(pd.get(), &attributes), ibv_destroy_ah, "ibv_create_ah");
}

ibv_ah_attr route_to(const Context& to, uint8_t to_port, uint8_t from_port,
                     std::optional<int> gid_index) {
  ibv_ah_attr route{};
  route.dlid = to.port(to_port).lid;
  route.port_num = from_port;
  if (gid_index) {
    route.is_global = 1;
    route.grh.dgid = to.gid(*gid_index, to_port);
    route.grh.sgid_index = static_cast<uint8_t>(*gid_index);
    route.grh.hop_limit = 1;
  }
  return route;
}

Srq::Srq(const Pd& pd, ibv_srq_attr attributes) {
  ibv_srq_init_attr init{.srq_context = nullptr, .attr = attributes};
  own(ibv_create_srq(pd.get(), &init), ibv_destroy_srq, "ibv_create_srq");
}

ibv_srq_attr Srq::query() const {
  ibv_srq_attr attributes{};
  require(ibv_query_srq(get(), &attributes), "ibv_query_srq");
  return attributes;
}

void Srq::set_limit(uint32_t limit) const {
  ibv_srq_attr attributes{.max_wr = 0, .max_sge = 0, .srq_limit = limit};
  require(ibv_modify_srq(get(), &attributes, IBV_SRQ_LIMIT), "ibv_modify_srq");
}

int Srq::try_post(const Receive& request) const {
  ibv_recv_wr wr = to_c(request);
  ibv_recv_wr* refused = nullptr;
  return error_of(ibv_post_srq_recv(get(), &wr, &refused));
}

void Srq::post(const Receive& request) const { require(try_post(request), "ibv_post_srq_recv"); }

ibv_qp_init_attr init_attributes(const Cq& send_cq, const Cq& recv_cq, const QpOptions& options,
                                 const Srq* srq) {
  return {.qp_context = nullptr,
          .send_cq = send_cq.get(),
          .recv_cq = recv_cq.get(),
          .srq = srq != nullptr ? srq->get() : nullptr,
          .cap = {.max_send_wr = options.send_depth,
                  .max_recv_wr = options.recv_depth,
                  .max_send_sge = options.send_sges,
                  .max_recv_sge = options.recv_sges,
                  .max_inline_data = options.max_inline},
          .qp_type = options.type,
          .sq_sig_all = options.signal_all ? 1 : 0};
}

Qp::Qp(const Pd& pd, ibv_qp_init_attr attributes) {
  own(ibv_create_qp(pd.get(), &attributes), ibv_destroy_qp, "ibv_create_qp");
  capabilities_ = attributes.cap;
}

ibv_qp_attr Qp::query(int mask) const {
  ibv_qp_attr attributes{};
  ibv_qp_init_attr init{};
  require(ibv_query_qp(get(), &attributes, mask, &init), "ibv_query_qp");
  return attributes;
}

int Qp::try_modify(ibv_qp_attr attributes, int mask) const {
  return error_of(ibv_modify_qp(get(), &attributes, mask));
}

void Qp::modify(const ibv_qp_attr& attributes, int mask) const {
  require(try_modify(attributes, mask), "ibv_modify_qp");
}

void Qp::move_to(ibv_qp_state state) const {
  ibv_qp_attr attributes{};
  attributes.qp_state = state;
  modify(attributes, IBV_QP_STATE);
}

void Qp::to_init(const QpSettings& settings) const {
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_INIT;
  attributes.port_num = settings.port;
  attributes.pkey_index = settings.pkey_index;
  attributes.qkey = settings.qkey;
  attributes.qp_access_flags = settings.access;
  const int keys = get()->qp_type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
  modify(attributes, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | keys);
}

void Qp::to_rtr(const ibv_ah_attr& route, uint32_t peer_qpn, const QpSettings& settings) const {
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_RTR;
  attributes.ah_attr = route;
  attributes.path_mtu = settings.mtu;
  attributes.dest_qp_num = peer_qpn;
  attributes.rq_psn = settings.psn;
  attributes.max_dest_rd_atomic = settings.responder_resources;
  attributes.min_rnr_timer = settings.min_rnr_timer;
  int mask = IBV_QP_STATE;
  if (get()->qp_type != IBV_QPT_UD) {
    mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
  }
  if (get()->qp_type == IBV_QPT_RC) mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  modify(attributes, mask);
}

void Qp::to_rts(const QpSettings& settings) const {
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_RTS;
  attributes.sq_psn = settings.psn;
  attributes.timeout = settings.timeout;
  attributes.retry_cnt = settings.retry_count;
  attributes.rnr_retry = settings.rnr_retry;
  attributes.max_rd_atomic = settings.initiator_depth;
  int mask = IBV_QP_STATE | IBV_QP_SQ_PSN;
  if (get()->qp_type == IBV_QPT_RC) {
    mask |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
  }
  modify(attributes, mask);
}

void Qp::bring_up(const ibv_ah_attr& route, uint32_t peer_qpn, const QpSettings& settings) const {
  to_init(settings);
  to_rtr(route, peer_qpn, settings);
  to_rts(settings);
}

int Qp::try_post(std::span<const Send> list) const {
  if (list.empty()) return 0;
  std::vector<ibv_send_wr> chain;
  chain.reserve(list.size());
  for (const Send& request : list) chain.push_back(to_c(request));
  for (size_t i = 1; i < chain.size(); ++i) chain[i - 1].next = &chain[i];
  ibv_send_wr* refused = nullptr;
  return error_of(ibv_post_send(get(), chain.data(), &refused));
}

int Qp::try_post(const Receive& request) const {
  ibv_recv_wr wr = to_c(request);
  ibv_recv_wr* refused = nullptr;
  return error_of(ibv_post_recv(get(), &wr, &refused));
}

void Qp::post(std::span<const Send> list) const { require(try_post(list), "ibv_post_send"); }

void Qp::post(const Receive& request) const { require(try_post(request), "ibv_post_recv"); }

void Qp::send(ibv_sge from, uint64_t id) const { post(Send{.id = id, .local = {from}}); }

void Qp::receive(ibv_sge into, uint64_t id) const { post(Receive{.id = id, .local = {into}}); }

void Qp::write(ibv_sge from, Remote to, uint64_t id) const {
  post(Send{.id = id, .opcode = IBV_WR_RDMA_WRITE, .local = {from}, .remote = to});
}

void Qp::read(ibv_sge into, Remote from, uint64_t id) const {
  post(Send{.id = id, .opcode = IBV_WR_RDMA_READ, .local = {into}, .remote = from});
}

}  // namespace loom::verbs
