#pragma once

#include "tuner/tune/candidate.h"
#include "tuner/tune/measurement_context.h"

namespace kernfit {

/// Takes candidates through the compilers, the verifier's second stage and the boards, all at the same time.
/// Callbacks run on the caller's thread, inside `poll`. Destroying it abandons what is under way.
class TrialPipeline {
 public:
  /// Candidates of one task. They are measured on one board, taking turns for `rounds` rounds.
  struct Trials {
    const Operation* operation = nullptr;
    std::vector<Candidate> candidates;
    /// Null when predicting.
    std::shared_ptr<const TaskData> data;
    Timing timing;
    int rounds = 1;
    /// Once for each candidate. The cubin is empty if there is none.
    std::function<void(const Candidate&, TrialResult, const std::string& cubin)> done;
  };

  TrialPipeline(MeasurementContext measurement, Seconds trial_limit)
      : trial_limit_(trial_limit), measurement_(std::move(measurement)) {}

  [[nodiscard]] const MeasurementContext& measurement() const { return measurement_; }

  /// Only a user's own reference can be rejected.
  void compile_reference(const Operation& operation, std::function<void(Outcome<VerifiedBinary>)> done);
  void start(Trials trials);

  /// Runs one callback that is due, or waits a moment for one. Rethrows an EnvironmentError from any stage.
  void poll();

 private:
  struct UnderWay;

  /// A function for any thread, which has `then` called inside `poll`.
  template <class Value>
  std::function<void(Value)> on_this_thread(std::function<void(Value)> then);

  void build(const Operation& operation, const Emitted& emitted,
             std::function<void(Outcome<VerifiedBinary>)> then);
  /// Runs `build` in a compiler's place.
  void build_own(std::function<Outcome<VerifiedBinary>()> build,
                 std::function<void(Outcome<VerifiedBinary>)> then);
  void built(const std::shared_ptr<UnderWay>& work, std::size_t index, Outcome<VerifiedBinary> binary);
  void measure_all(const std::shared_ptr<UnderWay>& work);

  // The bench's threads post to the queue, so that is destroyed last.
  BlockingQueue<std::function<void()>> due_;
  Seconds trial_limit_;
  MeasurementContext measurement_;
};

}  // namespace kernfit
