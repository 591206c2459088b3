// SPDX-License-Identifier: GPL-2.0
// The fault controls of a siw link.
// Needs: siw
#include "common.hpp"

namespace loom::siw {
namespace {

using std::to_string;

std::string control(const std::string& name) { return Setting::path("fault_" + name); }

void set(const std::string& name, const std::string& text) { write_file(control(name), text); }

std::string number(const Endpoint& end) { return to_string(end.qp.number()); }

struct Connection : CmPair {
  Connection() : CmPair(host()) {}

  void post(uint64_t id) const {
    from.fill(id);
    server.qp.receive(to.sge(), id);
    client.qp.send(from.sge(), id);
  }
  void expect_delivery(uint64_t id) const {
    EXPECT_EQ(client.send_cq.next_ok().wr_id, id);
    EXPECT_EQ(server.recv_cq.next_ok().wr_id, id);
    EXPECT_TRUE(to.holds(id));
  }
  void expect_working(uint64_t id = 1) const {
    post(id);
    expect_delivery(id);
  }
  void expect_down() const {
    client_channel.expect(RDMA_CM_EVENT_DISCONNECTED);
    server_channel.expect(RDMA_CM_EVENT_DISCONNECTED);
    EXPECT_EQ(client.qp.state(), IBV_QPS_ERR);
    EXPECT_EQ(server.qp.state(), IBV_QPS_ERR);
  }

  Buffer from{client.pd, 64};
  Buffer to{server.pd, 64};
};

struct SiwFaults : testing::Test {
  void TearDown() override {
    set("fail_wr", "0");
    set("port_down", "0");
  }

  Connection victim;
  Connection bystander;
};

TEST_F(SiwFaults, TheNthRequestFailsAndTheRestAreFlushed) {
  set("fail_wr", "3 " + to_string(IBV_WC_REM_ACCESS_ERR));
  victim.expect_working(1);
  EXPECT_EQ(read_file(control("fail_wr")), "2 10 0");
  victim.expect_working(2);
  victim.post(3);
  victim.client.qp.send(victim.from.sge(), 4);

  const auto failed = victim.client.send_cq.take(2);
  EXPECT_EQ(failed[0].wr_id, 3U);
  EXPECT_EQ(failed[0].status, IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(failed[1].status, IBV_WC_WR_FLUSH_ERR);
  EXPECT_EQ(victim.server.recv_cq.next().status, IBV_WC_WR_FLUSH_ERR);
  victim.expect_down();
  EXPECT_EQ(read_file(control("fail_wr")), "0");
  bystander.expect_working();
}

TEST_F(SiwFaults, EachStatusOfTheProviderCanBeChosen) {
  for (const ibv_wc_status status :
       {IBV_WC_LOC_LEN_ERR, IBV_WC_LOC_QP_OP_ERR, IBV_WC_LOC_PROT_ERR, IBV_WC_WR_FLUSH_ERR,
        IBV_WC_BAD_RESP_ERR, IBV_WC_LOC_ACCESS_ERR, IBV_WC_REM_INV_REQ_ERR, IBV_WC_GENERAL_ERR}) {
    const Connection connection;
    set("fail_wr", "1 " + to_string(status));
    connection.post(1);
    EXPECT_EQ(connection.client.send_cq.next().status, status);
  }
}

TEST_F(SiwFaults, AFailureCanBeAimedAtOneQp) {
  set("fail_wr", "1 " + to_string(IBV_WC_GENERAL_ERR) + " " + number(victim.client));
  bystander.expect_working();
  victim.post(1);
  EXPECT_EQ(victim.client.send_cq.next().status, IBV_WC_GENERAL_ERR);
}

TEST_F(SiwFaults, ACutIsFatalAtBothEnds) {
  victim.server.qp.receive(victim.to.sge());
  set("cut_qp", number(victim.client));

  victim.expect_down();
  const auto fatal_qp = [&] {
    return victim.client.context.await_event(IBV_EVENT_QP_FATAL).element.qp;
  };
  EXPECT_THAT((std::vector{fatal_qp(), fatal_qp()}),
              testing::UnorderedElementsAre(victim.client.qp.get(), victim.server.qp.get()));
  EXPECT_EQ(victim.server.recv_cq.next().status, IBV_WC_WR_FLUSH_ERR);
  bystander.expect_working();
}

TEST_F(SiwFaults, AStalledQpLosesNothing) {
  set("stall_qp", number(victim.client) + " 1");
  victim.post(1);
  // It still receives, which gives it a turn to send. What it sent would precede the bystander's.
  victim.client.qp.receive(victim.from.sge(0, 0));
  victim.server.qp.post(Send{});
  victim.client.recv_cq.next_ok();
  bystander.expect_working();
  EXPECT_THAT(drain(victim.server.recv_cq, 0), testing::IsEmpty());
  EXPECT_THAT(drain(victim.client.send_cq, 0), testing::IsEmpty());

  set("stall_qp", number(victim.client) + " 0");
  victim.expect_delivery(1);
}

TEST_F(SiwFaults, AStalledQpCanDisconnect) {
  set("stall_qp", number(victim.client) + " 1");
  victim.post(1);
  victim.disconnect();
  EXPECT_EQ(victim.client.send_cq.next().status, IBV_WC_WR_FLUSH_ERR);
}

TEST_F(SiwFaults, APortGoesDownAndComesBack) {
  const verbs::Context context(env("LOOM_SIW_DEV"));
  set("port_down", "1");
  context.await_event(IBV_EVENT_PORT_ERR);
  EXPECT_EQ(context.port().state, IBV_PORT_DOWN);
  victim.expect_down();
  bystander.expect_down();
  EXPECT_THAT([] { const Connection refused; }, FailsWith(ENETDOWN));

  set("port_down", "0");
  context.await_event(IBV_EVENT_PORT_ACTIVE);
  Connection().expect_working();
}

TEST_F(SiwFaults, BadInputChangesNothing) {
  const std::string inexpressible = "1 " + to_string(IBV_WC_RETRY_EXC_ERR);
  for (const char* text : {"x", "1", "1 0", "-1 4", "1 99", "1 4 1 1", inexpressible.c_str()}) {
    EXPECT_THAT([&] { set("fail_wr", text); }, FailsWith(EINVAL)) << text;
  }
  for (const char* text : {"0", "0xffffffff"}) {
    EXPECT_THAT([&] { set("cut_qp", text); }, FailsWith(ENOENT)) << text;
  }
  EXPECT_THAT([] { set("stall_qp", "0 1"); }, FailsWith(ENOENT));
  EXPECT_THAT([&] { set("stall_qp", number(victim.client) + " 2"); }, FailsWith(EINVAL));
  EXPECT_THAT([] { set("port_down", "2"); }, FailsWith(EINVAL));
  victim.expect_working();
}

TEST_F(SiwFaults, AreForRootAlone) {
  test::as_user([] {
    for (const char* name : {"fail_wr", "cut_qp", "stall_qp", "port_down"}) {
      EXPECT_THAT([&] { set(name, "1"); }, FailsWith(EACCES)) << name;
    }
  });
}

}  // namespace
}  // namespace loom::siw
