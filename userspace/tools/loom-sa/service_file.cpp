// SPDX-License-Identifier: GPL-2.0
#include "service_file.hpp"

#include <fcntl.h>
#include <toml++/toml.h>

#include <map>

#include "fields.hpp"
#include "loom/fd.hpp"
#include "store.hpp"

namespace loom::sa {
namespace {

constexpr std::string_view kVersion = "1";
constexpr size_t kMaxFileSize = size_t{16} << 20U;

struct Mistake : std::runtime_error {
  Mistake(const toml::source_region& where, const std::string& what)
      : std::runtime_error(what), line(where.begin.line) {}
  size_t line;
};

std::string read_text(const std::string& path) {
  const Fd file(check(::open(path.c_str(), O_RDONLY | O_CLOEXEC), printable(path).c_str()));
  std::string text;
  std::array<char, 65536> block{};
  while (const ssize_t count =
             check(::read(file.get(), block.data(), block.size()), printable(path).c_str())) {
    text.append(block.data(), static_cast<size_t>(count));
    if (text.size() > kMaxFileSize) throw std::runtime_error(printable(path) + ": over 16 MiB");
  }
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    throw std::runtime_error(printable(path) + ":1: the file is UTF-16; save it as UTF-8");
  }
  return text;
}

// The parser keeps the value of 0x10, +16 or 1_6, and not its spelling.
bool is_plain_decimal(const toml::node& value) {
  const auto* number = value.as_integer();
  if (number == nullptr || number->flags() != toml::value_flags::none) return false;
  const toml::source_region& where = value.source();
  return where.end.column - where.begin.column == std::to_string(number->get()).size();
}

// TOML's integers end at 2^63, so a number may also be given as a string.
std::string scalar_text(const toml::key& field, const toml::node& value) {
  if (const auto* text = value.as_string()) return text->get();
  if (Fields::is_text(field.str()) && !is_plain_decimal(value)) {
    throw Mistake(value.source(), printable(field.str()) + ": put it in quotes");
  }
  if (const auto* number = value.as_integer()) return std::to_string(number->get());
  throw Mistake(value.source(), printable(field.str()) + ": expected a string or a whole number");
}

std::vector<std::string> value_texts(const toml::key& field, const toml::node& value) {
  if (!value.is_array()) return {scalar_text(field, value)};
  std::vector<std::string> texts;
  for (const toml::node& element : *value.as_array()) texts.push_back(scalar_text(field, element));
  return texts;
}

Record read_service(const toml::table& table) {
  Fields fields;
  const toml::source_region* where = &table.source();
  try {
    for (const auto& [field, value] : table) {
      where = &field.source();
      fields.set(std::string(field.str()), value_texts(field, value));
    }
    where = &table.source();
    return fields.whole();
  } catch (const std::invalid_argument& mistake) {
    throw Mistake(*where, mistake.what());
  }
}

std::vector<Record> read_services(const toml::node& services) {
  const toml::array* list = services.as_array();
  if (list == nullptr || (!list->empty() && !list->is_array_of_tables())) {
    throw Mistake(services.source(), "start each service with [[service]], in double brackets");
  }
  std::vector<Record> records;
  std::map<Identity, size_t> lines;
  for (const toml::node& service : *list) {
    if (records.size() == Store::kMaxRecords) {
      throw Mistake(service.source(), "an SA holds at most " + std::to_string(Store::kMaxRecords) +
                                          " records, and this is one more");
    }
    records.push_back(read_service(*service.as_table()));
    const auto [first, is_new] =
        lines.emplace(identity(records.back()), service.source().begin.line);
    if (!is_new) {
      throw Mistake(service.source(), "the service at line " + std::to_string(first->second) +
                                          " has the same ID, address and P_Key");
    }
  }
  return records;
}

std::vector<Record> read_document(const toml::table& document) {
  // First, since whatever else is unknown in a newer file is no mistake of its author's.
  if (const toml::node* version = document.get("version");
      version != nullptr && scalar_text(toml::key("version"), *version) != kVersion) {
    throw Mistake(version->source(), "this loom-sa reads only version = 1");
  }
  for (const auto& [key, value] : document) {
    if (key != "version" && key != "service") {
      throw Mistake(
          key.source(),
          printable(key.str()) + ": unknown here; a file has a version and [[service]] tables");
    }
  }
  const toml::node* services = document.get("service");
  return services == nullptr ? std::vector<Record>{} : read_services(*services);
}

}  // namespace

std::vector<Record> read_service_file(const std::string& path) {
  const auto at_line = [&](size_t line, const std::string& what) {
    return std::runtime_error(printable(path) + ":" + std::to_string(line) + ": " + what);
  };
  try {
    return read_document(toml::parse(read_text(path)));
  } catch (const toml::parse_error& error) {
    throw at_line(error.source().begin.line, printable(error.description()));
  } catch (const Mistake& mistake) {
    throw at_line(mistake.line, mistake.what());
  }
}

}  // namespace loom::sa
