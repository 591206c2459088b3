// SPDX-License-Identifier: GPL-2.0
#include "ledger.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cstdio>
#include <loom/text.hpp>
#include <memory>

namespace loom::sanitizer {
namespace {

constexpr size_t kMaxFindings = 1024;
constexpr size_t kWidestColumn = 40;

std::string last_part(const std::string& path) { return path.substr(path.rfind('/') + 1); }

// Such as Channel::send: without its parameters, or the suffix of a copy that the compiler made.
std::string short_name(const std::string& symbol) {
  const std::unique_ptr<char, void (*)(void*)> plain(
      symbol.starts_with("_Z") ? abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr)
                               : nullptr,
      std::free);
  if (!plain) return symbol.substr(0, symbol.find('.'));
  std::string name = plain.get();
  const std::string_view anonymous = "(anonymous namespace)::";
  for (size_t at; (at = name.find(anonymous)) != name.npos;) name.erase(at, anonymous.size());
  int depth = 0;
  for (size_t at = name.rfind(')'); at < name.size(); --at) {
    depth += (name[at] == ')') - (name[at] == '(');
    if (depth == 0) return name.substr(0, at);
  }
  return name;
}

// All of it came from a program.
void clean(Finding& finding) {
  for (auto* text : {&finding.kind, &finding.title, &finding.detail, &finding.advice,
                     &finding.program, &finding.host, &finding.process}) {
    *text = printable(*text);
  }
  for (Trace& trace : finding.traces) {
    trace.label = printable(trace.label);
    for (Frame& frame : trace.frames) {
      frame.function = short_name(frame.function);
      for (auto* text : {&frame.function, &frame.file, &frame.line, &frame.module, &frame.offset})
        *text = printable(*text);
    }
  }
}

std::string place_of(const Frame& frame) {
  return frame.file.empty() ? last_part(frame.module) + "+" + frame.offset
                            : last_part(frame.file) + ":" + frame.line;
}

std::string padded(const std::string& text, size_t width) {
  return text + std::string(2 + width - std::min(width, printed_width(text)), ' ');
}

std::string stacks_of(const Finding& finding) {
  size_t labels = 0, names = 0;
  for (const Trace& trace : finding.traces) {
    labels = std::max(labels, trace.label.size());
    for (const Frame& frame : trace.frames)
      names = std::max(names, std::min(printed_width(frame.function), kWidestColumn));
  }
  std::string text;
  for (const Trace& trace : finding.traces) {
    for (const Frame& frame : trace.frames) {
      text += "  " + padded(&frame == trace.frames.data() ? trace.label : "", labels) +
              padded(frame.function.empty() ? "?" : frame.function, names) + place_of(frame) + "\n";
    }
  }
  return text;
}

void print(const std::string& text) { std::fputs(text.c_str(), stderr); }

}  // namespace

void Ledger::add(Finding finding) {
  clean(finding);
  if (suppressions_.cover(finding)) {
    suppressed_ += finding.count;
    return;
  }
  const std::string stacks = stacks_of(finding);
  if (const auto known = places_.find(finding.title + stacks); known != places_.end()) {
    findings_[known->second].count += finding.count;
  } else if (findings_.size() == kMaxFindings) {
    left_out_ += finding.count;
  } else {
    places_[finding.title + stacks] = findings_.size();
    print("loom-sanitize: " + finding.title + "\n" +
          (finding.detail.empty() ? "" : "  " + finding.detail + "\n") + stacks + "  " +
          finding.advice + "\n  [" + finding.kind + "] in " + finding.program + ", process " +
          finding.process + " on " + finding.host + "\n");
    findings_.push_back(std::move(finding));
  }
}

void Ledger::print_repeats() const {
  for (const Finding& finding : findings_) {
    if (finding.count == 1) continue;
    const bool has_place = !finding.traces.empty() && !finding.traces[0].frames.empty();
    print("  " + std::to_string(finding.count) + " times in all: " + finding.title +
          (has_place ? ", at " + place_of(finding.traces[0].frames[0]) : "") + "\n");
  }
  if (left_out_) {
    print("  " + std::to_string(left_out_) + " more, past the " + std::to_string(kMaxFindings) +
          " different findings that are shown\n");
  }
}

}  // namespace loom::sanitizer
