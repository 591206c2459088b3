#include "login.hpp"

#include <sys/socket.h>

#include "job.hpp"

namespace loom::guest {
namespace {

// When the client goes, the job's pipes or terminal close with this process, as under sshd.
void serve(Port port, Request request) {
  const Children children;
  const Request asked = Request::parse(port.receive().payload);
  request.arguments = asked.arguments;
  request.terminal = asked.terminal;
  if (request.arguments.empty()) return;

  Job job(port, 0, request.terminal, true, [&] { request.become(); });
  while (!job.finished()) {
    std::vector<pollfd> waiting{{port.fd(), POLLIN}, {children.fd(), POLLIN}};
    job.watch(waiting);
    ::poll(waiting.data(), waiting.size(), -1);
    for (size_t i = 2; i < waiting.size(); ++i) {
      if (waiting[i].revents) job.serve(waiting[i].fd);
    }
    if (waiting[1].revents) children.reap([&](pid_t pid, int status) { job.reap(pid, status); });
    if (waiting[0].revents) job.take(port.receive());
  }
  port.send(Kind::kOutputEnded, 0);
  // Closing with frames unread would reset the connection, and drop what is still on its way.
  for (;;) port.receive();
}

}  // namespace

void accept_login(int listener, const Request& user) {
  Fd connection(::accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
  if (!connection || ::fork() != 0) return;
  // The agent's other jobs wait for the last holder of their pipes.
  ::close_range(3, connection.get() - 1, 0);
  ::close_range(connection.get() + 1, ~0U, 0);
  try {
    serve(Port(std::move(connection), "ssh"), user);
  } catch (const std::exception&) {
    // The client has gone, or was not ours.
  }
  ::_exit(0);
}

}  // namespace loom::guest
