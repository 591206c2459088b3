// SPDX-License-Identifier: GPL-2.0
#include "reader.hpp"

#include <fcntl.h>

#include <bit>
#include <loom/fd.hpp>

#include "cursor.hpp"
#include "shapes.hpp"

namespace loom::fabric {
namespace {

// What stands between the first and the last `mark`. A description may hold any character.
std::optional<std::string_view> enclosed(std::string_view text, char mark) {
  const size_t first = text.find(mark), last = text.rfind(mark);
  if (first == last) return {};
  return text.substr(first + 1, last - first - 1);
}

// Such as 4xQDR, or 4x QDR. The tool prints question marks for what it does not know.
std::optional<Rate> try_rate(Cursor& at) {
  const auto lanes = at.try_number();
  if (!lanes || !at.take("x")) return {};
  const std::string_view speed = at.word();
  if (!width_of(*lanes)) refuse("a link has 1, 2, 4, 8 or 12 lanes");
  if (!speed_of(speed) && !speed.starts_with("?")) {
    refuse(quote(speed) + " is not one of the speeds from SDR to NDR");
  }
  return Rate{width_of(*lanes), speed_of(speed)};
}

class Parser {
 public:
  explicit Parser(const std::string& source) : source_(source) {}

  Topology parse(std::string_view text) try {
    if (text.find('\0') != text.npos) refuse("it is not text in UTF-8. Is it UTF-16, or a cache?");
    if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
    while (!text.empty()) {
      const size_t end = std::min(text.find_first_of("\r\n"), text.size());
      ++line_;
      take_line(Cursor(text.substr(0, end)));
      text.remove_prefix(std::min(end + 1 + text.substr(end).starts_with("\r\n"), text.size()));
    }
    for (const Link& link : links_) resolve(link);
    line_ = 0;
    Topology topology = builder_.finish();
    if (topology.cables.empty()) refuse("it has no cable, as ibnetdiscover or ibsim write them");
    return topology;
  } catch (const std::invalid_argument& error) {
    refuse(source_ + (line_ ? ":" + std::to_string(line_) : "") + ": " + error.what());
  }

 private:
  // The far node may come later in the file.
  struct Link {
    size_t line;
    End near;
    std::string_view far_name;
    unsigned far_port;
    std::optional<uint64_t> far_guid;
    Rate rate;
  };

  // What is none of these is taken for a heading, a warning or a prompt.
  void take_line(Cursor at) {
    if (at.take("#") || take_setting(at)) return;
    if (Cursor port = at; port.take("[") && port.try_number() && port.take("]")) {
      take_link(at);
      return;
    }
    const Cursor whole = at;
    const std::string_view first = at.word();
    if (first == "CA" || first == "SW" || first == "RT") {
      take_listed_port(whole);
    } else if (first == "Switch" || first == "Ca" || first == "Hca" || first == "Rt") {
      take_node(first == "Switch" ? Kind::kSwitch
                : first == "Rt"   ? Kind::kRouter
                                  : Kind::kAdapter,
                at);
    } else if (first == "include" || first == "do") {
      refuse("ibsim's " + quote(first) + " is not supported; give the whole subnet in one file");
    } else if (first.starts_with("[") && at.rest().find("\"[") != std::string_view::npos) {
      Cursor(whole).lacks("a port number in brackets");
    } else if (at.try_number() && at.take("\"")) {
      refuse(quote(first) + " is not Switch, Ca, Hca or Rt");
    }
  }

  bool take_setting(Cursor& at) {
    if (at.take("vendid=")) {
      next_.vendor = at.number<uint32_t>("a vendor", 16);
      if (next_.vendor >> 24) refuse("a vendor has 24 bits");
    } else if (at.take("devid=")) {
      next_.device = at.number<uint16_t>("a device of 16 bits", 16);
    } else if (at.take("sysimgguid=")) {
      next_.system_guid = at.guid();
    } else if (at.take("switchguid=") || at.take("caguid=") || at.take("hcaguid=") ||
               at.take("rtguid=")) {
      next_.guid = at.guid();
      next_port_guid_ = try_guid_in_parentheses(at);
    } else {
      return false;
    }
    return true;
  }

  static std::optional<uint64_t> try_guid_in_parentheses(Cursor& at) {
    if (!at.take("(")) return {};
    const uint64_t guid = at.guid();
    at.expect(")");
    return guid;
  }

  void take_node(Kind kind, Cursor& at) {
    Topology::Node node = std::exchange(next_, {});
    node.kind = kind;
    node.port_count = at.number("the number of ports");
    const std::string_view name = at.quoted();
    node.name = name;
    node.description = enclosed(at.rest(), '"').value_or(name.substr(0, SUBNET_DESC_SIZE));
    // Such as S-0008f10400410015.
    if (!node.guid && name.size() == 18 && name[1] == '-') {
      Cursor digits(name.substr(2));
      const auto guid = digits.try_number<uint64_t>(16);
      if (guid && digits.rest().empty()) node.guid = *guid;
    }
    if (named_.contains(name)) refuse("two nodes are called " + quote(name));
    named_[name] = current_.emplace(builder_.add(std::move(node)));
    const auto port_guid = std::exchange(next_port_guid_, {});
    if (port_guid && kind == Kind::kSwitch) builder_.set_port_guid({*current_, 0}, *port_guid);
  }

  static unsigned port_in_brackets(Cursor& at) {
    at.expect("[");
    const unsigned port = at.number("a port number");
    at.expect("]");
    if (at.take("[ext")) {  // its number on the front of a chassis
      at.number("a port number");
      at.expect("]");
    }
    return port;
  }

