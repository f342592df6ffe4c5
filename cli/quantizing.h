#pragma once

// Models in 8 bits, as the command line asks for them.

#include "cli/model_source.h"
#include "cli/samples.h"

namespace kernfit::cli {

/// Whether the options ask for 8 bits in a model that brings no scales.
bool needs_calibration(const std::string& work, const ModelOptions& options);

/// Runs the samples through the model's f32 build, prints what stays in f16, and serves --save-qdq.
std::shared_ptr<const QdqPlan> calibrate(const Arguments& arguments, const Samples& samples,
                                         const ModelOptions& options, const Tensors& constants);

/// If the board has no instructions for one of these layers, says so and changes the options to f16.
bool fall_back_to_f16(const std::vector<const Tunable*>& layers, const Target& target, ModelOptions& options);

}  // namespace kernfit::cli
