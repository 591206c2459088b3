// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <fcntl.h>
#include <sys/syscall.h>

#include <loom/fd.hpp>

#include "support/support.hpp"

namespace loom::test {

// One of our modules, loaded for as long as this lives. Unlike insmod, it gives the errno.
class Module {
 public:
  explicit Module(std::string name, const std::string& parameters = "") : name_(std::move(name)) {
    const std::string path = env("LOOM_MODULES_DIR") + "/" + name_ + ".ko";
    const Fd file(check(::open(path.c_str(), O_RDONLY | O_CLOEXEC), path.c_str()));
    check(::syscall(SYS_finit_module, file.get(), parameters.c_str(), 0), "finit_module");
  }
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module() { EXPECT_THAT(::syscall(SYS_delete_module, name_.c_str(), O_NONBLOCK), Succeeds()); }

 private:
  std::string name_;
};

}  // namespace loom::test
