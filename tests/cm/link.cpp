// SPDX-License-Identifier: GPL-2.0
#include "link.hpp"

#include <arpa/inet.h>

#include <atomic>
#include <map>

namespace loom::test {

Link Link::named(const std::string& name) {
  if (name == "ib") return {env("LOOM_IB_DEV"), env("LOOM_IB_DEV2")};
  return roce(env("LOOM_ROCE_DEV"), env("LOOM_ROCE_ADDR"));
}

Link Link::roce(const std::string& device, const std::string& address) {
  constexpr int kSearched = 8;
  ibv_gid wanted{};
  inet_pton(AF_INET6, ("::ffff:" + address).c_str(), &wanted);
  const verbs::Context context(device);
  int index = 0;
  const bool found = eventually([&] {
    for (index = 0; index < kSearched; ++index) {
      ibv_gid gid{};
      ibv_query_gid(context.get(), 1, index, &gid);
      if (std::ranges::equal(gid.raw, wanted.raw)) return true;
    }
    return false;
  });
  if (!found) throw std::runtime_error(device + " has no GID for " + address);
  return {device, device, index};
}

loom_cm_path Link::path(uint8_t port) const {
  // Opening a device takes longer than most tests.
  static std::map<std::string, verbs::Context> opened;
  const auto port_of = [&](const std::string& device) {
    return cm::local_port(opened.try_emplace(device, device).first->second.get(), port, gid_index);
  };
  return cm::plain_path(port_of(client_device), port_of(server_device));
}

uint64_t new_service_id() {
  static std::atomic<uint32_t> count;
  return 0x7e00'0000'0000'0000 | static_cast<uint64_t>(getpid()) << 32 | ++count;
}

Bytes pattern(size_t size, uint64_t seed) {
  Bytes bytes(size);
  fill_pattern(bytes, seed);
  return bytes;
}

Bytes data_of(const loom_cm_report& report) {
  return {report.event.data, report.event.data + report.event.data_len};
}

loom_cm_path reversed(loom_cm_path path) {
  std::swap(path.sgid, path.dgid);
  std::swap(path.slid, path.dlid);
  return path;
}

loom_cm_report await(const cm::Channel& channel, loom_cm_event_type type) {
  return channel.expect(type, kDeadline);
}

loom_cm_state state_of(const cm::Id& id) { return static_cast<loom_cm_state>(id.status().state); }

loom_cm_req plain_req(uint64_t service_id, const loom_cm_path& path) {
  loom_cm_req req{};
  req.service_id = service_id;
  req.primary = path;
  req.qp_num = fresh_qpn();
  req.qp_type = IBV_QPT_RC;
  req.responder_resources = req.initiator_depth = 1;
  req.remote_cm_response_timeout = req.local_cm_response_timeout = kMinute;
  req.max_cm_retries = req.retry_count = req.rnr_retry_count = 7;
  return req;
}

loom_cm_rep plain_rep() {
  loom_cm_rep rep{};
  rep.qp_num = fresh_qpn();
  rep.responder_resources = rep.initiator_depth = 1;
  rep.rnr_retry_count = 7;
  return rep;
}

loom_cm_sidr_req plain_sidr_req(uint64_t service_id, const loom_cm_path& path) {
  return {service_id, 0, path, 60'000, 1, {}};
}

loom_cm_rej plain_rej() { return {kConsumerDefined, 0, {}, {}}; }

loom_cm_lap plain_lap(const loom_cm_path& path) { return {path, kMinute, {}}; }

void expect_no_event(const cm::Channel& channel, const loom_cm_path& path) {
  const cm::Id marker(channel);
  marker.send_sidr_req(plain_sidr_req(new_service_id(), path));
  EXPECT_EQ(await(channel, LOOM_CM_SIDR_REP_RECEIVED).id, marker.number());
}

void expect_delivery(const verbs::Endpoint& from, const verbs::Endpoint& to) {
  constexpr size_t kSize = 5000;
  const verbs::Buffer out(from.pd, kSize);
  const verbs::Buffer in(to.pd, kSize);
  out.fill(from.qp.number());
  to.qp.receive(in.sge());
  from.qp.send(out.sge());
  from.send_cq.next_ok();
  EXPECT_EQ(to.recv_cq.next_ok().byte_len, kSize);
  EXPECT_TRUE(in.holds(from.qp.number()));
}

Ends::Ends(Link on) : link(std::move(on)), req(plain_req(new_service_id(), link.path())) {
  listener.listen(req.service_id);
}

loom_cm_report Ends::request(cm::Data data) {
  client.send_req(req, data);
  const auto report = await(server_events, LOOM_CM_REQ_RECEIVED);
  server = cm::Id(server_events, report);
  return report;
}

loom_cm_report Ends::reply(cm::Data data) const {
  server.send_rep(rep, data);
  return await(client_events, LOOM_CM_REP_RECEIVED);
}

loom_cm_report Ends::confirm(cm::Data data) const {
  client.send_rtu(data);
  return await(server_events, LOOM_CM_RTU_RECEIVED);
}

void Ends::connect() {
  request();
  reply();
  confirm();
}

void Ends::connect(const verbs::Endpoint& client_end, const verbs::Endpoint& server_end) {
  req.qp_num = client_end.qp.number();
  rep.qp_num = server_end.qp.number();
  connect();
  client.bring_up(client_end.qp.get());
  server.bring_up(server_end.qp.get());
}

loom_cm_report Ends::look_up(cm::Data data) {
  client.send_sidr_req(plain_sidr_req(req.service_id, req.primary), data);
  const auto report = await(server_events, LOOM_CM_SIDR_REQ_RECEIVED);
  server = cm::Id(server_events, report);
  return report;
}

}  // namespace loom::test
