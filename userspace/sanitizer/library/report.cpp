// SPDX-License-Identifier: GPL-2.0
#include "report.hpp"

#include <arpa/inet.h>
#include <pthread.h>
#include <sys/single_threaded.h>
#include <sys/un.h>
#include <unistd.h>

#include <bit>
#include <cstdio>
#include <map>

#include "launch.hpp"

namespace loom::sanitizer {
namespace {

constexpr size_t kMaxFindings = 1024;
constexpr timeval kPatience{.tv_sec = 60};

struct Seen {
  Draft first;
  uint64_t count = 0, sent = 0;
};

struct Findings {
  std::map<std::pair<std::string, uint64_t>, Seen> seen;
  std::vector<std::pair<Draft, uint64_t>> unsent;
};

constinit Mutex mutex;
constinit Findings* findings = nullptr;

void enqueue(Seen& seen) {
  findings->unsent.emplace_back(seen.first, seen.count - std::exchange(seen.sent, seen.count));
}

[[gnu::cold, gnu::noinline]] void unlock_and_send() {
  const auto unsent = std::exchange(findings->unsent, {});
  mutex.unlock();
  const Uncancelled uncancelled;
  for (const auto& [draft, count] : unsent) {
    Finding finding = make_finding(draft.kind, draft.title, draft.detail, draft.advice);
    finding.count = count;
    for (const auto& [label, stack] : draft.places)
      finding.traces.push_back({label, stack->frames()});
    send(finding);
  }
}

bool exchange(int socket, const sockaddr* address, socklen_t length, std::string_view bytes) {
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO}) {
    ::setsockopt(socket, SOL_SOCKET, option, &kPatience, sizeof kPatience);
  }
  if (TEMP_FAILURE_RETRY(::connect(socket, address, length))) return false;
  while (!bytes.empty()) {
    const ssize_t size =
        TEMP_FAILURE_RETRY(::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL));
    if (size < 0) return false;
    bytes.remove_prefix(size);
  }
  char receipt = 0;
  return ::shutdown(socket, SHUT_WR) == 0 &&
         TEMP_FAILURE_RETRY(::recv(socket, &receipt, 1, 0)) == 1;
}

// On a connection of its own, as a program may close any descriptor.
template <typename Address>
bool deliver_to(const Address& address, std::string_view bytes) {
  const auto* const any = reinterpret_cast<const sockaddr*>(&address);
  const int socket = ::socket(any->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const bool is_taken = exchange(socket, any, sizeof address, bytes);
  ::close(socket);
  return is_taken;
}

bool deliver(std::string_view bytes) {
  std::string_view name = setting();
  if (wants_leaks()) name.remove_prefix(kWithLeaks.size());
  if (name.starts_with('/')) {
    sockaddr_un address{.sun_family = AF_UNIX};
    name.copy(address.sun_path, sizeof address.sun_path - 1);
    return deliver_to(address, bytes);
  }
  const size_t colon = name.find(':');
  if (colon == name.npos) return false;
  uint16_t port = 0;
  std::from_chars(name.data() + colon + 1, name.data() + name.size(), port);
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port)};
  return ::inet_pton(AF_INET, std::string(name, 0, colon).c_str(), &address.sin_addr) == 1 &&
         deliver_to(address, bytes);
}

}  // namespace

Lock::Lock() : errno_(errno) {
  if (depth_++ == 0) mutex.lock();
}

Lock::~Lock() {
  if (depth_ == 1 && findings && !findings->unsent.empty()) {
    depth_ = 0;
    unlock_and_send();
  } else if (--depth_ == 0) {
    mutex.unlock();
  }
  errno = errno_;
}

// Other handlers of a fork may free memory while it is held.
void hold_lock_across_forks(void (*in_child)()) {
  static void (*const child_hook)() = in_child;
  static constexpr auto lock = [] {
    if (Lock::depth_++ == 0) mutex.lock();
  };
  static constexpr auto unlock = [] {
    if (--Lock::depth_ == 0) mutex.unlock();
  };
  ::pthread_atfork(lock, unlock, [] {
    findings = nullptr;
    child_hook();
    unlock();
  });
}

Uncancelled::Uncancelled(End end) : end_(end), is_needed_(!::__libc_single_threaded) {
  if (is_needed_) ::pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_);
}

Uncancelled::~Uncancelled() {
  if (!is_needed_) return;
  ::pthread_setcancelstate(before_, nullptr);
  if (end_ == kThenTest) ::pthread_testcancel();
}

void report(Draft draft) {
  if (!findings) findings = new Findings;
  std::pair<std::string, uint64_t> key{draft.title, 0};
  for (const Draft::Place& place : draft.places)
    key.second = key.second * 31 + place.stack->identity();
  if (findings->seen.size() >= kMaxFindings && !findings->seen.contains(key)) {
    key = {};
    draft = {Kind::kNotWatched,
             "too many findings",
             words("a process reports ", kMaxFindings, " different ones, suppressed or not"),
             {},
             "Mend some, and run it again."};
  }
  Seen& seen = findings->seen.try_emplace(key, std::move(draft)).first->second;
  // So a process that is killed has told of at least half.
  if (std::has_single_bit(++seen.count)) enqueue(seen);
}

void report_repeats() {
  if (!findings) return;
  for (auto& [key, seen] : findings->seen) {
    if (seen.count != seen.sent) enqueue(seen);
  }
}

void send(const Finding& finding) {
  if (deliver(encode(finding))) return;
  // The kind is all that holds no text of the program's.
  std::fprintf(stderr,
               "loom-sanitize: process %s has a finding of the kind %s, but cannot reach the "
               "loom-sanitize that started it. Make the command wait for this process.\n",
               finding.process.c_str(), finding.kind.c_str());
}

const std::string& setting() {
  static const std::string& value = *new std::string(std::getenv(kSetting) ?: "");
  return value;
}

bool wants_leaks() { return setting().starts_with(kWithLeaks); }

}  // namespace loom::sanitizer
