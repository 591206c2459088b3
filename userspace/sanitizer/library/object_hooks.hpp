// SPDX-License-Identifier: GPL-2.0
// Verbs that make an object through a provider's function pointers, which these replace.
#pragma once

#include <infiniband/verbs.h>

namespace loom::sanitizer {

void watch_queue_making(verbs_context& context);
void watch_region_making(verbs_context& context);

}  // namespace loom::sanitizer
