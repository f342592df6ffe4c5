#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "tuner/report/page.h"

namespace kernfit {
namespace {

constexpr double kLeft = 56;
constexpr double kRight = 404;
constexpr double kTop = 12;
constexpr double kBottom = 220;

struct Axis {
  std::vector<double> ticks;
  bool is_logarithmic = false;

  /// From 0 at the first tick to 1 at the last.
  [[nodiscard]] double place(double value) const {
    const auto scaled = [&](double number) { return is_logarithmic ? std::log(number) : number; };
    return (scaled(value) - scaled(ticks.front())) / (scaled(ticks.back()) - scaled(ticks.front()));
  }
};

Axis decades(double least, double most) {
  Axis axis{{std::pow(10, std::floor(std::log10(least)))}, true};
  while (axis.ticks.size() < 2 || axis.ticks.back() < most) axis.ticks.push_back(10 * axis.ticks.back());
  // A peak just over a power of ten would leave a whole decade empty.
  if (0.3 * axis.ticks.back() >= most) axis.ticks.back() *= 0.3;
  return axis;
}

Axis from_zero(double most, double least_step) {
  double step = std::pow(10, std::floor(std::log10(most / 5)));
  for (const double factor : {2.0, 2.5, 2.0}) step *= most > 5 * step ? factor : 1;
  Axis axis{{0}};
  while (axis.ticks.back() < most) axis.ticks.push_back(axis.ticks.back() + std::max(step, least_step));
  return axis;
}

std::string tick_text(double value) {
  if (value >= 1e6) return fmt::format("{:g}M", value / 1e6);
  return value >= 1e4 ? fmt::format("{:g}k", value / 1e3) : fmt::format("{:g}", value);
}

class Plot {
 public:
  Plot(Axis across, Axis up, std::string_view across_name, std::string_view up_name)
      : across_(std::move(across)), up_(std::move(up)) {
    svg = fmt::format(
        R"(<svg viewBox="0 0 420 260" role="img" aria-label="{1} against {0}"><text x="230" y="255">{0}</text>)"
        R"svg(<text transform="translate(12 116) rotate(-90)">{1}</text>)svg",
        across_name, up_name);
    for (const double tick : across_.ticks) {
      svg += fmt::format(R"(<path class="grid" d="M{0:.1f} {1}V{2}"/><text x="{0:.1f}" y="236">{3}</text>)",
                         x(tick), kTop, kBottom, tick_text(tick));
    }
    for (const double tick : up_.ticks) {
      svg += fmt::format(
          R"(<path class="grid" d="M{1} {0:.1f}H{2}"/><text class="end" x="51" y="{0:.1f}" dy="4">{3}</text>)",
          y(tick), kLeft, kRight, tick_text(tick));
    }
  }

  [[nodiscard]] double x(double value) const { return kLeft + (kRight - kLeft) * across_.place(value); }
  [[nodiscard]] double y(double value) const { return kBottom - (kBottom - kTop) * up_.place(value); }

  std::string svg;

 private:
  Axis across_;
  Axis up_;
};

bool is_plotted(const LayerSummary& layer) {
  return layer.flops > 0 && layer.bytes > 0 && layer.peak_flops_per_us > 0;
}

double tflops(double flops_per_us) { return flops_per_us / 1e6; }

}  // namespace

std::string html_text(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    const bool is_markup = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    is_markup ? escaped.append(fmt::format("&#{};", int{letter}))
              : escaped.append(1, letter == '\0' ? ' ' : letter);
  }
  return escaped;
}

std::string roofline_chart(const BoardSummary& board, std::string_view id) {
  std::set<double> peaks;
  std::set<double> intensities;
  std::set<double> rates;
  for (const LayerSummary& layer : board.layers) {
    if (!is_plotted(layer)) continue;
    peaks.insert(layer.peak_flops_per_us);
    intensities.insert({layer.flops / layer.bytes, 1.5 * layer.peak_flops_per_us / board.bytes_per_us});
    rates.insert({tflops(layer.flops / layer.time_us), tflops(layer.peak_flops_per_us)});
  }
  if (peaks.empty() || board.bytes_per_us <= 0) return "";
  const Axis across = decades(*intensities.begin(), *intensities.rbegin());
  const double first = across.ticks.front();
  rates.insert(tflops(first * board.bytes_per_us));
  Plot plot(across, decades(*rates.begin(), *rates.rbegin()), "FLOP a byte", "TFLOP/s");
  for (const double peak : peaks) {
    const double ridge = std::max(first, peak / board.bytes_per_us);
    plot.svg += fmt::format(R"(<path class="roof" d="M{} {:.1f}L{:.1f} {:.1f}H{}"/>)", kLeft,
                            plot.y(tflops(std::min(peak, first * board.bytes_per_us))), plot.x(ridge),
                            plot.y(tflops(peak)), kRight);
  }
  const double largest = board.layers.front().total_us();
  for (std::size_t i = 0; i < board.layers.size(); ++i) {
    const LayerSummary& layer = board.layers[i];
    if (!is_plotted(layer)) continue;
    plot.svg += fmt::format(
        R"(<a href="#{}-{}"><circle cx="{:.1f}" cy="{:.1f}" r="{:.1f}"><title>{}</title></circle></a>)", id,
        i, plot.x(layer.flops / layer.bytes), plot.y(tflops(layer.flops / layer.time_us)),
        2 + 6 * std::sqrt(layer.total_us() / largest), html_text(layer.label));
  }
  return plot.svg + "</svg>";
}

std::string history_chart(const std::vector<Improvement>& history, std::int64_t trials) {
  if (history.empty()) return "";
  const auto last = static_cast<double>(trials);
  Plot plot(from_zero(last, 1), from_zero(history.front().time_us, 0), "trials", "best µs");
  plot.svg +=
      fmt::format(R"(<path class="line" d="M{:.1f} {:.1f})",
                  plot.x(static_cast<double>(history.front().trials)), plot.y(history.front().time_us));
  for (const Improvement& step : history)
    plot.svg += fmt::format("H{:.1f}V{:.1f}", plot.x(static_cast<double>(step.trials)), plot.y(step.time_us));
  return plot.svg + fmt::format(R"(H{:.1f}"/></svg>)", plot.x(last));
}

}  // namespace kernfit
