// SPDX-License-Identifier: GPL-2.0
#include "finding.hpp"

#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <climits>

namespace loom::sanitizer {
namespace {

// On the wire each field ends with a zero, and a list begins with its length.
template <typename AnyFinding, typename Codec>
void visit(AnyFinding& finding, Codec& codec) {
  for (auto* field : {&finding.kind, &finding.title, &finding.detail, &finding.advice,
                      &finding.program, &finding.host, &finding.process}) {
    codec.text(*field);
  }
  codec.number(finding.count);
  for (auto& trace : codec.list(finding.traces)) {
    codec.text(trace.label);
    for (auto& frame : codec.list(trace.frames)) {
      for (auto* field :
           {&frame.function, &frame.file, &frame.line, &frame.module, &frame.offset}) {
        codec.text(*field);
      }
    }
  }
}

struct Encoder {
  void text(const std::string& field) { (bytes += field) += '\0'; }
  void number(uint64_t value) { text(std::to_string(value)); }
  template <typename List>
  const List& list(const List& items) {
    number(items.size());
    return items;
  }

  std::string bytes;
};

struct Decoder {
  void text(std::string& field) {
    const size_t end = bytes.find('\0');
    is_sound &= end != bytes.npos;
    field = bytes.substr(0, end);
    bytes.remove_prefix(is_sound ? end + 1 : bytes.size());
  }
  void number(uint64_t& value) {
    std::string digits;
    text(digits);
    is_sound &=
        std::from_chars(digits.data(), digits.data() + digits.size(), value).ec == std::errc();
  }
  template <typename List>
  List& list(List& items) {
    uint64_t size = 0;
    number(size);
    is_sound &= size <= bytes.size();
    items.resize(is_sound ? size : 0);
    return items;
  }

  std::string_view bytes;
  bool is_sound = true;
};

}  // namespace

Finding make_finding(Kind kind, std::string title, std::string detail, std::string advice) {
  std::array<char, HOST_NAME_MAX + 1> host{};
  ::gethostname(host.data(), HOST_NAME_MAX);
  return {std::string(kKindNames[static_cast<size_t>(kind)]),
          std::move(title),
          std::move(detail),
          std::move(advice),
          program_invocation_short_name,
          host.data(),
          std::to_string(::getpid())};
}

std::string encode(const Finding& finding) {
  Encoder encoder;
  visit(finding, encoder);
  return encoder.bytes;
}

std::optional<Finding> decode(std::string_view bytes) {
  Decoder decoder{bytes};
  Finding finding;
  visit(finding, decoder);
  return decoder.is_sound ? std::optional(finding) : std::nullopt;
}

}  // namespace loom::sanitizer
