// SPDX-License-Identifier: GPL-2.0
// Random commands from several threads. LOOM_SEED repeats each thread's choices.
// Needs: roce
#include <deque>
#include <list>
#include <mutex>
#include <random>
#include <set>

#include "fixture.hpp"

namespace loom::test {
namespace {

// One thread's two files, with a model that predicts each errno, each event and each count.
class Walker {
 public:
  explicit Walker(uint64_t seed) : random_(seed) {}

  void walk(int steps) {
    static constexpr std::array kMoves = {
        &Walker::bind,   &Walker::listen, &Walker::resolve_addr, &Walker::resolve_addr,
        &Walker::route,  &Walker::route,  &Walker::connect,      &Walker::connect,
        &Walker::inject, &Walker::inject, &Walker::read,         &Walker::migrate,
        &Walker::join,   &Walker::leave,  &Walker::query,        &Walker::destroy};
    for (int step = 0; step < steps && !testing::Test::HasFailure(); ++step) {
      while (ids_.size() < 6) create();
      const size_t move = pick(kMoves.size());
      Modelled& chosen = *std::next(ids_.begin(), static_cast<ptrdiff_t>(pick(ids_.size())));
      SCOPED_TRACE(testing::Message() << "step " << step << ", move " << move << ", state "
                                      << static_cast<int>(chosen.state));
      (this->*kMoves.at(move))(chosen);
    }
    while (!ids_.empty()) destroy(ids_.front());
  }

  [[nodiscard]] int connections() const { return connections_; }

 private:
  enum class State { kIdle, kBound, kListening, kAddressed, kRouted, kSpent };
  struct Modelled {
    Id id;
    bool datagram;
    State state = State::kIdle;
    uint32_t reported = 0;
    std::vector<uint32_t> memberships{};
  };
  struct Expected {
    Modelled* owner;
    uint32_t type;
    uint64_t arg;
  };
  struct File {
    Channel channel{O_NONBLOCK};
    std::deque<Expected> queue;
  };

  size_t pick(size_t count) { return random_() % count; }
  File& file_of(const Modelled& m) {
    return &m.id.channel() == &files_[0].channel ? files_[0] : files_[1];
  }

  // The command must succeed if `allowed`, and be EINVAL if not.
  static bool attempt(bool allowed, const std::function<void()>& command) {
    EXPECT_EQ(errno_of(command), Errno{allowed ? 0 : EINVAL});
    return allowed;
  }

  Event read_one(File& file) {
    const Expected expected = file.queue.front();
    file.queue.pop_front();
    const Event event = file.channel.next_event();
    EXPECT_EQ(ucma::event_name(event.event), ucma::event_name(expected.type));
    EXPECT_EQ(event.uid, expected.owner->id.uid());
    if (expected.type == LOOM_UCM_EVENT_USER) {
      EXPECT_EQ(event.arg(), expected.arg);
    }
    ++expected.owner->reported;
    return event;
  }

  // The kernel's own event comes at some later time, so nothing else is done until it has.
  Event await(Modelled& m, uint32_t type) {
    File& file = file_of(m);
    file.queue.push_back({&m, type, 0});
    while (file.queue.size() > 1) read_one(file);
    return read_one(file);
  }

  void create() {
    const bool datagram = pick(3) == 0;
    Channel& channel = files_.at(pick(2)).channel;
    ids_.push_back({channel.create_id(datagram ? LOOM_UCM_PS_UDP : LOOM_UCM_PS_TCP), datagram});
  }

  void destroy(Modelled& m) {
    std::erase_if(file_of(m).queue, [&](const Expected& event) { return event.owner == &m; });
    EXPECT_EQ(m.id.destroy(), m.reported);
    ids_.remove_if([&](const Modelled& other) { return &other == &m; });
  }

  void bind(Modelled& m) {
    if (attempt(m.state == State::kIdle, [&] { m.id.bind(roce()); })) m.state = State::kBound;
  }

  void listen(Modelled& m) {
    if (m.state == State::kIdle) bind(m);  // Or it would have no device.
    if (attempt(m.state == State::kBound, [&] { m.id.listen(); })) m.state = State::kListening;
  }

  void resolve_addr(Modelled& m) {
    const Address peer = (m.datagram ? datagram_listener_ : listener_).local();
    if (!attempt(m.state <= State::kBound, [&] { m.id.resolve_addr(peer); })) return;
    await(m, LOOM_UCM_EVENT_ADDR_RESOLVED);
    m.state = State::kAddressed;
  }

  void route(Modelled& m) {
    if (!attempt(m.state == State::kAddressed, [&] { m.id.resolve_route(); })) return;
    await(m, LOOM_UCM_EVENT_ROUTE_RESOLVED);
    m.state = State::kRouted;
  }

