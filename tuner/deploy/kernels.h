#pragma once

#include "model/lowering/network.h"
#include "runtime/bundle.h"
#include "tuner/log/context_choice.h"
#include "tuner/tune/candidate.h"
#include "tuner/tune/measurement_context.h"

namespace kernfit {

struct Built;

/// Where a build gets its kernels.
struct KernelSources {
  /// Its target is the build's. Without a pool nothing is compiled, which is enough for the emulator.
  const MeasurementContext& measurement;
  /// Null if there is no log.
  const TuningLog* log = nullptr;
  bool allow_untuned = false;
  /// For the message about layers that have no measured record.
  std::string tune_command;
  /// Whether to use programmatic dependent launch, which lets a kernel start before its predecessor has
  /// ended.
  bool overlap = true;
  /// See RecordFilter.
  std::optional<std::string> tuned_on;
  /// Is told which device's winners were taken, where the log has several.
  Notify notify = [](const std::string& /*line*/) {};
  /// The model's other shapes so far, whose weights this one shares where it can.
  const Built* earlier = nullptr;
};

struct Kernel {
  Plan plan;
  Binary binary;
  /// Nothing for a kernel that was generated, or chosen by prediction.
  std::optional<Context> measured;
  /// The release that compiled it, such as "nvrtc 12.9".
  std::string toolchain;
  /// From its record in the log, if it has one.
  Config config;
  /// Logged, or else predicted.
  double time_us = 0;
  /// Of a layer with a range of sizes: the runs that it serves, and the same in words.
  std::vector<Bundle::Limit> limits;
  std::string made_for;
};

/// By Job::key, the best first. For a range of sizes, the first is the one for the largest.
using KernelChoices = std::map<std::string, std::vector<Kernel>>;

/// A build that is refused because of what the log holds. The command line exits with 1.
class NotTuned : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// For each workload, the best measured record for the target, verified again. Throws NotTuned, naming every
/// layer that has none, unless a prediction may stand in.
KernelChoices choose_kernels(const lowering::Network& network, const KernelSources& sources);

/// Adds the kernels of the jobs that have ranges of sizes. `kernels` must have those for their largest
/// workloads. The others come from the sizes in the range that the log holds.
void add_ranged_kernels(const lowering::Network& network, const KernelSources& sources,
                        KernelChoices& kernels);

std::string cause_of(const Rejection& rejection);

/// The log's winners for the build's target.
ChosenWinners winners_for(const std::set<std::string>& workloads, const KernelSources& sources);
std::set<std::string> workloads_of(const lowering::Network& network);

/// A generated kernel's time, from its bytes.
double estimated_us(const lowering::Network::Job& job, const lowering::Network& network,
                    const Target& target);

/// A kernel for each of these jobs, which have formulas rather than operations. Equal jobs share one.
std::vector<std::shared_ptr<const Kernel>> generate_kernels(
    const std::vector<const lowering::Network::Job*>& jobs, const lowering::Network& network,
    const MeasurementContext& measurement);

/// A generated job through the same schedule, verifier and emitter as a tuned one.
Outcome<Emitted> emit_generated(const lowering::Network::Job& job, const lowering::Network& network,
                                const Target& target);

}  // namespace kernfit
