// SPDX-License-Identifier: GPL-2.0
// Which objects exist, what they were made from, and what keeps them from being destroyed.
#pragma once

#include <infiniband/verbs.h>

#include <functional>

#include "report.hpp"

namespace loom::sanitizer {

// Hold the Lock for these. `kind` is such as "CQ". `parents` begin with the context, if it has one.
void remember(const void* object, const char* kind, std::array<const void*, 5> parents);
void forget_children(const ibv_context* context);
// The program has read an event of `object`, and must acknowledge it.
void count_event(const void* object, bool is_completion);
void report_leaks();
// In the child of a fork: they are the parent's to destroy.
void disown_all();

// Do not hold the Lock for these.

// `count` is the object's own count of acknowledgements. If one is missing and no other thread
// could give it, this does, so that the program goes on to its end.
void await_acknowledgements(const void* object, bool is_completion, uint32_t& count);
bool has_one_thread();
// Gives other threads a while to make `is_done` true, which is called with the Lock.
bool comes_true(const std::function<bool()>& is_done);
// `call` names the verb that `destroy` calls. Returns its result.
int destroy(const void* object, const char* call, const std::function<int()>& destroy);

}  // namespace loom::sanitizer
