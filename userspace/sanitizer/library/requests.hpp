// SPDX-License-Identifier: GPL-2.0
// A request's life, from its post to the poll of its completion. Hold the Lock.
#pragma once

#include "model.hpp"

namespace loom::sanitizer {

void post_send(Qp& qp, const Posting& posting);
void post_receive(Queue& queue, const Posting& posting);
// The caller makes or uses a queue whose requests or completions pass no hook.
void report_unknown_queue();

// Of `completion`, only the id, the status, the QP's number and on success the opcode and the
// length.
void complete(Device& device, Cq& cq, const ibv_wc& completion);

// An overrun's event is the program's to read, so the library goes by what else it leaves behind.
void found_empty(Device& device);  // after a poll; this takes the Lock itself
void examine_before_the_end(Device& device, Cq& cq);
void report_overrun(const Device& device, Cq& cq);

}  // namespace loom::sanitizer
