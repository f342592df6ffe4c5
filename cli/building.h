#pragma once

// What `build`, `tune`, `run` and `check` share in turning their arguments into a bundle.

#include "cli/arguments.h"
#include "cli/model_source.h"
#include "core/json.h"
#include "tuner/deploy/assemble.h"

namespace kernfit::cli {

constexpr std::string_view kRefinesNoRanges =
    "--refine times the model at one shape, so it does not go with a range";

/// The model or the workload that the arguments name, lowered.
class Building {
 public:
  /// Without `for_run`, every tensor of --input becomes a constant. With it, only those that must be
  /// constants do, and `for_run` receives the others; what it holds already counts as given. `arguments` must
  /// outlive it.
  Building(const Arguments& arguments, ModelOptions options, Tensors* for_run);

  /// Builds the bundle from the log that the arguments name, and prints the notices.
  Built finish(const MeasurementContext& measurement, bool allow_untuned) &&;
  /// The same for this machine's GPU or else the emulator, with predictions for the layers that are not
  /// tuned.
  Bundle finish_here(bool is_emulated) &&;

 private:
  void lower_workload(Tensors* for_run);
  void take_fastest_cover(const KernelSources& sources);

  const Arguments& arguments_;
  ModelOptions options_;
  std::optional<ModelSource> model_;
  Tensors constants_;
  lowering::Network network_;
};

/// The flags that finish_here reads.
std::vector<Flag> local_building_flags();
/// Throws InputError if one of them is given, beside those in `allowed`.
void refuse_building_flags(const Arguments& arguments, std::initializer_list<std::string_view> allowed = {});

/// `others`, then the flags of a command that writes a bundle.
std::vector<Flag> with_bundle_flags(std::vector<Flag> others);
/// Writes the bundle to --output. Prints what it holds, unless that is wanted as the JSON that it returns.
JsonObject save_bundle(const Built& built, const Arguments& arguments);

}  // namespace kernfit::cli
