// SPDX-License-Identifier: GPL-2.0
// What can be said of services on RoCE without an SA that answers.
// Needs: roce
#include <loom/sa_client.hpp>

#include "fixture.hpp"

namespace loom::test {
namespace {

class RoceService : public UcmaTest {
 protected:
  static std::optional<Setting> use_sa(const std::string& address) {
    if (on_stock()) return std::nullopt;
    return std::optional<Setting>(std::in_place, sa::kRoceSaParameter, address + "\n");
  }
};

TEST_F(RoceService, WithoutAnSaItIsEopnotsuppAndTheIdStaysUsable) {
  const auto unset = use_sa("");
  Id id = bound(client, roce());
  EXPECT_ERRNO(EOPNOTSUPP, id.resolve_service({.name = "any"}));
  EXPECT_ERRNO(0, id.listen());
  EXPECT_ERRNO(EINVAL, id.resolve_service({.name = "any"}));
  EXPECT_ERRNO(EINVAL, addressed(client, roce(7471)).resolve_service({.id = 1}));
}

TEST_F(RoceService, WithAnSaItIsAsked) {
  const std::string own = roce6().host();
  const auto absent = use_sa(own.substr(0, own.rfind(':')) + ":99");
  Id id = bound(client, roce());
  EXPECT_ERRNO(ours_or_stock(0, EOPNOTSUPP), id.resolve_service({.id = 1}));
  if (on_stock()) return;
  EXPECT_LT(client.expect(LOOM_UCM_EVENT_ADDRINFO_ERROR).status, 0);
  EXPECT_ERRNO(ENODATA, id.query_services());
  EXPECT_ERRNO(0, id.resolve_service({.id = 1}));
}

TEST_F(RoceService, FlagsAndReservedFieldsAreChecked) {
  const Id id = bound(client, roce());
  const loom_ucm_resolve_ib_service good{id.handle(), 0, 1, {}, LOOM_UCM_SERVICE_BY_ID, 0};
  std::array bad{good, good, good, good};
  bad[0].flags = 0;
  bad[1].flags |= 4;
  bad[2].reserved = 1;
  bad[3].reserved1 = 1;
  for (const auto& command : bad) {
    EXPECT_ERRNO(ours_or_stock(EINVAL, EOPNOTSUPP),
                 client.send(LOOM_UCM_CMD_RESOLVE_IB_SERVICE, command));
  }
}

TEST_F(RoceService, ARecordsAddressBecomesAnIpAddressAndPort) {
  for (const Address& peer : {roce(7471), roce6(7471)}) {
    Id id = bound(client, Address::ip(peer.host()));
    const Address record = Address::ib(peer.gid(), 0xabcd'0000 + peer.port());
    EXPECT_ERRNO(ours_or_stock(0, EINVAL), id.resolve_addr(record));
    if (on_stock()) continue;
    client.expect(LOOM_UCM_EVENT_ADDR_RESOLVED);
    EXPECT_EQ(id.peer(), peer);
  }
  EXPECT_ERRNO(ours_or_stock(EAFNOSUPPORT, EINVAL),
               bound(client, roce()).resolve_addr(Address::ib(roce6().gid(), 7471)));
}

}  // namespace
}  // namespace loom::test
