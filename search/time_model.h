#pragma once

#include <map>

#include "core/space.h"
#include "search/boosted_trees.h"
#include "search/point.h"

namespace kernfit {

/// Learns where the analytic estimates are wrong, from the trials of all tasks. Spaces of one family with the
/// same knobs share what is learnt. All spaces must have estimates.
class TimeModel {
 public:
  /// The space must allow the point. `foreign` marks a time that was measured on another board.
  void add(const Space& space, const Point& point, double time_us, bool foreign = false);

  /// Implements Correction. A family with few trials gets the median error of all families. Retrains when the
  /// data has grown.
  std::vector<float> log_corrections(const Space& space, std::span<const Point> points);

 private:
  struct Family {
    std::vector<float> rows;
    std::vector<float> errors;
    std::optional<BoostedTrees> trees;
    /// The count of errors at which training is due.
    std::size_t next_training = 0;
  };

  std::map<std::string, Family> families_;
};

}  // namespace kernfit
