// SPDX-License-Identifier: GPL-2.0
// Service resolution against OpenSM, on the software fabric.
// Needs: ib
#include <sstream>

#include "client.hpp"

namespace loom::test {
namespace {

sa::Gid gid_of(const std::string& device) {
  return std::bit_cast<sa::Gid>(verbs::Context(device).gid());
}

// The records named `name`, as saquery prints them: a field a line, each after a row of dots.
Records saquery(const std::string& name) {
  std::istringstream lines(run({"saquery", "-C", env("LOOM_IB_DEV2"), "-t", "20000", "-S"}));
  const auto text = [&] {
    std::string line;
    std::getline(lines, line);
    return line.substr(line.rfind("..") + 2);
  };
  const auto number = [&] { return std::stoull(text(), nullptr, 16); };

  Records records;
  for (std::string title; std::getline(lines, title);) {
    EXPECT_EQ(title, "ServiceRecord dump:");
    Record record{.id = number(),
                  .gid = sa::parse_gid(text()),
                  .pkey = static_cast<uint16_t>(number()),
                  .lease = static_cast<uint32_t>(number())};
    text();  // the key, which it does not show
    record.name = text();
    std::ranges::generate(record.data8, number);
    std::ranges::generate(record.data16, number);
    std::ranges::generate(record.data32, number);
    std::ranges::generate(record.data64, number);
    if (record.name == name) records.push_back(record);
  }
  return records;
}

AddrInfo getaddrinfo_sa(const std::string& service) {
  const rdma_addrinfo hints{.ai_flags = RAI_SA};
  rdma_addrinfo* list = nullptr;
  check(rdma_getaddrinfo(nullptr, service.c_str(), &hints, &list), "rdma_getaddrinfo");
  return AddrInfo(list);
}

// The services are on the first HCA, with OpenSM. The client is on the second.
class InfiniBand : public testing::Test {
 protected:
  void SetUp() override { skip_on_old_ucma(); }

  [[nodiscard]] Records services(const std::string& name, size_t count) const {
    return make_records(name, count, server_gid, RDMA_PS_IB);
  }

  // All the fields, of which librdmacm passes on only three.
  [[nodiscard]] Records whole_records(const std::string& name) const {
    ucma::Channel channel;
    ucma::Id id = channel.create_id();
    id.bind(ucma::Address::ib(client_gid));
    id.resolve_service({.name = name});
    channel.expect(LOOM_UCM_EVENT_ADDRINFO_RESOLVED);
    return records_of(id.query_services().entries);
  }

  sa::Port port{env("LOOM_IB_DEV"), 1, false};
  sa::Gid server_gid = gid_of(port.device);
  sa::Gid client_gid = gid_of(env("LOOM_IB_DEV2"));
  Resolver client{ib_address(client_gid), RDMA_PS_IB};
};

class InfiniBandCount : public InfiniBand, public testing::WithParamInterface<size_t> {};
INSTANTIATE_TEST_SUITE_P(, InfiniBandCount, testing::Values(1, 2, 50, 372),
                         testing::PrintToStringParamName());

TEST_P(InfiniBandCount, TheRecordsAgreeWithSaquery) {
  const Registered service(port, services("counted", GetParam()));
  const Records reference = saquery("counted");
  ASSERT_TRUE(std::ranges::is_permutation(reference, service.records()));

  EXPECT_EQ(whole_records("counted"), reference);
  EXPECT_EQ(destinations(client.resolve("counted")), destinations(reference));
  EXPECT_EQ(destinations(getaddrinfo_sa("counted")), destinations(reference));
}

TEST_F(InfiniBand, NoRecordIsAnErrorAndTheIdMayTryAgainById) {
  EXPECT_EQ(saquery("late"), Records{});
  EXPECT_THAT(client.outcome("late"), FailsWith(ENODATA));
  EXPECT_THAT([] { return getaddrinfo_sa("late"); }, FailsWith(ENOENT));

  const Registered service(port, services("late", 2));
  const Records second = destinations(Records{service.records()[1]});
  EXPECT_EQ(destinations(client.resolve(hex(second[0].id, 1))), second);
  EXPECT_EQ(destinations(getaddrinfo_sa(std::to_string(second[0].id))), second);
}

TEST_F(InfiniBand, TheToolRegistersWithOpenSmAndTheExampleConnects) {
  run({"loom-sa", "register", "tool", "-d", port.device, "--port", "7471", "--data32", "7,8"});
  const Records expected{{.id = sa::service_id(RDMA_PS_TCP, 7471),
                          .gid = server_gid,
                          .name = "tool",
                          .data32 = {7, 8}}};
  EXPECT_EQ(saquery("tool"), expected);
  EXPECT_EQ(destinations(client.resolve("tool")), destinations(expected));
  EXPECT_THAT(run({"loom-sa", "resolve", "tool", "-d", env("LOOM_IB_DEV2")}),
              testing::HasSubstr("tool  " + sa::format_gid(server_gid) + "  7471"));
  EXPECT_THAT(try_run({"service-demo", "tool", "ib", sa::format_gid(server_gid), "7471"}).text,
              testing::HasSubstr("connected; the server says: hello\nread back a USER event"));

  run({"loom-sa", "delete", "tool", "-d", port.device});
  EXPECT_EQ(saquery("tool"), Records{});
}

// OpenSM chooses the order of its records, so each listener is for a place in that order.
class InfiniBandConnection : public InfiniBand {
 protected:
  Registered service{port, services("two", 2)};
  Records order = sa::Client(port, {}, kDeadline).get_table({.name = "two"}, sa::kByName);
  Listener first{ib_address(server_gid, order.at(0).id), RDMA_PS_IB};
  Listener second{ib_address(server_gid, order.at(1).id), RDMA_PS_IB};
};

TEST_F(InfiniBandConnection, ToTheFirstRecord) {
  client.resolve("two");
  client.connect(first);
}

TEST_F(InfiniBandConnection, ToAnotherRecord) {
  const AddrInfo found = client.resolve("two");
  // The in-tree ucma lets an id go to the first record only.
  EXPECT_ERRNO(on_stock() ? EINVAL : 0, client.choose(*found->ai_next));
  client.connect(on_stock() ? first : second);
}

TEST_F(InfiniBandConnection, ToEachResultOfGetaddrinfo) {
  const AddrInfo found = getaddrinfo_sa("two");
  const rdma_addrinfo* entry = found.get();
  for (const Listener* listener : {&first, &second}) {
    Resolver fresh(static_cast<rdma_port_space>(entry->ai_port_space));
    fresh.choose(*entry);
    fresh.connect(*listener);
    entry = entry->ai_next;
  }
}

class SubnetManager : public InfiniBand {
 protected:
  void TearDown() override {
    if (IsSkipped()) return;
    run({"loom-sm", "stop"});
    run({"loom-sm", "start"});
  }
};

TEST_F(SubnetManager, AQueryTimesOutWithoutOneAndFindsItsSuccessor) {
  const verbs::Context device(env("LOOM_IB_DEV2"));
  const uint16_t old_lid = device.port().sm_lid;
  run({"loom-sm", "stop"});
  EXPECT_THAT(client.outcome("moved"), FailsWith(ETIMEDOUT));

  run({"loom-sm", "start", device.name(), "2"});
  ASSERT_NE(device.port().sm_lid, old_lid);
  const Registered service(port, services("moved", 1));
  EXPECT_EQ(destinations(client.resolve("moved")), destinations(service.records()));
}

}  // namespace
}  // namespace loom::test
