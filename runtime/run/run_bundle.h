#pragma once

#include "measure/device/device.h"
#include "runtime/bundle.h"
#include "runtime/run/tensor_flags.h"

namespace kernfit::cli {

struct RunOptions {
  /// The folder for the outputs; empty for none.
  std::string output;
  /// Time the model. An input that is not given is then random.
  bool bench = false;
  bool json = false;
  bool emulated = false;
  int device = 0;
};

std::vector<std::string> input_names(const Bundle& bundle);

/// The part of `run` that a board has too: it runs once, writes the outputs, and times the model if asked.
void run_bundle(Bundle bundle, Device& device, Tensors inputs, const RunOptions& options);
void run_on_gpu(Bundle bundle, Tensors inputs, const RunOptions& options);

}  // namespace kernfit::cli
