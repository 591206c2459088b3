// SPDX-License-Identifier: GPL-2.0
#include "transitions.hpp"

#include <cstring>

#include "real.hpp"

namespace loom::sanitizer {
namespace {

// By their bits in the mask.
constexpr std::array kAttributes{"STATE",
                                 "CUR_STATE",
                                 "EN_SQD_ASYNC_NOTIFY",
                                 "ACCESS_FLAGS",
                                 "PKEY_INDEX",
                                 "PORT",
                                 "QKEY",
                                 "AV",
                                 "PATH_MTU",
                                 "TIMEOUT",
                                 "RETRY_CNT",
                                 "RNR_RETRY",
                                 "RQ_PSN",
                                 "MAX_QP_RD_ATOMIC",
                                 "ALT_PATH",
                                 "MIN_RNR_TIMER",
                                 "SQ_PSN",
                                 "MAX_DEST_RD_ATOMIC",
                                 "PATH_MIG_STATE",
                                 "CAP",
                                 "DEST_QPN"};
constexpr int kKnown = (1 << kAttributes.size()) - 1;

// The attributes that a QP of each type has at all. A transition takes those of its own that it
// has.
constexpr int kOfAll = IBV_QP_STATE | IBV_QP_CUR_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY |
                       IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_SQ_PSN;
constexpr int kOfUd = kOfAll | IBV_QP_QKEY;
constexpr int kOfUc = kOfAll | IBV_QP_ACCESS_FLAGS | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                      IBV_QP_RQ_PSN | IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE;
constexpr int kOfRequester =
    IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
constexpr int kOfResponder = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
constexpr int kOfRc = kOfUc | kOfRequester | kOfResponder;

struct Transition {
  ibv_qp_state from, to;
  int required, optional;
};

constexpr int kRights = IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS;
constexpr int kPlace = IBV_QP_PKEY_INDEX | IBV_QP_PORT | kRights;
constexpr int kInFlight =
    IBV_QP_CUR_STATE | kRights | IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE | IBV_QP_MIN_RNR_TIMER;
constexpr std::array<Transition, 9> kTransitions{{
    {IBV_QPS_RESET, IBV_QPS_INIT, kPlace, 0},
    {IBV_QPS_INIT, IBV_QPS_INIT, 0, kPlace},
    {IBV_QPS_INIT, IBV_QPS_RTR,
     IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | kOfResponder,
     IBV_QP_PKEY_INDEX | kRights | IBV_QP_ALT_PATH},
    {IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN | kOfRequester, kInFlight},
    {IBV_QPS_RTS, IBV_QPS_RTS, 0, kInFlight},
    {IBV_QPS_RTS, IBV_QPS_SQD, 0, IBV_QP_EN_SQD_ASYNC_NOTIFY},
    {IBV_QPS_SQD, IBV_QPS_RTS, 0, kInFlight},
    {IBV_QPS_SQD, IBV_QPS_SQD, 0,
     kPlace | IBV_QP_AV | IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE | kOfRequester | kOfResponder},
    {IBV_QPS_SQE, IBV_QPS_RTS, 0, IBV_QP_CUR_STATE | kRights},
}};

const char* name_of(ibv_qp_state state) {
  static constexpr std::array kStates{"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};
  return state < kStates.size() ? kStates[state] : "an unknown state";
}

std::string names_in(int mask) {
  std::string names;
  for (size_t bit = 0; bit < kAttributes.size(); ++bit) {
    if (mask >> bit & 1) names += words(names.empty() ? "" : ", ", "IBV_QP_", kAttributes[bit]);
  }
  return names;
}

std::optional<Transition> find_transition(ibv_qp_state from, ibv_qp_state to) {
  for (const Transition& one : kTransitions) {
    if (one.from == from && one.to == to) return one;
  }
  if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET))
    return {{from, to, 0, 0}};
  return {};
}

struct Faults {
  void add(const std::string& fault) { text += (text.empty() ? "" : "; ") + fault; }
  void limit(int bit, const char* field, int64_t value, int64_t least, int64_t most) {
    if (mask & bit && (value < least || value > most)) {
      add(words(field, " is ", value, ", and must be from ", least, " to ", most));
    }
  }

