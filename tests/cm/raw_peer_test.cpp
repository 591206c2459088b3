// SPDX-License-Identifier: GPL-2.0
// Needs: cm ib
// A peer that sends what ib_cm never would.
#include <endian.h>
#include <infiniband/umad.h>

#include <cstring>

#include "link.hpp"

namespace loom::test {
namespace {

// Sends CM messages that the test lays out byte by byte, from the client's first port.
class RawPeer : public testing::Test, public Ends {
 protected:
  using Body = std::array<uint8_t, 232>;
  static constexpr uint16_t kReq = 0x10;
  static constexpr uint16_t kRej = 0x12;

  RawPeer()
      : Ends(Link::named("ib")),
        port_(check(umad_open_port(link.client_device.c_str(), 1), "umad_open_port")),
        agent_(check(umad_register(port_, kClass, kClassVersion, 0, nullptr), "umad_register")) {}
  ~RawPeer() override { umad_close_port(port_); }

  static void put(Body& body, size_t offset, uint64_t value, size_t size) {
    const uint64_t wire = htobe64(value << (64 - 8 * size));
    std::memcpy(&body.at(offset), &wire, size);
  }

  // The QP number doubles as the communication ID and the GUID.
  [[nodiscard]] Body req_body(uint32_t qp, uint8_t transport, uint8_t mtu) const {
    Body body{};
    put(body, 0, qp, 4);
    put(body, 8, req.service_id, 8);
    put(body, 16, qp, 8);
    put(body, 32, qp, 3);
    body[43] = transport << 1;
    put(body, 48, req.primary.pkey, 2);
    body[50] = mtu << 4;
    put(body, 52, req.primary.slid, 2);
    put(body, 54, req.primary.dlid, 2);
    std::ranges::copy(req.primary.sgid, &body[56]);
    std::ranges::copy(req.primary.dgid, &body[72]);
    return body;
  }

  void send(uint16_t attribute, const Body& body) {
    constexpr size_t kHeader = 24;
    constexpr int kGsiQkey = static_cast<int>(0x80010000);
    Bytes packet(umad_size() + kHeader + body.size());
    auto* mad = static_cast<uint8_t*>(umad_get_mad(packet.data()));
    std::ranges::copy(Bytes{1, kClass, kClassVersion, kSend}, mad);
    // ib_umad refuses a transaction ID that is still in flight.
    mad[15] = ++transactions_;
    mad[17] = static_cast<uint8_t>(attribute);
    std::ranges::copy(body, mad + kHeader);
    umad_set_addr(packet.data(), req.primary.dlid, 1, 0, kGsiQkey);
    check(umad_send(port_, agent_, packet.data(), kHeader + body.size(), 0, 0), "umad_send");
  }

 private:
  static constexpr uint8_t kClass = 7;
  static constexpr uint8_t kClassVersion = 2;
  static constexpr uint8_t kSend = 3;

  int port_;
  int agent_;
  uint8_t transactions_ = 0;
};

TEST_F(RawPeer, AReqThatNoQpCouldServeIsNotReported) {
  constexpr uint8_t kReliableDatagram = 2;
  const auto rejections = [&] {
    return std::stoull(
        read_file("/sys/class/infiniband/" + link.server_device + "/ports/1/cm_tx_msgs/rej"));
  };
  const auto before = rejections();
  send(kReq, req_body(fresh_qpn(), kReliableDatagram, IBV_MTU_1024));
  send(kReq, req_body(fresh_qpn(), 0, IBV_MTU_4096 + 1));
  const uint32_t good = fresh_qpn();
  send(kReq, req_body(good, 0, IBV_MTU_4096));
  EXPECT_EQ(await(server_events, LOOM_CM_REQ_RECEIVED).event.req.qp_num, good);
  EXPECT_TRUE(eventually([&] { return rejections() >= before + 2; }));
  expect_no_event(server_events, reversed(req.primary));
}

TEST_F(RawPeer, ARejCannotClaimMoreInformationThanFits) {
  constexpr uint16_t kTimedOut = 4;
  const uint32_t qp = fresh_qpn();
  send(kReq, req_body(qp, 0, IBV_MTU_1024));
  await(server_events, LOOM_CM_REQ_RECEIVED);

  Body rej{};
  put(rej, 0, qp, 4);
  rej[9] = 127 << 1;
  put(rej, 10, kTimedOut, 2);
  put(rej, 12, qp, 8);
  send(kRej, rej);
  EXPECT_EQ(await(server_events, LOOM_CM_REJ_RECEIVED).event.rej.info_len, LOOM_CM_MAX_INFO);
}

}  // namespace
}  // namespace loom::test
