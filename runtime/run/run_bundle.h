#pragma once

#include <filesystem>
#include <map>

#include "core/host_tensor.h"
#include "measure/device/device.h"
#include "runtime/bundle.h"

namespace kernfit::cli {

using Tensors = std::map<std::string, HostTensor>;

struct RunOptions {
  /// The folder for the outputs; empty for none.
  std::string output;
  /// Time the model. An input that is not given is then random.
  bool bench = false;
  bool json = false;
  bool emulated = false;
  int device = 0;
  /// The values of --input, whose files no output may replace.
  std::vector<std::string> inputs;
};

std::vector<std::string> input_names(const Bundle& bundle);
/// The bundle's inputs, in its types. Throws InputError for one that is missing, unless it may be made up.
std::vector<HostTensor> in_order(const Bundle& bundle, const Tensors& given, bool make_up);

/// The part of `run` that a board has too: it runs once, writes the outputs, and times the model if asked.
void run_bundle(Bundle bundle, Device& device, Tensors inputs, const RunOptions& options);
void run_on_gpu(Bundle bundle, Tensors inputs, const RunOptions& options);

/// Reads each `NAME=FILE`, or a bare `FILE` as the next input in order. Throws InputError.
Tensors read_inputs(const std::vector<std::string>& flags, const std::vector<std::string>& names,
                    HostTensor (*read_tensor)(const std::filesystem::path&));

}  // namespace kernfit::cli
