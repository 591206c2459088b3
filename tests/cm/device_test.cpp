// SPDX-License-Identifier: GPL-2.0
// Needs: cm roce
// The character device itself: bad commands, reading, limits, and devices that come and go.
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <future>

#include "link.hpp"
#include "support/netdev.hpp"
#include "support/thread.hpp"

namespace loom::test {
namespace {

class Device : public testing::Test, public Ends {
 protected:
  Device() : Ends(Link::named("roce")) {}

  template <typename Command>
  int raw(unsigned long code, Command command) const {
    return ioctl(client_events.fd(), code, &command);
  }

  // Leaves one more event on the client's channel.
  cm::Id rejected_id(uint64_t context = 0) const {
    cm::Id id(client_events, context);
    id.send_req(plain_req(new_service_id(), req.primary));
    EXPECT_TRUE(eventually([&] { return state_of(id) == LOOM_CM_CLOSED; }));
    EXPECT_TRUE(wait_readable(client_events.fd(), kDeadline));
    return id;
  }
};

void* unreadable() { return mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

TEST_F(Device, TellsItsVersionAndLimits) {
  const loom_cm_version got = client_events.version();
  EXPECT_EQ(std::tuple(got.version, got.max_ids, got.max_backlog, got.max_unread),
            std::tuple(0x0100U, 65536U, 4096U, 16U));
}

TEST_F(Device, RefusesUnknownCommandsAndBadPointers) {
  const loom_cm_id_cmd id{client.number(), 0};
  EXPECT_THAT(raw(LOOM_CM_IOW(21, loom_cm_id_cmd), id), FailsWith(ENOTTY));
  EXPECT_THAT(raw(LOOM_CM_IOW(-1, loom_cm_id_cmd), id), FailsWith(ENOTTY));
  EXPECT_THAT(raw(LOOM_CM_IOW(6, loom_cm_id_cmd), id), FailsWith(ENOTTY));
  EXPECT_THAT(ioctl(client_events.fd(), LOOM_CM_IOC_SEND_REQ, unreadable()), FailsWith(EFAULT));
  EXPECT_THAT(ioctl(client_events.fd(), LOOM_CM_IOC_VERSION, unreadable()), FailsWith(EFAULT));
  EXPECT_THAT(raw(LOOM_CM_IOC_SEND_REQ, loom_cm_req_cmd{{id.id, 256, {}}, req}), FailsWith(EINVAL));
}

TEST_F(Device, RefusesReservedFields) {
  const uint32_t id = client.number();
  for (const auto code : {LOOM_CM_IOC_DESTROY_ID, LOOM_CM_IOC_ESTABLISHED, LOOM_CM_IOC_MIGRATE}) {
    EXPECT_THAT(raw(code, loom_cm_id_cmd{id, 1}), FailsWith(EINVAL));
  }
  EXPECT_THAT(raw(LOOM_CM_IOC_CREATE_ID, loom_cm_context_cmd{0, 1, 0}), FailsWith(EINVAL));
  EXPECT_THAT(raw(LOOM_CM_IOC_CREATE_ID, loom_cm_context_cmd{1, 0, 0}), FailsWith(EINVAL));
  EXPECT_THAT(raw(LOOM_CM_IOC_SET_CONTEXT, loom_cm_context_cmd{id, 1, 0}), FailsWith(EINVAL));
  EXPECT_THAT(raw(LOOM_CM_IOC_QUERY_ID, loom_cm_query_cmd{id, 1, {}}), FailsWith(EINVAL));
  EXPECT_THAT(raw(LOOM_CM_IOC_LISTEN, loom_cm_listen_cmd{id, 0, {1, 0, 0, {1}, {}}}),
              FailsWith(EINVAL));
  EXPECT_THAT([&] { client.send_sidr_req({1, 0, req.primary, 1, 0, {1}}); }, FailsWith(EINVAL));

  request();
  EXPECT_THAT([&] { server.send_rep({1, 0, 0, 0, 0, 0, 0, 0, {1}}); }, FailsWith(EINVAL));
  EXPECT_THAT([&] { server.send_rej({kConsumerDefined, 0, {1}, {}}); }, FailsWith(EINVAL));
  EXPECT_THAT([&] { server.send_mra({kMinute, {1}}); }, FailsWith(EINVAL));
  Ends other(link);
  other.look_up();
  EXPECT_THAT([&] { other.server.send_sidr_rep({1, 1, 0, 0, {1}, {}}); }, FailsWith(EINVAL));
}

TEST_F(Device, RefusesValuesOutOfRange) {
  const uint32_t most = client_events.version().max_backlog;
  EXPECT_THAT([&] { client.listen(new_service_id(), {}, 0, most + 1); }, FailsWith(EINVAL));
  const loom_cm_listen long_compare{1, 0, LOOM_CM_MAX_COMPARE + 1, {}, {}};
  EXPECT_THAT(raw(LOOM_CM_IOC_LISTEN, loom_cm_listen_cmd{client.number(), 0, long_compare}),
              FailsWith(EINVAL));
  for (const uint32_t ms : {0, LOOM_CM_MAX_SIDR_TIMEOUT_MS + 1}) {
    EXPECT_THAT([&] { client.send_sidr_req({1, 0, req.primary, ms, 0, {}}); }, FailsWith(EINVAL));
  }
  EXPECT_THAT([&] { client.listen(new_service_id(), {}, 0, most); }, Succeeds());
}

TEST_F(Device, AnOrdinaryUserConnectsWithinBounds) {
  constexpr uint64_t kOfRdmaCm = uint64_t{RDMA_PS_TCP} << 16 | 7473;
  req.remote_cm_response_timeout = req.local_cm_response_timeout = kFourSeconds;
  req.primary.packet_life_time = kFourSeconds;
  as_user([&] {
    using Excess = void (*)(loom_cm_req&);
    for (const Excess excess :
         std::initializer_list<Excess>{[](loom_cm_req& r) { r.service_id = kOfRdmaCm; },
                                       [](loom_cm_req& r) { ++r.remote_cm_response_timeout; },
                                       [](loom_cm_req& r) { ++r.local_cm_response_timeout; },
                                       [](loom_cm_req& r) { ++r.primary.packet_life_time; }}) {
      loom_cm_req more = req;
      excess(more);
      EXPECT_THAT([&] { client.send_req(more); }, FailsWith(EACCES));
    }
    EXPECT_THAT([&] { client.send_sidr_req({kOfRdmaCm, 0, req.primary, 1, 0, {}}); },
                FailsWith(EACCES));
    EXPECT_THAT([&] { client.send_sidr_req({1, 0, req.primary, 5001, 0, {}}); }, FailsWith(EACCES));
    request();
    EXPECT_THAT([&] { server.send_mra({kMinute + 1, {}}); }, FailsWith(EACCES));
    reply();
    confirm();
    EXPECT_THAT([&] { client.send_lap(plain_lap(req.primary)); }, FailsWith(EACCES));
  });
}

TEST_F(Device, AnIdBelongsToItsFile) {
  const cm::Channel other;
  loom_cm_id_cmd command{client.number(), 0};
  EXPECT_THAT(ioctl(other.fd(), LOOM_CM_IOC_DESTROY_ID, &command), FailsWith(ENOENT));
  EXPECT_THAT(raw(LOOM_CM_IOC_DESTROY_ID, command), Succeeds());
  EXPECT_THAT(raw(LOOM_CM_IOC_DESTROY_ID, command), FailsWith(ENOENT));
  EXPECT_NE(cm::Id(client_events).number(), command.id);
}

TEST_F(Device, AnEventSurvivesAFailedRead) {
  loom_cm_report report;
  EXPECT_THAT(read(client_events.fd(), &report, sizeof report), FailsWith(EAGAIN));
  const cm::Id id = rejected_id(5);
  EXPECT_THAT(read(client_events.fd(), &report, sizeof report - 1), FailsWith(EINVAL));
  EXPECT_THAT(read(client_events.fd(), unreadable(), sizeof report), FailsWith(EFAULT));
  EXPECT_EQ(await(client_events, LOOM_CM_REJ_RECEIVED).context, 5U);
  EXPECT_FALSE(wait_readable(client_events.fd(), {}));
  expect_no_event(client_events, req.primary);
}

TEST_F(Device, OneReadTakesSeveralEventsButNoneOfADestroyedId) {
  const cm::Id first = rejected_id();
  rejected_id();
  const cm::Id second = rejected_id();
  const cm::Id third = rejected_id();
  std::array<loom_cm_report, 3> reports{};
  ASSERT_EQ(read(client_events.fd(), reports.data(), sizeof reports - 1),
            static_cast<ssize_t>(2 * sizeof reports[0]));
  EXPECT_EQ(std::pair(reports[0].id, reports[1].id), std::pair(first.number(), second.number()));
  EXPECT_EQ(client_events.next(kDeadline).id, third.number());
}

TEST_F(Device, ABlockedReaderWakes) {
  check(fcntl(server_events.fd(), F_SETFL, 0), "fcntl");
  Blocked<loom_cm_report> reader(
      SYS_read, [&] { return server_events.try_next().value_or(loom_cm_report{}); });
  client.send_req(req);
  EXPECT_EQ(reader.get().listener, listener.number());
}

TEST_F(Device, AProcessThatEndsDisconnects) {
  request();
  reply();
  confirm();
  // With the descriptor replaced, the ids go by the file's release and not one by one.
  const Fd null(check(open("/dev/null", O_RDONLY | O_CLOEXEC), "open"));
  check(dup2(null.get(), server_events.fd()), "dup2");
  await(client_events, LOOM_CM_DREQ_RECEIVED);
}

TEST_F(Device, AFileHasRoomForItsStatedIds) {
  const loom_cm_context_cmd create{};
  int last = 0;
  for (uint32_t left = server_events.version().max_ids - 1; left > 0 && last >= 0; --left) {
    last = ioctl(server_events.fd(), LOOM_CM_IOC_CREATE_ID, &create);
  }
  ASSERT_GT(last, 0);
  EXPECT_THAT(ioctl(server_events.fd(), LOOM_CM_IOC_CREATE_ID, &create), FailsWith(EMFILE));
  client.send_req(req);
  EXPECT_EQ(await(client_events, LOOM_CM_REJ_RECEIVED).event.rej.reason, kNoResources);

  const loom_cm_id_cmd destroy{static_cast<uint32_t>(last), 0};
  EXPECT_THAT(ioctl(server_events.fd(), LOOM_CM_IOC_DESTROY_ID, &destroy), Succeeds());
  EXPECT_THAT(ioctl(server_events.fd(), LOOM_CM_IOC_CREATE_ID, &create), Succeeds());
}

TEST_F(Device, RoceHasNoAlternatePaths) {
  loom_cm_req with_two = req;
  with_two.alternate = req.primary;
  EXPECT_THAT([&] { client.send_req(with_two); }, FailsWith(EOPNOTSUPP));
  connect();
  EXPECT_THAT([&] { client.send_lap(plain_lap(req.primary)); }, FailsWith(EOPNOTSUPP));
  EXPECT_THAT([&] { server.send_apr({}); }, FailsWith(EOPNOTSUPP));
  EXPECT_THAT([&] { client.migrate(); }, FailsWith(EOPNOTSUPP));
}

TEST_F(Device, ARoceNeighbourThatIsSilentIsUnreachable) {
  loom_cm_req astray = req;
  astray.primary.dgid[15] = 200;
  EXPECT_THAT([&] { client.send_req(astray); }, FailsWith(EHOSTUNREACH));
  connect();
}

TEST_F(Device, ServesA32BitProgram) {
  auto program = std::async(std::launch::async, [] { return try_run({"cm-client32"}); });
  loom_cm_sidr_rep answer{};
  // The lookup is refused until the program listens.
  ASSERT_TRUE(eventually([&] {
    const cm::Id asker(client_events);
    asker.send_sidr_req(plain_sidr_req(0x3232323200000032, req.primary));
    answer = await(client_events, LOOM_CM_SIDR_REP_RECEIVED).event.sidr_rep;
    return answer.status != kSidrUnsupported;
  }));
  EXPECT_EQ(std::pair(answer.qkey, answer.qp_num), std::pair(0x11223344U, 0x556677U));
  EXPECT_EQ(program.get().status, 0);
}

// It leaves the device closed, as rxe's removal waits for whoever has it open.
loom_cm_path spare_path() {
  const Link link = Link::roce(SpareRoce::kDevice, SpareRoce::kAddress);
  const cm::Port port = cm::local_port(verbs::Context(SpareRoce::kDevice).get(), 1, link.gid_index);
  return cm::plain_path(port, port);
}

TEST_F(Device, RemovalIsAnEventAndWaitsForNobody) {
  const SpareRoce spare;
  const loom_cm_path old_path = std::exchange(req.primary, spare_path());
  // The listener is older than the device.
  connect();
  const cm::Id caller(client_events);
  caller.send_req(plain_req(req.service_id, req.primary));
  ASSERT_TRUE(wait_readable(server_events.fd(), kDeadline));

  SpareRoce::remove_device();
  const auto removed = [](const cm::Channel& events) {
    int count = 0;
    while (const auto report = events.try_next()) {
      count += report->event.type == LOOM_CM_DEVICE_REMOVAL ? 1 : 0;
    }
    return count;
  };
  EXPECT_EQ(removed(client_events), 2);
  EXPECT_EQ(removed(server_events), 2);
  EXPECT_THAT([&] { client.send_dreq(); }, FailsWith(ENODEV));
  EXPECT_THAT([&] { return server.qp_attr(IBV_QPS_RTS); }, FailsWith(ENODEV));

  req = plain_req(req.service_id, old_path);
  client = cm::Id(client_events);
  connect();
}

}  // namespace
}  // namespace loom::test
