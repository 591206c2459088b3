// SPDX-License-Identifier: GPL-2.0
// The helpers that the other suites trust.
#include "support/support.hpp"

#include <fcntl.h>
#include <gtest/gtest-spi.h>

#include <loom/fd.hpp>

namespace loom::test {
namespace {

TEST(Support, FailsWithTellsErrorsApart) {
  EXPECT_THAT(::open("/nowhere", O_RDONLY), FailsWith(ENOENT));
  EXPECT_THAT([] { throw_errno("test", EPERM); }, FailsWith(EPERM));
  EXPECT_THAT([] {}, Succeeds());
  EXPECT_NONFATAL_FAILURE(EXPECT_THAT(::close(-1), FailsWith(ENOENT)), "which gives EBADF");
}

TEST(Support, AFailingMatchRunsItsCallableOnce) {
  int calls = 0;
  EXPECT_NONFATAL_FAILURE(EXPECT_THAT([&] { ++calls; }, FailsWith(EIO)), "which gives success");
  EXPECT_EQ(calls, 1);
}

TEST(Support, RunKeepsWordsWholeAndReportsTheStatus) {
  EXPECT_EQ(run({"echo", "a  $b"}), "a  $b\n");
  EXPECT_EQ(try_run({"sh", "-c", "exit 3"}).status, 3);
}

TEST(Support, AnOrdinaryUserCannotWriteKernelSettings) {
  as_user(
      [] { EXPECT_THAT([] { write_file("/proc/sys/kernel/hostname", "x"); }, FailsWith(EACCES)); });
  EXPECT_EQ(read_file("/proc/sys/kernel/hostname"), "node1");
}

TEST(Support, AChildThatDiesFailsTheTest) {
  EXPECT_NONFATAL_FAILURE(in_child([] { ::_exit(1); }), "the child process failed");
}

}  // namespace
}  // namespace loom::test
