#include "overlay.hpp"

#include <fcntl.h>
#include <sys/mount.h>

#include <array>

namespace loom::guest {
namespace {

using Clock = std::chrono::steady_clock;
constexpr std::chrono::milliseconds kFreshFor{50};
constexpr const char* kEvents = "/sys/fs/cgroup/command/cgroup.events";

}  // namespace

void Overlay::keep_fresh(const std::string& path) {
  path_ = path;
  cgroup_events_ = Fd(check(::open(kEvents, O_RDONLY | O_CLOEXEC), kEvents));
}

void Overlay::refresh() {
  if (!path_.empty()) ::mount(nullptr, path_.c_str(), nullptr, MS_REMOUNT, nullptr);
  refreshed_ = Clock::now();
}

int Overlay::timeout_ms() const { return in_use_ ? kFreshFor.count() : -1; }

void Overlay::serve(bool fd_is_ready) {
  if (fd_is_ready) {
    std::array<char, 64> events{};
    in_use_ = ::pread(fd(), events.data(), events.size() - 1, 0) < 0 ||
              !std::string_view(events.data()).starts_with("populated 0");
  }
  if (in_use_ && Clock::now() - refreshed_ >= kFreshFor) refresh();
}

}  // namespace loom::guest
