#pragma once

// Finds points that satisfy a space's conditions, without enumerating the space. Effort is counted in
// Condition::cost rather than in time, so that results do not depend on the machine.

#include "core/space.h"
#include "search/point.h"

namespace kernfit {

/// Knobs that conditions tie together. Each group's values can be chosen without regard to the others'.
struct Group {
  std::vector<std::size_t> knobs;
  std::vector<const Condition*> conditions;
};

std::vector<Group> groups_of(std::span<const Knob> knobs, std::span<const Condition> conditions);

/// Visits the points that satisfy a group's conditions, by halving boxes and dropping those in which a
/// condition cannot hold. Knobs outside the group get their first value.
class Walk {
 public:
  /// In rising order of the group's knobs or, with `random`, in an order drawn from it. The knobs, the
  /// conditions and `random` must outlive the walk.
  Walk(std::span<const Knob> knobs, Group group, Random* random = nullptr);

  /// Nothing at the end, or when `effort` runs out. It may then be called again with more.
  std::optional<Point> next(std::int64_t& effort);
  [[nodiscard]] bool has_ended() const { return boxes_.empty(); }

 private:
  /// The group's knobs before `depth` are fixed and those after it free. The knob at `depth` ranges over its
  /// values from index `first` to `last`.
  struct Box {
    std::size_t depth = 0;
    std::size_t first = 0;
    std::size_t last = 0;
  };

  [[nodiscard]] Box whole(std::size_t depth) const;
  void enter(const Box& box);
  bool may_hold(const std::vector<const Condition*>& conditions, std::int64_t& effort) const;

  std::span<const Knob> knobs_;
  Group group_;
  Random* random_;
  /// For each knob, the conditions that read it.
  std::vector<std::vector<const Condition*>> readers_;
  std::vector<Box> boxes_;
  Point low_;
  Point high_;
};

/// Sets the group's knobs in `point` to values that satisfy its conditions: drawn uniformly where those are
/// common, and otherwise found by a random walk. False if `effort` ran out first.
bool draw_group(std::span<const Knob> knobs, const Group& group, Random& random, std::int64_t& effort,
                Point& point);

struct Solution {
  std::optional<Point> point;
  /// If neither this nor the point is set, the effort ran out.
  bool is_impossible = false;
};

Solution solve(std::span<const Knob> knobs, std::span<const Condition> conditions, std::int64_t effort);

}  // namespace kernfit