  void connect(Modelled& m) {
    const auto param = conn_param(fresh_qpn());
    if (!attempt(m.state == State::kRouted, [&] { m.id.connect(param); })) return;
    m.state = State::kSpent;
    ++connections_;
    Id passive = server_.adopt(server_.expect(LOOM_UCM_EVENT_CONNECT_REQUEST));
    if (pick(2) == 0) {
      passive.reject();
      await(m, m.datagram ? LOOM_UCM_EVENT_UNREACHABLE : LOOM_UCM_EVENT_REJECTED);
      return;
    }
    passive.accept(conn_param(fresh_qpn()));
    await(m, m.datagram ? LOOM_UCM_EVENT_ESTABLISHED : LOOM_UCM_EVENT_CONNECT_RESPONSE);
    if (m.datagram) return;
    m.id.accept();
    server_.expect(LOOM_UCM_EVENT_ESTABLISHED);
    // Destroyed, because TIMEWAIT_EXIT would come at a time that no model can tell.
    destroy(m);
    server_.expect(LOOM_UCM_EVENT_DISCONNECTED);
    EXPECT_EQ(passive.destroy(), 2U);
  }

  void inject(Modelled& m) {
    const uint64_t arg = random_();
    m.id.inject(LOOM_UCM_EVENT_USER, 0, arg);
    file_of(m).queue.push_back({&m, LOOM_UCM_EVENT_USER, arg});
  }

  void read(Modelled& m) {
    File& file = file_of(m);
    EXPECT_EQ(file.channel.has_event(), !file.queue.empty());
    if (file.queue.empty()) {
      EXPECT_ERRNO(EAGAIN, file.channel.get_event());
    } else {
      read_one(file);
    }
  }

  void migrate(Modelled& m) {
    File& from = file_of(m);
    File& to = files_.at(pick(2));
    EXPECT_EQ(m.id.migrate(to.channel), m.reported);
    const auto moving =
        std::stable_partition(from.queue.begin(), from.queue.end(),
                              [&](const Expected& event) { return event.owner != &m; });
    if (&to == &from) return;
    to.queue.insert(to.queue.end(), moving, from.queue.end());
    from.queue.erase(moving, from.queue.end());
    EXPECT_ERRNO(EINVAL, from.channel.send(LOOM_UCM_CMD_LISTEN, loom_ucm_listen{m.id.handle(), 0}));
  }

  void join(Modelled& m) {
    const bool allowed = m.datagram && (m.state == State::kBound || m.state == State::kAddressed);
    const auto command = [&] {
      m.memberships.push_back(m.id.join(group(), m.id.uid(), LOOM_UCM_JOIN_SEND_ONLY));
    };
    if (attempt(allowed, command)) await(m, LOOM_UCM_EVENT_MULTICAST_JOIN);
  }

  void leave(Modelled& m) {  // NOLINT(readability-convert-member-functions-to-static)
    if (m.memberships.empty()) return;
    EXPECT_EQ(m.id.leave(m.memberships.back()), 1U);
    m.memberships.pop_back();
  }

  void query(Modelled& m) {  // NOLINT(readability-convert-member-functions-to-static)
    EXPECT_EQ(m.id.local().port() != 0, m.state != State::kIdle);
    EXPECT_EQ(m.id.peer().port() != 0, m.state >= State::kAddressed);
    EXPECT_EQ(m.id.query_paths().count, m.state >= State::kRouted ? 1U : 0U);
  }

  std::mt19937_64 random_;
  Channel server_;
  Id listener_ = listening(server_, roce());
  Id datagram_listener_ = listening(server_, roce(), 0, LOOM_UCM_PS_UDP);
  std::array<File, 2> files_;
  std::list<Modelled> ids_;
  int connections_ = 0;
};

class Property : public UcmaTest {};

TEST_F(Property, EachCommandDoesWhatTheModelSays) {
  std::atomic<int> connections = 0;
  on_seeded_threads([&](uint64_t seed) {
    Walker walker(seed);
    walker.walk(1000);
    connections += walker.connections();
  });
  EXPECT_GT(connections, 10) << "the walks must reach the late states";
  EXPECT_EQ(ids_on(env("LOOM_ROCE_DEV")), 0U);
}

// Threads that share two files and a few handles, so that every command races with every other.
class Brawl {
 public:
  void fight(uint64_t seed, int steps) {
    static const std::set<int> kExpected = {0,       EINVAL,     ENOENT,       EAGAIN,
                                            EISCONN, EADDRINUSE, EADDRNOTAVAIL};
    std::mt19937_64 random(seed);
    for (int step = 0; step < steps; ++step) {
      const uint64_t move = random() % 24;
      const Errno error = errno_of([&] { play(move, random); });
      ASSERT_TRUE(kExpected.contains(error.value)) << "move " << move << " gives " << error;
    }
  }

