// SPDX-License-Identifier: GPL-2.0
#include "stack.hpp"

#include <backtrace.h>
#include <dlfcn.h>
#include <link.h>
#include <unwind.h>

#include <algorithm>
#include <unordered_map>

#include "real.hpp"
#include "words.hpp"

namespace loom::sanitizer {
namespace {

constexpr size_t kMaxFrames = 40, kMaxStacks = 1 << 16;

void ignore_error(void*, const char*, int) {}

// libbacktrace knows the libraries that were loaded when it first looked, and frees nothing.
backtrace_state* symbols() {
  static constinit std::atomic<backtrace_state*> state;
  static constinit std::atomic<uint64_t> loads_seen;
  uint64_t loads = 0;
  const auto count = [](dl_phdr_info* module, size_t, void* data) {
    *static_cast<uint64_t*>(data) = module->dlpi_adds;
    return 1;
  };
  ::dl_iterate_phdr(count, &loads);
  if (loads_seen != loads) {
    state = ::backtrace_create_state(nullptr, true, ignore_error, nullptr);
    loads_seen = loads;
  }
  return state;
}

// One for each function that has been inlined there, the innermost first.
std::vector<Frame> frames_at(uintptr_t address) {
  std::vector<Frame> frames;
  const auto take_line = [](void* data, uintptr_t, const char* file, int line,
                            const char* function) {
    static_cast<std::vector<Frame>*>(data)->push_back(
        {function ? function : "", file ? file : "", file ? words(line) : ""});
    return 0;
  };
  ::backtrace_pcinfo(symbols(), address, take_line, ignore_error, &frames);
  if (frames.empty()) frames.emplace_back();
  // Debugging information has no qualified name for a function that is local to its file.
  const auto take_symbol = [](void* data, uintptr_t, const char* name, uintptr_t, uintptr_t) {
    if (name) static_cast<Frame*>(data)->function = name;
  };
  ::backtrace_syminfo(symbols(), address, take_symbol, ignore_error, &frames.back());
  return frames;
}

}  // namespace

void Stack::unwind() {
  struct Walk {
    std::vector<Return>& returns;
    const void* above;
  } walk{returns_, top_};
  const auto step = [](_Unwind_Context* context, void* data) {
    const Walk& walk = *static_cast<Walk*>(data);
    const Return found{reinterpret_cast<uintptr_t*>(_Unwind_GetCFA(context)) - 1,
                       _Unwind_GetIP(context)};
    if (walk.returns.empty() && found.slot < walk.above) return _URC_NO_REASON;
    // A signal's frame has no such slot.
    if (!found.address || *found.slot != found.address) return _URC_END_OF_STACK;
    walk.returns.push_back(found);
    return walk.returns.size() < kMaxFrames ? _URC_NO_REASON : _URC_END_OF_STACK;
  };
  _Unwind_Backtrace(step, &walk);
}

// From the innermost on, so that a slot is read only if the frames under it are still there.
bool Stack::is_current() const {
  return std::ranges::all_of(returns_, [](const Return& one) { return *one.slot == one.address; });
}

// Unwinding takes thousands of instructions a frame. Once it has shown where the return addresses
// lie, a few loads tell whether they are the same again.
[[gnu::noinline]] const Stack* Stack::find(const void* top) {
  static auto& known = *new std::unordered_multimap<const void*, Stack>;
  for (auto at = known.find(top); at != known.end() && at->first == top; ++at) {
    if (at->second.is_current()) return &at->second;
  }
  if (known.size() == kMaxStacks) {
    static const Stack& none = *new Stack;
    return &none;
  }
  Stack& stack = known.emplace(top, Stack())->second;
  stack.top_ = top;
  stack.unwind();
  return &stack;
}

[[gnu::noinline]] const Stack* Stack::here(const Stack*& likely) {
  const void* const top = __builtin_frame_address(0);
  if (!likely || likely->top_ != top || !likely->is_current()) likely = find(top);
  return likely;
}

const Stack* Stack::here() {
  const Stack* unknown = nullptr;
  return here(unknown);
}

uint64_t Stack::identity() const {
  uint64_t sum = 0;
  for (const Return& one : returns_) sum = sum * 0x100000001b3 + one.address;
  return sum;
}

std::vector<Frame> Stack::frames() const {
  std::vector<Frame> all;
  for (const Return& one : returns_) {
    const uintptr_t call = one.address - 1;
    Dl_info module{.dli_fname = ""};
    link_map* map = nullptr;
    ::dladdr1(reinterpret_cast<void*>(call), &module, reinterpret_cast<void**>(&map),
              RTLD_DL_LINKMAP);
    if (module.dli_fname == own_path()) continue;
    for (Frame& frame : frames_at(call)) {
      if (frame.file.ends_with("infiniband/verbs.h")) continue;
      frame.module = module.dli_fname;
      frame.offset = words(Hex{call - (map ? map->l_addr : 0)});
      all.push_back(std::move(frame));
      if (all.back().function == "main") return all;
    }
  }
  return all;
}

}  // namespace loom::sanitizer