  // ibsim's options, with the speeds as PortInfo has them.
  static Rate take_options(Cursor& at) {
    Rate rate;
    uint8_t fast = 0;
    const auto top_bit = [&at](unsigned most) -> uint8_t {
      const unsigned mask = at.number("a number");
      if (mask > most) refuse(std::to_string(mask) + " is not a speed");
      return std::bit_floor(mask);
    };
    while (!at.rest().empty() && !at.take("#")) {
      if (at.take("w=")) {
        rate.width = width_of(at.number("a width"));
        if (!rate.width) refuse("a link has 1, 2, 4, 8 or 12 lanes");
      } else if (at.take("s=")) {
        rate.speed = top_bit(7);
      } else if (at.take("e=")) {
        fast = top_bit(15) << 4;
      } else {
        at.lacks("w=, s=, e= or a comment");
      }
    }
    if (fast) rate.speed = fast;
    return rate;
  }

  void take_link(Cursor& at) {
    if (!current_) refuse("this port comes before any node");
    Link link{.line = line_, .near = {*current_, port_in_brackets(at)}};
    if (const auto guid = try_guid_in_parentheses(at)) builder_.set_port_guid(link.near, *guid);
    link.far_name = at.quoted();
    link.far_port = port_in_brackets(at);
    link.far_guid = try_guid_in_parentheses(at);
    link.rate = take_options(at);

    Cursor comment(at.rest().substr(at.rest().rfind('"') + 1));
    while (!comment.rest().empty()) {
      Cursor word(comment.word());
      if (!word.rest().starts_with("0x")) link.rate = try_rate(word).value_or(link.rate);
    }
    if (links_.size() == kMaxPorts) refuse("it lists more ports than a subnet can have");
    links_.push_back(link);
  }

  void resolve(const Link& link) {
    line_ = link.line;
    const auto far = named_.find(link.far_name);
    if (far == named_.end()) refuse("no node is called " + quote(link.far_name));
    builder_.connect(link.near, {far->second, link.far_port}, link.rate);
    if (link.far_guid) builder_.set_port_guid({far->second, link.far_port}, *link.far_guid);
  }

  // ibnetdiscover -p. Its GUID of an adapter is that of the port.
  struct Listed {
    Kind kind;
    unsigned port;
    uint64_t guid;
  };

  static Listed take_listed_end(Cursor& at) {
    const Kind kind = at.take("SW")   ? Kind::kSwitch
                      : at.take("RT") ? Kind::kRouter
                                      : Kind::kAdapter;
    if (kind == Kind::kAdapter && !at.take("CA")) at.lacks("CA, SW or RT");
    at.number("a LID");
    return {kind, at.number("a port number"), at.guid()};
  }

  End find_or_add(const Listed& end, std::string_view description) {
    const bool is_switch = end.kind == Kind::kSwitch;
    const uint64_t guid = end.guid - (is_switch ? 0 : end.port);
    if (!listed_.contains(guid)) {
      listed_[guid] = builder_.add({.kind = end.kind,
                                    .port_count = end.port,
                                    .description = std::string(description),
                                    .guid = guid,
                                    .vendor = static_cast<uint32_t>(guid >> 40)});
    }
    const uint32_t node = listed_[guid];
    if (builder_.node(node).kind != end.kind) refuse(hex(end.guid, 16) + " is of two kinds");
    builder_.grow(node, end.port);
    return {node, end.port};
  }

  void take_listed_port(Cursor at) {
    const Listed near = take_listed_end(at);
    const auto names = enclosed(at.rest(), '\'');
    if (!names) refuse("the line ends before its description does");
    Cursor middle(at.rest().substr(0, at.rest().find('\'')));
    if (middle.rest().find('-') == std::string_view::npos) {
      find_or_add(near, *names);  // the port has no cable
      return;
    }
    const auto rate = try_rate(middle);
    if (!rate) middle.lacks("a width and a speed");
    middle.expect("-");
    const Listed far = take_listed_end(middle);
    constexpr std::string_view kBetween = "' - '";
    const size_t split = names->find(kBetween);
    if (split == names->npos) refuse("the line ends before its second description does");
    const End first = find_or_add(near, names->substr(0, split));
    builder_.connect(first, find_or_add(far, names->substr(split + kBetween.size())), *rate);
  }

  const std::string& source_;
  size_t line_ = 0;
  Builder builder_;
  Topology::Node next_;
  std::optional<uint64_t> next_port_guid_;
  std::optional<uint32_t> current_;
  std::unordered_map<std::string_view, uint32_t> named_;
  std::unordered_map<uint64_t, uint32_t> listed_;
  std::vector<Link> links_;
};

std::string read_file(const std::string& path) {
  const std::string what = "cannot read " + printable(path);
  const Fd file(check(::open(path.c_str(), O_RDONLY | O_CLOEXEC), what.c_str()));
  std::string text;
  char block[1 << 16];
  while (const ssize_t size = check(::read(file.get(), block, sizeof block), what.c_str())) {
    text.append(block, size);
    if (text.size() > kMaxFileBytes) refuse(printable(path) + ": a topology has at most 64 MiB");
  }
  return text;
}

}  // namespace

Topology parse_topology(std::string_view text, const std::string& source) {
  return Parser(source).parse(text);
}

Topology load_topology(const std::string& name, unsigned guests) {
  if (name == "star") return star_of(guests);
  if (Cursor at(name); at.take("fat-tree:")) {
    const auto ports = at.try_number();
    return fat_tree(at.rest().empty() ? ports.value_or(0) : 0);
  }
  return parse_topology(read_file(name), printable(name));
}

}  // namespace loom::fabric
