// SPDX-License-Identifier: GPL-2.0
// ibv_wr_*(), ibv_start_poll() and ibv_next_poll().
#include "data_hooks.hpp"
#include "requests.hpp"

namespace loom::sanitizer {
namespace {

template <auto Step, typename... Arguments>
int poll_extended(ibv_cq_ex* cq, Arguments... arguments) {
  Device& device = *Device::of(cq->context);
  Cq* known = nullptr;
  {
    const Lock lock;
    known = Device::find(device.cqs, ibv_cq_ex_to_cq(cq));
  }
  const int error = (known->real.*Step)(cq, arguments...);
  if (error) {
    found_empty(device);
    return error;
  }
  ibv_wc completion{.wr_id = cq->wr_id, .status = cq->status, .qp_num = ibv_wc_read_qp_num(cq)};
  if (!cq->status) completion.opcode = ibv_wc_read_opcode(cq);
  if (completion.opcode & IBV_WC_RECV) completion.byte_len = ibv_wc_read_byte_len(cq);
  const Lock lock;
  complete(device, *known, completion);
  return 0;
}

// The QP of this thread's last ibv_wr_start(), until that batch ends.
constinit thread_local Qp* building = nullptr;

Qp& known_of(ibv_qp_ex* qp) {
  if (building && building->qp == &qp->qp_base) return *building;
  const Lock lock;
  return *Device::find(Device::of(qp->qp_base.context)->qps, qp->qp_base.qp_num);
}

int complete_batch(ibv_qp_ex* qp);

void start_batch(ibv_qp_ex* qp) {
  Qp& known = known_of(qp);
  known.sends.posting.lock();
  building = &known;
  // mlx5 sets this one anew whenever the QP's state changes.
  if (qp->wr_complete != complete_batch)
    known.real.wr_complete = std::exchange(qp->wr_complete, complete_batch);
  known.batch.postings.clear();
  known.batch.entries.clear();
  known.batch.lacks_data = false;
  known.real.wr_start(qp);
}

void end_batch(Qp& known) {
  building = nullptr;
  known.sends.posting.unlock();
}

template <auto Builder, Operation kOperation, typename... Arguments>
void build(ibv_qp_ex* qp, Arguments... arguments) {
  Qp& known = known_of(qp);
  {
    const Lock lock;
    const unsigned flags = qp->wr_flags & ~IBV_SEND_INLINE;  // the setter says that
    known.batch.postings.push_back(
        {qp->wr_id, kOperation, flags, {}, Stack::here(known.sends.last_post)});
  }
  known.batch.lacks_data = kOperation != Operation::kOther;
  (known.real.*Builder)(qp, arguments...);
}

// A vendor's own builder, which has no hook, may have come before it.
void set_data(Batch& batch, std::span<const ibv_sge> entries, unsigned flags) {
  if (!std::exchange(batch.lacks_data, false)) return;
  batch.entries.insert(batch.entries.end(), entries.begin(), entries.end());
  batch.postings.back().entries = {batch.entries.data(), entries.size()};
  batch.postings.back().flags |= flags;
}

void set_entry(ibv_qp_ex* qp, uint32_t key, uint64_t address, uint32_t length) {
  Qp& known = known_of(qp);
  set_data(known.batch, std::array{ibv_sge{address, length, key}}, 0);
  known.real.wr_set_sge(qp, key, address, length);
}

void set_entries(ibv_qp_ex* qp, size_t count, const ibv_sge* entries) {
  Qp& known = known_of(qp);
  set_data(known.batch, {entries, count}, 0);
  known.real.wr_set_sge_list(qp, count, entries);
}

void note_inline(Batch& batch, std::span<const ibv_data_buf> parts) {
  ibv_sge whole{.addr = parts.empty() ? 0 : reinterpret_cast<uintptr_t>(parts[0].addr)};
  for (const ibv_data_buf& part : parts) whole.length += part.length;
  set_data(batch, {&whole, 1}, IBV_SEND_INLINE);
}

void set_inline(ibv_qp_ex* qp, void* address, size_t length) {
  Qp& known = known_of(qp);
  note_inline(known.batch, std::array{ibv_data_buf{address, length}});
  known.real.wr_set_inline_data(qp, address, length);
}

void set_inline_list(ibv_qp_ex* qp, size_t count, const ibv_data_buf* parts) {
  Qp& known = known_of(qp);
  note_inline(known.batch, {parts, count});
  known.real.wr_set_inline_data_list(qp, count, parts);
}

// Only now may the adapter read the buffers.
int complete_batch(ibv_qp_ex* qp) {
  const Uncancelled until_unlocked(Uncancelled::kThenTest);
  Qp& known = known_of(qp);
  {
    const Lock lock;
    const ibv_sge* entries = known.batch.entries.data();
    for (Posting& posting : known.batch.postings) {
      posting.entries = {entries, posting.entries.size()};
      entries += posting.entries.size();
      post_send(known, posting);
    }
  }
  const int error = known.real.wr_complete(qp);
  if (error) {
    const Lock lock;
    known.sends.take_back(known.batch.postings.size());
  }
  end_batch(known);
  return error;
}

void abort_batch(ibv_qp_ex* qp) {
  Qp& known = known_of(qp);
  known.real.wr_abort(qp);
  end_batch(known);
}

template <typename Table, typename Function>
void replace(Table& real, Table& table, Function Table::* member,
             std::type_identity_t<Function> hook) {
  if ((real.*member = table.*member)) table.*member = hook;
}

template <auto Builder, Operation kOperation>
void replace_builder(Qp& known, ibv_qp_ex& qp) {
  replace(known.real, qp, Builder, build<Builder, kOperation>);
}

}  // namespace

void watch_extended(Qp& known, ibv_qp_ex& qp, uint64_t operations) {
  using enum Operation;
  replace(known.real, qp, &ibv_qp_ex::wr_start, start_batch);
  replace(known.real, qp, &ibv_qp_ex::wr_complete, complete_batch);
  replace(known.real, qp, &ibv_qp_ex::wr_abort, abort_batch);
  replace(known.real, qp, &ibv_qp_ex::wr_set_sge, set_entry);
  replace(known.real, qp, &ibv_qp_ex::wr_set_sge_list, set_entries);
  replace(known.real, qp, &ibv_qp_ex::wr_set_inline_data, set_inline);
  replace(known.real, qp, &ibv_qp_ex::wr_set_inline_data_list, set_inline_list);
  replace_builder<&ibv_qp_ex::wr_send, kSend>(known, qp);
  replace_builder<&ibv_qp_ex::wr_send_imm, kSend>(known, qp);
  replace_builder<&ibv_qp_ex::wr_send_inv, kSend>(known, qp);
  replace_builder<&ibv_qp_ex::wr_send_tso, kSend>(known, qp);
  replace_builder<&ibv_qp_ex::wr_rdma_write, kWrite>(known, qp);
  replace_builder<&ibv_qp_ex::wr_rdma_write_imm, kWriteWithImmediate>(known, qp);
  replace_builder<&ibv_qp_ex::wr_rdma_read, kRead>(known, qp);
  replace_builder<&ibv_qp_ex::wr_atomic_cmp_swp, kAtomic>(known, qp);
  replace_builder<&ibv_qp_ex::wr_atomic_fetch_add, kAtomic>(known, qp);
  replace_builder<&ibv_qp_ex::wr_bind_mw, kOther>(known, qp);
  replace_builder<&ibv_qp_ex::wr_local_inv, kOther>(known, qp);
  if (operations & IBV_QP_EX_WITH_ATOMIC_WRITE)
    replace_builder<&ibv_qp_ex::wr_atomic_write, kOther>(known, qp);
  if (operations & IBV_QP_EX_WITH_FLUSH) replace_builder<&ibv_qp_ex::wr_flush, kOther>(known, qp);
}

void watch_extended(Cq& known, ibv_cq_ex& cq) {
  replace(known.real, cq, &ibv_cq_ex::start_poll, poll_extended<&ibv_cq_ex::start_poll>);
  replace(known.real, cq, &ibv_cq_ex::next_poll, poll_extended<&ibv_cq_ex::next_poll>);
}

}  // namespace loom::sanitizer
