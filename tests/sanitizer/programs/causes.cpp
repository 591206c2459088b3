// SPDX-License-Identifier: GPL-2.0
// Mistakes that the drivers must explain. Each case prints the numbers of its two QPs.
#include <fstream>
#include <thread>

#include "twins.hpp"

namespace loom::twins {
namespace {

constexpr QpSettings kImpatient{
    .min_rnr_timer = 1, .timeout = 10, .retry_count = 1, .rnr_retry = 1};

void print_numbers(const Endpoint& near, const Endpoint& far) {
  std::cout << std::hex << std::showbase << near.qp.number() << ' ' << far.qp.number() << std::endl;
}

// The failure of a WRITE on iWARP shows only in the READ behind it.
void conclude(const Endpoint& near, const Send& request) {
  if (is_faulty && is_iwarp && near.qp.state() == IBV_QPS_ERR) return;
  near.qp.post(request);  // here: any
  ibv_wc_status status = near.send_cq.next().status;
  if (!status && is_iwarp && near.qp.try_post(Send{.opcode = IBV_WR_RDMA_READ}) == 0) {
    while (is_faulty && near.qp.state() != IBV_QPS_ERR) continue;
    status = is_faulty ? IBV_WC_WR_FLUSH_ERR : near.send_cq.next().status;
  }
  if (is_faulty == !status) throw std::runtime_error(ibv_wc_status_str(status));
}

// How the near end is set up, and how far the other gets.
struct Setup {
  uint16_t lid;
  uint32_t qpn;
  QpSettings near = kImpatient, far = kImpatient;
  bool is_ready = true, has_wrong_gid = false;
};

void connect_with(const std::function<void(Setup&)>& mistake,
                  ibv_wr_opcode opcode = IBV_WR_RDMA_WRITE) {
  const Endpoint near(first_device()), far(second_device());
  const Buffer here(near.pd, 4096), there(far.pd, 4096);
  print_numbers(near, far);
  Setup setup{far.context.port().lid, far.qp.number()};
  if (is_faulty) mistake(setup);
  const ibv_global_route own{.dgid = near.context.gid()};
  near.qp.bring_up({.grh = own, .dlid = setup.lid, .is_global = setup.has_wrong_gid, .port_num = 1},
                   setup.qpn, setup.near);
  far.qp.to_init(setup.far);
  if (setup.is_ready) far.qp.to_rtr(route_to(near.context), near.qp.number(), setup.far);
  conclude(near, {.opcode = opcode, .local = {here.sge()}, .remote = there.remote()});
}

void wrong_lid() {
  const Endpoint near(first_device()), far(second_device());
  print_numbers(near, far);
  near.qp.bring_up(route_to(far.context), far.qp.number(), kImpatient);
  far.qp.bring_up(route_to(near.context, pick(2, 1)), near.qp.number());
  conclude(near, {.opcode = IBV_WR_RDMA_WRITE});
}

void send_with(const std::function<void(Link&, Send&)>& mistake,
               ibv_wr_opcode opcode = IBV_WR_RDMA_WRITE) {
  Link link({.client_settings = kImpatient, .server_settings = kImpatient});
  print_numbers(link.near, link.far);
  Send request = link.write();
  request.opcode = opcode;
  mistake(link, request);
  conclude(link.near, request);
}

void no_receive() {
  send_with([](Link& link, Send&) { is_faulty ? void() : link.far.qp.receive(link.there.sge()); },
            IBV_WR_SEND);
}

void short_receive() {
  send_with([](Link& link, Send&) { link.far.qp.receive(link.there.sge(0, pick(100, kSize))); },
            IBV_WR_SEND);
}

void no_right() {
  send_with(
      [](Link& link, Send& request) {
        link.there = Buffer(link.far.pd, kSize, pick<int>(IBV_ACCESS_LOCAL_WRITE, kReadWrite));
        request.remote = link.there.remote();
      },
      IBV_WR_RDMA_READ);
}

void unknown_flag() {
  send_with([](Link&, Send& request) { request.flags |= pick<unsigned>(IBV_SEND_IP_CSUM, 0); });
}

void dead_cable() {
  send_with([](Link&, Send&) {
    if (is_iwarp) {
      std::ofstream(std::string("/sys/class/infiniband/") + first_device() + "/fault_port_down")
          << pick(1, 0);
    } else {
      std::ofstream(std::string("/sys/kernel/config/loom_ib/") + second_device() + "/port1/cable")
          << pick(0, 1);
      // Meanwhile the manager takes the route away.
      if (is_faulty) std::this_thread::sleep_for(Timeout(1000));
    }
  });
}

// The second datagram is sound, and shows that the first has been dealt with.
void datagram(uint32_t qkey, uint16_t lid_offset) {
  const ManualPair pair(first_device(), second_device(),
                        {{.qp = {.type = IBV_QPT_UD}}, {.qp = {.type = IBV_QPT_UD}}});
  const Buffer there(pair.server.pd, kSize);
  print_numbers(pair.client, pair.server);
  for (const bool is_sound : {!is_faulty, true}) {
    ibv_ah_attr route = route_to(pair.server.context);
    route.dlid += is_sound ? 0 : lid_offset;
    const Ah handle(pair.client.pd, route);
    if (is_sound) pair.server.qp.receive(there.sge());
    pair.client.qp.post(Send{.ah = handle.get(),
                             .remote_qpn = pair.server.qp.number(),
                             .qkey = is_sound ? QpSettings().qkey : qkey});
    pair.client.send_cq.next_ok();
    if (is_sound) pair.server.recv_cq.next_ok();
  }
}

}  // namespace
}  // namespace loom::twins

int main(int argc, char** argv) {
  using namespace loom::twins;  // NOLINT(google-build-using-namespace)
  return run(
      argc, argv,
      {{"lid", wrong_lid},
       {"gid", [] { connect_with([](Setup& s) { s.has_wrong_gid = true; }); }},
       {"read-depth",
        [] { connect_with([](Setup& s) { s.far.responder_resources = 0; }, IBV_WR_RDMA_READ); }},
       {"malformed", unknown_flag},
       {"no-route", [] { connect_with([](Setup& s) { s.lid = 999; }); }},
       {"qpn", [] { connect_with([](Setup& s) { s.qpn = 0xabcde; }); }},
       {"psn", [] { connect_with([](Setup& s) { s.near.psn = 4242; }); }},
       {"psn-behind", [] { connect_with([](Setup& s) { s.far.psn = 4242; }); }},
       {"pkey", [] { connect_with([](Setup& s) { s.far.pkey_index = 5; }); }},
       {"mtu", [] { connect_with([](Setup& s) { s.far.mtu = IBV_MTU_512; }); }},
       {"state", [] { connect_with([](Setup& s) { s.is_ready = false; }); }},
       {"qp-access", [] { connect_with([](Setup& s) { s.far.access = 0; }); }},
       {"no-receive", no_receive},
       {"short-receive", short_receive},
       {"key",
        [] {
          send_with(
              [](Link&, Send& request) { request.remote.key = pick(0x123, request.remote.key); });
        }},
       {"local-key",
        [] {
          send_with([](Link&, Send& request) {
            request.local[0].lkey = pick(0x123, request.local[0].lkey);
          });
        }},
       {"bounds",
        [] { send_with([](Link&, Send& request) { request.remote.address += pick(1, 0); }); }},
       {"access", no_right},
       {"cable", dead_cable},
       {"qkey", [] { datagram(0x222, 0); }},
       {"datagram-no-receive", [] { datagram(QpSettings().qkey, 0); }},
       {"datagram-no-route", [] { datagram(QpSettings().qkey, 900); }}});
}
