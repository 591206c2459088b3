// SPDX-License-Identifier: GPL-2.0
// Binding, resolving, querying and options, on RoCE.
// Needs: roce
#include <endian.h>

#include <cstring>

#include "fixture.hpp"

namespace loom::test {
namespace {

using namespace std::chrono_literals;

// On the link's subnet, with nobody there.
Address nobody() {
  const std::string own = roce().host();
  return Address::ip(own.substr(0, own.rfind('.')) + ".99", 7471);
}

class Bind : public UcmaTest {};

TEST_F(Bind, ToAnAddressPicksItsDeviceAndAPort) {
  for (const Address& local : {roce(), roce6()}) {
    const Id id = bound(client, local);
    const auto reply = id.query_addr();
    EXPECT_EQ(reply.node_guid, guid_of(env("LOOM_ROCE_DEV")));
    EXPECT_EQ(reply.port_num, 1);
    EXPECT_EQ(reply.src_size, local.size());
    EXPECT_EQ(id.local().host(), local.host());
    EXPECT_NE(id.local().port(), 0);
  }
}

TEST_F(Bind, TheOldCommandDoesTheSame) {
  for (const Address& local : {roce(7471), roce6(7471)}) {
    const Id id = client.create_id();
    client.send(LOOM_UCM_CMD_BIND_IP, loom_ucm_bind_ip{0, local.raw_ip(), id.handle()});
    EXPECT_EQ(Address(id.query_route().src_addr), local);
    EXPECT_EQ(id.query_route().node_guid, guid_of(env("LOOM_ROCE_DEV")));
  }
}

// librdmacm probes for the newer commands with the AF_IB wildcard.
TEST_F(Bind, ToAWildcardPicksNoDevice) {
  for (const Address& local : {Address::ip("0.0.0.0"), Address::ip("::"), Address::ib({})}) {
    const Id id = bound(client, local, LOOM_UCM_PS_IB);
    EXPECT_EQ(id.query_addr().node_guid, 0U);
    EXPECT_EQ(id.local().family(), local.family());
    EXPECT_NE(id.local().port(), 0);
  }
}

TEST_F(Bind, AMalformedAddressIsEinvalAndChangesNothing) {
  Id id = client.create_id();
  const loom_ucm_bind good{id.handle(), roce().size(), 0, roce().raw()};
  std::array bad{good, good, good, good, good};
  bad[0].addr_size = 0;
  bad[1].addr_size++;
  bad[2].addr_size--;
  bad[3].reserved = 1;
  bad[4].addr.family = AF_UNIX;
  for (const auto& command : bad) EXPECT_ERRNO(EINVAL, client.send(LOOM_UCM_CMD_BIND, command));
  const loom_ucm_bind_ip too_wide{0, Address::ib({}).raw_ip(), id.handle()};
  EXPECT_ERRNO(EINVAL, client.send(LOOM_UCM_CMD_BIND_IP, too_wide));
  EXPECT_ERRNO(0, id.bind(roce()));
}

TEST_F(Bind, RefusalsHaveTheirErrno) {
  Id first = bound(server, roce());
  EXPECT_ERRNO(EINVAL, first.bind(roce()));
  EXPECT_ERRNO(EADDRINUSE, bound(client, first.local()));
  EXPECT_ERRNO(0, bound(client, first.local(), LOOM_UCM_PS_UDP));
  EXPECT_ERRNO(EADDRNOTAVAIL, bound(client, nobody()));
  EXPECT_ERRNO(ENODEV, bound(client, Address::ib(roce6().gid()), LOOM_UCM_PS_IB));
  EXPECT_ERRNO(EINVAL, bound(client, roce(), LOOM_UCM_PS_IPOIB));
  as_user([] {
    Channel own;
    EXPECT_ERRNO(EACCES, bound(own, roce(1023)));
    EXPECT_ERRNO(0, bound(own, roce(1024)));
  });
}

class Resolve : public UcmaTest {};

TEST_F(Resolve, AnAddressAndThenARoute) {
  for (const Address& peer : {roce(7471), roce6(7471)}) {
    Id id = client.create_id();
    id.resolve_addr(peer);
    const Event event = client.expect(LOOM_UCM_EVENT_ADDR_RESOLVED);
    EXPECT_EQ(event.uid, id.uid());
    EXPECT_EQ(event.id, id.handle());
    EXPECT_EQ(event.status, 0);
    EXPECT_EQ(id.peer(), peer);
    EXPECT_EQ(id.local().host(), peer.host());
    EXPECT_EQ(id.query_paths().count, 0U);

    id.resolve_route();
    EXPECT_EQ(client.expect(LOOM_UCM_EVENT_ROUTE_RESOLVED).uid, id.uid());
    EXPECT_EQ(id.query_paths().count, 1U);
    EXPECT_EQ(id.destroy(), 2U);
  }
}

TEST_F(Resolve, BothCommandsBindToTheSourceGiven) {
  Id id = client.create_id();
  id.resolve_addr(roce(7471), roce(7472));
  client.expect(LOOM_UCM_EVENT_ADDR_RESOLVED);
  EXPECT_EQ(id.local(), roce(7472));

  const Id old = client.create_id();
  client.send(LOOM_UCM_CMD_RESOLVE_IP,
              loom_ucm_resolve_ip{roce6(7473).raw_ip(), roce6(7471).raw_ip(), old.handle(), 9000});
  client.expect(LOOM_UCM_EVENT_ADDR_RESOLVED);
  EXPECT_EQ(old.local(), roce6(7473));
  EXPECT_EQ(old.peer(), roce6(7471));
}

TEST_F(Resolve, AnIdCanTryAgainAfterAnError) {
  Id id = client.create_id();
  id.resolve_addr(nobody(), roce(), 100ms);
  EXPECT_EQ(client.expect(LOOM_UCM_EVENT_ADDR_ERROR).status, -ETIMEDOUT);
  EXPECT_ERRNO(EINVAL, id.resolve_addr(roce6(7471)));
  id.resolve_addr(roce(7471));
  client.expect(LOOM_UCM_EVENT_ADDR_RESOLVED);
  EXPECT_EQ(id.peer(), roce(7471));
}

TEST_F(Resolve, DestroyingTheIdCancelsIt) {
  Id id = client.create_id();
  id.resolve_addr(nobody(), {}, 5s);
  EXPECT_ERRNO(EINVAL, id.resolve_addr(roce(7471)));
  EXPECT_EQ(id.destroy(), 0U);

  Id later = client.create_id();
  later.resolve_addr(nobody(), {}, 5s);
  EXPECT_EQ(client.expect(LOOM_UCM_EVENT_ADDR_ERROR, kDeadline).uid, later.uid());
}

TEST_F(Resolve, AMalformedAddressIsEinvalAndChangesNothing) {
  Id id = client.create_id();
  const Address to = roce(7471);
  const loom_ucm_resolve_addr good{id.handle(), 9000, 0, to.size(), 0, {}, to.raw()};
  std::array bad{good, good, good, good, good};
  bad[0].dst_size = 0;
  bad[1].dst_size++;
  bad[2].src_size = to.size();
  bad[3].reserved = 1;
  bad[4].dst_addr.family = AF_UNIX;
  for (const auto& command : bad) {
    EXPECT_ERRNO(EINVAL, client.send(LOOM_UCM_CMD_RESOLVE_ADDR, command));
  }
  const loom_ucm_ip_addr wide = Address::ib({}).raw_ip();
  for (const auto& command : {loom_ucm_resolve_ip{{}, {}, id.handle(), 9000},
                              loom_ucm_resolve_ip{{}, wide, id.handle(), 9000},
                              loom_ucm_resolve_ip{wide, to.raw_ip(), id.handle(), 9000}}) {
    EXPECT_ERRNO(EINVAL, client.send(LOOM_UCM_CMD_RESOLVE_IP, command));
  }
  EXPECT_ERRNO(0, id.bind(roce()));
}

TEST_F(Resolve, StepsOutOfOrderAreEinval) {
  Id id = bound(client, roce());
  EXPECT_ERRNO(EINVAL, id.resolve_route());
  id.resolve_addr(roce(7471));
  client.expect(LOOM_UCM_EVENT_ADDR_RESOLVED);
  EXPECT_ERRNO(EINVAL, id.resolve_addr(roce(7471)));
  EXPECT_ERRNO(EINVAL, id.listen());
  EXPECT_ERRNO(EINVAL, id.connect(conn_param(fresh_qpn())));
  EXPECT_ERRNO(EINVAL, id.resolve_route(0ms));
  id.resolve_route();
  client.expect(LOOM_UCM_EVENT_ROUTE_RESOLVED);
  EXPECT_ERRNO(EINVAL, id.resolve_route());
  EXPECT_ERRNO(EINVAL, id.disconnect());
  EXPECT_ERRNO(EINVAL, id.accept());
  EXPECT_ERRNO(EINVAL, id.reject());
}

class Query : public UcmaTest {};

TEST_F(Query, RouteGivesTheGidsBeforeThereIsAPath) {
  const Id id = addressed(client, roce(7471));
  const auto reply = id.query_route();
  EXPECT_EQ(reply.num_paths, 0U);
  EXPECT_EQ(std::to_array(reply.ib_route[0].sgid), roce().gid());
  EXPECT_EQ(std::to_array(reply.ib_route[0].dgid), roce().gid());
  EXPECT_EQ(reply.ib_route[0].pkey, 0xffff);
  EXPECT_EQ(Address(reply.dst_addr), roce(7471));
  EXPECT_EQ(reply.port_num, 1);
  EXPECT_EQ(reply.ibdev_index, id.query_addr().ibdev_index);
  EXPECT_THAT(run({"rdma", "dev", "show", env("LOOM_ROCE_DEV")}),
              testing::StartsWith(std::to_string(reply.ibdev_index) + ":"));
}

TEST_F(Query, RouteAndPathDescribeTheSamePath) {
  const Id id = routed(client, roce6(7471));
  const auto route = id.query_route();
  EXPECT_EQ(route.num_paths, 1U);
  EXPECT_EQ(route.ib_route[0].mtu, IBV_MTU_1024);
  EXPECT_EQ(std::to_array(route.ib_route[0].dgid), roce6().gid());

  const auto paths = id.query_paths();
  ASSERT_EQ(paths.entries.size(), 1U);
  EXPECT_EQ(paths.entries[0].flags, IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL);
  EXPECT_EQ(std::memcmp(&paths.entries[0].path_rec[2], roce6().gid().data(), 16), 0);
}

TEST_F(Query, PathGivesTheCountAndOnlyWholeEntries) {
  const Id id = routed(client, roce(7471));
  EXPECT_EQ(id.query_paths(0).count, 1U);
  std::array<uint8_t, 79> reply{};
  reply.fill(0xa5);
  client.send(LOOM_UCM_CMD_QUERY,
              loom_ucm_query{user_pointer(reply.data()), id.handle(), LOOM_UCM_QUERY_PATH},
              reply.size());
  EXPECT_EQ(std::ranges::count(reply, 0xa5), 71);
}

TEST_F(Query, GidGivesBothEndsAsInfinibandAddresses) {
  const Id id = addressed(client, roce(7471));
  const auto reply = id.query_gid();
  EXPECT_EQ(reply.dst_size, 48);
  EXPECT_EQ(Address(reply.dst_addr), Address::ib(roce().gid(), 7471));
  EXPECT_EQ(Address(reply.dst_addr).service_id(), 0x0106'0000U + 7471);
  EXPECT_EQ(Address(reply.src_addr), Address::ib(roce().gid(), id.local().port()));
}

TEST_F(Query, AnIdleIdGivesOnlyZeroes) {
  const Id id = client.create_id();
  for (auto [op, size] : {std::pair{LOOM_UCM_CMD_QUERY, sizeof(loom_ucm_addr_resp)},
                          {LOOM_UCM_CMD_QUERY_ROUTE, sizeof(loom_ucm_route_resp)}}) {
    std::vector<uint8_t> reply(size, 0xa5);
    client.send(op, loom_ucm_query{user_pointer(reply.data()), id.handle(), 0}, size);
    EXPECT_EQ(reply, std::vector<uint8_t>(size));
  }
  EXPECT_ERRNO(ENODATA, id.query_services());
  EXPECT_ERRNO(ENOSYS, client.call<Event>(LOOM_UCM_CMD_QUERY, loom_ucm_query{0, id.handle(), 4}));
}

TEST_F(Query, FdinfoListsTheIdsOfItsFile) {
  const Id foreign = bound(server, roce());
  const Id idle = client.create_id();
  const Id id = addressed(client, roce(7471));
  const std::string info = read_file("/proc/self/fdinfo/" + std::to_string(client.fd()));
  const std::string lines = "cm_id:\t" + std::to_string(idle.handle()) + "\ncm_id:\t" +
                            std::to_string(id.handle()) + " local=" + roce().host() + ":" +
                            std::to_string(id.local().port()) + " peer=" + roce().host() + ":7471";
  EXPECT_EQ(info.substr(std::min(info.find("cm_id"), info.size())),
            ours_or_stock<std::string>(lines, ""));
}

class Option : public UcmaTest {};

TEST_F(Option, TosAndAckTimeoutShapeThePath) {
  Id id = addressed(client, roce(7471));
  id.set_option(LOOM_UCM_LEVEL_ID, LOOM_UCM_OPTION_ID_TOS, uint8_t{0x68});
  id.set_option(LOOM_UCM_LEVEL_ID, LOOM_UCM_OPTION_ID_ACK_TIMEOUT, uint8_t{11});
  id.resolve_route();
  client.expect(LOOM_UCM_EVENT_ROUTE_RESOLVED);
  EXPECT_EQ(id.query_route().ib_route[0].traffic_class, 0x68);
  EXPECT_EQ(id.query_route().ib_route[0].packet_life_time, 10);
}

TEST_F(Option, ReuseaddrSharesAPortUntilOneListens) {
  std::array ids{client.create_id(), client.create_id()};
  for (Id& id : ids) {
    id.set_option(LOOM_UCM_LEVEL_ID, LOOM_UCM_OPTION_ID_REUSEADDR, 256);
    id.bind(roce(7471));
  }
  EXPECT_ERRNO(EADDRINUSE, ids[0].listen());
  ids[1].destroy();
  EXPECT_ERRNO(0, ids[0].listen());
}

TEST_F(Option, AfonlyLeavesThePortToTheOtherFamily) {
  for (const int only : {0, 1}) {
    Id id = client.create_id();
    id.set_option(LOOM_UCM_LEVEL_ID, LOOM_UCM_OPTION_ID_AFONLY, only);
    id.bind(Address::ip("::", 7471));
    EXPECT_ERRNO(only != 0 ? 0 : EADDRNOTAVAIL, bound(client, roce(7471)));
  }
}

TEST_F(Option, BadOnesHaveTheirErrno) {
  Id id = client.create_id();
  for (const uint32_t name : {0, 1, 2, 3}) {
    EXPECT_ERRNO(EINVAL, id.set_option(LOOM_UCM_LEVEL_ID, name, uint16_t{1}));
    EXPECT_ERRNO(EINVAL, id.set_option_bytes(LOOM_UCM_LEVEL_ID, name, {}));
  }
  EXPECT_ERRNO(ENOSYS, id.set_option(LOOM_UCM_LEVEL_ID, 4, 1));
  EXPECT_ERRNO(ENOSYS, id.set_option(LOOM_UCM_LEVEL_IB, 0, 1));
  EXPECT_ERRNO(ENOSYS, id.set_option(2, 0, 1));
  loom_ucm_set_option command{kUnmapped, id.handle(), LOOM_UCM_LEVEL_ID, 0, 1};
  EXPECT_ERRNO(EFAULT, client.send(LOOM_UCM_CMD_SET_OPTION, command));
  command.optlen = UINT32_MAX;
  EXPECT_ERRNO(EINVAL, client.send(LOOM_UCM_CMD_SET_OPTION, command));
  EXPECT_ERRNO(EINVAL, client.create_id(LOOM_UCM_PS_UDP)
                           .set_option(LOOM_UCM_LEVEL_ID, LOOM_UCM_OPTION_ID_ACK_TIMEOUT, '\1'));
}

class PathOption : public UcmaTest {
 protected:
  // Gives `count` paths, of which only the last is usable.
  void set_paths(Id& id, size_t count) const {
    std::vector<ib_path_rec_data> paths(count);
    paths.back() = path;
    id.set_option_bytes(LOOM_UCM_LEVEL_IB, LOOM_UCM_OPTION_IB_PATH,
                        std::as_bytes(std::span(paths)));
  }

  Id listener = listening(server, roce());
  ib_path_rec_data path = routed(client, listener.local()).query_paths().entries.at(0);
};

TEST_F(PathOption, StandsInForResolveRoute) {
  Id id = addressed(client, listener.local());
  set_paths(id, 2);
  EXPECT_EQ(client.expect(LOOM_UCM_EVENT_ROUTE_RESOLVED).uid, id.uid());
  EXPECT_EQ(std::to_array(id.query_paths().entries.at(0).path_rec), std::to_array(path.path_rec));
  EXPECT_ERRNO(EINVAL, set_paths(id, 1));
  id.connect(conn_param(fresh_qpn()));
  EXPECT_ERRNO(0, establish(std::move(id), server));
}

TEST_F(PathOption, NeedsAResolvedAddressAndAUsablePath) {
  Id idle = client.create_id();
  EXPECT_ERRNO(EINVAL, set_paths(idle, 1));
  Id id = addressed(client, listener.local());
  EXPECT_ERRNO(EINVAL, id.set_option(LOOM_UCM_LEVEL_IB, LOOM_UCM_OPTION_IB_PATH,
                                     std::pair{path, uint32_t{0}}));
  path.flags = IB_PATH_PRIMARY;
  EXPECT_ERRNO(EINVAL, set_paths(id, 1));
  expect_no_event(client);
}

TEST_F(PathOption, TakesAtMost64Paths) {
  std::array ids{addressed(client, listener.local()), addressed(client, listener.local())};
  EXPECT_ERRNO(0, set_paths(ids[0], 64));
  EXPECT_ERRNO(ours_or_stock(EINVAL, 0), set_paths(ids[1], 65));
}

}  // namespace
}  // namespace loom::test
