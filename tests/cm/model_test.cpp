// SPDX-License-Identifier: GPL-2.0
// Needs: cm roce ib
// Seeded random calls from several threads, against a model of the states.
#include <sys/ioctl.h>

#include <map>
#include <random>
#include <set>
#include <thread>

#include "link.hpp"

namespace loom::test {
namespace {

using Model = OnEachLink;
LOOM_ON_EACH_LINK(Model);

using States = std::set<loom_cm_state>;
const States kConnected = {LOOM_CM_ESTABLISHED, LOOM_CM_LAP_SENT, LOOM_CM_LAP_RCVD};

States connected_or(States more) {
  more.insert(kConnected.begin(), kConnected.end());
  return more;
}

// What the calls of one end are made with.
struct Arguments {
  uint64_t service;
  loom_cm_path path;
  loom_cm_path alternate;
  Bytes data;
  bool accept;
  uint8_t timeout = kMinute;
};

struct Outcome {
  loom_cm_event_type event;
  loom_cm_state state;
};

struct Rule {
  std::string name;
  States from;
  std::optional<loom_cm_state> to;
  std::optional<Outcome> at_peer;
  size_t room;
  void (*call)(const cm::Id&, const Arguments&);
};

loom_cm_req req_of(const Arguments& with) {
  loom_cm_req req = plain_req(with.service, with.path);
  req.remote_cm_response_timeout = req.local_cm_response_timeout = with.timeout;
  return req;
}

const std::vector<Rule>& rules() {
  using Id = const cm::Id&;
  using With = const Arguments&;
  const States peer_known = connected_or({LOOM_CM_REQ_RCVD, LOOM_CM_REP_SENT, LOOM_CM_REP_RCVD});
  States req_known = peer_known;
  req_known.insert(LOOM_CM_REQ_SENT);
  // clang-format off
  static const std::vector<Rule> kRules = {
    {"req", {LOOM_CM_IDLE}, LOOM_CM_REQ_SENT, {{LOOM_CM_REQ_RECEIVED, LOOM_CM_REQ_RCVD}},
     LOOM_CM_REQ_DATA, [](Id id, With with) { id.send_req(req_of(with), with.data); }},
    {"rep", {LOOM_CM_REQ_RCVD}, LOOM_CM_REP_SENT, {{LOOM_CM_REP_RECEIVED, LOOM_CM_REP_RCVD}},
     LOOM_CM_REP_DATA, [](Id id, With with) { id.send_rep(plain_rep(), with.data); }},
    {"rtu", {LOOM_CM_REP_RCVD}, LOOM_CM_ESTABLISHED, {{LOOM_CM_RTU_RECEIVED, LOOM_CM_ESTABLISHED}},
     LOOM_CM_RTU_DATA, [](Id id, With with) { id.send_rtu(with.data); }},
    {"rej", {LOOM_CM_REQ_RCVD, LOOM_CM_REP_RCVD}, LOOM_CM_CLOSED,
     {{LOOM_CM_REJ_RECEIVED, LOOM_CM_CLOSED}},
     LOOM_CM_REJ_DATA, [](Id id, With with) { id.send_rej(plain_rej(), with.data); }},
    {"mra", {LOOM_CM_REQ_RCVD, LOOM_CM_REP_RCVD, LOOM_CM_LAP_RCVD}, {}, {},
     LOOM_CM_MRA_DATA, [](Id id, With with) { id.send_mra({with.timeout, {}}, with.data); }},
    {"dreq", kConnected, LOOM_CM_DREQ_SENT, {{LOOM_CM_DREQ_RECEIVED, LOOM_CM_DREQ_RCVD}},
     LOOM_CM_DREQ_DATA, [](Id id, With with) { id.send_dreq(with.data); }},
    {"drep", {LOOM_CM_DREQ_RCVD}, LOOM_CM_TIMEWAIT, {{LOOM_CM_DREP_RECEIVED, LOOM_CM_TIMEWAIT}},
     LOOM_CM_DREP_DATA, [](Id id, With with) { id.send_drep(with.data); }},
    {"lap", {LOOM_CM_ESTABLISHED}, LOOM_CM_LAP_SENT, {{LOOM_CM_LAP_RECEIVED, LOOM_CM_LAP_RCVD}},
     LOOM_CM_LAP_DATA,
     [](Id id, With with) { id.send_lap({with.alternate, with.timeout, {}}, with.data); }},
    {"apr", {LOOM_CM_LAP_RCVD}, LOOM_CM_ESTABLISHED, {{LOOM_CM_APR_RECEIVED, LOOM_CM_ESTABLISHED}},
     LOOM_CM_APR_DATA, [](Id id, With with) {
       id.send_apr({with.accept ? uint8_t{0} : uint8_t{kAprRejected}, 0, {}, {}}, with.data); }},
    {"sidr_req", {LOOM_CM_IDLE}, LOOM_CM_SIDR_REQ_SENT,
     {{LOOM_CM_SIDR_REQ_RECEIVED, LOOM_CM_SIDR_REQ_RCVD}}, LOOM_CM_SIDR_REQ_DATA,
     [](Id id, With with) {
       id.send_sidr_req(plain_sidr_req(with.service, with.path), with.data); }},
    {"sidr_rep", {LOOM_CM_SIDR_REQ_RCVD}, LOOM_CM_CLOSED,
     {{LOOM_CM_SIDR_REP_RECEIVED, LOOM_CM_CLOSED}},
     LOOM_CM_SIDR_REP_DATA, [](Id id, With with) { id.send_sidr_rep({}, with.data); }},
    {"listen", {LOOM_CM_IDLE}, LOOM_CM_LISTEN, {}, 0,
     [](Id id, With) { id.listen(new_service_id()); }},
    {"established", {LOOM_CM_REP_SENT}, LOOM_CM_ESTABLISHED, {}, 0,
     [](Id id, With) { id.established(); }},
    {"migrate", connected_or({LOOM_CM_DREQ_RCVD}), {}, {}, 0, [](Id id, With) { id.migrate(); }},
    {"init", req_known, {}, {}, 0, [](Id id, With) { (void)id.qp_attr(IBV_QPS_INIT); }},
    {"rtr", peer_known, {}, {}, 0, [](Id id, With) { (void)id.qp_attr(IBV_QPS_RTR); }},
    {"rts", peer_known, {}, {}, 0, [](Id id, With) { (void)id.qp_attr(IBV_QPS_RTS); }},
    {"alt", kConnected, {}, {}, 0, [](Id id, With) { (void)id.alt_qp_attr(); }},
  };
  // clang-format on
  return kRules;
}

struct End {
  cm::Channel events;
  cm::Id id;
  Arguments with{};
  loom_cm_state state = LOOM_CM_IDLE;
  bool sent_mra = false;
  bool has_alternate = false;
};

// One thread's connections, one after another. It waits for each call's events, so the model
// knows both ends' states exactly.
class Walk {
 public:
  Walk(uint64_t seed, bool roce, loom_cm_path path, const loom_cm_path& alternate)
      : random_(seed), roce_(roce) {
    // Time-wait then outlasts a connection's few steps.
    path.packet_life_time = kFourSeconds + 2;
    client_.with = {new_service_id(), path, alternate, {}, true};
    server_.with = {0, reversed(path), reversed(alternate), {}, true};
    listener_.listen(client_.with.service);
  }

