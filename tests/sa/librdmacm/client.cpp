// SPDX-License-Identifier: GPL-2.0
#include "client.hpp"

namespace loom::test {
namespace {

constexpr int kDeadlineMs = static_cast<int>(kDeadline.count());

}  // namespace

void skip_on_old_ucma() {
  if (!on_stock()) return;
  const verbs::CmChannel channel;
  if (rdma_write_cm_event(verbs::CmId(channel).get(), RDMA_CM_EVENT_USER, 0, 0) != 0) {
    GTEST_SKIP() << "not applicable: this kernel's own ucma is older than Linux 6.18";
  }
}

Records destinations(const AddrInfo& list) {
  Records records;
  for (const rdma_addrinfo* entry = list.get(); entry != nullptr; entry = entry->ai_next) {
    const auto& address = *reinterpret_cast<const sockaddr_ib*>(entry->ai_dst_addr);
    EXPECT_EQ(address.sib_family, AF_IB);
    records.push_back({.id = be64toh(address.sib_sid),
                       .gid = std::bit_cast<sa::Gid>(address.sib_addr),
                       .pkey = be16toh(address.sib_pkey)});
  }
  return records;
}

Records destinations(const Records& records) {
  Records cut;
  for (const Record& record : records) cut.push_back({record.id, record.gid, record.pkey});
  return cut;
}

verbs::Address ib_address(const sa::Gid& gid, uint64_t service_id) {
  const sockaddr_ib address{.sib_family = AF_IB,
                            .sib_pkey = 0xffff,
                            .sib_addr = std::bit_cast<ib_addr>(gid),
                            .sib_sid = htobe64(service_id),
                            .sib_sid_mask = service_id == 0 ? 0 : UINT64_MAX};
  return verbs::Address(reinterpret_cast<const sockaddr*>(&address));
}

Listener::Listener(const verbs::Address& address, rdma_port_space space) : id(channel, space) {
  id.listen(address);
}

Resolver::Resolver(const verbs::Address& local, rdma_port_space space) : Resolver(space) {
  id.bind(local);
}

AddrInfo Resolver::resolve(const std::string& service) const {
  const rdma_addrinfo hints{.ai_flags = RAI_SA};
  if (rdma_resolve_addrinfo(id.get(), nullptr, service.c_str(), &hints) != 0) {
    throw std::runtime_error("rdma_resolve_addrinfo failed");  // it loses the kernel's errno
  }
  const verbs::CmEvent event = channel.next();
  if (event.type == RDMA_CM_EVENT_ADDRINFO_ERROR) throw_errno(service, -event.status);
  EXPECT_EQ(event.type, RDMA_CM_EVENT_ADDRINFO_RESOLVED);

  rdma_addrinfo* list = nullptr;
  check(rdma_query_addrinfo(id.get(), &list), "rdma_query_addrinfo");
  return AddrInfo(list);
}

void Resolver::choose(const rdma_addrinfo& entry) const {
  check(rdma_resolve_addr(id.get(), entry.ai_src_addr, entry.ai_dst_addr, kDeadlineMs),
        "rdma_resolve_addr");
  channel.expect(RDMA_CM_EVENT_ADDR_RESOLVED);
}

void Resolver::connect(const Listener& listener) {
  check(rdma_resolve_route(id.get(), kDeadlineMs), "rdma_resolve_route");
  channel.expect(RDMA_CM_EVENT_ROUTE_RESOLVED);

  const verbs::Endpoint client(std::move(id));
  client.id.connect();
  const verbs::Endpoint server(verbs::CmId(listener.channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST)));
  const verbs::Buffer from(client.pd, 4096);
  const verbs::Buffer to(server.pd, 4096);
  server.qp.receive(to.sge());
  server.id.accept();
  channel.expect(RDMA_CM_EVENT_ESTABLISHED);
  listener.channel.expect(RDMA_CM_EVENT_ESTABLISHED);

  from.fill(1);
  client.qp.send(from.sge());
  server.recv_cq.next_ok();
  client.send_cq.next_ok();
  EXPECT_TRUE(to.holds(1));
}

}  // namespace loom::test
