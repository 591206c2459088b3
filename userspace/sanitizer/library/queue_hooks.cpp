// SPDX-License-Identifier: GPL-2.0
// The making and the end of CQs, SRQs and QPs.
#include "data_hooks.hpp"
#include "lifetimes.hpp"
#include "object_hooks.hpp"
#include "real.hpp"
#include "requests.hpp"
#include "transitions.hpp"

namespace loom::sanitizer {
namespace {

// Each of these is called with the Lock, and for a context that is watched.
Cq& add_cq(Device& device, ibv_cq* cq) {
  remember(cq, "CQ", {cq->context, cq->channel});
  return device.cqs.insert_or_assign(cq, Cq{cq, Stack::here()}).first->second;
}

void add_srq(Device& device, ibv_srq* srq, const ibv_srq_attr& granted) {
  remember(srq, "SRQ", {srq->context, srq->pd});
  device.srqs.try_emplace(srq, &device, nullptr, "an SRQ on " + device.name, srq->pd->handle,
                          granted.max_wr, granted.max_sge, nullptr, Stack::here());
}

Qp* add_qp(Device& device, ibv_qp* qp, const ibv_qp_cap& granted, bool signals_all) {
  remember(qp, "QP", {qp->context, qp->pd, qp->send_cq, qp->recv_cq, qp->srq});
  const auto is_unknown = [&](const ibv_cq* cq) { return cq && !device.cqs.contains(cq); };
  if (is_unknown(qp->send_cq) || is_unknown(qp->recv_cq)) {
    report_unknown_queue();
    return nullptr;
  }
  return &device.qps.try_emplace(qp->qp_num, device, qp, granted, signals_all).first->second;
}

// A completion must say whose it is, and how many packets it took.
ibv_cq_ex* create_cq_ex(ibv_context* context, ibv_cq_init_attr_ex* given) {
  Device& device = *Device::of(context);
  const uint64_t flags = given->wc_flags;
  given->wc_flags |= IBV_WC_EX_WITH_QP_NUM | IBV_WC_EX_WITH_BYTE_LEN;
  ibv_cq_ex* const cq = device.real.create_cq_ex(context, given);
  given->wc_flags = flags;
  if (const Lock lock; cq) watch_extended(add_cq(device, ibv_cq_ex_to_cq(cq)), *cq);
  return cq;
}

ibv_srq* create_srq_ex(ibv_context* context, ibv_srq_init_attr_ex* given) {
  Device& device = *Device::of(context);
  ibv_srq* const srq = device.real.create_srq_ex(context, given);
  const bool is_plain =
      !(given->comp_mask & IBV_SRQ_INIT_ATTR_TYPE) || given->srq_type == IBV_SRQT_BASIC;
  if (const Lock lock; srq && is_plain) add_srq(device, srq, given->attr);
  return srq;
}

ibv_qp* create_qp_ex(ibv_context* context, ibv_qp_init_attr_ex* given) {
  Device& device = *Device::of(context);
  ibv_qp* const qp = device.real.create_qp_ex(context, given);
  if (!qp) return qp;
  const Lock lock;
  Qp* const known = add_qp(device, qp, given->cap, given->sq_sig_all);
  if (known && given->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) {
    watch_extended(*known, *reinterpret_cast<ibv_qp_ex*>(qp), given->send_ops_flags);
  }
  return qp;
}

// As destroy(), for an object that also has an entry in one of its device's maps.
template <typename Map, typename Object>
int destroy_in(Map Device::* map, const typename Map::key_type& key, Object* object,
               const char* call, int (*real)(Object*), auto before) {
  Device* const device = Device::of(object->context);
  typename Map::node_type node;
  if (const Lock lock; device) {
    if (auto* const known = Device::find(device->*map, key)) before(*device, *known);
    node = (device->*map).extract(key);
  }
  const int result = destroy(object, call, [=] { return real(object); });
  if (const Lock lock; result && node) (device->*map).insert(std::move(node));
  return result;
}

void take_attributes(Qp& known, const ibv_qp_attr& attributes, int mask) {
  if (mask & IBV_QP_STATE && attributes.qp_state == IBV_QPS_RESET) known.forget_requests();
  if (mask & IBV_QP_STATE) known.is_known_to_have_failed = attributes.qp_state >= IBV_QPS_SQD;
  if (mask & IBV_QP_RQ_PSN) known.explained_psn = attributes.rq_psn;
  if (mask & IBV_QP_PATH_MTU) known.mtu = 128U << attributes.path_mtu;
}

}  // namespace

void watch_queue_making(verbs_context& context) {
  context.create_cq_ex = create_cq_ex;
  context.create_srq_ex = create_srq_ex;
  context.create_qp_ex = create_qp_ex;
}

LOOM_HOOK(ibv_cq*, ibv_create_cq, ibv_context* context, int size, void* cookie,
          ibv_comp_channel* channel, int vector) {
  ibv_cq* const cq = LOOM_VERB(ibv_create_cq)(context, size, cookie, channel, vector);
  if (const Lock lock; cq && Device::of(context)) add_cq(*Device::of(context), cq);
  return cq;
}

LOOM_HOOK(int, ibv_destroy_cq, ibv_cq* cq) {
  await_acknowledgements(cq, true, cq->comp_events_completed);
  await_acknowledgements(cq, false, cq->async_events_completed);
  return destroy_in(&Device::cqs, cq, cq, "ibv_destroy_cq", LOOM_VERB(ibv_destroy_cq),
                    [](Device&, Cq&) {});
}

LOOM_HOOK(ibv_srq*, ibv_create_srq, ibv_pd* pd, ibv_srq_init_attr* given) {
  ibv_srq* const srq = LOOM_VERB(ibv_create_srq)(pd, given);
  if (const Lock lock; srq && Device::of(pd->context))
    add_srq(*Device::of(pd->context), srq, given->attr);
  return srq;
}

LOOM_HOOK(int, ibv_modify_srq, ibv_srq* srq, ibv_srq_attr* attributes, int mask) {
  const int error = LOOM_VERB(ibv_modify_srq)(srq, attributes, mask);
  Device* const device = Device::of(srq->context);
  if (const Lock lock; !error && mask & IBV_SRQ_MAX_WR && device) {
    if (Queue* const known = Device::find(device->srqs, srq)) known->depth = attributes->max_wr;
  }
  return error;
}

LOOM_HOOK(int, ibv_destroy_srq, ibv_srq* srq) {
  await_acknowledgements(srq, false, srq->events_completed);
  return destroy_in(&Device::srqs, srq, srq, "ibv_destroy_srq", LOOM_VERB(ibv_destroy_srq),
                    [](Device&, Queue& known) { known.clear(); });
}

LOOM_HOOK(ibv_qp*, ibv_create_qp, ibv_pd* pd, ibv_qp_init_attr* given) {
  ibv_qp* const qp = LOOM_VERB(ibv_create_qp)(pd, given);
  if (const Lock lock; qp && Device::of(pd->context))
    add_qp(*Device::of(pd->context), qp, given->cap, given->sq_sig_all);
  return qp;
}

LOOM_HOOK(int, ibv_modify_qp, ibv_qp* qp, ibv_qp_attr* attributes, int mask) {
  const int result = LOOM_VERB(ibv_modify_qp)(qp, attributes, mask);
  const int error = result == -1 ? errno : result;
  const Lock lock;
  Device* const device = Device::of(qp->context);
  Qp* const known = device ? Device::find(device->qps, qp->qp_num) : nullptr;
  if (known && error) report_refusal(*known, *attributes, mask, error);
  if (known && !error) take_attributes(*known, *attributes, mask);
  return result;
}

LOOM_HOOK(int, ibv_destroy_qp, ibv_qp* qp) {
  await_acknowledgements(qp, false, qp->events_completed);
  return destroy_in(&Device::qps, qp->qp_num, qp, "ibv_destroy_qp", LOOM_VERB(ibv_destroy_qp),
                    [](Device& device, Qp& known) {
                      for (Cq* const cq : {known.send_cq, known.receive_cq}) {
                        if (cq) examine_before_the_end(device, *cq);
                      }
                      known.forget_requests();
                    });
}

}  // namespace loom::sanitizer
