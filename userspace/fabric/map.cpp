// SPDX-License-Identifier: GPL-2.0
#include "map.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <sstream>

#include "text.hpp"

namespace loom::fabric {
namespace {

constexpr double kMargin = 40, kLegend = 70, kRowHeight = 150, kLeastWidth = 640;
constexpr double kAdapterStep = 22, kLetter = 6.8, kBoxHeight = 22;
constexpr const char* kStyle = R"(<style>
text{font:11px monospace;fill:#222}
path{fill:none;stroke:#b8c0c8}
.busy{stroke:#1769aa;stroke-opacity:.75}
.faulty{stroke:#e08a00}
.dead{stroke:#d32f2f;stroke-width:1.5;stroke-dasharray:5 4}
rect,circle{fill:#eef1f4;stroke:#56616b}
.guest{fill:#2e9e5b}
.paper{fill:#fff;stroke:none}
</style>
)";

struct Point {
  double x = 0, y = 0;
};

std::string escaped(std::string_view printable_text) {
  std::string out;
  for (const char c : printable_text) {
    out += c == '<' ? "&lt;" : c == '>' ? "&gt;" : c == '&' ? "&amp;" : std::string(1, c);
  }
  return out;
}

uint64_t sent(const Port& port) { return port.counters[SUBNET_XMIT_WORDS] * 4; }
uint64_t carried(const Port& end) { return sent(end) + sent(*end.peer); }

class Map {
 public:
  Map(Network& network, const Faults& faults)
      : network_(network), faults_(faults), places_(network.nodes().size()) {
    out_ << std::fixed << std::setprecision(1);
    rank();
    place();
  }

  std::string draw() {
    for (const Port* end : network_.cables()) busiest_ = std::max(busiest_, carried(*end));
    out_ << R"(<svg xmlns="http://www.w3.org/2000/svg" width=")" << size_.x << R"(" height=")"
         << size_.y << R"(" viewBox="0 0 )" << size_.x << ' ' << size_.y << "\">\n"
         << kStyle << R"(<rect class="paper" width="100%" height="100%"/>)" << '\n';
    draw_legend();
    for (const Port* end : network_.cables()) draw_cable(*end);
    for (const Node& node : network_.nodes()) draw_node(node);
    out_ << "</svg>\n";
    return out_.str();
  }

 private:
  // A switch's row is its distance from the nearest adapter.
  void rank() {
    std::vector<bool> ranked(places_.size());
    rows_.emplace_back();
    for (const Node& node : network_.nodes()) {
      ranked[node.index] = !node.is_switch;
      if (!node.is_switch) rows_[0].push_back(&node);
    }
    for (std::vector<const Node*> next;; rows_.push_back(std::exchange(next, {}))) {
      for (const Node* node : rows_.back()) {
        for (const Port& port : ports_of(*node)) {
          if (!port.peer || ranked[port.peer->node->index]) continue;
          ranked[port.peer->node->index] = true;
          next.push_back(port.peer->node);
        }
      }
      if (next.empty()) break;
    }
    std::vector<const Node*> apart;
    for (const Node& node : network_.nodes()) {
      if (!ranked[node.index]) apart.push_back(&node);
    }
    if (!apart.empty()) rows_.push_back(apart);
  }

  [[nodiscard]] double label_width(const Node& node) const {
    return kLetter * static_cast<double>(printed_width(network_.label(node))) + 12;
  }

  // Adapters stand under their switches, in the order of its ports.
  void place() {
    std::vector<size_t> order(places_.size());
    size_t next = 0;
    for (size_t row = 1; row < rows_.size(); ++row) {
      for (const Node* node : rows_[row]) order[node->index] = ++next;
    }
    std::ranges::stable_sort(rows_[0], {}, [&](const Node* node) {
      const auto ports = ports_of(*node);
      const auto cabled = std::ranges::find_if(ports, &Port::peer);
      return cabled == ports.end() ? 0
                                   : order[cabled->peer->node->index] * 256 + cabled->peer->number;
    });

    double width = kLeastWidth, below = 0;
    for (size_t row = 0; row < rows_.size(); ++row) {
      double widest = 0;
      for (const Node* node : rows_[row]) widest = std::max(widest, label_width(*node));
      if (row == 0) below = widest;
      width = std::max(width,
                       static_cast<double>(rows_[row].size()) * (row ? widest + 8 : kAdapterStep));
    }
    const double bottom = kLegend + kMargin + kRowHeight * static_cast<double>(rows_.size() - 1);
    size_ = {width + 2 * kMargin, bottom + below + kMargin};
    for (size_t row = 0; row < rows_.size(); ++row) {
      const double step = width / static_cast<double>(std::max<size_t>(rows_[row].size(), 1));
      double x = kMargin - step / 2;
      for (const Node* node : rows_[row]) {
        places_[node->index] = {x += step, bottom - kRowHeight * static_cast<double>(row)};
      }
    }
  }

  void draw_legend() {
    double x = kMargin;
    for (const auto& [kind, text] : {std::pair{"", "idle"},
                                     {"busy", "has carried data"},
                                     {"faulty", "has a fault"},
                                     {"dead", "down"}}) {
      out_ << "<path class=\"" << kind << "\" d=\"M" << x << " 20h28\"/><text x=\"" << x + 34
           << "\" y=\"24\">" << text << "</text>\n";
      x += 54 + kLetter * static_cast<double>(std::string_view(text).size());
    }
    out_ << "<text x=\"" << kMargin << "\" y=\"44\">The widest cable has carried " << busiest_
         << " bytes. Guests are green.</text>\n";
  }

  // Cables between the same two nodes fan out by their port numbers.
  [[nodiscard]] Point socket_of(const Port& port) const {
    const Node& node = *port.node;
    const double spread = node.is_switch ? label_width(node) - 4 : 8;
    const Point centre = places_[node.index];
    return {centre.x + spread * ((port.number - 0.5) / node.port_count - 0.5), centre.y};
  }

  void draw_cable(const Port& end) {
    const Point a = socket_of(end), b = socket_of(*end.peer);
    const double share = static_cast<double>(carried(end)) / static_cast<double>(busiest_);
    const char* kind = end.state == SUBNET_DOWN ? "dead"
                       : faults_.affects(end)   ? "faulty"
                       : carried(end)           ? "busy"
                                                : "";
    const double bow = a.y == b.y ? std::min(kLegend, 30 + std::abs(a.x - b.x) / 8) : 0;
    out_ << "<path class=\"" << kind << "\" stroke-width=\"" << 0.6 + 5.4 * std::sqrt(share)
         << "\" d=\"M" << a.x << ' ' << a.y << 'Q' << (a.x + b.x) / 2 << ' '
         << (a.y + b.y) / 2 - bow << ' ' << b.x << ' ' << b.y << "\"><title>";
    for (const Port* port : {&end, static_cast<const Port*>(end.peer)}) {
      out_ << escaped(network_.label(*port->node)) << ':' << +port->number << " sent "
           << sent(*port) << " bytes\n";
    }
    out_ << (end.state == SUBNET_DOWN ? "down" : to_string({end.width, end.speed}))
         << "</title></path>\n";
  }

  void draw_node(const Node& node) {
    const auto [x, y] = places_[node.index];
    const std::string label = escaped(network_.label(node));
    out_ << "<g><title>" << label << '\n' << hex(node.guid, 16) << "</title>";
    if (node.is_switch) {
      out_ << "<rect x=\"" << x - label_width(node) / 2 << "\" y=\"" << y - kBoxHeight / 2
           << "\" width=\"" << label_width(node) << "\" height=\"" << kBoxHeight
           << "\" rx=\"3\"/><text text-anchor=\"middle\" x=\"" << x << "\" y=\"" << y + 4 << "\">";
    } else {
      out_ << "<circle class=\"" << (network_.seat_of(node) < 0 ? "" : "guest") << "\" cx=\"" << x
           << "\" cy=\"" << y << "\" r=\"6\"/><text transform=\"translate(" << x - 4 << ' '
           << y + 12 << ")rotate(90)\">";
    }
    out_ << label << "</text></g>\n";
  }

  Network& network_;
  const Faults& faults_;
  std::vector<std::vector<const Node*>> rows_;
  std::vector<Point> places_;
  Point size_;
  uint64_t busiest_ = 1;
  std::ostringstream out_;
};

}  // namespace

std::string draw_map(Network& network, const Faults& faults) { return Map(network, faults).draw(); }

}  // namespace loom::fabric
