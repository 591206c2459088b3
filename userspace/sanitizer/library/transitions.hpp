// SPDX-License-Identifier: GPL-2.0
// Why ibv_modify_qp has refused.
#pragma once

#include "model.hpp"

namespace loom::sanitizer {

// Hold the Lock.
void report_refusal(const Qp& qp, const ibv_qp_attr& attributes, int mask, int error);

}  // namespace loom::sanitizer
