// SPDX-License-Identifier: GPL-2.0
#include "loom/sa_client.hpp"

#include <algorithm>
#include <bit>
#include <fstream>

#include "loom/sa_rmpp.hpp"
#include "loom/verbs.hpp"

namespace loom::sa {
namespace {

constexpr int kTries = 3;
// A MAD's address has eight bits for the index of its source GID.
constexpr uint32_t kGidIndexes = 256;

std::string describe(uint16_t status) {
  static constexpr std::array kReasons{"",
                                       "it is out of resources",
                                       "the request is invalid",
                                       "no record matches",
                                       "too many records match",
                                       "the GID is invalid",
                                       "the request names too few fields",
                                       "permission is denied"};
  const size_t code = status >> 8U;
  if (code != 0 && code < kReasons.size()) return kReasons.at(code);
  if (status == UMAD_STATUS_BUSY) return "it is busy";
  return "status " + hex(status, 4);
}

std::string roce_sa_parameter() {
  std::string address;
  std::ifstream(kRoceSaParameter) >> address;
  return address;
}

Gid kernels_server() {
  const std::string address = roce_sa_parameter();
  if (address.empty()) {
    throw std::runtime_error(std::string("no SA is set for RoCE: give its IPv6 address, or write "
                                         "that to ") +
                             kRoceSaParameter);
  }
  return parse_gid(address);
}

int common_prefix_bits(const Gid& a, const Gid& b) {
  const auto [in_a, in_b] = std::ranges::mismatch(a, b);
  const int whole = static_cast<int>(in_a - a.begin()) * 8;
  return in_a == a.end() ? whole : whole + std::countl_zero(static_cast<uint8_t>(*in_a ^ *in_b));
}

}  // namespace

std::string default_sa(const Port& port) {
  if (port.roce) return roce_sa_parameter();
  const verbs::Context context(port.device);
  ibv_gid subnet = context.gid(0, port.number);
  subnet.global.interface_id = 0;
  return "LID " + std::to_string(context.port(port.number).sm_lid) + " of subnet " +
         format_gid(std::bit_cast<Gid>(subnet));
}

Refusal::Refusal(uint16_t status)
    : std::runtime_error("the SA refused: " + describe(status)), status_(status) {}

Client::Client(const Port& port, const std::optional<Gid>& server, milliseconds timeout)
    : agent_(port, Agent::Role::kClient), timeout_(timeout) {
  server_.qpn = htobe32(1);
  server_.qkey = htobe32(UMAD_QKEY);
  if (port.roce) {
    locate_roce_server(port, server ? *server : kernels_server());
  } else {
    locate_subnet_manager(port);
  }
}

void Client::locate_subnet_manager(const Port& port) {
  const verbs::Context context(port.device);
  const ibv_port_attr attributes = context.port(port.number);
  // The SA is in the default partition, of which the port is a full or a limited member.
  int pkey_index = ibv_get_pkey_index(context.get(), port.number, htobe16(0xffff));
  if (pkey_index < 0) pkey_index = ibv_get_pkey_index(context.get(), port.number, htobe16(0x7fff));
  if (pkey_index < 0) throw std::runtime_error(port.label() + " is not in the default partition");

  server_.lid = htobe16(attributes.sm_lid);
  server_.sl = attributes.sm_sl;
  server_.pkey_index = static_cast<uint16_t>(pkey_index);
  server_name_ = "LID " + std::to_string(attributes.sm_lid);
  local_gid_ = std::bit_cast<Gid>(context.gid(0, port.number));
}

void Client::locate_roce_server(const Port& port, const Gid& server) {
  if (is_ipv4(server)) {
    throw std::invalid_argument("the SA's address must be IPv6: Linux drops MAD replies over IPv4");
  }
  const verbs::Context context(port.device);
  std::vector<ibv_gid_entry> table(static_cast<size_t>(context.port(port.number).gid_tbl_len) *
                                   context.query().phys_port_cnt);
  const ssize_t count = ibv_query_gid_table(context.get(), table.data(), table.size(), 0);
  if (count < 0) throw_errno("cannot read the GIDs of " + port.label(), static_cast<int>(-count));

  int best = -1;
  for (const ibv_gid_entry& entry : std::span(table).first(static_cast<size_t>(count))) {
    const auto gid = std::bit_cast<Gid>(entry.gid);
    if (entry.port_num != port.number || entry.gid_type != IBV_GID_TYPE_ROCE_V2 || is_ipv4(gid) ||
        entry.gid_index >= kGidIndexes || common_prefix_bits(gid, server) <= best) {
      continue;
    }
    best = common_prefix_bits(gid, server);
    local_gid_ = gid;
    server_.gid_index = static_cast<uint8_t>(entry.gid_index);
  }
  if (best < 0) throw std::runtime_error(port.label() + " has no IPv6 address");

  server_.grh_present = 1;
  server_.hop_limit = 64;
  std::ranges::copy(server, std::begin(server_.gid));
  server_name_ = format_gid(server);
}

Mad Client::call(uint8_t method, const Record& record, uint64_t mask, uint16_t attribute) {
  Mad request{.peer = server_, .data = pack({&record, 1})};
  umad_hdr& header = request.header.mad_hdr;
  header.base_version = UMAD_BASE_VERSION;
  header.mgmt_class = UMAD_CLASS_SUBN_ADM;
  header.class_version = UMAD_SA_CLASS_VERSION;
  header.method = method;
  header.tid = htobe64(++tid_);
  header.attr_id = htobe16(attribute);
  request.header.comp_mask = htobe64(mask);
  try {
    agent_.send(request, timeout_ / kTries + milliseconds(1), kTries - 1);
  } catch (const std::system_error& error) {
    throw_errno("cannot reach the SA at " + server_name_, error.code().value());
  }

  Mad reply = await_reply();
  if (reply.status() != 0) throw Refusal(reply.status());
  return reply;
}

Mad Client::await_reply() {
  using Clock = std::chrono::steady_clock;
  Reassembly reassembly(agent_, server_);
  // The kernel ends the request in time, with the first MAD of its reply or with a notice.
  Clock::time_point deadline = Clock::now() + 2 * timeout_;
  for (auto now = Clock::now(); now < deadline; now = Clock::now()) {
    const std::optional<Mad> mad = agent_.receive(std::chrono::ceil<milliseconds>(deadline - now));
    // The kernel fills in the high half of the ID.
    if (!mad || static_cast<uint32_t>(be64toh(mad->header.mad_hdr.tid)) != tid_) continue;
    if (mad->timed_out) break;
    if (!is_segment(*mad)) return *mad;
    if (reassembly.take(*mad)) deadline = Clock::now() + timeout_;
    if (reassembly.is_whole()) return reassembly.release();
  }
  throw_errno("no answer from the SA at " + server_name_, ETIMEDOUT);
}

Record Client::set(const Record& record) {
  return call(UMAD_METHOD_SET, record, kEveryField).record();
}

Record Client::remove(const Record& record) {
  return call(UMAD_SA_METHOD_DELETE, record, kById | kByGid | kByPkey | kByKey).record();
}

Record Client::get(const Record& pattern, uint64_t mask) {
  return call(UMAD_METHOD_GET, pattern, mask).record();
}

std::vector<Record> Client::get_table(const Record& pattern, uint64_t mask) {
  try {
    Mad reply = call(UMAD_SA_METHOD_GET_TABLE, pattern, mask);
    const size_t stride = size_t{be16toh(reply.header.attr_offset)} * 8;
    // Without RMPP there is no length, and room for one record.
    if (!is_segment(reply)) reply.data.resize(std::min(stride, reply.data.size()));
    return unpack(reply.data, stride);
  } catch (const Refusal& refusal) {
    if (refusal.status() == sa_status(UMAD_SA_STATUS_NO_RECORDS)) return {};
    throw;
  }
}

}  // namespace loom::sa
