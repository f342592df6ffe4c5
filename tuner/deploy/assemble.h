#pragma once

#include "measure/device/device.h"
#include "runtime/bundle.h"
#include "tuner/deploy/kernels.h"
#include "tuner/deploy/l2_hints.h"
#include "tuner/deploy/memory_plan.h"

namespace kernfit {

/// What trying finalists inside the whole model has found.
struct Refinement {
  double before_us = 0;
  double after_us = 0;
  /// Without the winners.
  std::int64_t finalists = 0;
  std::int64_t tried = 0;
  /// Workloads, and the configs that have replaced their winners.
  std::vector<std::pair<std::string, Config>> changes;
  /// False if the model is faster with its branches one after another.
  bool branches = true;
  HintPolicy hints;
};

struct Built {
  Bundle bundle;
  MemoryPlan memory;
  std::vector<std::string> notices;
  /// For each step.
  std::vector<std::vector<Access>> accesses;
  std::vector<HintedStep> hinted;
  /// What prefetches may count on, or 0 for none.
  std::int64_t l2_bytes = 0;
  /// For each layer, which of its workload's kernels it is.
  std::vector<std::size_t> choices;
  std::optional<Refinement> refinement;
  /// Where each constant lies in the weights, by its checksum.
  std::map<std::string, std::int64_t> constants;
};

/// Packs the weights and lays the memory out. A layer whose workload has several kernels is there once for
/// each, one after another and with the same operands. Throws NotTuned.
Built assemble(lowering::Network network, const KernelSources& sources, KernelChoices choices,
               const HintPolicy& hints = {});
/// With the kernels of choose_kernels. Those for one layer's range of sizes become variants of its steps.
Built assemble(lowering::Network network, const KernelSources& sources);

/// That last part: the layers that are not their job's first choice join the one that is.
void fold_variants(Built& built);

/// Adds another shape of the model, which was assembled with `built` as its `earlier`. Throws InputError if
/// its tensors differ in more than their sizes.
void add_shape(Built& built, Built other);

/// Tries each task's runners-up inside the whole model, with a real run's cache contents and
/// programmatic dependent launch, and keeps those that make the model faster. The costliest tasks come first.
/// Throws EnvironmentError if the device is not the one that the layers were tuned on.
Built assemble_refined(lowering::Network network, const KernelSources& sources, Device& device, Seconds time);

}  // namespace kernfit