  int mask;
  std::string text;
};

void check_mask(Faults& faults, ibv_qp_type type, ibv_qp_state from, ibv_qp_state to) {
  const int own = type == IBV_QPT_RC   ? kOfRc
                  : type == IBV_QPT_UC ? kOfUc
                  : type == IBV_QPT_UD ? kOfUd
                                       : 0;
  const auto transition = find_transition(from, to);
  if (!transition) {
    faults.add(from == to && !(faults.mask & IBV_QP_STATE)
                   ? "the mask lacks IBV_QP_STATE"
                   : "there is no such transition; the way is RESET, INIT, RTR, RTS");
    return;
  }
  if (!own) return;
  if (const int missing = transition->required & own & ~faults.mask)
    faults.add("the mask lacks " + names_in(missing));
  const int allowed = (transition->required | transition->optional | IBV_QP_STATE) & own;
  if (const int excess = faults.mask & kKnown & ~allowed)
    faults.add("the mask must not have " + names_in(excess));
}

void check_values(Faults& faults, ibv_context* context, const ibv_qp_attr& wanted) {
  ibv_device_attr device{};
  if (queries().device(context, &device)) return;
  faults.limit(IBV_QP_PORT, "port_num", wanted.port_num, 1, device.phys_port_cnt);
  faults.limit(IBV_QP_PKEY_INDEX, "pkey_index", wanted.pkey_index, 0,
               std::max(1, +device.max_pkeys) - 1);
  faults.limit(IBV_QP_PATH_MTU, "path_mtu, an enum ibv_mtu,", wanted.path_mtu, IBV_MTU_256,
               IBV_MTU_4096);
  faults.limit(IBV_QP_DEST_QPN, "dest_qp_num", wanted.dest_qp_num, 0, 0xffffff);
  faults.limit(IBV_QP_TIMEOUT, "timeout", wanted.timeout, 0, 31);
  faults.limit(IBV_QP_MIN_RNR_TIMER, "min_rnr_timer", wanted.min_rnr_timer, 0, 31);
  faults.limit(IBV_QP_RETRY_CNT, "retry_cnt", wanted.retry_cnt, 0, 7);
  faults.limit(IBV_QP_RNR_RETRY, "rnr_retry", wanted.rnr_retry, 0, 7);
  faults.limit(IBV_QP_MAX_QP_RD_ATOMIC, "max_rd_atomic", wanted.max_rd_atomic, 0,
               device.max_qp_init_rd_atom);
  faults.limit(IBV_QP_MAX_DEST_RD_ATOMIC, "max_dest_rd_atomic", wanted.max_dest_rd_atomic, 0,
               device.max_qp_rd_atom);
  faults.limit(IBV_QP_AV, "ah_attr.port_num", wanted.ah_attr.port_num, 1, device.phys_port_cnt);
  faults.limit(IBV_QP_AV, "ah_attr.sl", wanted.ah_attr.sl, 0, 15);
}

void check_route(Faults& faults, const Device& device, const ibv_qp_attr& wanted, int error) {
  const ibv_ah_attr& route = wanted.ah_attr;
  ibv_port_attr port{};
  if (device.real.query_port(device.context, route.port_num, &port, sizeof port)) return;
  faults.limit(IBV_QP_PATH_MTU, "path_mtu, for this port,", wanted.path_mtu, 0, port.max_mtu);
  if (!route.is_global) {
    if (port.link_layer == IBV_LINK_LAYER_ETHERNET)
      faults.add("ah_attr.is_global is 0, and RoCE needs a GRH with the peer's GID");
    return;
  }
  ibv_gid gid{};
  queries().gid(device.context, route.port_num, route.grh.sgid_index, &gid);
  if (!gid.global.interface_id) {
    faults.add(words("ah_attr.grh.sgid_index is ", route.grh.sgid_index,
                     ", and the port has no GID there"));
  } else if (error == ETIMEDOUT || error == ENETUNREACH || error == EHOSTUNREACH) {
    faults.add(words("ah_attr.grh.dgid cannot be reached from the GID at sgid_index ",
                     route.grh.sgid_index));
  }
}

}  // namespace

void report_refusal(const Qp& qp, const ibv_qp_attr& attributes, int mask, int error) {
  const Device& device = *qp.sends.device;
  const ibv_qp_state from = qp.query().qp_state,
                     to = mask & IBV_QP_STATE ? attributes.qp_state : from;
  // The device has gone; or rdma_disconnect() has met an iWARP connection that has ended already.
  if (error == EIO || (device.is_iwarp && to >= IBV_QPS_SQD)) return;

  const Uncancelled uncancelled;
  Faults faults{mask};
  if (!device.is_iwarp) check_mask(faults, qp.qp->qp_type, from, to);
  if (mask & IBV_QP_CUR_STATE && attributes.cur_qp_state != from) {
    faults.add(words("cur_qp_state is ", name_of(attributes.cur_qp_state)));
  }
  check_values(faults, device.context, attributes);
  if (mask & IBV_QP_AV) check_route(faults, device, attributes, error);
  if (faults.text.empty())
    faults.add("it breaks no general rule, but one of this device; the mask has " + names_in(mask));
  report({Kind::kBadModify,
          words("ibv_modify_qp refused to go from ", name_of(from), " to ", name_of(to)),
          words(qp.sends.name, ", ", ::strerrorname_np(error) ?: "an unknown error", "; ",
                faults.text),
          {{"called at", Stack::here()}},
          "The QP is as it was. ibv_modify_qp(3) lists the attributes of each transition."});
}

}  // namespace loom::sanitizer
