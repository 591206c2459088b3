// SPDX-License-Identifier: GPL-2.0
// Events, each of which holds up the end of its object until it is acknowledged.
#include <rdma/rdma_cma.h>

#include <algorithm>

#include "lifetimes.hpp"
#include "real.hpp"
#include "requests.hpp"

namespace loom::sanitizer {
namespace {

struct CmEvent {
  const rdma_cm_id* owner;
  const Stack* read;
};

auto& cm_events() {
  static auto& only = *new std::unordered_map<rdma_cm_event*, CmEvent>;
  return only;
}

// Null for the events of a port or a device.
const void* object_of(const ibv_async_event& event) {
  switch (event.event_type) {
    case IBV_EVENT_CQ_ERR:
      return event.element.cq;
    case IBV_EVENT_SRQ_ERR:
    case IBV_EVENT_SRQ_LIMIT_REACHED:
      return event.element.srq;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
    case IBV_EVENT_COMM_EST:
    case IBV_EVENT_SQ_DRAINED:
    case IBV_EVENT_PATH_MIG:
    case IBV_EVENT_PATH_MIG_ERR:
      return event.element.qp;
    default:
      return nullptr;
  }
}

// An id without a channel holds its last event itself, and librdmacm acknowledges that.
std::vector<rdma_cm_event*> held_against(const rdma_cm_id* id) {
  std::vector<rdma_cm_event*> held;
  for (const auto& [event, known] : cm_events()) {
    if (known.owner == id && event != id->event) held.push_back(event);
  }
  return held;
}

}  // namespace

LOOM_HOOK(int, ibv_get_cq_event, ibv_comp_channel* channel, ibv_cq** cq, void** cookie) {
  const int result = LOOM_VERB(ibv_get_cq_event)(channel, cq, cookie);
  if (const Lock lock; result == 0) count_event(*cq, true);
  return result;
}

LOOM_HOOK(int, ibv_get_async_event, ibv_context* context, ibv_async_event* event) {
  const int result = LOOM_VERB(ibv_get_async_event)(context, event);
  Device* const device = Device::of(context);
  if (result || !device) return result;
  const Lock lock;
  count_event(object_of(*event), false);
  if (event->event_type == IBV_EVENT_CQ_ERR) {
    if (Cq* const cq = Device::find(device->cqs, event->element.cq)) report_overrun(*device, *cq);
  }
  return result;
}

// A request for a connection counts against its listener.
LOOM_HOOK(int, rdma_get_cm_event, rdma_event_channel* channel, rdma_cm_event** event) {
  const int result = LOOM_REAL_IN("librdmacm", rdma_get_cm_event)(channel, event);
  if (const Lock lock; result == 0) {
    const bool is_request = (*event)->event == RDMA_CM_EVENT_CONNECT_REQUEST;
    cm_events()[*event] = {is_request ? (*event)->listen_id : (*event)->id, Stack::here()};
  }
  return result;
}

LOOM_HOOK(int, rdma_ack_cm_event, rdma_cm_event* event) {
  if (const Lock lock; event) cm_events().erase(event);
  return LOOM_REAL_IN("librdmacm", rdma_ack_cm_event)(event);
}

LOOM_HOOK(int, rdma_destroy_id, rdma_cm_id* id) {
  std::vector<rdma_cm_event*> held;
  if (!comes_true([&] { return (held = held_against(id)).empty(); })) {
    if (const Lock lock; const CmEvent* const known = Device::find(cm_events(), held[0])) {
      report({Kind::kUnacknowledged,
              "rdma_destroy_id will hang on events that were not acknowledged",
              words(held.size(), " of its events"),
              {{"destroyed at", Stack::here()}, {"read at", known->read}},
              "Call rdma_ack_cm_event before rdma_destroy_id. Copy what you need of the event "
              "first."});
    }
    if (has_one_thread()) std::ranges::for_each(held, hook_rdma_ack_cm_event);
  }
  return LOOM_REAL_IN("librdmacm", rdma_destroy_id)(id);
}

}  // namespace loom::sanitizer
