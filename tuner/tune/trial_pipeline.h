#pragma once

#include "tuner/tune/bench.h"
#include "tuner/tune/candidate.h"

namespace kernfit {

/// Takes candidates through the compilers, the verifier's second stage and the worker, all at the same time.
/// Callbacks run on the caller's thread, inside `poll`. Destroying it abandons what is under way.
class TrialPipeline {
 public:
  struct Trial {
    const Operation* operation = nullptr;
    Candidate candidate;
    /// Null when predicting.
    std::shared_ptr<const TaskData> data;
    Timing timing;
    /// The cubin is empty if there is none.
    std::function<void(const Candidate&, TrialResult, const std::string& cubin)> done;
  };

  TrialPipeline(Bench bench, std::chrono::duration<double> trial_limit);

  [[nodiscard]] const Bench& bench() const { return bench_; }

  void compile_reference(const Operation& operation, std::function<void(const VerifiedBinary&)> done);
  void start(Trial trial);

  /// Runs one callback that is due, or waits a moment for one. Rethrows an EnvironmentError from any stage.
  void poll();

 private:
  void compile(std::string source, std::function<void(CompilePool::Result)> then);
  void compiled(const std::shared_ptr<Trial>& trial, Outcome<Binary> binary);

  // The threads of the last two members post to the first two, so those are destroyed last.
  BlockingQueue<std::function<void()>> due_;
  BlockingQueue<std::function<void(const std::stop_token&)>> to_measure_;
  std::chrono::duration<double> trial_limit_;
  Bench bench_;
  std::jthread measurer_;
};

}  // namespace kernfit
