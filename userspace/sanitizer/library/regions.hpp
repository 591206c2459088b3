// SPDX-License-Identifier: GPL-2.0
// Memory regions, by their keys and by their addresses. Hold the Lock for all but has_regions().
#pragma once

#include "model.hpp"

namespace loom::sanitizer {

bool has_regions();
void add_region(Device& device, uint32_t key, const Region& region);
Region* find_region(Device& device, const ibv_mr* mr);
// No request may use it any more.
void remove_region(Device& device, uint32_t key, const Region& region);
// Marks the regions that have some of this memory. Returns whether a request uses one of them.
bool doubt_regions(uintptr_t start, size_t size);

// The region that lets `request` use `entry`. If there is none, that is reported.
Region* admit(const Queue& queue, const Request& request, const ibv_sge& entry);

}  // namespace loom::sanitizer
