// SPDX-License-Identifier: GPL-2.0
// The device, the framing of commands, and the checks that all commands share.
// Needs: roce
#include <sys/mman.h>
#include <sys/stat.h>

#include <cstring>
#include <set>

#include "fixture.hpp"

namespace loom::test {
namespace {

struct Sample {
  const char* name;
  uint32_t op;
  std::vector<std::byte> bytes;
  size_t min_in;
  size_t min_out;

  void send(const Channel& channel, size_t in, size_t out) const {
    channel.send_bytes(op, bytes.data(), in, out);
  }
  void send(const Channel& channel) const { send(channel, bytes.size(), min_out); }
};

template <typename Command>
Sample sample(const char* name, uint32_t op, const Command& command, size_t min_out = 0,
              size_t min_in = sizeof(Command)) {
  const auto bytes = std::as_bytes(std::span(&command, 1));
  return {name, op, {bytes.begin(), bytes.end()}, min_in, min_out};
}
#define SAMPLE(name, ...) sample(#name, LOOM_UCM_CMD_##name, __VA_ARGS__)

// One well-formed command of each kind that names an id of its own file.
std::vector<Sample> commands_on(uint32_t id) {
  static std::array<uint64_t, 128> room;
  static const uint8_t tos = 0;
  const uint64_t reply = user_pointer(room.data());
  const Address to = roce(7471);
  return {
      SAMPLE(BIND_IP, loom_ucm_bind_ip{0, to.raw_ip(), id}),
      SAMPLE(BIND, loom_ucm_bind{id, to.size(), 0, to.raw()}),
      SAMPLE(RESOLVE_IP, loom_ucm_resolve_ip{{}, to.raw_ip(), id, 1000}),
      SAMPLE(RESOLVE_ADDR, loom_ucm_resolve_addr{id, 1000, 0, to.size(), 0, {}, to.raw()}),
      SAMPLE(RESOLVE_ROUTE, loom_ucm_resolve_route{id, 1000}),
      SAMPLE(RESOLVE_IB_SERVICE,
             loom_ucm_resolve_ib_service{id, 0, 1, {}, LOOM_UCM_SERVICE_BY_ID, 0}),
      SAMPLE(QUERY_ROUTE, loom_ucm_query{reply, id, 0}, 200),
      SAMPLE(QUERY, loom_ucm_query{reply, id, LOOM_UCM_QUERY_ADDR}, 272),
      SAMPLE(QUERY, loom_ucm_query{reply, id, LOOM_UCM_QUERY_GID}, 272),
      SAMPLE(QUERY, loom_ucm_query{reply, id, LOOM_UCM_QUERY_PATH}, 8),
      SAMPLE(QUERY, loom_ucm_query{reply, id, LOOM_UCM_QUERY_IB_SERVICE}, 8),
      SAMPLE(CONNECT, loom_ucm_connect{conn_param(1), id, 0, {}}, 0, 280),
      SAMPLE(LISTEN, loom_ucm_listen{id, 1}),
      SAMPLE(ACCEPT, loom_ucm_accept{1, conn_param(1), id, 0, {}}, 0, 288),
      SAMPLE(REJECT, loom_ucm_reject{id, 0, 0, {}, {}}),
      SAMPLE(DISCONNECT, loom_ucm_disconnect{id}),
      SAMPLE(INIT_QP_ATTR, loom_ucm_init_qp_attr{reply, id, IBV_QPS_INIT}, 144),
      SAMPLE(SET_OPTION, loom_ucm_set_option{user_pointer(&tos), id, 0, 0, 1}),
      SAMPLE(NOTIFY, loom_ucm_notify{id, IBV_EVENT_COMM_EST}),
      SAMPLE(JOIN_IP_MCAST, loom_ucm_join_ip_mcast{reply, 1, group().raw_ip(), id}, 4),
      SAMPLE(JOIN_MCAST, loom_ucm_join_mcast{reply, 1, id, group().size(), 0, group().raw()}, 4),
      SAMPLE(WRITE_CM_EVENT, loom_ucm_write_cm_event{id, 0, LOOM_UCM_EVENT_USER, 0, 0, {}}, 0, 24),
      SAMPLE(DESTROY_ID, loom_ucm_destroy_id{reply, id, 0}, 4),
  };
}

class Command : public UcmaTest {
 protected:
  // The id is there, and still idle.
  static void expect_untouched(Id& id) {
    expect_no_event(id.channel());
    EXPECT_EQ(id.local().family(), AF_UNSPEC);
    EXPECT_EQ(id.destroy(), 0U);
  }
};

TEST_F(Command, TheDeviceHasAbiVersion4AndIsOpenToAll) {
  EXPECT_EQ(read_file("/sys/class/misc/rdma_cm/abi_version"), "4");
  struct stat status{};
  ASSERT_EQ(fstat(client.fd(), &status), 0);
  EXPECT_EQ(status.st_mode, S_IFCHR | 0666U);
  EXPECT_THAT(lseek(client.fd(), 0, SEEK_SET), FailsWith(ESPIPE));
  EXPECT_THAT(read(client.fd(), &status, sizeof(status)), FailsWith(EINVAL));
}

TEST_F(Command, TheHeaderIsChecked) {
  struct {
    loom_ucm_header header{LOOM_UCM_CMD_DISCONNECT, 4, 0};
    loom_ucm_disconnect body{kUnknownHandle};
  } message;
  EXPECT_THAT(write(client.fd(), &message, 7), FailsWith(EINVAL));
  EXPECT_THAT(write(client.fd(), &message, 11), FailsWith(EINVAL));
  EXPECT_THAT(write(client.fd(), &message, 12), FailsWith(ENOENT));
  EXPECT_ERRNO(ENOSYS, client.send(LOOM_UCM_CMD_GET_OPTION, message.body));
  EXPECT_ERRNO(EINVAL, client.send(LOOM_UCM_CMD_WRITE_CM_EVENT + 1, message.body));
  EXPECT_ERRNO(EINVAL, client.send(UINT32_MAX, message.body));
}

TEST_F(Command, ALongerCommandIsTakenWhole) {
  const Id id = bound(server, roce());
  struct {
    loom_ucm_header header{LOOM_UCM_CMD_LISTEN, 1008, 0};
    loom_ucm_listen body;
    std::array<uint8_t, 2000> more{};
  } message{.body = {id.handle(), 1}};
  message.more.fill(0xff);
  EXPECT_EQ(write(server.fd(), &message, sizeof(message)), ssize_t{sizeof(message)});
  EXPECT_THAT(run({"rdma", "resource", "show", "cm_id"}), testing::HasSubstr("LISTEN"));
}

TEST_F(Command, OneThatRunsIntoUnmappedMemoryIsEfault) {
  constexpr size_t kPage = 4096;
  auto* pages = static_cast<std::byte*>(
      mmap(nullptr, 2 * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_EQ(mprotect(pages + kPage, kPage, PROT_NONE), 0);
  EXPECT_THAT(write(client.fd(), pages + kPage, 16), FailsWith(EFAULT));

  Id id = client.create_id();
  for (const Sample& command : commands_on(id.handle())) {
    const size_t size = command.bytes.size();
    const loom_ucm_header header{command.op, static_cast<uint16_t>(size), 1024};
    std::byte* start = pages + kPage - sizeof(header) - (size - 1);
    std::memcpy(start, &header, sizeof(header));
    std::memcpy(start + sizeof(header), command.bytes.data(), size - 1);
    EXPECT_THAT(write(client.fd(), start, sizeof(header) + size), FailsWith(EFAULT))
        << command.name;
  }
  expect_untouched(id);
  munmap(pages, 2 * kPage);
}

TEST_F(Command, AnUnknownIdIsEnoent) {
  for (const Sample& command : commands_on(kUnknownHandle)) {
    EXPECT_ERRNO(ENOENT, command.send(client)) << command.name;
  }
  for (const Sample& command : commands_on(UINT32_MAX)) {
    EXPECT_ERRNO(ENOENT, command.send(client)) << command.name;
  }
}

TEST_F(Command, ADestroyedIdIsEnoent) {
  Id id = client.create_id();
  id.destroy();
  for (const Sample& command : commands_on(id.handle())) {
    EXPECT_ERRNO(ENOENT, command.send(client)) << command.name;
  }
}

TEST_F(Command, AnIdOfAnotherFileIsEinval) {
  Id id = server.create_id();
  for (const Sample& command : commands_on(id.handle())) {
    EXPECT_ERRNO(EINVAL, command.send(client)) << command.name;
  }
  expect_untouched(id);
}

TEST_F(Command, ThoseThatNeedADeviceAreEinvalWithoutOne) {
  const std::set<uint32_t> need_device = {
      LOOM_UCM_CMD_RESOLVE_ROUTE, LOOM_UCM_CMD_RESOLVE_IB_SERVICE,
      LOOM_UCM_CMD_CONNECT,       LOOM_UCM_CMD_ACCEPT,
      LOOM_UCM_CMD_REJECT,        LOOM_UCM_CMD_DISCONNECT,
      LOOM_UCM_CMD_INIT_QP_ATTR,  LOOM_UCM_CMD_NOTIFY,
      LOOM_UCM_CMD_JOIN_IP_MCAST, LOOM_UCM_CMD_JOIN_MCAST};
  const Id idle = client.create_id(LOOM_UCM_PS_UDP);
  const Id wildcard = bound(client, Address::ip("0.0.0.0"), LOOM_UCM_PS_UDP);
  for (const Id* id : {&idle, &wildcard}) {
    for (const Sample& command : commands_on(id->handle())) {
      if (!need_device.contains(command.op)) continue;
      EXPECT_ERRNO(EINVAL, command.send(client)) << command.name;
    }
  }
}

TEST_F(Command, AReplyBufferOneByteTooSmallIsEnospc) {
  Id id = client.create_id();
  std::vector<Sample> commands = commands_on(id.handle());
  commands.push_back(SAMPLE(CREATE_ID, loom_ucm_create_id{1, 0, LOOM_UCM_PS_TCP, 0, {}}, 4));
  commands.push_back(SAMPLE(GET_EVENT, loom_ucm_get_event{}, 324));
  commands.push_back(SAMPLE(LEAVE_MCAST, loom_ucm_destroy_id{}, 4));
  for (const Sample& command : commands) {
    if (command.min_out == 0) continue;
    EXPECT_ERRNO(ENOSPC, command.send(client, command.bytes.size(), command.min_out - 1))
        << command.name;
  }
  expect_untouched(id);
}

// The stock module checks the length of two commands, and reads past the end of the others.
TEST_F(Command, OneByteTooShortIsEinval) {
  for (const Sample& command : commands_on(kUnknownHandle)) {
    const bool always_checked =
        command.op == LOOM_UCM_CMD_CONNECT || command.op == LOOM_UCM_CMD_ACCEPT;
    std::vector<std::byte> message(sizeof(loom_ucm_header));
    message.insert(message.end(), command.bytes.begin(), command.bytes.end());
    const auto write_with = [&](size_t in) {
      const loom_ucm_header header{command.op, static_cast<uint16_t>(in), 1024};
      std::memcpy(message.data(), &header, sizeof(header));
      return write(client.fd(), message.data(), sizeof(header) + in);
    };
    EXPECT_THAT(write_with(command.min_in), FailsWith(ENOENT)) << command.name;
    EXPECT_THAT(write_with(command.min_in - 1),
                FailsWith(always_checked ? EINVAL : ours_or_stock(EINVAL, ENOENT)))
        << command.name;
  }
}

TEST_F(Command, RepliesFillTheOldSizesAndNoMore) {
  const Id id = routed(client, roce(7471));
  for (Sample& command : commands_on(id.handle())) {
    if (command.min_out < 100) continue;
    std::vector<uint8_t> old_reply(1024, 0xa5);
    std::vector<uint8_t> new_reply(1024, 0x5a);
    for (auto [reply, out] : {std::pair{&old_reply, command.min_out}, {&new_reply, 1024}}) {
      const uint64_t pointer = user_pointer(reply->data());
      std::memcpy(command.bytes.data(), &pointer, sizeof(pointer));
      command.send(client, command.bytes.size(), out);
    }
    const auto end = static_cast<ptrdiff_t>(command.min_out);
    EXPECT_TRUE(std::equal(old_reply.begin(), old_reply.begin() + end, new_reply.begin()))
        << command.name;
    EXPECT_EQ(old_reply[command.min_out], 0xa5) << command.name;
    EXPECT_EQ(new_reply[command.min_out + 8], 0x5a) << command.name;
  }
}

TEST_F(Command, AQueryWithABadReplyPointerIsEfault) {
  const Id id = routed(client, roce(7471));
  for (const uint32_t option : {LOOM_UCM_QUERY_ADDR, LOOM_UCM_QUERY_PATH, LOOM_UCM_QUERY_GID}) {
    const loom_ucm_query query{kUnmapped, id.handle(), option};
    EXPECT_ERRNO(EFAULT, client.send(LOOM_UCM_CMD_QUERY, query, 1024));
    EXPECT_ERRNO(EFAULT, client.send(LOOM_UCM_CMD_QUERY_ROUTE, query, 1024));
  }
  const loom_ucm_init_qp_attr init{kUnmapped, id.handle(), IBV_QPS_INIT};
  EXPECT_ERRNO(EFAULT, client.send(LOOM_UCM_CMD_INIT_QP_ATTR, init, 1024));
}

TEST_F(Command, AProcessThatChangedItsUserIsRefused) {
  as_user([&] {
    EXPECT_ERRNO(EACCES, client.create_id());
    Channel own;
    EXPECT_ERRNO(0, own.create_id());
  });
}

TEST_F(Command, CreateKnowsFourPortSpaces) {
  std::vector<Id> ids;
  std::set<uint32_t> handles;
  for (const auto space : {LOOM_UCM_PS_TCP, LOOM_UCM_PS_UDP, LOOM_UCM_PS_IPOIB, LOOM_UCM_PS_IB}) {
    handles.insert(ids.emplace_back(client.create_id(space, IBV_QPT_RC)).handle());
  }
  EXPECT_EQ(handles.size(), 4U);
  EXPECT_ERRNO(EINVAL, client.create_id(0));
  EXPECT_ERRNO(EINVAL, client.create_id(LOOM_UCM_PS_TCP + 1));
}

TEST_F(Command, CreateWithABadReplyPointerLeavesNoId) {
  const uint32_t next_handle = client.create_id().handle();
  const loom_ucm_create_id command{1, kUnmapped, LOOM_UCM_PS_TCP, 0, {}};
  EXPECT_ERRNO(EFAULT, client.send(LOOM_UCM_CMD_CREATE_ID, command, 4));
  EXPECT_EQ(client.create_id().handle(), next_handle);
}

TEST_F(Command, DestroyWithABadReplyPointerKeepsTheId) {
  Id id = client.create_id();
  const loom_ucm_destroy_id command{kUnmapped, id.handle(), 0};
  EXPECT_ERRNO(EFAULT, client.send(LOOM_UCM_CMD_DESTROY_ID, command, 4));
  EXPECT_ERRNO(ours_or_stock(0, ENOENT), id.destroy());
}

TEST_F(Command, A32BitProgramIsServed) {
  const Output result = try_run({"ucma-client32"});
  EXPECT_EQ(result.status, 0) << "the status is the step of client32.c that failed";
  EXPECT_EQ(result.text, "served\n");
}

}  // namespace
}  // namespace loom::test
