// SPDX-License-Identifier: GPL-2.0
// Loopback addresses. rdma_cm gives their callers the first device, so no other kind may be there.
// Needs: only siw
#include "common.hpp"
#include "support/netdev.hpp"

namespace loom::siw {
namespace {

using test::RdmaLink;
using testing::AnyOf;

TEST(Loopback, IsReachedWithNoLinkOnLo) {
  for (const std::string address : {"127.0.0.1", "127.1.2.3", "::1"}) {
    SCOPED_TRACE(address);
    const CmPair pair(address);
    EXPECT_THAT(pair.server.id.peer_address().host(), AnyOf("127.0.0.1", "::1"));
    expect_delivery(pair.client, pair.server);
    expect_delivery(pair.server, pair.client);
  }
}

TEST(Loopback, ALinkOnLoCanJoinWhileAnotherServesIt) {
  if (env("LOOM_KERNEL") == "6.1") GTEST_SKIP() << "not applicable: this rdma_cm cannot use lo";
  const CmChannel channel;
  const CmId listener(channel);
  const Address address = listener.listen(Address("127.0.0.1"));
  const RdmaLink on_lo("spare", "siw", "lo");

  const CmChannel client_channel;
  const Endpoint client(resolved_id(client_channel, address));
  client.id.connect();
  CmId(channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST)).reject();
  // From now on the new link is the one, provided that rdma_cm has kept it.
  const CmPair later("127.0.0.1");
  EXPECT_EQ(later.server.context.name(), "spare");
}

}  // namespace
}  // namespace loom::siw
