#pragma once

#include <optional>
#include <string>

#include "core/plan.h"
#include "kernfit/config.h"
#include "kernfit/measurement.h"
#include "kernfit/verdict.h"

namespace kernfit {

/// Times compare only within one context.
struct Context {
  std::string workload;
  /// See Operation::core_workload.
  std::string core_workload;
  /// The board's name, as `--target` takes it.
  std::string target;
  /// All that identifies the GPU's model.
  std::string device;
  std::string toolchain;
  Mode mode = Mode::Measured;
};

/// One trial.
struct Record {
  Context context;
  /// A digest of the source and the plan, or of the schedule if the candidate was rejected before emission.
  std::string source_hash;
  Config config;
  Outcome<Measurement> outcome;
  /// A finalist, which also passed on random inputs and was then timed afresh.
  bool confirmed = false;
  /// Set by the log.
  std::int64_t id = 0;
  std::string created;
  std::string updated;

  [[nodiscard]] Verdict verdict() const {
    const auto* rejection = std::get_if<Rejection>(&outcome);
    return rejection != nullptr ? rejection->verdict() : Verdict::Valid;
  }

  [[nodiscard]] std::optional<double> time_us() const {
    const auto* measurement = std::get_if<Measurement>(&outcome);
    return measurement != nullptr ? std::optional(measurement->time_us) : std::nullopt;
  }
};

/// All that it takes to run a winner, so that it outlives changes to the generator.
struct StoredKernel {
  std::string schedule;
  Plan plan;
  std::string source;
  std::string cubin;
  /// False for one that an earlier release stored, which nothing can vouch for.
  bool has_digest = true;
};

/// What one log hands to another.
struct WholeRecord {
  Record record;
  std::optional<StoredKernel> kernel;
};

/// A workload from another tuner's log, and a tiling that did well there. It is never a trial.
struct Start {
  std::string workload;
  std::string core_workload;
  /// See starting_configs. Empty where only the workload is known.
  Config tiling;
  /// The other tuner's time, which only orders a workload's starts.
  double their_us = 0;
};

}  // namespace kernfit
