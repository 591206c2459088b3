// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>

#include <loom/cm.hpp>
#include <loom/verbs.hpp>

namespace loom::cm {
namespace {

constexpr uint16_t kDefaultPkey = 0xffff;
constexpr uint8_t kQuarterSecond = 16;

ibv_ah_attr to_ah_attr(const loom_cm_qp_path& path) {
  ibv_ah_attr ah{};
  std::ranges::copy(path.dgid, std::begin(ah.grh.dgid.raw));
  ah.grh.flow_label = path.flow_label;
  ah.grh.sgid_index = path.sgid_index;
  ah.grh.hop_limit = path.hop_limit;
  ah.grh.traffic_class = path.traffic_class;
  ah.dlid = path.dlid;
  ah.sl = path.sl;
  ah.src_path_bits = path.src_path_bits;
  ah.static_rate = path.static_rate;
  ah.is_global = path.is_global;
  ah.port_num = path.port;
  return ah;
}

QpChange to_change(const loom_cm_qp_attr_cmd& command) {
  const loom_cm_qp_attr& from = command.attr;
  ibv_qp_attr to{};
  to.qp_state = static_cast<ibv_qp_state>(command.qp_state);
  to.qp_access_flags = from.access_flags;
  to.dest_qp_num = from.dest_qp_num;
  to.rq_psn = from.rq_psn;
  to.sq_psn = from.sq_psn;
  to.path_mtu = static_cast<ibv_mtu>(from.path_mtu);
  to.path_mig_state = static_cast<ibv_mig_state>(from.path_mig_state);
  to.max_rd_atomic = from.max_rd_atomic;
  to.max_dest_rd_atomic = from.max_dest_rd_atomic;
  to.min_rnr_timer = from.min_rnr_timer;
  to.retry_cnt = from.retry_cnt;
  to.rnr_retry = from.rnr_retry;
  to.ah_attr = to_ah_attr(from.primary);
  to.port_num = from.primary.port;
  to.pkey_index = from.primary.pkey_index;
  to.timeout = from.primary.timeout;
  to.alt_ah_attr = to_ah_attr(from.alternate);
  to.alt_port_num = from.alternate.port;
  to.alt_pkey_index = from.alternate.pkey_index;
  to.alt_timeout = from.alternate.timeout;
  return {to, static_cast<int>(from.mask)};
}

}  // namespace

std::string_view name_of(loom_cm_event_type type) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"REQ_RECEIVED", "REP_RECEIVED", "RTU_RECEIVED", "REJ_RECEIVED", "MRA_RECEIVED",
       "DREQ_RECEIVED", "DREP_RECEIVED", "LAP_RECEIVED", "APR_RECEIVED", "SIDR_REQ_RECEIVED",
       "SIDR_REP_RECEIVED", "REQ_ERROR", "REP_ERROR", "DREQ_ERROR", "LAP_ERROR", "SIDR_REQ_ERROR",
       "USER_ESTABLISHED", "TIMEWAIT_EXIT", "DEVICE_REMOVAL"});
  static_assert(kNames.size() == LOOM_CM_DEVICE_REMOVAL + 1);
  return type < kNames.size() ? kNames[type] : "an unknown event";
}

std::string device_name(const loom_cm_status& status) {
  for (ibv_device* device : verbs::DeviceList()) {
    if (ibv_get_device_guid(device) == status.node_guid) return ibv_get_device_name(device);
  }
  throw_errno("the id's device", ENODEV);
}

Port local_port(ibv_context* device, uint8_t port, int gid_index) {
  ibv_port_attr attributes{};
  if (const int error = ibv_query_port(device, port, &attributes)) {
    throw_errno("ibv_query_port", error);
  }
  Port result{.lid = attributes.lid};
  check(ibv_query_gid(device, port, gid_index, &result.gid), "ibv_query_gid");
  return result;
}

