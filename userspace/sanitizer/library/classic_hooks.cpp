// SPDX-License-Identifier: GPL-2.0
// ibv_post_send(), ibv_poll_cq() and their like.
#include "data_hooks.hpp"

#include "requests.hpp"

namespace loom::sanitizer {
namespace {

Operation operation_of(ibv_wr_opcode opcode) {
  switch (opcode) {
    case IBV_WR_SEND:
    case IBV_WR_SEND_WITH_IMM:
    case IBV_WR_SEND_WITH_INV:
    case IBV_WR_TSO:
      return Operation::kSend;
    case IBV_WR_RDMA_WRITE:
      return Operation::kWrite;
    case IBV_WR_RDMA_WRITE_WITH_IMM:
      return Operation::kWriteWithImmediate;
    case IBV_WR_RDMA_READ:
      return Operation::kRead;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
      return Operation::kAtomic;
    default:
      return Operation::kOther;
  }
}

std::span<const ibv_sge> entries_of(const auto& request) {
  return {request.sg_list, static_cast<size_t>(std::max(request.num_sge, 0))};
}

void note(Queue& queue, const ibv_send_wr& request, const Stack* stack) {
  const Operation operation = operation_of(request.opcode);
  const auto entries =
      operation == Operation::kOther ? std::span<const ibv_sge>() : entries_of(request);
  post_send(*queue.qp, {request.wr_id, operation, request.send_flags, entries, stack});
}

void note(Queue& queue, const ibv_recv_wr& request, const Stack* stack) {
  post_receive(queue, {request.wr_id, Operation::kReceive, 0, entries_of(request), stack});
}

// Returns the queue that `find` gives, with its mutex held; or null.
Queue* begin_post(auto find, const auto* list) {
  std::optional<Lock> lock(std::in_place);
  Queue* const queue = find();
  if (!queue) {
    report_unknown_queue();
    return nullptr;
  }
  if (!queue->posting.try_lock()) {
    lock.reset();
    queue->posting.lock();
    lock.emplace();
  }
  const Stack* const stack = Stack::here(queue->last_post);
  for (; list; list = list->next) note(*queue, *list, stack);
  return queue;
}

// The requests are noted first: another thread may poll their completions before the post returns.
template <typename Wr>
int post(auto find, auto real, auto* object, Wr* list, Wr** refused) {
  Queue* const queue = begin_post(find, list);
  if (!queue) return real(object, list, refused);
  // Some providers leave it alone when they refuse all.
  Wr* first_refused = list;
  const int error = real(object, list, &first_refused);
  if (error) {
    const Lock lock;
    for (const Wr* request = first_refused; request; request = request->next) queue->take_back(1);
    if (refused) *refused = first_refused;
  }
  queue->posting.unlock();
  return error;
}

Queue* queue_of(Device& device, const ibv_qp* qp, Queue Qp::* which) {
  Qp* const known = Device::find(device.qps, qp->qp_num);
  return known ? &(known->*which) : nullptr;
}

[[gnu::flatten]] int post_sends(ibv_qp* qp, ibv_send_wr* list, ibv_send_wr** refused) {
  // A doorbell can be a write(), where a cancelled thread would leave the mutex locked.
  const Uncancelled until_unlocked(Uncancelled::kThenTest);
  Device& device = *Device::of(qp->context);
  return post([&] { return queue_of(device, qp, &Qp::sends); }, device.real.context.ops.post_send,
              qp, list, refused);
}

[[gnu::flatten]] int post_receives(ibv_qp* qp, ibv_recv_wr* list, ibv_recv_wr** refused) {
  Device& device = *Device::of(qp->context);
  return post([&] { return queue_of(device, qp, &Qp::own_receives); },
              device.real.context.ops.post_recv, qp, list, refused);
}

int post_shared(ibv_srq* srq, ibv_recv_wr* list, ibv_recv_wr** refused) {
  Device& device = *Device::of(srq->context);
  return post([&] { return Device::find(device.srqs, srq); }, device.real.context.ops.post_srq_recv,
              srq, list, refused);
}

int bind_window(ibv_qp* qp, ibv_mw* window, ibv_mw_bind* bind) {
  const Uncancelled until_unlocked(Uncancelled::kThenTest);
  Device& device = *Device::of(qp->context);
  ibv_send_wr request{
      .wr_id = bind->wr_id, .opcode = IBV_WR_BIND_MW, .send_flags = bind->send_flags};
  ibv_send_wr* refused = nullptr;
  const auto real = [&](auto...) { return device.real.context.ops.bind_mw(qp, window, bind); };
  return post([&] { return queue_of(device, qp, &Qp::sends); }, real, qp, &request, &refused);
}

[[gnu::flatten]] int poll(ibv_cq* cq, int most, ibv_wc* completions) {
  Device& device = *Device::of(cq->context);
  const int count = device.real.context.ops.poll_cq(cq, most, completions);
  if (count > 0) {
    const Lock lock;
    if (Cq* const known = Device::find(device.cqs, cq)) {
      for (const ibv_wc& completion : std::span(completions, count))
        complete(device, *known, completion);
    }
  }
  if (count < most) found_empty(device);
  return count;
}

}  // namespace

void watch_data_path(ibv_context_ops& operations) {
  operations.post_send = post_sends;
  operations.post_recv = post_receives;
  operations.post_srq_recv = post_shared;
  operations.bind_mw = bind_window;
  operations.poll_cq = poll;
}

}  // namespace loom::sanitizer
