#include "brakes.hpp"

#include <pthread.h>

#include <fstream>
#include <string>
#include <thread>

namespace loom::capture {
namespace {

using Clock = std::chrono::steady_clock;
constexpr int kBrakePriority = 1;
constexpr int kWriterPriority = 2;
constexpr std::chrono::milliseconds kCheck{2};
// If the reader has stopped altogether, the kernel's own threads must run before it reports them.
constexpr std::chrono::seconds kLongestHold{10};

void run_first(pthread_t thread, int priority) {
  const sched_param parameter{priority};
  if (const int error = ::pthread_setschedparam(thread, SCHED_FIFO, &parameter)) {
    throw_errno("real-time priority", error);
  }
}

// Linux keeps 5% of a CPU from real-time threads, in which a sender can outrun the reader. Which
// setting does that depends on the kernel, and a CPU that keeps nothing refuses the second.
void try_to_set(const std::string& path, const char* value) { std::ofstream(path) << value; }

[[noreturn]] void brake(const Ring& ring) {
  for (;;) {
    const auto end = Clock::now() + kLongestHold;
    while (ring.crowded() && Clock::now() < end) {
    }
    std::this_thread::sleep_for(kCheck);
  }
}

}  // namespace

void fit_brakes(const Ring& ring) {
  run_first(::pthread_self(), kWriterPriority);
  try_to_set("/proc/sys/kernel/sched_rt_runtime_us", "-1");
  for (unsigned cpu = 0; cpu < std::thread::hardware_concurrency(); ++cpu) {
    try_to_set("/sys/kernel/debug/sched/fair_server/cpu" + std::to_string(cpu) + "/runtime", "0");
    std::thread thread([&ring] { brake(ring); });
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    ::pthread_setaffinity_np(thread.native_handle(), sizeof only, &only);
    run_first(thread.native_handle(), kBrakePriority);
    thread.detach();
  }
}

}  // namespace loom::capture
