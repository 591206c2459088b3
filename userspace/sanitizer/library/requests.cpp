// SPDX-License-Identifier: GPL-2.0
#include "requests.hpp"

#include <poll.h>

#include <algorithm>

#include "buffers.hpp"
#include "real.hpp"

namespace loom::sanitizer {
namespace {

// How many requests beyond its depth a queue is followed, for a provider that takes them.
constexpr size_t kMaxExcess = 1 << 16;

size_t capacity(const Cq& cq) { return cq.cq->cqe; }

[[gnu::cold, gnu::noinline]] void report_full(const Queue& queue, const Request& request) {
  const std::vector<Draft::Place> places{{"posted at", request.posted}, {"created at", queue.made}};
  const bool is_receive = request.operation == Operation::kReceive;
  const std::string detail =
      words(queue.describe(request), "; the queue was granted ", queue.depth, " requests");
  if (queue.depth && queue.completing == request.completes) {
    report({Kind::kNeverSignalled, "send queue full of requests that are not signalled", detail,
            places,
            "A slot is freed only when a completion is polled. Set IBV_SEND_SIGNALED at least once "
            "in each queueful."});
  } else {
    report({Kind::kQueueOverflow,
            words("more requests outstanding than the ", is_receive ? "receive" : "send",
                  " queue was granted"),
            detail, places,
            "On hardware a request keeps its slot until its completion is polled. Poll before "
            "posting more, or ask for a deeper queue."});
  }
}

[[gnu::cold, gnu::noinline]] void report_unportable(const Queue& queue, const Request& request,
                                                    const char* title, const std::string& detail,
                                                    const char* advice) {
  report({Kind::kNotPortable,
          title,
          queue.describe(request) + detail,
          {{"posted at", request.posted}},
          advice});
}

Request& begin(Queue& queue, const Posting& posting, bool completes, Cq* cq) {
  if (queue.qp) queue.qp->lives_on();
  if (queue.pending.size() >= queue.depth + kMaxExcess) queue.remove(queue.pending.begin());
  Request& request = queue.add(posting.id, posting.operation, completes, posting.stack);
  request.address = posting.entries.empty() ? 0 : posting.entries[0].addr;
  request.length = 0;
  for (const ibv_sge& entry : posting.entries) request.length += entry.length;

  if (queue.pending.size() > queue.depth) report_full(queue, request);
  if (cq && cq->sends + cq->receives > capacity(*cq)) cq->was_crowded = true;
  if (posting.flags & IBV_SEND_INLINE) return request;
  if (posting.entries.size() > queue.max_entries) {
    report_unportable(
        queue, request, "more scatter entries than the queue was granted",
        words("; it has ", posting.entries.size(), ", and may have ", queue.max_entries),
        "Ask for more when the queue is created.");
  }
  use_entries(queue, request, posting.entries);
  return request;
}

const char* advice_for(ibv_wc_status status) {
  switch (status) {
    case IBV_WC_RETRY_EXC_ERR:
      return "The peer never answered. Check that it is in RTR, and the LID or GID, QP number and "
             "PSN that each side was given.";
    case IBV_WC_RNR_RETRY_EXC_ERR:
      return "The peer had no receive. Post it before the sender is told to go on, or raise "
             "rnr_retry.";
    case IBV_WC_REM_ACCESS_ERR:
      return "Check the rkey, the remote address and length, and the access flags of the peer's "
             "region.";
    case IBV_WC_REM_INV_REQ_ERR:
      return "Check the size of the peer's receive, its qp_access_flags, its max_dest_rd_atomic, "
             "and that the path MTUs agree.";
    case IBV_WC_LOC_LEN_ERR:
      return "A receive must hold the whole message, and on UD 40 bytes more. A datagram must fit "
             "the port's MTU.";
    case IBV_WC_LOC_PROT_ERR:
      return "Check the lkey, the address and the length of each scatter entry.";
    default:
      return "See what the peer reports, and each side's asynchronous events.";
  }
}

// `request` is the end of the queue if it has been forgotten.
[[gnu::cold, gnu::noinline]] void report_failure(const Queue& queue,
                                                 Queue::Requests::iterator request,
                                                 const ibv_wc& completion) {
  if (completion.status == IBV_WC_WR_FLUSH_ERR) return;
  const bool is_known = request != queue.pending.end();
  report({Kind::kFailedRequest,
          words("request failed: ", queries().status_name(completion.status)),
          is_known ? queue.describe(*request) : words("wr_id ", completion.wr_id, ", ", queue.name),
          {is_known ? Draft::Place{"posted at", request->posted}
                    : Draft::Place{"polled at", Stack::here()}},
          advice_for(completion.status)});
}

auto find_request(Queue& queue, const ibv_wc& completion) {
  return std::ranges::find_if(queue.pending, [&](const Request& request) {
    return request.id == completion.wr_id && (request.completes || completion.status);
  });
}

// It also ends the requests before it, which were not signalled.
void complete_send(Qp& qp, const ibv_wc& completion) {
  Queue& queue = qp.sends;
  const auto last = find_request(queue, completion);
  if (completion.status) report_failure(queue, last, completion);
  if (last == queue.pending.end()) return;
  if (!completion.status && last->is_filled()) take_as_answer();
  for (bool is_last = false; !is_last; queue.remove(queue.pending.begin())) {
    is_last = queue.pending.begin() == last;
    if (!completion.status) check_unchanged(qp, queue.pending.front(), true);
  }
}

void complete_receive(Qp& qp, Queue& queue, const ibv_wc& completion) {
  if (!completion.status) {
    if (qp.mtu) qp.explained_psn += std::max(1U, (completion.byte_len + qp.mtu - 1) / qp.mtu);
    // While the receive is pending: it may have been given a send's buffer.
    take_as_answer();
  }
  const auto request = find_request(queue, completion);
  if (completion.status) report_failure(queue, request, completion);
  if (request != queue.pending.end()) queue.remove(request);
}

// A failed completion has no opcode.
bool is_of_a_receive(Qp& qp, const Cq& cq, const ibv_wc& completion) {
  if (qp.send_cq != qp.receive_cq) return &cq == qp.receive_cq;
  if (!completion.status) return completion.opcode & IBV_WC_RECV;
  return find_request(qp.sends, completion) == qp.sends.pending.end();
}

// An overrun ends the QPs of the CQ with an event, and their flushes do not arrive.
[[gnu::cold, gnu::noinline]] bool has_lost_a_qp(const Device& device, const Cq& cq) {
  const Uncancelled uncancelled;
  pollfd events{device.context->async_fd, POLLIN};
  if (::poll(&events, 1, 0) != 1) return false;
  return std::ranges::any_of(device.qps, [&](const auto& entry) {
    const Qp& qp = entry.second;
    return (qp.send_cq == &cq || qp.receive_cq == &cq) && !qp.is_known_to_have_failed &&
           qp.is_dead();
  });
}

}  // namespace

void post_send(Qp& qp, const Posting& posting) {
  Queue& queue = qp.sends;
  const bool completes = qp.signals_all || posting.flags & IBV_SEND_SIGNALED;
  const Request& request = begin(queue, posting, completes, qp.send_cq);
  ++qp.unanswered;
  if (!std::exchange(qp.is_waiting, true)) process().waiting.push_back(&qp);

  if (completes && qp.send_cq && qp.send_cq->sends > capacity(*qp.send_cq) &&
      queue.pending.size() <= queue.depth) {
    report(
        {Kind::kCqOverrun,
         "more signalled requests outstanding than their CQ holds",
         words(queue.describe(request), "; the CQ holds ", capacity(*qp.send_cq), " completions"),
         {{"posted at", request.posted}, {"CQ created at", qp.send_cq->made}},
         "They can all complete before the next poll. Make the CQ as large as all of its queues "
         "together."});
  }
  if (posting.flags & IBV_SEND_INLINE && request.length > qp.max_inline) {
    report_unportable(
        queue, request, "more inline data than the QP was granted",
        words("; it may have ", qp.max_inline),
        "Ask for more in max_inline_data, and keep within what ibv_create_qp gives back.");
  }
  if (queue.device->is_iwarp) {
    if (request.operation == Operation::kRead && posting.entries.size() > 1) {
      report_unportable(queue, request, "READ with several scatter entries", "",
                        "iWARP adapters take only one. Post a READ for each.");
    }
  } else if (qp.qp->state < IBV_QPS_RTS && qp.query().qp_state < IBV_QPS_RTS) {
    report_unportable(
        queue, request, "request posted before its QP is in RTS", "",
        "Some adapters refuse it, and others keep or lose it. Move the QP to IBV_QPS_RTS first.");
  }
}

void post_receive(Queue& queue, const Posting& posting) {
  begin(queue, posting, true, queue.qp ? queue.qp->receive_cq : nullptr);
}

[[gnu::cold, gnu::noinline]] void report_unknown_queue() {
  report({Kind::kNotWatched,
          "requests on this queue are not watched",
          "it or its CQ is of a vendor's own kind, or for XRC or tag matching",
          {{"used at", Stack::here()}},
          "Use an RC, UC or UD QP, or a plain SRQ, of libibverbs' own making."});
}

void complete(Device& device, Cq& cq, const ibv_wc& completion) {
  if (++cq.polled == capacity(cq)) device.has_suspect_cq = true;
  Qp* const qp = Device::find(device.qps, completion.qp_num);
  if (!qp) return;
  if (completion.status != IBV_WC_WR_FLUSH_ERR) qp->lives_on();
  qp->is_known_to_have_failed |= completion.status != IBV_WC_SUCCESS;
  if (is_of_a_receive(*qp, cq, completion)) {
    complete_receive(*qp, qp->shared ? *qp->shared : qp->own_receives, completion);
  } else {
    complete_send(*qp, completion);
  }
}

void found_empty(Device& device) {
  if (!device.has_suspect_cq.load(std::memory_order_relaxed)) return;
  const Lock lock;
  device.has_suspect_cq = false;
  for (auto& [handle, cq] : device.cqs) {
    if (cq.polled < capacity(cq)) continue;
    cq.polled = 0;
    if (cq.was_crowded && has_lost_a_qp(device, cq)) report_overrun(device, cq);
  }
}

void examine_before_the_end(Device& device, Cq& cq) {
  const bool was_drained = cq.was_crowded && cq.polled >= capacity(cq) && cq.sends + cq.receives;
  if ((was_drained || cq.sends + cq.receives > capacity(cq)) && has_lost_a_qp(device, cq)) {
    report_overrun(device, cq);
  }
}

[[gnu::cold, gnu::noinline]] void report_overrun(const Device& device, Cq& cq) {
  if (std::exchange(cq.has_overrun, true)) return;
  report({Kind::kCqOverrun,
          "CQ has overrun",
          words("it holds ", capacity(cq), " completions, on ", device.name),
          {{"created at", cq.made}},
          "Its QPs have failed, and completions are lost. Make it as large as all of its queues "
          "together, or poll it sooner."});
}

}  // namespace loom::sanitizer
