// The overlay that follows the host's edits. An overlay remembers each name that it has looked up,
// and so misses what the host does to it. A remount makes it forget the names that are not in use.
#pragma once

#include <loom/fd.hpp>

namespace loom::guest {

// It is remounted often, but only while a process of the user's runs: an idle guest must sleep.
class Overlay {
 public:
  void keep_fresh(const std::string& path);
  void refresh();

  // Wait for POLLPRI on `fd`, at most for `timeout_ms`, and then call `serve`.
  [[nodiscard]] int fd() const { return cgroup_events_.get(); }
  [[nodiscard]] int timeout_ms() const;
  void serve(bool fd_is_ready);

 private:
  std::string path_;
  Fd cgroup_events_;
  bool in_use_ = false;
  std::chrono::steady_clock::time_point refreshed_;
};

}  // namespace loom::guest