loom_cm_path plain_path(const Port& from, const Port& to) {
  loom_cm_path path{};
  std::ranges::copy(from.gid.raw, std::begin(path.sgid));
  std::ranges::copy(to.gid.raw, std::begin(path.dgid));
  path.slid = from.lid;
  path.dlid = to.lid;
  path.pkey = kDefaultPkey;
  path.mtu = IBV_MTU_1024;
  path.packet_life_time = kQuarterSecond;
  return path;
}

Channel::Channel()
    : file_(std::make_shared<Fd>(check(::open(LOOM_CM_DEVICE, O_RDWR | O_CLOEXEC | O_NONBLOCK),
                                       "open " LOOM_CM_DEVICE " (is loom_cm loaded?)"))) {
  const uint32_t theirs = version().version;
  if (theirs >> 8 != LOOM_CM_VERSION >> 8 || theirs < LOOM_CM_VERSION) {
    throw_errno("the version of loom_cm", EPROTONOSUPPORT);
  }
}

loom_cm_version Channel::version() const {
  loom_cm_version version{};
  check(::ioctl(fd(), LOOM_CM_IOC_VERSION, &version), "loom_cm version");
  return version;
}

std::optional<loom_cm_report> Channel::try_next(Timeout timeout) const {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + timeout;
  // Another thread may take the event, or destroy its id, between the poll and the read.
  for (;;) {
    loom_cm_report report;
    if (::read(fd(), &report, sizeof report) >= 0) return report;
    if (errno != EAGAIN) throw_errno("read " LOOM_CM_DEVICE);
    const auto left = std::chrono::ceil<Timeout>(deadline - Clock::now());
    if (timeout != kForever && left <= Timeout{}) return std::nullopt;
    wait_readable(fd(), timeout == kForever ? kForever : left);
  }
}

loom_cm_report Channel::next(Timeout timeout) const {
  if (const auto report = try_next(timeout)) return *report;
  throw_errno("waiting for a CM event", ETIMEDOUT);
}

loom_cm_report Channel::expect(loom_cm_event_type type, Timeout timeout) const {
  const std::string wanted(name_of(type));
  const auto report = try_next(timeout);
  if (!report) throw_errno("waiting for " + wanted, ETIMEDOUT);
  const auto found = static_cast<loom_cm_event_type>(report->event.type);
  if (found == type) return *report;
  std::string text = "expected " + wanted + ", but got " + std::string(name_of(found));
  if (found == LOOM_CM_REJ_RECEIVED) {
    text += " with reason " + std::to_string(report->event.rej.reason);
  }
  throw std::runtime_error(text);
}

void QpChange::apply(ibv_qp* qp) const {
  ibv_qp_attr copy = attributes;
  if (const int error = ibv_modify_qp(qp, &copy, mask)) throw_errno("ibv_modify_qp", error);
}

template <typename Command>
Command Id::call(unsigned long code, Command command, const char* what) const {
  check(::ioctl(file_ ? file_->get() : -1, code, &command), what);
  return command;
}

loom_cm_send_cmd Id::with(Data data) const {
  if (data.size() > LOOM_CM_MAX_DATA) throw_errno("private data", EINVAL);
  loom_cm_send_cmd command{number_, static_cast<uint32_t>(data.size()), {}};
  std::ranges::copy(data, std::begin(command.data));
  return command;
}

Id::Id(const Channel& channel, uint64_t context) : file_(channel.file_) {
  loom_cm_context_cmd command{0, 0, context};
  number_ = check(::ioctl(file_->get(), LOOM_CM_IOC_CREATE_ID, &command), "create_id");
}

Id::Id(const Channel& channel, const loom_cm_report& request)
    : file_(channel.file_), number_(request.id) {
  if (request.listener == 0) throw_errno("the event is no request", EINVAL);
}

Id& Id::operator=(Id&& other) noexcept {
  if (this != &other) {
    reset();
    file_ = std::move(other.file_);
    number_ = other.number_;
  }
  return *this;
}

void Id::reset() noexcept {
  loom_cm_id_cmd command{number_, 0};
  if (file_) ::ioctl(file_->get(), LOOM_CM_IOC_DESTROY_ID, &command);
  file_.reset();
}

