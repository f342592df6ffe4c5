#pragma once

#include "interop/t1/recording.h"
#include "interop/user_kernel/t1_kernel.h"
#include "tuner/tune/tune.h"

namespace kernfit {

/// Each recording, strategy and seed has a context of its own. `name` is what the log calls the recording.
Context replay_context(const T1Kernel& problem, const t1::Recording& recording, const std::string& name,
                       const SearchOptions& search);

/// Searches a problem with a recording in the GPU's place. Each look-up is a trial, failed or not.
TuneResult replay(const std::shared_ptr<const T1Kernel>& problem, const t1::Recording& recording,
                  const Context& context, TuningLog& log, const TuneOptions& options);

}  // namespace kernfit
