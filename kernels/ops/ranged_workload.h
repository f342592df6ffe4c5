#pragma once

#include <map>

#include "kernels/ops/operation.h"

namespace kernfit {

/// A workload of which some keys are a run's to choose. A kernel that is scheduled for one point also serves
/// every smaller one, with fewer blocks or tiles. So the log holds plain workloads, one for each point.
class RangedWorkload {
 public:
  /// What the keys are multiples of. An attention has any of "b", "s", "kv" and "bias". Any other operator
  /// has kLeading, for the images or rows of each of its layers.
  using Keys = std::map<std::string, Extent>;
  static constexpr const char* kLeading = "leading";

  /// A value for each of the variables.
  using Point = std::vector<std::int64_t>;

  /// Nothing if the operation's keys are no such multiples. It has the largest sizes.
  static std::optional<RangedWorkload> of(const Operation& operation, const Keys& keys,
                                          const SizeRanges& ranges);
  /// For a text with ranges, such as `conv2d:n=1..32,...`; nothing for one without. Throws InputError.
  static std::optional<RangedWorkload> parse(std::string_view text);

  /// With formulas for those keys.
  [[nodiscard]] const std::string& text() const { return text_; }
  /// The keys' extents without their constant factors, each once.
  [[nodiscard]] const std::vector<Extent>& variables() const { return variables_; }
  [[nodiscard]] const Point& smallest() const { return smallest_; }
  [[nodiscard]] const Point& largest() const { return largest_; }

  [[nodiscard]] std::string workload_at(const Point& point) const;
  /// The inverse, for a point in the range.
  [[nodiscard]] std::optional<Point> point_of(std::string_view workload) const;
  /// Such as "n=24", for messages.
  [[nodiscard]] std::string keys_at(const Point& point) const;

  /// Points to tune at, besides the largest. Each level of detail, from 0 to kFinest, has those of the one
  /// before.
  [[nodiscard]] std::vector<Point> smaller_points(int detail) const;
  static constexpr int kFinest = 4;

  /// The kernel for `operation`, which is the workload at a point, and for all smaller points.
  [[nodiscard]] Outcome<Emitted> emit(const Operation& operation, const Schedule& schedule,
                                      const Target& target) const;
  /// The same for the largest point. A rejection names the first point at which the schedule stops fitting.
  [[nodiscard]] Outcome<Emitted> emit_for_all(const Schedule& schedule, const Target& target) const;

 private:
  /// A key's value, and the text since the one before.
  struct Slot {
    std::string before;
    std::string key;
    std::size_t variable = 0;
    std::int64_t factor = 1;
  };

  bool add_slot(std::string before, std::string key, std::int64_t value, const Extent& extent,
                const SizeRanges& ranges);

  std::vector<Slot> slots_;
  std::string rest_;
  std::string text_;
  std::vector<Extent> variables_;
  Point smallest_;
  Point largest_;
};

}  // namespace kernfit