loom_cm_status Id::status() const {
  return call(LOOM_CM_IOC_QUERY_ID, loom_cm_query_cmd{number_, 0, {}}, "query_id").status;
}

void Id::set_context(uint64_t context) const {
  call(LOOM_CM_IOC_SET_CONTEXT, loom_cm_context_cmd{number_, 0, context}, "set_context");
}

void Id::listen(uint64_t service_id, Data compare, uint8_t offset, uint32_t backlog) const {
  if (compare.size() > LOOM_CM_MAX_COMPARE) throw_errno("the bytes to compare", EINVAL);
  loom_cm_listen_cmd command{
      number_, backlog, {service_id, offset, static_cast<uint8_t>(compare.size()), {}, {}}};
  std::ranges::copy(compare, std::begin(command.listen.compare));
  call(LOOM_CM_IOC_LISTEN, command, "listen");
}

void Id::send_req(const loom_cm_req& message, Data data) const {
  call(LOOM_CM_IOC_SEND_REQ, loom_cm_req_cmd{with(data), message}, "send_req");
}

void Id::send_rep(const loom_cm_rep& message, Data data) const {
  call(LOOM_CM_IOC_SEND_REP, loom_cm_rep_cmd{with(data), message}, "send_rep");
}

void Id::send_rtu(Data data) const { call(LOOM_CM_IOC_SEND_RTU, with(data), "send_rtu"); }

void Id::send_rej(const loom_cm_rej& message, Data data) const {
  call(LOOM_CM_IOC_SEND_REJ, loom_cm_rej_cmd{with(data), message}, "send_rej");
}

void Id::send_mra(const loom_cm_mra& message, Data data) const {
  call(LOOM_CM_IOC_SEND_MRA, loom_cm_mra_cmd{with(data), message}, "send_mra");
}

void Id::send_dreq(Data data) const { call(LOOM_CM_IOC_SEND_DREQ, with(data), "send_dreq"); }

void Id::send_drep(Data data) const { call(LOOM_CM_IOC_SEND_DREP, with(data), "send_drep"); }

void Id::send_lap(const loom_cm_lap& message, Data data) const {
  call(LOOM_CM_IOC_SEND_LAP, loom_cm_lap_cmd{with(data), message}, "send_lap");
}

void Id::send_apr(const loom_cm_apr& message, Data data) const {
  call(LOOM_CM_IOC_SEND_APR, loom_cm_apr_cmd{with(data), message}, "send_apr");
}

void Id::send_sidr_req(const loom_cm_sidr_req& message, Data data) const {
  call(LOOM_CM_IOC_SEND_SIDR_REQ, loom_cm_sidr_req_cmd{with(data), message}, "send_sidr_req");
}

void Id::send_sidr_rep(const loom_cm_sidr_rep& message, Data data) const {
  call(LOOM_CM_IOC_SEND_SIDR_REP, loom_cm_sidr_rep_cmd{with(data), message}, "send_sidr_rep");
}

QpChange Id::qp_attr(ibv_qp_state state) const {
  return to_change(
      call(LOOM_CM_IOC_GET_QP_ATTR, loom_cm_qp_attr_cmd{number_, state, {}}, "get_qp_attr"));
}

QpChange Id::alt_qp_attr() const {
  return to_change(call(LOOM_CM_IOC_GET_ALT_QP_ATTR, loom_cm_qp_attr_cmd{number_, IBV_QPS_RTS, {}},
                        "get_alt_qp_attr"));
}

void Id::bring_up(ibv_qp* qp) const {
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    qp_attr(state).apply(qp);
  }
}

void Id::established() const {
  call(LOOM_CM_IOC_ESTABLISHED, loom_cm_id_cmd{number_, 0}, "established");
}

void Id::migrate() const { call(LOOM_CM_IOC_MIGRATE, loom_cm_id_cmd{number_, 0}, "migrate"); }

}  // namespace loom::cm
