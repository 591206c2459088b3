// SPDX-License-Identifier: GPL-2.0
#include "fields.hpp"

#include <loom/ucma.h>

#include <charconv>
#include <limits>
#include <map>
#include <stdexcept>

namespace loom::sa {
namespace {

[[noreturn]] void reject(std::string_view text, const std::string& wanted) {
  throw std::invalid_argument("'" + printable(text) + "' is not " + wanted);
}

bool strip_hex_prefix(std::string_view& text) {
  const bool has_prefix = text.starts_with("0x") || text.starts_with("0X");
  if (has_prefix) text.remove_prefix(2);
  return has_prefix;
}

template <typename Number>
bool parse_digits(std::string_view digits, int base, Number& value) {
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
  return error == std::errc{} && end == digits.end();
}

template <typename Number>
Number parse_number(std::string_view text, Number least = 0) {
  std::string_view digits = text;
  const int base = strip_hex_prefix(digits) ? 16 : 10;
  Number value{};
  if (!parse_digits(digits, base, value) || value < least) {
    reject(text, "a number from " + std::to_string(least) + " to " +
                     std::to_string(std::numeric_limits<Number>::max()));
  }
  return value;
}

template <typename Number, size_t kCount>
void parse_list(const std::vector<std::string>& values, std::array<Number, kCount>& list) {
  if (values.size() > kCount) {
    throw std::invalid_argument("there is room for " + std::to_string(kCount) + " values, not " +
                                std::to_string(values.size()));
  }
  for (size_t i = 0; i < values.size(); ++i) list.at(i) = parse_number<Number>(values[i]);
}

std::array<uint8_t, 16> parse_key(std::string_view text) {
  std::array<uint8_t, 16> key{};
  std::string_view digits = text;
  strip_hex_prefix(digits);
  bool valid = digits.size() == 2 * key.size();
  for (size_t i = 0; valid && i < key.size(); ++i) {
    valid = parse_digits(digits.substr(2 * i, 2), 16, key.at(i));
  }
  // The text is a secret, and so is not repeated.
  if (!valid) throw std::invalid_argument("it takes 32 hexadecimal digits");
  return key;
}

// librdmacm cuts a name after 63 bytes, and so could never find a longer one.
std::string parse_name(const std::string& text) {
  if (text.empty() || text.size() >= kNameSize || text.find('\0') != std::string::npos) {
    reject(text, "1 to 63 bytes without a NUL");
  }
  return text;
}

uint16_t parse_port_space(const std::string& text) {
  static const std::map<std::string, uint16_t> spaces{{"tcp", LOOM_UCM_PS_TCP},
                                                      {"udp", LOOM_UCM_PS_UDP},
                                                      {"ib", LOOM_UCM_PS_IB},
                                                      {"ipoib", LOOM_UCM_PS_IPOIB}};
  if (!spaces.contains(text)) reject(text, "one of tcp, udp, ib and ipoib");
  return spaces.at(text);
}

}  // namespace

bool Fields::is_text(std::string_view field) {
  return field == "name" || field == "address" || field == "port_space" || field == "key";
}

void Fields::set_single(const std::string& field, const std::string& value) {
  if (field == "name") {
    record_.name = parse_name(value);
  } else if (field == "address") {
    record_.gid = parse_gid(value);
  } else if (field == "id") {
    record_.id = parse_number<uint64_t>(value);
  } else if (field == "port") {
    port_ = parse_number<uint16_t>(value, 1);
  } else if (field == "port_space") {
    port_space_ = parse_port_space(value);
  } else if (field == "pkey") {
    record_.pkey = parse_number<uint16_t>(value);
  } else if (field == "lease") {
    record_.lease = parse_number<uint32_t>(value, 1);
  } else if (field == "key") {
    record_.key = parse_key(value);
  } else {
    throw std::invalid_argument(
        "no such field; a service has name, address, id, port, port_space, pkey, lease, key, "
        "data8, data16, data32 and data64");
  }
}

void Fields::set(const std::string& field, const std::vector<std::string>& values) try {
  if (field == "data8") {
    parse_list(values, record_.data8);
  } else if (field == "data16") {
    parse_list(values, record_.data16);
  } else if (field == "data32") {
    parse_list(values, record_.data32);
  } else if (field == "data64") {
    parse_list(values, record_.data64);
  } else {
    if (!values.empty()) set_single(field, values.front());
    if (values.size() != 1) throw std::invalid_argument("it takes one value");
  }
  given_.insert(field);
} catch (const std::invalid_argument& mistake) {
  throw std::invalid_argument(printable(field) + ": " + mistake.what());
}

Record Fields::pattern() const {
  if (has("id") && has("port")) throw std::invalid_argument("give an id or a port, not both");
  if (port_space_ && !has("port")) throw std::invalid_argument("a port space needs a port");
  Record record = record_;
  if (has("port")) record.id = service_id(port_space_.value_or(LOOM_UCM_PS_TCP), port_);
  return record;
}

uint64_t Fields::mask() const {
  return (has("name") ? kByName : 0) | (has("id") || has("port") ? kById : 0) |
         (has("address") ? kByGid : 0) | (has("pkey") ? kByPkey : 0);
}

Record Fields::whole(const std::optional<Gid>& default_address) const {
  Record record = pattern();
  if (!has("name")) throw std::invalid_argument("the service needs a name");
  if ((mask() & kById) == 0) throw std::invalid_argument("the service needs a port or an id");
  if (!has("address")) {
    if (!default_address) throw std::invalid_argument("the service needs an address");
    record.gid = *default_address;
  }
  return record;
}

}  // namespace loom::sa
