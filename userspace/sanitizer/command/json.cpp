// SPDX-License-Identifier: GPL-2.0
#include "json.hpp"

#include <loom/text.hpp>
#include <nlohmann/json.hpp>

namespace loom::sanitizer {
namespace {

using Json = nlohmann::ordered_json;

Json of_trace(const Trace& trace) {
  Json frames = Json::array();
  for (const Frame& frame : trace.frames) {
    frames.push_back({{"function", frame.function},
                      {"file", frame.file},
                      {"line", std::atoi(frame.line.c_str())},
                      {"module", frame.module},
                      {"offset", frame.offset}});
  }
  return {{"label", trace.label}, {"frames", frames}};
}

Json of_finding(const Finding& finding) {
  Json stacks = Json::array();
  for (const Trace& trace : finding.traces) stacks.push_back(of_trace(trace));
  return {{"kind", finding.kind},     {"title", finding.title},
          {"detail", finding.detail}, {"advice", finding.advice},
          {"count", finding.count},   {"program", finding.program},
          {"host", finding.host},     {"process", std::atoi(finding.process.c_str())},
          {"stacks", stacks}};
}

}  // namespace

std::string to_json(const Ledger& ledger, std::span<char* const> command, int status) {
  Json words = Json::array(), findings = Json::array();
  for (const char* word : command) words.push_back(printable(word));
  for (const Finding& finding : ledger.findings()) findings.push_back(of_finding(finding));
  const Json run{{"version", 1},
                 {"command", words},
                 {"status", status},
                 {"findings", findings},
                 {"suppressed", ledger.suppressed()}};
  return run.dump() + "\n";
}

}  // namespace loom::sanitizer
