// SPDX-License-Identifier: GPL-2.0
// What `loom-sa serve` answers to each method.
// Needs: sa sa_spare
#include "fixtures.hpp"

namespace loom::test {
namespace {

using sa::sa_status;

// The MAD status with which the SA answers `call`.
template <typename Call>
uint16_t status_of(const Call& call) {
  try {
    call();
    return 0;
  } catch (const sa::Refusal& refusal) {
    return refusal.status();
  }
}

class Server : public testing::Test {
 protected:
  Records all() { return client.get_table({.name = "served"}, sa::kByName); }

  sa::Port port{env("LOOM_ROCE_DEV"), 1, true};
  sa::Client client{port, {}, kDeadline};
  Records records = make_records("served", 3, sa::parse_gid("192.0.2.5"));
};

TEST_F(Server, GetWantsExactlyOneMatch) {
  const Registered service(port, records);
  EXPECT_EQ(client.get(records[1], sa::kById), records[1]);
  EXPECT_EQ(status_of([&] { client.get(records[1], sa::kByName); }),
            sa_status(UMAD_SA_STATUS_TOO_MANY_RECORDS));
  EXPECT_EQ(status_of([&] { client.get({.name = "serve"}, sa::kByName); }),
            sa_status(UMAD_SA_STATUS_NO_RECORDS));
}

TEST_F(Server, EachBitOfTheMaskComparesItsOwnField) {
  // Where each component starts, in the order of the mask's bits. Bit 3 is reserved.
  std::vector<size_t> offsets{0, 8, 24, 26, 28, 32, 48};
  for (size_t at = 112, size = 1; at < sa::kRecordSize; at += size) {
    size = size_t{1} << ((at - 112) / 16);
    offsets.push_back(at);
  }
  ASSERT_EQ(offsets.size(), 37U);

  const Registered service(port, {records[0]});
  for (size_t bit = 0; bit < offsets.size(); ++bit) {
    if (bit == 3) continue;
    sa::Bytes wire = sa::pack(service.records());
    wire[offsets[bit]] ^= 1U;
    const Record pattern = sa::unpack(wire).front();
    EXPECT_EQ(client.get_table(pattern, sa::kEveryField), Records{}) << bit;
    EXPECT_EQ(client.get_table(pattern, sa::kEveryField & ~(1ULL << bit)), service.records())
        << bit;
  }
}

TEST_F(Server, SetReplacesARecordInItsPlace) {
  const Registered service(port, records);
  records[0].data8.fill(9);
  EXPECT_EQ(client.set(records[0]), records[0]);
  EXPECT_EQ(all(), records);
}

TEST_F(Server, DeleteReturnsTheRecordOnce) {
  client.set(records[0]);
  EXPECT_EQ(client.remove({.id = records[0].id, .gid = records[0].gid}), records[0]);
  EXPECT_EQ(status_of([&] { client.remove(records[0]); }), sa_status(UMAD_SA_STATUS_NO_RECORDS));
}

TEST_F(Server, ALeaseRunsOutUnlessItIsRenewed) {
  records[0].lease = records[1].lease = 3;
  client.set(records[1]);
  client.set(records[0]);
  records[1].lease = 1000;
  const Registered renewed(port, {records[1]});

  ASSERT_TRUE(eventually([&] { return all().size() == 1; }));
  EXPECT_EQ(all().front().id, records[1].id);
  EXPECT_THAT(all().front().lease, testing::AllOf(testing::Gt(900), testing::Le(999)));
}

TEST_F(Server, AKeyGuardsItsRecordAndIsNeverShown) {
  const Record without_key = records[0];
  records[0].key.fill(7);
  const Registered service(port, {records[0]});

  EXPECT_EQ(status_of([&] { client.set(without_key); }), sa_status(UMAD_SA_STATUS_REQ_DENIED));
  EXPECT_EQ(status_of([&] { client.remove(without_key); }), sa_status(UMAD_SA_STATUS_REQ_DENIED));
  EXPECT_EQ(client.set(records[0]), without_key);
  EXPECT_EQ(all(), Records{without_key});
}

TEST_F(Server, WhatItCannotDoItRefuses) {
  const Record& record = records[0];
  EXPECT_EQ(status_of([&] { client.call(UMAD_METHOD_SET, record, sa::kById); }),
            sa_status(UMAD_SA_STATUS_INSUF_COMPS));
  EXPECT_EQ(status_of([&] { client.call(UMAD_SA_METHOD_GET_MULTI, record, 0); }),
            UMAD_STATUS_METHOD_NOT_SUPPORTED);
  EXPECT_EQ(status_of([&] { client.call(UMAD_METHOD_GET, record, 0, UMAD_SA_ATTR_PATH_REC); }),
            UMAD_STATUS_ATTR_NOT_SUPPORTED);
  EXPECT_EQ(all(), Records{});
}

TEST(Preload, ServeStartsWithTheRecordsOfItsFile) {
  const SaLink link;
  write_file("/tmp/preload.toml", R"(service = [
    {name = "b", address = "192.0.2.2", id = 2, data32 = [5]},
    {name = "a", address = "192.0.2.1", id = 1},
  ])");
  const SpareServer server({"--file", "/tmp/preload.toml"});
  EXPECT_EQ(sa::Client(SaLink::port(), {}, kDeadline).get_table({}, 0),
            (Records{{.id = 2, .gid = sa::parse_gid("192.0.2.2"), .name = "b", .data32 = {5}},
                     {.id = 1, .gid = sa::parse_gid("192.0.2.1"), .name = "a"}}));
}

TEST(Silence, TheClientTimesOut) {
  const SaLink link;
  const SpareServer server({"--drop"});
  sa::Client client(SaLink::port(), {}, std::chrono::milliseconds(300));
  EXPECT_THAT([&] { client.get_table({}, 0); }, FailsWith(ETIMEDOUT));
}

}  // namespace
}  // namespace loom::test
