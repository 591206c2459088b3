// SPDX-License-Identifier: GPL-2.0
#include "store.hpp"

#include "loom/sa_client.hpp"

namespace loom::sa {
namespace {

void check_key(const Record& held, const Record& request) {
  if (held.key != Record{}.key && held.key != request.key) {
    throw Refusal(sa_status(UMAD_SA_STATUS_REQ_DENIED));
  }
}

}  // namespace

Record Store::shown(const Entry& entry) const {
  Record record = entry.record;
  record.key = {};
  if (record.lease != kForever) {
    const auto left = std::chrono::ceil<std::chrono::seconds>(entry.expiry - now_);
    record.lease = static_cast<uint32_t>(left.count());
  }
  return record;
}

Record Store::set(const Record& record) {
  const Entry entry{record, record.lease == kForever ? Clock::time_point::max()
                                                     : now_ + std::chrono::seconds(record.lease)};
  if (const auto held = index_.find(identity(record)); held != index_.end()) {
    check_key(held->second->record, record);
    expiries_.erase({held->second->expiry, held->first});
    *held->second = entry;
  } else {
    if (entries_.size() == kMaxRecords) throw Refusal(sa_status(UMAD_SA_STATUS_NO_RESOURCES));
    index_.emplace(identity(record), entries_.insert(entries_.end(), entry));
  }
  expiries_.emplace(entry.expiry, identity(record));
  return shown(entry);
}

void Store::erase(std::list<Entry>::iterator entry) {
  expiries_.erase({entry->expiry, identity(entry->record)});
  index_.erase(identity(entry->record));
  entries_.erase(entry);
}

Record Store::remove(const Record& record) {
  const auto held = index_.find(identity(record));
  if (held == index_.end()) throw Refusal(sa_status(UMAD_SA_STATUS_NO_RECORDS));
  check_key(held->second->record, record);

  Record removed = shown(*held->second);
  erase(held->second);
  return removed;
}

std::vector<Record> Store::find(const Record& pattern, uint64_t mask) const {
  std::vector<Record> found;
  for (const Entry& entry : entries_) {
    if (entry.record.matches(pattern, mask)) found.push_back(shown(entry));
  }
  return found;
}

void Store::advance(Clock::time_point now) {
  now_ = now;
  while (!expiries_.empty() && expiries_.begin()->first <= now) {
    erase(index_.at(expiries_.begin()->second));
  }
}

}  // namespace loom::sa
