#include "kernels/ops/ranged_workload.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <set>

#include "core/arithmetic.h"
#include "core/text.h"
#include "core/typing.h"
#include "kernels/ir/lower.h"

namespace kernfit {
namespace {

/// Below this many halvings, a kernel's time is that of its launch.
constexpr int kMostOctaves = 8;
constexpr int kMostOctavesOfSeveral = 4;

/// The key that counts the images or the rows of one layer's workload.
std::string_view leading_key(std::string_view layer) {
  // The rows of a transposed operand are its stride too, which a kernel has compiled in.
  if (layer.starts_with("matmul:b=1,")) return between(layer, "trans_a=", ",") == "0" ? "m" : "b";
  if (layer.starts_with("matmul:")) return "b";
  if (layer.starts_with("layer_norm:") || layer.starts_with("softmax:")) return "m";
  if (layer.starts_with("store:n=1,")) return "pixels";
  return layer.starts_with("nms:") ? "batch" : "n";
}

/// Takes a number off the front of the text. It is 0 if there is none.
std::int64_t take_number(std::string_view& text) {
  std::int64_t value = 0;
  text.remove_prefix(static_cast<std::size_t>(
      std::from_chars(text.data(), text.data() + text.size(), value).ptr - text.data()));
  return value;
}

/// From the largest down: every second halving, every halving, and then quarters, eighths and sixteenths of
/// the upper ones.
std::set<std::int64_t> ladder(std::int64_t least, std::int64_t most, int detail, int most_octaves) {
  const int octaves =
      std::min(most_octaves, static_cast<int>(std::bit_width(static_cast<std::uint64_t>(most / least))) - 1);
  std::set<std::int64_t> values;
  for (int octave = 0; octave <= octaves; octave += detail == 0 ? 2 : 1) {
    int finest = 2 * octave < octaves ? RangedWorkload::kFinest : RangedWorkload::kFinest - 1;
    if (5 * octave >= 3 * std::max(octaves, 1)) finest = 1;
    for (int sixteenths = 16; sixteenths > 8; sixteenths -= 16 >> std::clamp(detail, 1, finest))
      values.insert(std::max(least, ceil_div(most * sixteenths, std::int64_t{16} << octave)));
  }
  return values;
}

}  // namespace

bool RangedWorkload::add_slot(std::string before, std::string key, std::int64_t value, const Extent& extent,
                              const SizeRanges& ranges) {
  const Extent variable = ceil_div(extent, extent.step());
  const auto index = static_cast<std::size_t>(std::ranges::find(variables_, variable) - variables_.begin());
  if (index == variables_.size()) {
    variables_.push_back(variable);
    smallest_.push_back(variable.bounds(ranges).first);
    largest_.push_back(variable.at(most_of(ranges)));
  }
  if (smallest_[index] < 1 || value % largest_[index] != 0) return false;
  const std::int64_t factor = value / largest_[index];
  text_ += before + (variable * factor).text(ranges);
  slots_.push_back({std::move(before), std::move(key), index, factor});
  return true;
}

std::optional<RangedWorkload> RangedWorkload::of(const Operation& operation, const Keys& keys,
                                                 const SizeRanges& ranges) {
  RangedWorkload ranged;
  std::string_view layer;
  for (std::string_view rest = operation.workload(); !rest.empty();) {
    const std::size_t end = std::min(rest.find_first_of(":=,"), rest.size() - 1);
    const std::string word(rest.substr(0, end));
    const char separator = rest[end];
    if (separator == ':' && word != "chain" && (layer.empty() || ranged.rest_.ends_with("then=")))
      layer = rest;
    ranged.rest_ += rest.substr(0, end + 1);
    rest.remove_prefix(end + 1);
    const auto key = keys.find(keys.contains(kLeading) && word == leading_key(layer) ? kLeading : word);
    if (separator == '=' && key != keys.end() &&
        !ranged.add_slot(std::exchange(ranged.rest_, {}), word, take_number(rest), key->second, ranges))
      return std::nullopt;
  }
  ranged.text_ += ranged.rest_;
  return ranged;
}

std::optional<RangedWorkload> RangedWorkload::parse(std::string_view text) {
  SizeRanges ranges;
  Keys keys;
  std::vector<std::string> pieces;
  for (const std::string_view piece : split(text, ',')) {
    const std::size_t equals = piece.rfind('=');
    // The key `data` names a file.
    if (equals == std::string_view::npos || !contains(piece.substr(equals), "..") || contains(piece, "/")) {
      pieces.emplace_back(piece);
      continue;
    }
    const std::string key = name_key(piece.substr(0, equals).substr(piece.rfind(':', equals) + 1));
    const auto [least, most] = parse_range(piece.substr(equals + 1));
    if (least < 1 || most <= least) throw input_error("key '{}' takes a range such as 1..32", printable(key));
    pieces.push_back(fmt::format("{}{}", piece.substr(0, equals + 1), most));
    if (keys.contains(key)) continue;
    keys[key] = Extent::of_size(ranges.size());
    ranges.push_back({key, least, most});
  }
  if (ranges.empty()) return std::nullopt;
  const OperationPtr operation = parse_workload(joined(pieces, ","));
  const bool is_attention = operation->op() == "attention";
  std::string_view first = operation->workload();
  if (operation->op() == "chain") first.remove_prefix(first.find(':') + 1);
  for (const SizeRange& range : ranges) {
    if (is_attention ? range.name != "b" && range.name != "s" && range.name != "kv"
                     : range.name != leading_key(first))
      throw input_error("key '{}' takes no range; {} does", printable(range.name),
                        is_attention ? "b, s or kv" : leading_key(first));
  }
  if (!is_attention) keys = {{kLeading, Extent::of_size(0)}};
  if (keys.contains("s") && !contains(name_key(text), "kv=")) keys["kv"] = keys["s"];
  return of(*operation, keys, ranges);
}

std::string RangedWorkload::workload_at(const Point& point) const {
  std::string workload;
  for (const Slot& slot : slots_)
    workload += slot.before + std::to_string(slot.factor * point[slot.variable]);
  return workload + rest_;
}

std::optional<RangedWorkload::Point> RangedWorkload::point_of(std::string_view workload) const {
  Point point(variables_.size());
  std::string_view rest = workload;
  for (const auto& [before, key, variable, factor] : slots_) {
    if (!rest.starts_with(before)) return std::nullopt;
    rest.remove_prefix(before.size());
    point[variable] = take_number(rest) / factor;
    if (point[variable] < smallest_[variable] || point[variable] > largest_[variable]) return std::nullopt;
  }
  return workload_at(point) == workload ? std::optional(point) : std::nullopt;
}

std::string RangedWorkload::keys_at(const Point& point) const {
  std::vector<std::string> keys;
  for (const Slot& slot : slots_) {
    if (slot.variable == keys.size())
      keys.push_back(fmt::format("{}={}", slot.key, slot.factor * point[slot.variable]));
  }
  return joined(keys, ",");
}

std::vector<RangedWorkload::Point> RangedWorkload::smaller_points(int detail) const {
  const bool are_several = variables_.size() > 1;
  if (are_several) detail = std::min(detail, kFinest - 1);
  std::vector<Point> points = {{}};
  for (std::size_t i = 0; i < variables_.size(); ++i) {
    // A length decides which tiles fit, and a batch only how many there are.
    const bool is_coarse = are_several && i == 0 && slots_.front().key == "b";
    for (const Point& start : std::exchange(points, {})) {
      for (const std::int64_t value : ladder(smallest_[i], largest_[i], is_coarse ? detail / 2 : detail,
                                             are_several ? kMostOctavesOfSeveral : kMostOctaves))
        points.emplace_back(start).push_back(value);
    }
  }
  points.pop_back();
  std::ranges::reverse(points);
  return points;
}

Outcome<Emitted> RangedWorkload::emit(const Operation& operation, const Schedule& schedule,
                                      const Target& target) const {
  const Point point = point_of(operation.workload()).value_or(largest_);
  Program program = operation.program();
  for (Stage& stage : program.stages) {
    const auto follows = [&](const Loop& loop, const Slot& slot) {
      const std::string_view key = loop.key.empty() ? loop.name : loop.key;
      if (stage.name == "attention") return key == slot.key;
      // A chain has the loops of one of its layers.
      if (stage.name == "matmul") return key == (slot.key == "b" ? "b" : "m");
      return key == (stage.name == "layer_norm" || stage.name == "softmax" ? "m" : "n");
    };
    for (Loop& loop : stage.loops) {
      const auto slot = std::ranges::find_if(slots_, std::bind_front(follows, std::cref(loop)));
      if (slot != slots_.end())
        loop.run_time = variables_[slot->variable] * (loop.extent / point[slot->variable]);
    }
  }
  return emit_program(
      lower(std::move(program), schedule, [&](const Stage& stage) { return operation.fit_routine(stage); }),
      target);
}

Outcome<Emitted> RangedWorkload::emit_for_all(const Schedule& schedule, const Target& target) const {
  const std::int64_t last = std::ranges::max(largest_);
  const auto point_at = [&](std::int64_t step) {
    Point point = largest_;
    for (std::size_t i = 0; i < point.size(); ++i) point[i] = std::clamp(step, smallest_[i], largest_[i]);
    return point;
  };
  const auto emit_at = [&](std::int64_t step) {
    return emit(*parse_workload(workload_at(point_at(step))), schedule, target);
  };
  Outcome<Emitted> whole = emit_at(last);
  auto* rejection = std::get_if<Rejection>(&whole);
  const auto fits = [&](std::int64_t step) { return std::holds_alternative<Emitted>(emit_at(step)); };
  // A schedule may be too large for the smallest points, so the search comes from above.
  std::int64_t good = last;
  std::int64_t bad = last;
  while (rejection != nullptr && good > 0 && !fits(good)) bad = std::exchange(good, good * 31 / 32);
  if (rejection == nullptr || good == 0) return whole;
  while (good + 1 < bad) {
    const std::int64_t middle = std::midpoint(good, bad);
    (fits(middle) ? good : bad) = middle;
  }
  rejection->findings.front().message += fmt::format("; it stops fitting at {}", keys_at(point_at(bad)));
  return whole;
}

}  // namespace kernfit
