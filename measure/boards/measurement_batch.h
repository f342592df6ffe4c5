#pragma once

#include <future>

#include "measure/boards/board_pool.h"

namespace kernfit {

/// Candidates of one task that are measured on one board.
struct MeasurementBatch {
  std::shared_ptr<const TaskData> data;
  std::vector<VerifiedBinary> candidates;
  Timing timing;
  /// For one candidate in one round.
  Seconds limit{10};
  /// With one round, times are calibrated, so that they compare across boards and over time. With
  /// more, the candidates take turns, so that a drifting clock favours none, and times stay as measured.
  int rounds = 1;
};

/// A result for each candidate. It rethrows the EnvironmentError of a pool that has no board left.
using BatchResults = std::future<std::vector<TrialResult>>;

/// Calls `done` once, on any thread. A candidate is blamed for a lost board only the second time.
void measure(BoardPool& boards, MeasurementBatch batch, std::function<void(BatchResults)> done);

/// Measures one candidate, and waits for the result.
TrialResult measure(BoardPool& boards, const TaskData& data, const VerifiedBinary& candidate,
                    const Timing& timing, Seconds limit);

}  // namespace kernfit
