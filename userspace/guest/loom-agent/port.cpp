#include "port.hpp"

#include <fcntl.h>

#include <stdexcept>

namespace loom::agent {
namespace {

struct [[gnu::packed]] Header {
  Kind kind;
  uint32_t job;
  uint32_t size;
};

constexpr useconds_t kMemoryPause = 10'000;

}  // namespace

Port::Port(const char* path) : fd_(check(::open(path, O_RDWR | O_CLOEXEC), path)) {}

void Port::send(Kind kind, uint32_t job, std::string_view payload) {
  const Header header{kind, job, static_cast<uint32_t>(payload.size())};
  outgoing_.assign(reinterpret_cast<const char*>(&header), sizeof header).append(payload);
  for (std::string_view rest = outgoing_; !rest.empty();) {
    const ssize_t written = ::write(fd(), rest.data(), rest.size());
    // The driver allocates for each write. There is memory again once the kernel has ended a job.
    if (written < 0 && errno == ENOMEM) {
      ::usleep(kMemoryPause);
    } else {
      rest.remove_prefix(check(written, "writing to the launcher"));
    }
  }
}

void Port::fill(char* data, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t more = check(::read(fd(), data + done, size - done), "reading from the launcher");
    if (more == 0) throw std::runtime_error("the launcher has gone");
    done += more;
  }
}

Frame Port::receive() {
  Header header{};
  fill(reinterpret_cast<char*>(&header), sizeof header);
  Frame frame{header.kind, header.job, std::string(header.size, '\0')};
  fill(frame.payload.data(), frame.payload.size());
  return frame;
}

}  // namespace loom::agent