  void run_connection() {
    for (End* end : {&client_, &server_}) {
      end->state = LOOM_CM_IDLE;
      end->sent_mra = end->has_alternate = false;
    }
    client_.id = cm::Id(client_.events);
    history_.clear();
    for (auto steps = random_() % 70; steps > 0 && !testing::Test::HasFailure(); --steps) {
      const bool by_server = server_.id && one_in(2);
      step(by_server ? server_ : client_, by_server ? client_ : server_);
    }
    // A stray event that is still on its way at one step spoils a later one, or this.
    for (const End* end : {&client_, &server_}) expect_no_event(end->events, end->with.path);
    if (server_.id && one_in(2)) {
      finish(server_, client_);
    } else {
      finish(client_, server_);
    }
  }

  std::set<std::string> succeeded;

 private:
  bool one_in(unsigned count) { return random_() % count == 0; }

  // Calls that end a connection are rarer, so that walks get far.
  const Rule& pick(const End& end) {
    const bool legal = !one_in(3);
    for (int tries = 0;; ++tries) {
      const Rule& rule = rules()[random_() % rules().size()];
      const bool allowed = rule.from.contains(end.state);
      const bool ending = rule.name == "rej" || rule.name == "dreq" || rule.name == "listen" ||
                          rule.name == "sidr_req";
      if (allowed && ending && !one_in(4)) continue;
      if (allowed || !legal || tries > 20) return rule;
    }
  }

