// SPDX-License-Identifier: GPL-2.0
// Posting and polling go through a provider's function pointers, which these replace.
#pragma once

#include "model.hpp"

namespace loom::sanitizer {

void watch_data_path(ibv_context_ops& operations);
// `operations` is what the QP was created with, as older libraries lack the later pointers.
void watch_extended(Qp& known, ibv_qp_ex& qp, uint64_t operations);
void watch_extended(Cq& known, ibv_cq_ex& cq);

}  // namespace loom::sanitizer
