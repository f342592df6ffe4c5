#pragma once

#include "measure/boards/measurement_batch.h"
#include "tuner/tune/candidate.h"
#include "tuner/tune/measurement_context.h"

namespace kernfit {

/// Takes candidates through the compilers, the verifier's second stage and the boards, all at the same time.
/// Callbacks run on the caller's thread, inside `poll`. Destroying it abandons what is under way.
class TrialPipeline {
 public:
  /// Candidates of one task, which are measured together.
  struct Trials {
    const Tunable* tunable = nullptr;
    std::vector<Candidate> candidates;
    /// How to measure them. The pipeline adds their binaries.
    MeasurementBatch batch;
    /// Called once for each candidate. The binary is null if the compiler or the verifier rejected it.
    std::function<void(const Candidate&, TrialResult, const VerifiedBinary*)> done;
  };

  explicit TrialPipeline(MeasurementContext measurement) : measurement_(std::move(measurement)) {}

  [[nodiscard]] const MeasurementContext& measurement() const { return measurement_; }

  using OnBuilt = std::function<void(Outcome<VerifiedBinary>)>;

  /// A self-contained source that `is_known_good`, such as a generated reference, is never rejected: its
  /// failure is an EnvironmentError.
  void build(BuildRecipe recipe, bool is_known_good, OnBuilt then);
  void measure(MeasurementBatch batch, std::function<void(std::vector<TrialResult>)> then);
  /// Both, for candidates.
  void start(Trials trials);

  /// Runs the callbacks that are due, or waits so long for one. Rethrows an EnvironmentError from any stage.
  void poll(std::chrono::milliseconds wait = std::chrono::milliseconds(50));

 private:
  struct UnderWay;

  /// Wraps `then` so that any thread may call it, and it runs inside `poll`.
  template <class Value>
  std::function<void(Value)> on_this_thread(std::function<void(Value)> then);

  void built(const std::shared_ptr<UnderWay>& work, std::size_t index, Outcome<VerifiedBinary> binary);
  void measure_all(const std::shared_ptr<UnderWay>& work);

  // The context's threads post to the queue, so the queue is declared first and destroyed last.
  BlockingQueue<std::function<void()>> due_;
  MeasurementContext measurement_;
};

}  // namespace kernfit
