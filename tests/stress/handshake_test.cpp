// SPDX-License-Identifier: GPL-2.0
// Exchanges with a peer, in which workers and interrupts allocate too.
// Needs: siw sa ib
#include <loom/pair.hpp>

#include "sa/fixtures.hpp"
#include "support/allocation.hpp"
#include "support/setting.hpp"

namespace loom::test {
namespace {

using namespace verbs;  // NOLINT(google-build-using-namespace)

// Both ends share a channel, so that whichever fails first ends the wait.
CmEvent await(const CmChannel& channel, rdma_cm_event_type wanted) {
  CmEvent event = channel.next();
  if (event.type == wanted) return event;
  if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST) rdma_destroy_id(event.id);
  throw_errno(rdma_event_str(event.type), ECONNABORTED);
}

void connect_and_send(const std::string& host) {
  const CmChannel channel;
  const CmId listener(channel);
  const Address address = listener.listen(Address(host));
  CmId id(channel);
  check(rdma_resolve_addr(id.get(), nullptr, Address(address).get(), 2000), "resolve_addr");
  await(channel, RDMA_CM_EVENT_ADDR_RESOLVED);
  check(rdma_resolve_route(id.get(), 2000), "resolve_route");
  await(channel, RDMA_CM_EVENT_ROUTE_RESOLVED);

  const Endpoint client(std::move(id), {.cq_depth = 4});
  client.id.connect({.private_data = Bytes(8, 1)});
  const Endpoint server(CmId(await(channel, RDMA_CM_EVENT_CONNECT_REQUEST)), {.cq_depth = 4});
  const Buffer from(client.pd, 8192);
  const Buffer to(server.pd, from.size());
  server.qp.receive(to.sge());
  server.id.accept({.private_data = Bytes(8, 2)});
  await(channel, RDMA_CM_EVENT_ESTABLISHED);
  await(channel, RDMA_CM_EVENT_ESTABLISHED);

  from.fill(1);
  client.qp.send(from.sge());
  if (server.recv_cq.next().status != IBV_WC_SUCCESS) throw_errno("receive", ECONNRESET);
  EXPECT_TRUE(to.holds(1));
}

class Handshake : public testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT_FAULT_INJECTION(); }

  static int errors_under(const std::string& module, const Steps& steps) {
    return fail_each({.under = Code::of_module(module)}, steps);
  }
};

TEST_F(Handshake, OfMpaWithCrcAndReadyToReceive) {
  const std::string link = "/sys/class/infiniband/" + env("LOOM_SIW_DEV");
  const Setting crc(link + "/crc", "1");
  const Setting peer_to_peer(link + "/peer_to_peer", "1");
  EXPECT_GE(errors_under("loom_siw", [] { connect_and_send(env("LOOM_SIW_ADDR")); }), 20);
}

TEST_F(Handshake, OfUcmaOverIwarp) {
  EXPECT_GE(errors_under("loom_ucma", [] { connect_and_send(env("LOOM_SIW_ADDR")); }), 10);
}

TEST_F(Handshake, OfUcmaOverInfiniBand) {
  EXPECT_GE(errors_under("loom_ucma", [] { connect_and_send(env("LOOM_IB_ADDR")); }), 10);
}

class ServiceQuery : public Handshake, public testing::WithParamInterface<const char*> {};
INSTANTIATE_TEST_SUITE_P(, ServiceQuery, testing::Values("loom_sa", "loom_ucma"),
                         [](const auto& info) { return info.param; });

TEST_P(ServiceQuery, GivesWholeRecordsOrAnError) {
  const std::string host = env("LOOM_ROCE_ADDR");
  const Registered service({env("LOOM_ROCE_DEV"), 1, true},
                           make_records("scarce", 3, sa::parse_gid(host)));
  const auto resolve = [&] {
    ucma::Channel channel;
    ucma::Id id = channel.create_id();
    id.bind(ucma::Address::ip(host));
    id.resolve_service({.name = "scarce"});
    // The query's own timeout is a fair end for one whose reply there was no memory to take.
    if (channel.next_event().status != 0) throw_errno("the query", ECONNABORTED);
    EXPECT_EQ(records_of(id.query_services().entries), service.records());
  };
  EXPECT_GE(errors_under(GetParam(), resolve), 3);
}

}  // namespace
}  // namespace loom::test