  // Destroys what is left. Every event that was read must by then be in exactly one count.
  void settle() {
    for (const uint32_t handle : seen_) destroy(handle);
    EXPECT_GT(read_, 100U);
    EXPECT_EQ(counted_, read_);
    for (Channel& file : files_) expect_no_event(file);
  }

  // The race that random play seldom finds. A slot still names a handle that a new id has got, so
  // another thread gives that id an event and reads it, and only then does its listen fail.
  void listen_in_vain_after_an_event() {
    Channel& file = files_[0];
    listen(file.create_id(), slots_[0]);
    Id stale = file.create_id();
    stale.destroy();
    Id second = file.create_id();
    stale.inject(LOOM_UCM_EVENT_USER);
    file.get_event();
    ++read_;
    EXPECT_ERRNO(EADDRINUSE, listen(std::move(second), slots_[1]));
    EXPECT_EQ(counted_, 1U);
  }

 private:
  void remember(uint32_t handle) {
    const std::lock_guard guard(seen_lock_);
    seen_.insert(handle);
  }

  // Takes the place of another id, which is destroyed.
  void enter(uint32_t handle, std::atomic<uint32_t>& slot) {
    remember(handle);
    const uint32_t old = slot.exchange(handle);
    if (old != handle) destroy(old);
  }

  // Handles are reused, so any id may have had events, and none may be left to a destructor.
  void destroy(uint32_t handle) {
    for (Channel& file : files_) errno_of([&] { counted_ += Id(file, handle, 0).destroy(); });
  }

  void listen(Id id, std::atomic<uint32_t>& slot) {
    const uint32_t handle = id.release();
    const Errno error = errno_of([&] {
      id.bind(service_);
      id.listen();
    });
    if (error.value == 0) return enter(handle, slot);
    remember(handle);
    destroy(handle);
    throw_errno("listening", error.value);
  }

  void play(uint64_t move, std::mt19937_64& random) {
    const size_t side = random() % 8 == 0 ? 1 : 0;
    Channel& file = files_.at(side);
    std::atomic<uint32_t>& slot = slots_.at(random() % slots_.size());
    const uint16_t space = random() % 4 == 0 ? LOOM_UCM_PS_UDP : LOOM_UCM_PS_TCP;
    Id id(file, slot, 1);
    id.release();
    switch (move) {
      case 0:
        return enter(file.create_id(space).release(), slot);
      case 1:
        return listen(file.create_id(space), slot);
      case 2:
        return id.resolve_addr(service_);
      case 3:
      case 4:
        return id.resolve_route();
      case 5:
      case 6:
        return id.connect(conn_param(fresh_qpn()));
      case 7:
      case 8:
        return id.accept(random() % 2 == 0 ? conn_param(fresh_qpn()) : loom_ucm_conn_param{});
      case 9:
        return random() % 2 == 0 ? id.reject() : id.disconnect();
      case 10:
        return id.notify(random() % 2 == 0 ? IBV_EVENT_COMM_EST : IBV_EVENT_PATH_MIG);
      case 11:
      case 12:
        return id.inject(LOOM_UCM_EVENT_USER);
      case 13:
        return (void)id.migrate(files_.at(random() % 8 == 0 ? 1 : 0));
      case 14:
        return (void)id.join(group(), 1, LOOM_UCM_JOIN_SEND_ONLY);
      case 15:
        return (void)id.leave(random() % 4);
      case 16:
        return (void)id.query_route();
      case 17:
        return (void)id.init_qp_attr(random() % IBV_QPS_SQD);
      case 18:
        return id.resolve_addr(service_, roce());
      default:
        const Event event = file.get_event();
        ++read_;
        if (event.event == LOOM_UCM_EVENT_CONNECT_REQUEST) enter(event.id, slot);
    }
  }

  Address service_ = roce(7471);
  std::array<Channel, 2> files_{Channel(O_NONBLOCK), Channel(O_NONBLOCK)};
  std::array<std::atomic<uint32_t>, 6> slots_{kUnknownHandle, kUnknownHandle, kUnknownHandle,
                                              kUnknownHandle, kUnknownHandle, kUnknownHandle};
  std::atomic<uint64_t> read_ = 0;
  std::atomic<uint64_t> counted_ = 0;
  std::mutex seen_lock_;
  std::set<uint32_t> seen_;
};

TEST_F(Property, RacingCommandsKeepEventsReportedExact) {
  SKIP_ON_STOCK("can use freed memory when the id of an unread request is destroyed");
  Brawl brawl;
  brawl.listen_in_vain_after_an_event();
  on_seeded_threads([&](uint64_t seed) { brawl.fight(seed, 3000); });
  brawl.settle();
  EXPECT_EQ(ids_on(env("LOOM_ROCE_DEV")), 0U);
}

}  // namespace
}  // namespace loom::test
