// SPDX-License-Identifier: GPL-2.0
// A program of small cases, each of which has a fault and a mended twin:
//   PROGRAM ib|siw CASE faulty|mended
// A comment "here: CASE" marks the line that a report must lead to.
#pragma once

#include <iostream>
#include <loom/pair.hpp>
#include <map>

namespace loom::twins {

using namespace verbs;  // NOLINT(google-build-using-namespace)

inline bool is_faulty = false;
inline bool is_iwarp = false;
inline constexpr size_t kSize = 256;

template <typename Value>
Value pick(Value faulty, std::type_identity_t<Value> mended) {
  return is_faulty ? faulty : mended;
}

inline const char* first_device() { return std::getenv(is_iwarp ? "LOOM_SIW_DEV" : "LOOM_IB_DEV"); }
inline const char* second_device() { return std::getenv("LOOM_IB_DEV2"); }

// Both ends of a connection. The QPs go before the buffers.
class Link {
  std::optional<ManualPair> manual_;
  std::optional<CmPair> managed_;

  Endpoint& connect(const ManualPairOptions& options) {
    if (!is_iwarp) return manual_.emplace(first_device(), second_device(), options).client;
    return managed_
        .emplace(std::getenv("LOOM_SIW_ADDR"), CmPairOptions{options.client, options.server})
        .client;
  }

 public:
  explicit Link(const ManualPairOptions& options = {}, size_t size = kSize)
      : near(connect(options)),
        far(manual_ ? manual_->server : managed_->server),
        here(near.pd, size),
        there(far.pd, size) {}
  ~Link() { close(); }

  void close() const {
    near.qp.reset();
    far.qp.reset();
  }
  [[nodiscard]] Send write(unsigned flags = IBV_SEND_SIGNALED) const {
    return {.opcode = IBV_WR_RDMA_WRITE,
            .local = {here.sge()},
            .remote = there.remote(),
            .flags = flags};
  }

  Endpoint &near, &far;
  Buffer here, there;
};

inline int run(int argc, char** argv, const std::map<std::string, void (*)()>& cases) try {
  if (argc != 4) throw std::invalid_argument("usage: PROGRAM ib|siw CASE faulty|mended");
  is_iwarp = argv[1] == std::string("siw");
  is_faulty = argv[3] == std::string("faulty");
  cases.at(argv[2])();
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

}  // namespace loom::twins
