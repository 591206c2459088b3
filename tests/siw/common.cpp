// SPDX-License-Identifier: GPL-2.0
#include "common.hpp"

#include <filesystem>
#include <fstream>
#include <sstream>

namespace loom::siw {

Bytes pattern(size_t size, uint64_t seed) {
  Bytes bytes(size);
  fill_pattern(bytes, seed);
  return bytes;
}

Bytes contents(const Buffer& buffer, size_t offset, size_t length) {
  const auto bytes = buffer.bytes(offset, length);
  return {bytes.begin(), bytes.end()};
}

std::vector<ibv_wc> drain(const Cq& cq, size_t count) {
  std::vector<ibv_wc> completions = cq.take(count);
  const Pd pd(Context::borrow(cq->context));
  const Qp marker(pd, cq, cq);
  marker.receive({});
  marker.move_to(IBV_QPS_ERR);
  for (ibv_wc extra = cq.next(); extra.qp_num != marker.number(); extra = cq.next()) {
    completions.push_back(extra);
  }
  return completions;
}

std::vector<ibv_event_type> events_so_far(const Context& context) {
  const Pd pd(context);
  const Cq cq(context, 1);
  const Srq srq(pd, {.max_wr = 1, .max_sge = 1, .srq_limit = 0});
  const Qp marker(pd, cq, cq, {}, &srq);
  marker.move_to(IBV_QPS_ERR);

  std::vector<ibv_event_type> events;
  for (auto event = context.next_event(); event.element.qp != marker.get();
       event = context.next_event()) {
    events.push_back(event.event_type);
  }
  return events;
}

std::map<ibv_qp*, ibv_event_type> qp_errors(const Context& context, size_t count) {
  std::map<ibv_qp*, ibv_event_type> errors;
  while (errors.size() < count) {
    const ibv_async_event event = context.next_event();
    if (testing::Value(event.event_type, ReportsQpError())) {
      errors.emplace(event.element.qp, event.event_type);
    }
  }
  return errors;
}

void await_placement(const Endpoint& end) {
  constexpr uint64_t kId = 0x706c6163;
  const Buffer nothing(end.pd, 1);
  end.qp.read(nothing.sge(0, 0), {}, kId);
  ASSERT_THAT(end.send_cq.next(), Succeeded(kId));
}

// The peer answers a READ before it notifies, but does both before it takes the next.
void await_effects(const Endpoint& end) {
  await_placement(end);
  await_placement(end);
}

void expect_delivery(const Endpoint& from, const Endpoint& to) {
  const Buffer source(from.pd, 3 * kPage + 1);
  const Buffer target(to.pd, source.size());
  source.fill(7);
  to.qp.receive(target.sge(), 71);
  from.qp.send(source.sge(), 72);

  EXPECT_THAT(to.recv_cq.next(), Succeeded(71));
  EXPECT_THAT(from.send_cq.next(), Succeeded(72));
  EXPECT_TRUE(target.holds(7));
}

std::string Setting::path(const std::string& name, const std::string& link) {
  return "/sys/class/infiniband/" + link + "/" + name;
}

Counters::Counters(const std::string& link)
    : folder_("/sys/class/infiniband/" + link + "/ports/1/hw_counters/") {
  // Otherwise the core answers from a cache.
  write_file(folder_ + "lifespan", "0");
  for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
    start_[entry.path().filename()] = std::stoull(read_file(entry.path()));
  }
}

uint64_t Counters::gain(const std::string& name) const {
  const uint64_t now = std::stoull(read_file(folder_ + name));
  return now - start_.at(name);
}

}  // namespace loom::siw
