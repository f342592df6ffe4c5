#include "search/time_model.h"

#include <algorithm>
#include <cmath>

namespace kernfit {
namespace {

constexpr std::size_t kLeastRows = 24;
/// Bounds the pause that training causes.
constexpr std::size_t kMostRows = 8000;
/// From the median error, in log time. How slow a very slow config is matters little, and would dominate.
constexpr float kLargestError = 0.7F;

std::string key_of(const Space& space) {
  std::string key = space.family;
  for (const Knob& knob : space.knobs) key += " " + knob.name;
  return key;
}

double log_estimate(const Space& space, const Point& point) {
  return std::log(space.estimate(point).value_or(1));
}

void append_row(const Space& space, const Point& point, bool foreign, std::vector<float>& rows) {
  rows.insert(rows.end(), {foreign ? 1.0F : 0.0F, static_cast<float>(log_estimate(space, point))});
  for (const std::int64_t value : point) rows.push_back(static_cast<float>(value));
  if (space.features) std::ranges::copy(space.features(point), std::back_inserter(rows));
}

float median_of(std::vector<float> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

BoostedTrees train(std::span<const float> all_rows, std::span<const float> all_errors) {
  const std::size_t width = all_rows.size() / all_errors.size();
  const std::size_t count = std::min(all_errors.size(), kMostRows);
  std::vector<float> rows;
  std::vector<float> errors;
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t row = i * all_errors.size() / count;
    std::ranges::copy(all_rows.subspan(row * width, width), std::back_inserter(rows));
    errors.push_back(all_errors[row]);
  }
  const float median = median_of(errors);
  for (float& error : errors) error = std::clamp(error, median - kLargestError, median + kLargestError);
  return {rows, errors};
}

}  // namespace

void TimeModel::add(const Space& space, const Point& point, double time_us, bool foreign) {
  Family& family = families_[key_of(space)];
  append_row(space, point, foreign, family.rows);
  family.errors.push_back(static_cast<float>(std::log(time_us) - log_estimate(space, point)));
}

std::vector<float> TimeModel::log_corrections(const Space& space, std::span<const Point> points) {
  Family& family = families_[key_of(space)];
  const std::size_t known = family.errors.size();
  if (known >= std::max(kLeastRows, family.next_training)) {
    family.trees = train(family.rows, family.errors);
    family.next_training = known + std::max(kLeastRows, known / 3);
  }
  if (!family.trees) {
    // Left uncorrected, a family that was hardly tried would beat the others by the board's general error.
    std::vector<float> errors;
    for (const auto& [key, other] : families_)
      errors.insert(errors.end(), other.errors.begin(), other.errors.end());
    std::vector<float> general(points.size(), errors.size() < kLeastRows ? 0 : median_of(errors));
    return general;
  }
  std::vector<float> rows;
  for (const Point& point : points) append_row(space, point, false, rows);
  return family.trees->predict(rows);
}

}  // namespace kernfit
