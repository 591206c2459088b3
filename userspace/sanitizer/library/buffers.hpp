// SPDX-License-Identifier: GPL-2.0
// The buffers of pending requests: they must stay, and those of sends must stay as they were.
// Hold the Lock.
#pragma once

#include "model.hpp"

namespace loom::sanitizer {

// Checks the entries of a new request, and begins to watch their bytes.
void use_entries(Queue& queue, Request& request, std::span<const ibv_sge> entries);
// Have a send's buffers changed since the post? Unless it `has_succeeded`, its QP may have failed.
void check_unchanged(Qp& qp, Request& request, bool has_succeeded);
// Something has come from a peer, which may be its answer to any send so far.
void take_as_answer();

// `how` labels the stack, such as "freed at".
void lose_memory(uintptr_t start, size_t size, const char* how);
void lose_region(Device& device, const Region& region);

}  // namespace loom::sanitizer
