// SPDX-License-Identifier: GPL-2.0
#include "loom/sa_agent.hpp"

#include <algorithm>
#include <cstring>
#include <tuple>

#include "loom/verbs.hpp"

namespace loom::sa {
namespace {

constexpr size_t kHeaderSize = offsetof(umad_sa_packet, data);

Fd open_port(const Port& port) {
  const int fd = umad_open_port(port.device.c_str(), port.number);
  if (fd < 0) {
    throw_errno(
        "cannot open " + port.label() + " for MADs (that takes root, and `modprobe ib_umad`)", -fd);
  }
  return Fd(fd);
}

}  // namespace

std::vector<Port> active_ports() {
  std::vector<Port> ports;
  for (ibv_device* device : verbs::DeviceList()) {
    if (device->transport_type != IBV_TRANSPORT_IB) continue;
    const verbs::Context context(ibv_get_device_name(device));
    for (int i = context.query().phys_port_cnt; i > 0; --i) {
      const auto number = static_cast<uint8_t>(i);
      const ibv_port_attr port = context.port(number);
      if (port.state != IBV_PORT_ACTIVE) continue;
      ports.push_back({context.name(), number, port.link_layer == IBV_LINK_LAYER_ETHERNET});
    }
  }
  std::ranges::sort(ports, {},
                    [](const Port& port) { return std::tie(port.roce, port.device, port.number); });
  return ports;
}

Record Mad::record() const {
  if (data.size() < kRecordSize) throw std::runtime_error("the MAD holds no record");
  return unpack(std::span(data).first(kRecordSize)).front();
}

Mad Mad::response(uint16_t status) const {
  Mad answer{.peer = peer};
  umad_hdr& base = answer.header.mad_hdr;
  base = header.mad_hdr;
  base.method = base.method == UMAD_METHOD_SET ? uint8_t{UMAD_METHOD_GET_RESP}
                                               : base.method | UMAD_METHOD_RESP_MASK;
  base.status = htobe16(status);
  answer.header.comp_mask = header.comp_mask;
  return answer;
}

Agent::Agent(const Port& port, Role role) : fd_(open_port(port)) {
  umad_reg_attr attributes{};
  attributes.mgmt_class = UMAD_CLASS_SUBN_ADM;
  attributes.mgmt_class_version = UMAD_SA_CLASS_VERSION;
  attributes.rmpp_version = role == Role::kServer ? UMAD_RMPP_VERSION : 0;
  // A server takes every method, so as to refuse those that it does not have.
  if (role != Role::kClient) std::ranges::fill(attributes.method_mask, UINT64_MAX);

  const int error = umad_register2(fd_.get(), &attributes, &id_);
  if (error == EINVAL && role != Role::kClient) {
    throw std::runtime_error("another SA is already serving on " + port.label());
  }
  if (error != 0) throw_errno("cannot register a MAD agent on " + port.label(), error);
}

void Agent::send(const Mad& mad, milliseconds timeout, int retries) const {
  ib_user_mad_t envelope{};
  envelope.addr = mad.peer;
  const size_t length = kHeaderSize + mad.data.size();
  Bytes buffer(sizeof(envelope) + length);
  uint8_t* body = &buffer[sizeof(envelope)];
  std::memcpy(buffer.data(), &envelope, sizeof(envelope));
  std::memcpy(body, &mad.header, kHeaderSize);
  std::ranges::copy(mad.data, body + kHeaderSize);
  check(umad_send(fd_.get(), static_cast<int>(id_), buffer.data(), static_cast<int>(length),
                  static_cast<int>(timeout.count()), retries),
        "cannot send a MAD");
}

std::optional<Mad> Agent::receive(milliseconds timeout) const {
  if (!wait_readable(fd_.get(), timeout)) return std::nullopt;

  // A table that does not fit stays queued, and the call reports its length.
  ib_user_mad_t envelope{};
  int length = sizeof(umad_sa_packet);
  Bytes buffer;
  int result = 0;
  do {
    buffer.resize(sizeof(envelope) + static_cast<size_t>(length));
    result = umad_recv(fd_.get(), buffer.data(), &length, 0);
  } while (result == -ENOSPC);
  check(result, "cannot receive a MAD");

  std::memcpy(&envelope, buffer.data(), sizeof(envelope));
  const auto body = std::span(buffer).subspan(sizeof(envelope), static_cast<size_t>(length));
  const auto data = body.subspan(std::min(kHeaderSize, body.size()));
  Mad mad{
      .peer = envelope.addr, .data = {data.begin(), data.end()}, .timed_out = envelope.status != 0};
  std::memcpy(&mad.header, body.data(), body.size() - data.size());
  return mad;
}

}  // namespace loom::sa
