#pragma once

#include "model/graph/input_shapes.h"
#include "tuner/deploy/kernels.h"

namespace kernfit {

/// A choice of forms that covers a model's graph with kernels.
struct Cover {
  ModelOptions options;
  /// The layers that the log has no time for.
  std::int64_t missing = 0;
  /// The logged times of the others, and the estimates for the generated kernels.
  double layers_us = 0;
  double generated_us = 0;
  /// For the user, where the log is of older forms. Otherwise empty.
  std::string notice;
  /// Of its jobs; see Job::key.
  std::set<std::string> keys;

  [[nodiscard]] double total_us() const { return layers_us + generated_us; }
};

/// The fastest cover by the log's times, of those that leave the fewest layers untuned. `prepared` gives the
/// model's graph for some options.
Cover fastest_cover(const std::function<Graph(const ModelOptions&)>& prepared, const ModelOptions& options,
                    const KernelSources& sources);

/// The names of the 8-bit layers of `quantized` that the log has measured as no faster than those of
/// `in_f16`.
std::set<std::string> layers_no_faster(const lowering::Network& quantized, const lowering::Network& in_f16,
                                       KernelSources sources);

}  // namespace kernfit