  [[nodiscard]] int expected_error(const End& end, const Rule& rule) const {
    if (end.with.data.size() > rule.room) return EINVAL;
    const bool has_device = end.state != LOOM_CM_IDLE && end.state != LOOM_CM_LISTEN;
    const bool for_paths = rule.name == "lap" || rule.name == "apr" || rule.name == "migrate";
    if (roce_ && has_device && for_paths) return EOPNOTSUPP;
    const bool no_path = !end.has_alternate;
    if (!rule.from.contains(end.state) || (rule.name == "mra" && end.sent_mra) ||
        (rule.name == "migrate" && no_path) ||
        (rule.name == "alt" && no_path && end.state != LOOM_CM_LAP_RCVD)) {
      return EINVAL;
    }
    return 0;
  }

  void step(End& end, End& peer) {
    const Rule& rule = pick(end);
    const size_t sizes[] = {0, rule.room / 2, rule.room, rule.room, rule.room + 1};
    end.with.data = pattern(rule.room == 0 ? 0 : sizes[random_() % std::size(sizes)], random_());
    end.with.accept = !one_in(3);
    history_ += (&end == &client_ ? " c:" : " s:") + rule.name;
    SCOPED_TRACE(history_);

    const int error = expected_error(end, rule);
    ASSERT_THAT([&] { rule.call(end.id, end.with); }, FailsWith(error));
    if (error == 0) follow(end, peer, rule);
    EXPECT_EQ(state_of(end.id), end.state);
    EXPECT_FALSE(end.events.try_next());
  }

  void follow(End& end, End& peer, const Rule& rule) {
    succeeded.insert(rule.name);
    if (rule.to) {
      end.state = *rule.to;
      end.sent_mra = false;
    }
    if (rule.at_peer) hear(peer, *rule.at_peer, end.with.data, rule.room);
    if (rule.name == "mra") {
      end.sent_mra = true;
      // ib_cm drops the MRA for a LAP.
      if (end.state != LOOM_CM_LAP_RCVD) {
        hear(peer, {LOOM_CM_MRA_RECEIVED, peer.state}, end.with.data, rule.room);
      }
    } else if (rule.name == "apr" && end.with.accept) {
      end.has_alternate = peer.has_alternate = true;
    } else if (rule.name == "migrate") {
      end.has_alternate = false;
    } else if (rule.name == "established") {
      hear(end, {LOOM_CM_USER_ESTABLISHED, LOOM_CM_ESTABLISHED}, {}, 0);
      // Until its RTU the peer would drop messages, and when it did could not be known.
      peer.id.send_rtu();
      peer.state = LOOM_CM_ESTABLISHED;
      peer.sent_mra = false;
    }
  }

  static void hear(End& end, Outcome outcome, Bytes data, size_t room) {
    const auto report = await(end.events, outcome.event);
    if (report.listener != 0) end.id = cm::Id(end.events, report);
    data.resize(room);
    EXPECT_EQ(data_of(report), data);
    EXPECT_EQ(report.id, end.id.number());
    EXPECT_EQ(report.event.status.state, outcome.state);
    if (end.state != outcome.state) end.sent_mra = false;
    end.state = outcome.state;
  }

  void finish(End& end, End& peer) const {
    static const std::map<loom_cm_state, loom_cm_event_type> kFarewell = {
        {LOOM_CM_REQ_SENT, LOOM_CM_REJ_RECEIVED},
        {LOOM_CM_REQ_RCVD, LOOM_CM_REJ_RECEIVED},
        {LOOM_CM_REP_SENT, LOOM_CM_REJ_RECEIVED},
        {LOOM_CM_REP_RCVD, LOOM_CM_REJ_RECEIVED},
        {LOOM_CM_ESTABLISHED, LOOM_CM_DREQ_RECEIVED},
        {LOOM_CM_LAP_SENT, LOOM_CM_DREQ_RECEIVED},
        {LOOM_CM_LAP_RCVD, LOOM_CM_DREQ_RECEIVED},
        {LOOM_CM_DREQ_RCVD, LOOM_CM_DREP_RECEIVED},
        {LOOM_CM_SIDR_REQ_RCVD, LOOM_CM_SIDR_REP_RECEIVED},
    };
    SCOPED_TRACE(history_ + (&end == &client_ ? " c:destroy" : " s:destroy"));
    end.id.reset();
    if (kFarewell.contains(end.state)) {
      EXPECT_THAT([&] { await(peer.events, kFarewell.at(end.state)); }, Succeeds());
    }
    peer.id.reset();
  }

