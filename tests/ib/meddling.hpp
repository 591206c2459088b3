// SPDX-License-Identifier: GPL-2.0
// Ways to meddle with the fabric, each of which is undone when its object dies. They use the
// HCAs' second ports, which carry neither OpenSM nor IPoIB.
#pragma once

#include <endian.h>
#include <infiniband/umad.h>
#include <infiniband/umad_sm.h>

#include <array>
#include <csignal>
#include <cstring>

#include "ib/links.hpp"

namespace loom::test {

inline constexpr uint8_t kSpare = 2;
// The switch port that the second HCA's spare port is on.
inline constexpr uint8_t kFarSpareLink = 4;
// For what should arrive, however slowly, and for what should soon run out of retries.
inline constexpr QpSettings kPatientOnSpare{.port = kSpare};
inline constexpr QpSettings kOnSpare{.port = kSpare, .timeout = 10, .retry_count = 1};

class Undo {
 public:
  explicit Undo(std::function<void()> action) : action_(std::move(action)) {}
  Undo(const Undo&) = delete;
  Undo& operator=(const Undo&) = delete;
  ~Undo() { EXPECT_NO_THROW(action_()); }

 private:
  std::function<void()> action_;
};

inline void set_cable(const std::string& device, bool in) {
  write_file("/sys/kernel/config/loom_ib/" + device + "/port2/cable", in ? "1" : "0");
}

inline void await_spare_ports() {
  for (const auto& device : {first_hca(), second_hca()}) {
    const std::string state = sysfs(device, "ports/2/state");
    EXPECT_TRUE(eventually([&] { return read_file(state) == "4: ACTIVE"; }));
  }
}

[[nodiscard]] inline Undo pull_cable(const std::string& device) {
  set_cable(device, false);
  return Undo([=] {
    set_cable(device, true);
    await_spare_ports();
  });
}

[[nodiscard]] inline Undo pause_opensm() {
  const pid_t pid = std::stoi(read_file("/run/loom/opensm/pid"));
  EXPECT_EQ(kill(pid, SIGSTOP), 0);
  return Undo([=] {
    kill(pid, SIGCONT);
    await_spare_ports();
  });
}

// Sends directed-route SMPs from the first port of the first HCA.
class Manager {
 public:
  using Data = std::array<uint8_t, UMAD_LEN_SMP_DATA>;
  struct Target {
    std::vector<uint8_t> path;
    uint16_t attribute;
    uint32_t modifier = 0;
    uint64_t mkey = 0;
  };
  struct Answer {
    uint16_t status;
    Data data;
  };

  Manager()
      : port_(umad_open_port(first_hca().c_str(), 1)),
        agent_(umad_register(port_, UMAD_CLASS_SUBN_DIRECTED_ROUTE, 1, 0, nullptr)) {
    if (agent_ < 0) throw std::runtime_error("cannot register a MAD agent");
  }
  Manager(const Manager&) = delete;
  Manager& operator=(const Manager&) = delete;
  ~Manager() { umad_close_port(port_); }

  // Empty if nothing answers.
  std::optional<Answer> ask(uint8_t method, const Target& target, const Data& data = {},
                            Timeout timeout = kDeadline) {
    const uint32_t tid = post(method, target, data, timeout);
    for (;;) {
      if (const Outcome outcome = next_outcome(); outcome.tid == tid) return outcome.answer;
    }
  }

  // Whether a Get of `marker`, sent behind the request along its way, is answered first.
  [[nodiscard]] bool is_ignored(uint8_t method, const Target& target, const Target& marker,
                                const Data& data = {}) {
    const uint32_t request = post(method, target, data, kDeadline);
    const uint32_t behind = post(UMAD_METHOD_GET, marker, {}, kDeadline);
    for (;;) {
      const Outcome outcome = next_outcome();
      if (outcome.tid == behind) return outcome.answer.has_value();
      if (outcome.tid == request && outcome.answer) return false;
    }
  }

  Data get(const Target& target) { return accepted(ask(UMAD_METHOD_GET, target)); }
  void set(const Target& target, const Data& data) { accepted(ask(UMAD_METHOD_SET, target, data)); }

  // Changes one byte of an attribute.
  [[nodiscard]] Undo patch(const Target& target, size_t offset, uint8_t value) {
    const Data before = get(target);
    Data after = before;
    after.at(offset) = value;
    set(target, after);
    return Undo([=, this] { set(target, before); });
  }

 private:
  struct Outcome {
    uint32_t tid;
    std::optional<Answer> answer;
  };

  uint32_t post(uint8_t method, const Target& target, const Data& data, Timeout timeout) {
    std::vector<uint8_t> buffer(umad_size() + sizeof(umad_smp));
    auto& smp = *static_cast<umad_smp*>(umad_get_mad(buffer.data()));
    smp.base_version = smp.class_version = 1;
    smp.mgmt_class = UMAD_CLASS_SUBN_DIRECTED_ROUTE;
    smp.method = method;
    smp.tid = htobe64(++tid_);
    smp.attr_id = htobe16(target.attribute);
    smp.attr_mod = htobe32(target.modifier);
    smp.mkey = htobe64(target.mkey);
    smp.dr_slid = smp.dr_dlid = 0xffff;
    smp.hop_cnt = static_cast<uint8_t>(target.path.size());
    std::ranges::copy(target.path, smp.initial_path + 1);
    std::ranges::copy(data, smp.data);
    umad_set_addr(buffer.data(), 0xffff, 0, 0, 0);
    check(
        umad_send(port_, agent_, buffer.data(), sizeof(smp), static_cast<int>(timeout.count()), 0),
        "sending an SMP");
    return tid_;
  }

  // The kernel ends each request with its answer, or with a notice that its time has run out.
  [[nodiscard]] Outcome next_outcome() const {
    std::vector<uint8_t> buffer(umad_size() + sizeof(umad_smp));
    int size = sizeof(umad_smp);
    check(umad_recv(port_, buffer.data(), &size, -1), "receiving an SMP");
    const auto& smp = *static_cast<umad_smp*>(umad_get_mad(buffer.data()));
    const auto tid = static_cast<uint32_t>(be64toh(smp.tid));
    if (umad_status(buffer.data()) != 0) return {tid, {}};
    Answer answer{.status = static_cast<uint16_t>(be16toh(smp.status) & ~UMAD_SMP_DIRECTION),
                  .data = {}};
    std::ranges::copy(smp.data, answer.data.begin());
    return {tid, answer};
  }

  static Data accepted(const std::optional<Answer>& answer) {
    if (!answer || answer->status != 0) throw std::runtime_error("an SMP was not accepted");
    return answer->data;
  }

  int port_;
  int agent_;
  uint32_t tid_ = 0;
};

}  // namespace loom::test
