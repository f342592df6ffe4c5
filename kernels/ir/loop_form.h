#pragma once

#include "kernels/ir/tiling.h"

namespace kernfit {

/// Reads a routine's tile sizes off a scheduled stage. A routine states its loop form once, as the schedule
/// that its family writes. The splits and fusions there that lead to its coordinates, and to the loops of its
/// `call` step, must be in the stage too, under any names and with any factors. The other steps are only
/// defaults.
///
/// Every member throws BrokenRule where the stage differs. A loop that is placed nowhere passes, for the
/// verifier to report.
class LoopForm {
 public:
  using Names = std::initializer_list<std::string_view>;

  /// The coordinates are the arguments of the routine's `run`, in order: first `outer`, which may have the
  /// `allowed` placements, and then those that must be bound to threads.
  LoopForm(const Stage& stage, Schedule form, unsigned allowed, Names outer, Names on_threads = {});

  /// The stage's loop that corresponds to the form's loop of this name.
  const Loop& operator[](std::string_view name) const { return stage_.loops[find(name).id]; }
  /// The same loop, which must have one of the `allowed` placements.
  const Loop& require_placed(std::string_view name,
                             unsigned allowed) const;  // NOLINT(modernize-use-nodiscard)

  [[nodiscard]] const std::vector<LoopId>& coordinates() const { return coordinates_; }

 private:
  struct Match {
    LoopId id = 0;
    /// Only splits outside a tile may leave a remainder.
    bool within_tile = false;
  };

  [[nodiscard]] Match find(std::string_view name) const;
  [[nodiscard]] Match find_half(const step::Split& split, bool inner) const;

  const Stage& stage_;
  Schedule form_;
  std::vector<LoopId> coordinates_;
};

}  // namespace kernfit
