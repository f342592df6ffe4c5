#pragma once

// Tuning and building start compilers and workers that may be killed, so they run in the kernfit command.

#include "interop/onnxruntime/part.h"

namespace kernfit::ort {

/// What `kernfit tasks` says of a part.
struct Survey {
  /// Why it cannot be built. Empty if it can.
  std::vector<std::string> blockers;
  std::int64_t tasks = 0;
};

Survey survey(const Part& part, const Options& options);

/// Builds the part from the log. If that lacks a layer and there is time, it tunes first. Throws with the
/// command's message.
void build(const Part& part, const Options& options, std::optional<double> tuning_seconds,
           const std::filesystem::path& bundle, const Logger& logger);

}  // namespace kernfit::ort
