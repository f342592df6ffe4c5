#include "search/embedding.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace kernfit {
namespace {

bool is_word(const KnobValue& label) { return std::holds_alternative<std::string>(label); }

}  // namespace

Embedding::Embedding(const Space& space, std::span<const Point> sample) : space_(space) {
  for (std::size_t knob = 0; knob < space.knobs.size(); ++knob) add_axes(knob);
  if (!space.features || sample.empty()) return;
  std::vector<float> least = space.features(sample.front());
  std::vector<float> most = least;
  for (const Point& point : sample) {
    const std::vector<float> features = space.features(point);
    for (std::size_t i = 0; i < features.size(); ++i) {
      least[i] = std::min(least[i], features[i]);
      most[i] = std::max(most[i], features[i]);
    }
  }
  for (std::size_t i = 0; i < least.size(); ++i) {
    if (most[i] > least[i]) features_.push_back({i, 1 / (std::log1p(most[i]) - std::log1p(least[i]))});
  }
}

void Embedding::add_axes(std::size_t knob) {
  const Point& values = space_.knobs[knob].values;
  const std::vector<KnobValue>& labels = space_.knobs[knob].labels;
  // Coordinates run from 0 to `reach`. One that is the same for all values would only cost time.
  const auto add = [&](double reach, auto coordinate) {
    std::vector<double> raw(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) raw[i] = static_cast<double>(coordinate(i));
    const auto [least, most] = std::ranges::minmax(raw);
    if (least == most) return;
    Axis& axis = axes_.emplace_back(Axis{knob});
    for (const double value : raw)
      axis.coordinates.push_back(static_cast<float>(reach * (value - least) / (most - least)));
  };
  const auto place = [](std::size_t i) { return i; };

  // The process caps each distance at 1, so this tells only whether two values are equal.
  add(static_cast<double>(values.size() - 1), place);
  if (values.size() <= 2 || std::ranges::any_of(labels, is_word)) return;
  if (!labels.empty() || values.front() < 0) return add(1, place);
  add(1, [&](std::size_t i) { return std::log2(std::max(static_cast<double>(values[i]), 0.5)); });
  add(1, [&](std::size_t i) { return std::has_single_bit(static_cast<std::uint64_t>(values[i])); });
  if (values.size() > 4)
    add(1, [&](std::size_t i) { return std::countr_zero(static_cast<std::uint64_t>(values[i] | 32)); });
}

Coordinates Embedding::coordinates_of(const Point& point) const {
  Coordinates coordinates;
  coordinates.reserve(size());
  for (const Axis& axis : axes_) {
    const Point& values = space_.knobs[axis.knob].values;
    coordinates.push_back(axis.coordinates[static_cast<std::size_t>(
        std::ranges::lower_bound(values, point[axis.knob]) - values.begin())]);
  }
  if (features_.empty()) return coordinates;
  const std::vector<float> features = space_.features(point);
  for (const Feature& feature : features_)
    coordinates.push_back(std::log1p(features[feature.index]) * feature.scale);
  return coordinates;
}

}  // namespace kernfit
