// SPDX-License-Identifier: GPL-2.0
// The event queue: reading, injecting, migrating, its limits, and faults for root.
// Needs: roce
#include <sys/epoll.h>
#include <sys/syscall.h>

#include <cstring>
#include <future>
#include <set>

#include "fixture.hpp"
#include "support/thread.hpp"

namespace loom::test {
namespace {

constexpr auto kUser = LOOM_UCM_EVENT_USER;

Blocked<Event> blocked_reader(Channel& channel) {
  return {SYS_write, [&] { return channel.get_event(); }};
}

// Reports what the file's wake-ups announce, where poll() would look for itself.
class Watcher {
 public:
  explicit Watcher(const Channel& channel) {
    epoll_event wanted{.events = EPOLLIN | EPOLLOUT | EPOLLET, .data = {}};
    check(epoll_ctl(fd_.get(), EPOLL_CTL_ADD, channel.fd(), &wanted), "epoll_ctl");
  }
  uint32_t ready() {
    epoll_event event{};
    check(epoll_wait(fd_.get(), &event, 1, 0), "epoll_wait");
    return event.events;
  }

 private:
  Fd fd_{check(epoll_create1(EPOLL_CLOEXEC), "epoll_create1")};
};

std::vector<uint64_t> drain_args(Channel& channel) {
  std::vector<uint64_t> args;
  while (channel.has_event()) args.push_back(channel.get_event().arg());
  return args;
}

using Args = std::vector<uint64_t>;

class Events : public UcmaTest {
 protected:
  Id id = client.create_id();
};

TEST_F(Events, InjectedOnesComeBackWholeAndInOrder) {
  Id other = client.create_id(LOOM_UCM_PS_UDP);
  id.inject(kUser, -7, 0xfedc'ba98'7654'3210);
  other.inject(LOOM_UCM_EVENT_INTERNAL, INT32_MAX, 1);

  const Event first = client.expect(kUser);
  EXPECT_EQ(std::tuple(first.uid, first.id, first.status), std::tuple(id.uid(), id.handle(), -7));
  EXPECT_EQ(first.arg(), 0xfedc'ba98'7654'3210);
  const Event second = client.expect(LOOM_UCM_EVENT_INTERNAL);
  EXPECT_EQ(std::tuple(second.uid, second.status, second.arg()),
            std::tuple(other.uid(), INT32_MAX, 1U));
  expect_no_event(server);
}

TEST_F(Events, InjectedOnesCarryNothingElse) {
  loom_ucm_write_cm_event command{id.handle(), 0, kUser, 0, 0, {}};
  std::ranges::fill(command.unused, 0xff);
  client.send(LOOM_UCM_CMD_WRITE_CM_EVENT, command);
  std::array<uint8_t, sizeof(Event)> reply{};
  reply.fill(0xa5);
  client.send(LOOM_UCM_CMD_GET_EVENT, loom_ucm_get_event{user_pointer(&reply)}, reply.size());
  EXPECT_THAT(std::vector(reply.begin() + offsetof(loom_ucm_event, status), reply.end()),
              testing::Each(0));
}

TEST_F(Events, NoOtherTypeCanBeInjected) {
  for (uint32_t type = 0; type < kUser; ++type) EXPECT_ERRNO(EINVAL, id.inject(type)) << type;
  EXPECT_ERRNO(EINVAL, id.inject(LOOM_UCM_EVENT_INTERNAL + 1));
  EXPECT_ERRNO(EINVAL, id.inject(UINT32_MAX));
  expect_no_event(client);
}

TEST_F(Events, AnIdWithoutAUidGetsNone) {
  const loom_ucm_create_id command{0, 0, LOOM_UCM_PS_TCP, 0, {}};
  Id mute(client, client.call<loom_ucm_id_resp>(LOOM_UCM_CMD_CREATE_ID, command).id, 0);
  EXPECT_ERRNO(EINVAL, mute.inject(kUser));
  mute.resolve_addr(roce(7471));
  EXPECT_TRUE(eventually([&] { return mute.query_addr().node_guid != 0; }));
  expect_no_event(client);
}

TEST_F(Events, ABlockedReaderWakesForAnInjectedOne) {
  auto reader = blocked_reader(client);
  id.inject(kUser, 42, 0x1'0000'0007);
  const Event event = reader.get();
  EXPECT_EQ(std::tuple(event.event, event.status, event.arg()),
            std::tuple(kUser, 42, 0x1'0000'0007U));
}

TEST_F(Events, ASignalInterruptsABlockedReader) {
  auto reader = blocked_reader(client);
  reader.interrupt();
  EXPECT_ERRNO(EINTR, reader.get());
}

TEST_F(Events, ANonblockingFileSaysEagain) {
  ASSERT_EQ(fcntl(client.fd(), F_SETFL, O_NONBLOCK), 0);
  EXPECT_ERRNO(EAGAIN, client.get_event());
  id.inject(kUser);
  EXPECT_ERRNO(0, client.get_event());
  EXPECT_ERRNO(EAGAIN, client.get_event());
}

TEST_F(Events, PollShowsWhetherThereIsOne) {
  Watcher watcher(client);
  EXPECT_EQ(watcher.ready(), 0U);
  id.inject(kUser);
  EXPECT_EQ(watcher.ready(), EPOLLIN);
  EXPECT_TRUE(client.has_event());
  client.get_event();
  EXPECT_FALSE(client.has_event());
}

TEST_F(Events, OneSurvivesABadReplyPointerAndIsNotCounted) {
  id.inject(kUser, 0, 7);
  EXPECT_ERRNO(EFAULT,
               client.send(LOOM_UCM_CMD_GET_EVENT, loom_ucm_get_event{kUnmapped}, sizeof(Event)));
  EXPECT_EQ(drain_args(client), Args{7});
  EXPECT_EQ(id.destroy(), 1U);
}

TEST_F(Events, TheOlderSizesEndBeforeTheEce) {
  for (const size_t size : {324, 328}) {
    id.inject(kUser, 0, size);
    Event event{};
    event.ece.vendor_id = 1;
    client.send(LOOM_UCM_CMD_GET_EVENT, loom_ucm_get_event{user_pointer(&event)}, size);
    EXPECT_EQ(event.arg(), size);
    EXPECT_EQ(event.ece.vendor_id, 1U);
  }
}

TEST_F(Events, DestroyCountsThoseReadAndDropsTheRest) {
  Id other = client.create_id();
  for (uint64_t arg = 0; arg < 8; ++arg) (arg % 2 == 0 ? id : other).inject(kUser, 0, arg);
  for (int i = 0; i < 3; ++i) client.get_event();
  EXPECT_EQ(id.destroy(), 2U);
  EXPECT_EQ(drain_args(client), (Args{3, 5, 7}));
  EXPECT_EQ(other.destroy(), 4U);
}

TEST_F(Events, EachGoesToExactlyOneOfSeveralReaders) {
  constexpr uint64_t kCount = 2000;
  constexpr int kReaders = 4;
  std::vector<std::future<Args>> readers;
  readers.reserve(kReaders);
  for (int i = 0; i < kReaders; ++i) {
    readers.push_back(std::async(std::launch::async, [&] {
      Args args;
      for (Event event = client.get_event(); event.event == kUser; event = client.get_event()) {
        args.push_back(event.arg());
      }
      return args;
    }));
  }
  for (uint64_t arg = 0; arg < kCount; ++arg) id.inject(kUser, 0, arg);
  for (int i = 0; i < kReaders; ++i) id.inject(LOOM_UCM_EVENT_INTERNAL);

  std::multiset<uint64_t> all;
  for (auto& reader : readers) {
    const Args args = reader.get();
    EXPECT_TRUE(std::ranges::is_sorted(args));
    all.insert(args.begin(), args.end());
  }
  EXPECT_EQ(all.size(), kCount);
  EXPECT_EQ(std::ranges::adjacent_find(all), all.end());
  EXPECT_EQ(id.destroy(), kCount + kReaders);
}

class Migrate : public Events {
 protected:
  void migrate(uint64_t response, int from, size_t out = 4) {
    const loom_ucm_migrate_id command{response, id.handle(), static_cast<uint32_t>(from)};
    server.send(LOOM_UCM_CMD_MIGRATE_ID, command, out);
  }
  bool stayed() {
    return errno_of([&] { (void)id.local(); }).value == 0;
  }

  uint32_t count = 0;
};

TEST_F(Migrate, UnreadEventsFollowTheIdInOrder) {
  Id staying = client.create_id();
  Id resident = server.create_id();
  resident.inject(kUser, 0, 100);
  for (uint64_t arg = 0; arg < 6; ++arg) (arg % 2 == 0 ? id : staying).inject(kUser, 0, arg);
  client.get_event();

  EXPECT_EQ(id.migrate(server), 1U);
  id.inject(kUser, 0, 6);
  EXPECT_EQ(drain_args(server), (Args{100, 2, 4, 6}));
  EXPECT_EQ(drain_args(client), (Args{1, 3, 5}));
  EXPECT_ERRNO(EINVAL, client.send(LOOM_UCM_CMD_LISTEN, loom_ucm_listen{id.handle(), 0}));
  EXPECT_EQ(id.destroy(), 4U);
}

TEST_F(Migrate, ToItsOwnFileLosesNothing) {
  id.inject(kUser, 0, 1);
  EXPECT_EQ(id.migrate(client), 0U);
  EXPECT_EQ(drain_args(client), Args{1});
}

TEST_F(Migrate, AConnectionOutlivesItsOldFile) {
  Channel first;
  const Id listener = listening(server, roce());
  auto [active, passive] = establish(connecting(first, listener.local()), server);
  EXPECT_EQ(active.migrate(client), 3U);
  first.close();
  expect_no_event(server);
  passive.disconnect();
  EXPECT_EQ(client.expect(LOOM_UCM_EVENT_DISCONNECTED).uid, active.uid());
}

TEST_F(Migrate, TheOldFileMustBeTheOneThatHasTheId) {
  const Fd other(open("/dev/null", O_RDWR | O_CLOEXEC));
  EXPECT_ERRNO(ENOENT, migrate(user_pointer(&count), -1));
  EXPECT_ERRNO(EINVAL, migrate(user_pointer(&count), other.get()));
  EXPECT_ERRNO(EINVAL, migrate(user_pointer(&count), server.fd()));
  EXPECT_TRUE(stayed());
  id.destroy();
  EXPECT_ERRNO(ENOENT, migrate(user_pointer(&count), client.fd()));
}

TEST_F(Migrate, ABadReplyPointerMovesNothing) {
  EXPECT_ERRNO(EFAULT, migrate(kUnmapped, client.fd()));
  EXPECT_EQ(stayed(), ours_or_stock(true, false));
}

TEST_F(Migrate, ASmallReplyBufferIsEnospc) {
  EXPECT_ERRNO(ours_or_stock(ENOSPC, 0), migrate(user_pointer(&count), client.fd(), 3));
  EXPECT_EQ(stayed(), ours_or_stock(true, false));
}

TEST_F(Migrate, TheEventsWakeTheNewFile) {
  Watcher watcher(server);
  id.inject(kUser);
  id.migrate(server);
  EXPECT_EQ(watcher.ready(), ours_or_stock<uint32_t>(EPOLLIN, 0));
}

TEST_F(Migrate, AnUnreadRequestBringsItsIdAlong) {
  Channel first;
  Id listener = listening(first, roce());
  const Id active = connecting(client, listener.local());
  ASSERT_TRUE(first.has_event(kDeadline));
  listener.migrate(server);
  const Id passive = server.adopt(server.expect(LOOM_UCM_EVENT_CONNECT_REQUEST));
  EXPECT_ERRNO(ours_or_stock(0, EINVAL), passive.peer());
}

class Limit : public Events {};

TEST_F(Limit, AFileQueues65536InjectedEvents) {
  for (int i = 0; i < 65536; ++i) id.inject(kUser);
  EXPECT_ERRNO(ours_or_stock(ENOBUFS, 0), id.inject(kUser));
  EXPECT_ERRNO(0, server.create_id().inject(kUser));
  client.get_event();
  EXPECT_ERRNO(0, id.inject(kUser));
}

TEST_F(Limit, AFullQueueRefusesNewWorkButLosesNoNews) {
  SKIP_ON_STOCK("has no limit on events");
  const Id listener = listening(server, roce());
  Connection ends = establish(connecting(client, listener.local()), server);
  Id& active = ends.active;
  Id& passive = ends.passive;
  Id member = bound(client, roce(), LOOM_UCM_PS_UDP);
  Id newcomer = server.create_id();
  const Setting limit = module_parameter("max_events", "2");
  id.inject(kUser);
  id.inject(kUser);

  EXPECT_ERRNO(ENOBUFS, id.resolve_addr(roce(7471)));
  EXPECT_ERRNO(ENOBUFS, member.resolve_service({.id = 1}));
  EXPECT_ERRNO(ENOBUFS, member.join(group(), 1));
  newcomer.inject(kUser);
  EXPECT_ERRNO(ENOBUFS, newcomer.migrate(client));
  passive.disconnect();
  // rdma_cm changes the state and raises the event under one lock, which a query waits for.
  ASSERT_TRUE(eventually([&] {
    return run({"rdma", "resource", "show", "cm_id", "pid", std::to_string(getpid())})
               .find("state DISCONNECT") != std::string::npos;
  }));
  EXPECT_ERRNO(EINVAL, active.init_qp_attr(IBV_QPS_RTS));
  EXPECT_EQ(active.peer(), listener.local());
  newcomer.inject(kUser);
  EXPECT_ERRNO(ENOBUFS, active.migrate(server)) << "it has an event, and the file no room";
  client.expect(kUser);
  client.expect(kUser);
  client.expect(LOOM_UCM_EVENT_DISCONNECTED);
  EXPECT_ERRNO(0, id.resolve_addr(roce(7471)));
}

TEST_F(Limit, IdsAreCountedByFile) {
  SKIP_ON_STOCK("has no limit on ids, and would make them until memory ran out");
  EXPECT_EQ(read_file("/sys/module/loom_ucma/parameters/max_ids"), "131072");
  const Setting limit = module_parameter("max_ids", "2");
  Id second = client.create_id();
  EXPECT_ERRNO(EMFILE, client.create_id());
  Id elsewhere = server.create_id();
  EXPECT_ERRNO(EMFILE, elsewhere.migrate(client));
  EXPECT_ERRNO(0, second.migrate(client));
  second.migrate(server);
  EXPECT_ERRNO(EMFILE, server.create_id());
  EXPECT_ERRNO(0, client.create_id());
}

class Fault : public Events {
 protected:
  void SetUp() override {
    Events::SetUp();
    SKIP_ON_STOCK("injects no faults; Events.NoOtherTypeCanBeInjected shows that");
    EXPECT_EQ(read_file(kParameter), "N");
    allowed_.emplace(kParameter, "1");
  }
  void inject_from_outside(const Id& target, uint32_t type) {
    server.send(LOOM_UCM_CMD_WRITE_CM_EVENT,
                loom_ucm_write_cm_event{target.handle(), 0, type, -ETIMEDOUT, UINT64_MAX, {}});
  }

 private:
  static constexpr const char* kParameter = "/sys/module/loom_ucma/parameters/allow_faults";
  std::optional<Setting> allowed_;
};

TEST_F(Fault, RootSendsFailuresToAnyFileAndTheIdLivesOn) {
  const std::array faults = {
      LOOM_UCM_EVENT_ADDR_ERROR,     LOOM_UCM_EVENT_ROUTE_ERROR, LOOM_UCM_EVENT_CONNECT_ERROR,
      LOOM_UCM_EVENT_UNREACHABLE,    LOOM_UCM_EVENT_REJECTED,    LOOM_UCM_EVENT_DISCONNECTED,
      LOOM_UCM_EVENT_DEVICE_REMOVAL, LOOM_UCM_EVENT_ADDR_CHANGE, LOOM_UCM_EVENT_ADDRINFO_ERROR};
  for (const auto type : faults) {
    inject_from_outside(id, type);
    const Event event = client.expect(type);
    EXPECT_EQ(std::tuple(event.uid, event.status, event.arg()),
              std::tuple(id.uid(), -ETIMEDOUT, 0U));
  }
  EXPECT_ERRNO(0, id.bind(roce()));
  EXPECT_EQ(id.destroy(), faults.size());
}

TEST_F(Fault, SuccessesAndOthersOwnEventsAreStillRefused) {
  for (const auto type :
       {LOOM_UCM_EVENT_ADDR_RESOLVED, LOOM_UCM_EVENT_ROUTE_RESOLVED, LOOM_UCM_EVENT_CONNECT_REQUEST,
        LOOM_UCM_EVENT_CONNECT_RESPONSE, LOOM_UCM_EVENT_ESTABLISHED, LOOM_UCM_EVENT_MULTICAST_JOIN,
        LOOM_UCM_EVENT_TIMEWAIT_EXIT, LOOM_UCM_EVENT_ADDRINFO_RESOLVED}) {
    EXPECT_ERRNO(EINVAL, id.inject(type)) << type;
  }
  EXPECT_ERRNO(EINVAL, inject_from_outside(id, kUser));
}

TEST_F(Fault, AMulticastErrorGoesToTheOldestMembership) {
  Id member = bound(client, roce(), LOOM_UCM_PS_UDP);
  EXPECT_ERRNO(EINVAL, inject_from_outside(member, LOOM_UCM_EVENT_MULTICAST_ERROR));
  const uint32_t oldest = member.join(group(1), 11);
  member.join(group(2), 22);
  client.expect(LOOM_UCM_EVENT_MULTICAST_JOIN);
  client.expect(LOOM_UCM_EVENT_MULTICAST_JOIN);
  inject_from_outside(member, LOOM_UCM_EVENT_MULTICAST_ERROR);
  EXPECT_EQ(client.expect(LOOM_UCM_EVENT_MULTICAST_ERROR).uid, 11U);
  EXPECT_EQ(member.leave(oldest), 2U);
}

TEST_F(Fault, AnOrdinaryUserMayNot) {
  as_user([] {
    Channel own;
    EXPECT_ERRNO(EPERM, own.create_id().inject(LOOM_UCM_EVENT_DISCONNECTED));
    EXPECT_ERRNO(0, own.create_id().inject(kUser));
  });
}

TEST_F(Fault, TheToolDeliversOneOrSaysWhyNot) {
  const std::string handle = std::to_string(id.handle());
  run({"loom-inject", handle, "unreachable", "-110"});
  EXPECT_EQ(client.expect(LOOM_UCM_EVENT_UNREACHABLE).status, -ETIMEDOUT);

  const auto expect_refusal = [](const Output& output, int status, const char* reason) {
    EXPECT_EQ(output.status, status);
    EXPECT_THAT(output.text, testing::HasSubstr(reason));
  };
  expect_refusal(try_run({"loom-inject", handle, "ESTABLISHED"}), 2, "unknown EVENT");
  expect_refusal(try_run({"loom-inject", "1x", "REJECTED"}), 2, "ID must be a decimal number");
  expect_refusal(try_run({"loom-inject", "999999", "REJECTED"}), 1, "no such id");
  const Setting off = module_parameter("allow_faults", "0");
  expect_refusal(try_run({"loom-inject", handle, "REJECTED"}), 1, "allow_faults");
}

}  // namespace
}  // namespace loom::test
