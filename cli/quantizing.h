#pragma once

// Models in 8 bits, as the command line asks for them.

#include "cli/model_source.h"
#include "cli/samples.h"

namespace kernfit::cli {

/// Whether the options ask for 8 bits in a model that brings no scales.
bool needs_calibration(const std::string& work, const ModelOptions& options);

/// Runs the samples through the model's f32 build, gives the options their plan, and prints what stays in
/// f16.
void calibrate(const Arguments& arguments, const Samples& samples, ModelOptions& options,
               const Tensors& constants);

/// Serves --save-qdq, if that is given.
void save_qdq(const Arguments& arguments, const QdqPlan& plan);

/// The notice for these layers.
std::string kept_in_f16(std::string_view reason, std::span<const std::string> layers);

/// With f16 wherever these options have 8 bits.
ModelOptions in_f16(ModelOptions options);

/// If the board has no instructions for one of these layers, says so and changes the options to f16.
bool fall_back_to_f16(const std::vector<const Tunable*>& layers, const Target& target, ModelOptions& options);

}  // namespace kernfit::cli
