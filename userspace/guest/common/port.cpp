#include "port.hpp"

namespace loom::guest {
namespace {

struct [[gnu::packed]] Header {
  Kind kind;
  uint32_t job;
  uint32_t size;
};

constexpr useconds_t kMemoryPause = 10'000;
constexpr uint32_t kMaxPayload = 16 << 20;  // Linux gives no process that much of arguments

}  // namespace

void Port::send(Kind kind, uint32_t job, std::string_view payload) {
  const Header header{kind, job, static_cast<uint32_t>(payload.size())};
  outgoing_.assign(reinterpret_cast<const char*>(&header), sizeof header).append(payload);
  for (std::string_view rest = outgoing_; !rest.empty();) {
    const ssize_t written = ::write(fd(), rest.data(), rest.size());
    // The driver allocates for each write. There is memory again once the kernel has ended a job.
    if (written < 0 && errno == ENOMEM) {
      ::usleep(kMemoryPause);
    } else if (written < 0) {
      throw_errno("lost " + peer_);
    } else {
      rest.remove_prefix(written);
    }
  }
}

void Port::fill(char* data, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t more = ::read(fd(), data + done, size - done);
    if (more <= 0) throw_errno("lost " + peer_, more ? errno : ECONNRESET);
    done += more;
  }
}

Frame Port::receive() {
  Header header{};
  fill(reinterpret_cast<char*>(&header), sizeof header);
  if (header.size > kMaxPayload) throw_errno("lost " + peer_, EPROTO);
  Frame frame{header.kind, header.job, std::string(header.size, '\0')};
  fill(frame.payload.data(), frame.payload.size());
  return frame;
}

}  // namespace loom::guest