  std::mt19937_64 random_;
  bool roce_;
  End client_;
  End server_;
  cm::Id listener_{server_.events};
  std::string history_;
};

TEST_P(Model, EveryCallDoesWhatItsStateSays) {
  const loom_cm_path alternate = link.path(on_roce() ? 1 : 2);
  // RoCE has no LAP, APR, migration or alternate attributes.
  const size_t possible = rules().size() - (on_roce() ? 4 : 0);
  std::mutex lock;
  std::set<std::string> succeeded;
  on_seeded_threads([&](uint64_t own_seed) {
    Walk walk(own_seed, on_roce(), req.primary, alternate);
    for (int count = 1; count < 500 && !HasFailure(); ++count) {
      walk.run_connection();
      const std::scoped_lock hold(lock);
      succeeded.merge(walk.succeeded);
      if (count >= 20 && succeeded.size() == possible) break;
    }
  });
  EXPECT_EQ(succeeded.size(), possible);
}

// Ids that every thread calls, replaces and reads the events of, with timeouts of a few
// milliseconds. No state can be predicted, but each event must fit those before it.
class Scrum {
 public:
  explicit Scrum(Arguments with) : with_(std::move(with)) { listener_.listen(with_.service); }

  void act(std::mt19937_64& random) {
    take_events();
    const size_t slot = random() % ids_.size();
    const auto id = held(slot);
    const loom_cm_state state = id ? state_of(*id) : LOOM_CM_CLOSED;
    if (state == LOOM_CM_CLOSED || random() % 40 == 0) {
      replace(slot, std::make_shared<cm::Id>(events_));
    } else if (random() % 60 == 0) {
      // Behind the back of the threads that are using it.
      loom_cm_id_cmd command{id->number(), 0};
      ioctl(events_.fd(), LOOM_CM_IOC_DESTROY_ID, &command);
    } else {
      const Rule* rule = nullptr;
      for (int tries = 0; tries < 12 && (rule == nullptr || !rule->from.contains(state)); ++tries) {
        rule = &rules()[random() % rules().size()];
      }
      rule->call(*id, with_);
    }
  }

  void forget_destroyed() {
    for (size_t slot = 0; slot < ids_.size(); ++slot) {
      const auto id = held(slot);
      if (id && errno_of([&] { return id->status(); }).value != 0) replace(slot, nullptr);
    }
  }

  [[nodiscard]] size_t kinds_of_event() const { return kinds_.size(); }

 private:
  std::shared_ptr<cm::Id> held(size_t slot) {
    const std::scoped_lock hold(ids_lock_);
    return ids_.at(slot);
  }

  void replace(size_t slot, std::shared_ptr<cm::Id> id) {
    const std::scoped_lock hold(ids_lock_);
    ids_.at(slot).swap(id);
  }

  void take_events() {
    const std::unique_lock hold(reader_, std::try_to_lock);
    if (!hold) return;
    while (const auto report = events_.try_next()) {
      const loom_cm_event& event = report->event;
      kinds_.insert(event.type);
      EXPECT_FALSE(closed_.contains(report->id)) << "event " << event.type << " after the last";
      if (event.status.state == LOOM_CM_CLOSED) closed_.insert(report->id);
      const bool repeats = event.type == LOOM_CM_LAP_RECEIVED || event.type == LOOM_CM_LAP_ERROR ||
                           event.type == LOOM_CM_APR_RECEIVED;
      EXPECT_TRUE(seen_.emplace(report->id, event.type).second || repeats)
          << "event " << event.type << " twice";
      if (report->listener != 0) {
        replace(report->id % ids_.size(), std::make_shared<cm::Id>(events_, *report));
      }
    }
  }

  const Arguments with_;
  const cm::Channel events_;
  const cm::Id listener_{events_};
  std::mutex ids_lock_;
  std::array<std::shared_ptr<cm::Id>, 16> ids_;
  std::mutex reader_;  // guards the rest
  std::set<uint32_t> kinds_;
  std::set<uint32_t> closed_;
  std::set<std::pair<uint32_t, uint32_t>> seen_;
};

TEST_P(Model, ThreadsThatShareIdsSeeEventsInOrder) {
  Arguments with{new_service_id(), req.primary, link.path(on_roce() ? 1 : 2), {}, true, 12};
  with.path.packet_life_time = kMillisecond;
  Scrum scrum(with);
  on_seeded_threads([&](uint64_t own_seed) {
    std::mt19937_64 random(own_seed);
    for (int count = 0; count < 800 && !HasFailure(); ++count) {
      const int error = errno_of([&] { scrum.act(random); }).value;
      // The alternate path's source is not on the device of the passive end.
      EXPECT_THAT(error, testing::AnyOf(0, EINVAL, ENOENT, EOPNOTSUPP, EADDRNOTAVAIL, ENOBUFS));
      if (error == ENOENT) scrum.forget_destroyed();
    }
  });
  EXPECT_GE(scrum.kinds_of_event(), 6U);
}

}  // namespace
}  // namespace loom::test
