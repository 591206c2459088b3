// SPDX-License-Identifier: GPL-2.0
#include "model.hpp"

#include "real.hpp"

namespace loom::sanitizer {

Request& Queue::add(uint64_t id, Operation operation, bool completes, const Stack* posted) {
  if (spare.empty()) spare.emplace_back();
  pending.splice(pending.end(), spare, spare.begin());
  Request& request = pending.back();
  request.id = id;
  request.posted = posted;
  request.operation = operation;
  request.completes = completes;
  completing += completes;
  if (owed) *owed += completes;
  return request;
}

void Queue::remove(Requests::iterator request) {
  request->release();
  completing -= request->completes;
  if (owed) *owed -= request->completes;
  spare.splice(spare.begin(), pending, request);
}

void Queue::take_back(size_t count) {
  for (; count && !pending.empty(); --count) remove(std::prev(pending.end()));
}

[[gnu::cold, gnu::noinline]] std::string Queue::describe(const Request& request) const {
  static constexpr std::array kNames{"SEND",    "WRITE",  "WRITE with immediate", "READ", "atomic",
                                     "receive", "request"};
  const std::string data =
      request.length ? words(" of ", request.length, " bytes at ", Hex{request.address}) : "";
  return words(kNames[static_cast<size_t>(request.operation)], data, ", wr_id ", request.id, ", ",
               name);
}

Qp::Qp(Device& device, ibv_qp* qp, const ibv_qp_cap& granted, bool signals_all)
    : qp(qp),
      send_cq(Device::find(device.cqs, qp->send_cq)),
      receive_cq(Device::find(device.cqs, qp->recv_cq)),
      shared(Device::find(device.srqs, qp->srq)),
      max_inline(granted.max_inline_data),
      signals_all(signals_all),
      sends{&device,
            this,
            words("QP ", Hex{qp->qp_num}, " on ", device.name),
            qp->pd ? qp->pd->handle : 0,
            granted.max_send_wr,
            granted.max_send_sge,
            send_cq ? &send_cq->sends : nullptr,
            Stack::here()},
      own_receives{&device,
                   this,
                   sends.name,
                   sends.domain,
                   granted.max_recv_wr,
                   granted.max_recv_sge,
                   receive_cq ? &receive_cq->receives : nullptr,
                   sends.made} {
  if (shared && receive_cq) receive_cq->was_crowded = true;
}

[[gnu::cold, gnu::noinline]] ibv_qp_attr Qp::query() const {
  const Uncancelled uncancelled;
  ibv_qp_attr attributes{};
  ibv_qp_init_attr unused;
  if (queries().qp(qp, &attributes, IBV_QP_STATE | IBV_QP_RQ_PSN, &unused)) {
    return {.qp_state = IBV_QPS_ERR, .rq_psn = explained_psn};  // its device has gone
  }
  return attributes;
}

// To an iWARP device, SQD means that the connection is closing.
bool Qp::is_dead() const {
  const ibv_qp_state state = query().qp_state;
  return state == IBV_QPS_ERR || (sends.device->is_iwarp && state >= IBV_QPS_SQD);
}

// Receives that it took from its SRQ may never be polled now, and nothing says which those are.
void Qp::forget_requests() {
  sends.clear();
  own_receives.clear();
  if (shared) shared->clear();
  if (std::exchange(is_waiting, false)) std::erase(process().waiting, this);
  unanswered = 0;
  unless_it_ends.reset();
}

// The slot is one that libibverbs keeps only for the layout of its first ABI. It spares an empty
// poll the Lock.
Device* Device::of(const ibv_context* context) {
  const auto slot = reinterpret_cast<uintptr_t>(context->ops._compat_async_event);
  return slot >> 63 ? reinterpret_cast<Device*>(~slot) : nullptr;
}

void Device::attach(ibv_context* context, Device* device) {
  context->ops._compat_async_event =
      reinterpret_cast<void* (*)()>(~reinterpret_cast<uintptr_t>(device));
}

// It is never destroyed: other libraries use verbs in their own destructors.
Process& process() {
  static Process& only = *new Process;
  return only;
}

}  // namespace loom::sanitizer
