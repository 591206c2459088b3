// SPDX-License-Identifier: GPL-2.0
// Needs: cm ib
// Memory that runs out.
#include "support/allocation.hpp"
#include "link.hpp"

namespace loom::test {
namespace {

// Each call that allocates, once.
void converse(const loom_cm_path& path, const loom_cm_path& alternate) {
  const Bytes data = pattern(8);
  const cm::Channel near;
  const cm::Channel far;
  const cm::Id listener(far);
  const uint64_t service = new_service_id();
  listener.listen(service);

  const cm::Id asker(near);
  asker.send_sidr_req(plain_sidr_req(service, path), data);
  cm::Id(far, await(far, LOOM_CM_SIDR_REQ_RECEIVED)).send_sidr_rep({}, data);
  await(near, LOOM_CM_SIDR_REP_RECEIVED);

  const cm::Id refused(near);
  refused.send_req(plain_req(service, path));
  cm::Id(far, await(far, LOOM_CM_REQ_RECEIVED)).send_rej(plain_rej(), data);
  await(near, LOOM_CM_REJ_RECEIVED);

  const cm::Id client(near);
  client.send_req(plain_req(service, path), data);
  const cm::Id server(far, await(far, LOOM_CM_REQ_RECEIVED));
  server.send_mra({kMinute, {}}, data);
  await(near, LOOM_CM_MRA_RECEIVED);
  server.send_rep(plain_rep(), data);
  await(near, LOOM_CM_REP_RECEIVED);
  server.established();
  await(far, LOOM_CM_USER_ESTABLISHED);
  client.send_rtu(data);
  client.send_lap(plain_lap(alternate), data);
  await(far, LOOM_CM_LAP_RECEIVED);
  server.send_apr({}, data);
  await(near, LOOM_CM_APR_RECEIVED);
  client.migrate();
  server.migrate();
  client.send_dreq(data);
  await(far, LOOM_CM_DREQ_RECEIVED);
  server.send_drep(data);
  await(near, LOOM_CM_DREP_RECEIVED);
}

TEST(Fault, EachAllocationCanFail) {
  SKIP_WITHOUT_FAULT_INJECTION();
  const Link link = Link::named("ib");
  const loom_cm_path path = link.path(1);
  const loom_cm_path alternate = link.path(2);
  EXPECT_GT(fail_each_in_this_thread([&] { converse(path, alternate); }), 30);
}

}  // namespace
}  // namespace loom::test
