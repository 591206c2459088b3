// SPDX-License-Identifier: GPL-2.0
// What differs on iWARP, where the driver makes the connection and needs real QPs.
// Needs: siw
#include <sys/syscall.h>

#include <loom/verbs.hpp>

#include "fixture.hpp"
#include "support/thread.hpp"

namespace loom::test {
namespace {

class Iwarp : public UcmaTest {
 protected:
  Id connect(const Address& to, std::string_view text = {}) {
    Id id = routed(client, to);
    id.connect(conn_param(client_qp.number(), text));
    return id;
  }

  Address local = Address::ip(env("LOOM_SIW_ADDR"));
  verbs::Context context{env("LOOM_SIW_DEV")};
  verbs::Pd pd{context};
  verbs::Cq cq{context, 64};
  verbs::Qp client_qp{pd, cq, cq};
  verbs::Qp server_qp{pd, cq, cq};
};

TEST_F(Iwarp, AConnectionHasNoResponseStepAndCarries255Bytes) {
  // The in-tree siw adds four bytes of its own to the length, in a u8.
  const std::string most(on_stock() ? 251 : 255, 'q');
  Id listener = listening(server, local);
  Id active = connect(listener.local(), most);
  const Event request = server.expect(LOOM_UCM_EVENT_CONNECT_REQUEST);
  EXPECT_EQ(text_of(request.param.conn), most);
  Id passive = server.adopt(request);
  EXPECT_EQ(passive.local(), listener.local());

  passive.accept(conn_param(server_qp.number(), "welcome"));
  EXPECT_EQ(text_of(client.expect(LOOM_UCM_EVENT_ESTABLISHED).param.conn), "welcome");
  EXPECT_EQ(server.expect(LOOM_UCM_EVENT_ESTABLISHED).uid, passive.uid());
  EXPECT_EQ(passive.peer(), active.local());
  EXPECT_EQ(client_qp.state(), IBV_QPS_RTS);
  EXPECT_ERRNO(0, active.notify(IBV_EVENT_PATH_MIG));

  active.disconnect();
  server.expect(LOOM_UCM_EVENT_DISCONNECTED);
  client.expect(LOOM_UCM_EVENT_DISCONNECTED);
  EXPECT_EQ(std::tuple(active.destroy(), passive.destroy(), listener.destroy()),
            std::tuple(4U, 2U, 1U));
}

TEST_F(Iwarp, ARejectCarriesItsData) {
  const Id listener = listening(server, Address::ip(env("LOOM_SIW_ADDR6")));
  const Id active = connect(listener.local());
  server.adopt(server.expect(LOOM_UCM_EVENT_CONNECT_REQUEST)).reject("full");
  const Event event = client.expect(LOOM_UCM_EVENT_REJECTED);
  EXPECT_THAT(event.status, testing::AnyOf(-ECONNREFUSED, -ECONNRESET));
  EXPECT_EQ(text_of(event.param.conn), "full");
}

TEST_F(Iwarp, AnUnreadRequestDiesWithItsListener) {
  Id listener = listening(server, local);
  const Id active = connect(listener.local());
  ASSERT_TRUE(server.has_event(kDeadline));
  EXPECT_EQ(listener.destroy(), 0U);
  client.expect(LOOM_UCM_EVENT_REJECTED);
  EXPECT_EQ(ids_on(env("LOOM_SIW_DEV")), 1U);
}

TEST_F(Iwarp, ARequestPastTheBacklogIsRefused) {
  const Id listener = listening(server, local, 1);
  const Id first = connect(listener.local());
  ASSERT_TRUE(server.has_event(kDeadline));
  Id second = routed(client, listener.local());
  second.connect(conn_param(server_qp.number()));
  const Event event = client.next_event();
  EXPECT_THAT(event.event, testing::AnyOf(LOOM_UCM_EVENT_REJECTED, LOOM_UCM_EVENT_CONNECT_ERROR));
  EXPECT_EQ(event.uid, second.uid());
  EXPECT_EQ(server.adopt(server.get_event()).peer(), first.local());
}

TEST_F(Iwarp, ThereAreNoPathsGroupsOrServices) {
  Id id = routed(client, Address::ip(local.host(), 7471));
  EXPECT_EQ(id.query_route().node_guid, guid_of(env("LOOM_SIW_DEV")));
  EXPECT_EQ(id.query_route().num_paths, 0U);
  EXPECT_EQ(id.query_route().ib_route[0].pkey, 0);
  EXPECT_EQ(id.query_paths().count, 0U);
  EXPECT_EQ(id.init_qp_attr(IBV_QPS_INIT).qp_attr_mask,
            IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_PORT);
  EXPECT_ERRNO(ENOSYS, bound(client, local, LOOM_UCM_PS_UDP).join(group(), 1));
  EXPECT_ERRNO(EOPNOTSUPP, bound(client, local).resolve_service({.id = 1}));
}

TEST_F(Iwarp, AConnectingIdCannotAcceptOrReject) {
  SKIP_ON_STOCK("lets these calls upset iw_cm, so that the disconnect hits a BUG()");
  const Id listener = listening(server, local);
  Id active = connect(listener.local());
  Id passive = server.adopt(server.expect(LOOM_UCM_EVENT_CONNECT_REQUEST));
  EXPECT_ERRNO(EINVAL, active.reject());
  EXPECT_ERRNO(EINVAL, active.accept(conn_param(client_qp.number())));

  // It awaits the answer.
  Blocked<void> disconnected(SYS_write, [&] { active.disconnect(); });
  passive.reject();
  EXPECT_ERRNO(0, disconnected.get());
}

}  // namespace
}  // namespace loom::test
