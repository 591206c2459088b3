#include "brakes.hpp"

#include <pthread.h>

#include <thread>

namespace loom::capture {
namespace {

constexpr int kBrakePriority = 1;
constexpr int kWriterPriority = 2;
constexpr std::chrono::milliseconds kCheck{2};

void run_first(pthread_t thread, int priority) {
  const sched_param parameter{priority};
  if (const int error = ::pthread_setschedparam(thread, SCHED_FIFO, &parameter)) {
    throw_errno("real-time priority", error);
  }
}

}  // namespace

void fit_brakes(const Ring& ring) {
  run_first(::pthread_self(), kWriterPriority);
  for (unsigned cpu = 0; cpu < std::thread::hardware_concurrency(); ++cpu) {
    std::thread thread([&ring] {
      for (;;) {
        if (!ring.crowded()) std::this_thread::sleep_for(kCheck);
      }
    });
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    ::pthread_setaffinity_np(thread.native_handle(), sizeof only, &only);
    run_first(thread.native_handle(), kBrakePriority);
    thread.detach();
  }
}

}  // namespace loom::capture
