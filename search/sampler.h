#pragma once

#include <set>

#include "core/space.h"
#include "search/point.h"
#include "search/solver.h"

namespace kernfit {

/// Gives allowed points of one space, which must outlive it.
class Sampler {
 public:
  explicit Sampler(const Space& space);

  /// Up to `count`, with repeats. Fewer where they are hard to find.
  std::vector<Point> draw(std::size_t count, Random& random) const;

  /// A point that is not taken: a random one or, once those are rare, the next in order. Nothing if none is
  /// left, or none can be found.
  std::optional<Point> draw_new(const std::set<Point>& taken, Random& random);

  /// The next point in order that is not taken.
  std::optional<Point> next_new(const std::set<Point>& taken);

 private:
  std::optional<Point> draw_one(Random& random, std::int64_t& effort) const;
  std::optional<Point> walk_on(const std::set<Point>& taken, std::int64_t effort);

  const Space& space_;
  std::vector<Group> groups_;
  Walk walk_;
};

/// The allowed points that differ in one knob, or by one step in each of two. Knobs multiply, so a good move
/// often raises one and lowers another. Where there are very many, it gives a sample.
std::vector<Point> neighbours(const Space& space, const Point& point, Random& random);

/// Up to `count` allowed points of a space that has estimates, the best estimate first. A small space is
/// enumerated. A large one is sampled, and the best samples are improved by hill climbing, so the work is
/// bounded whatever the size.
std::vector<Point> rank_space(const Space& space, std::size_t count, Random& random);

}  // namespace kernfit
