#pragma once

// Says whether CUDA kernels launch on boards, as `kernfit verify` does. Link kernfit::verify.

#include <array>
#include <chrono>

#include "kernfit/errors.h"
#include "kernfit/verdict.h"

namespace kernfit {

/// Each member means what the flag of its name means to `kernfit verify`.
struct VerifySettings {
  std::vector<std::string> targets;
  std::string cuda;
  std::string kernel;
  std::optional<std::array<std::int64_t, 3>> block;
  std::optional<std::array<std::int64_t, 3>> grid;
  std::optional<std::int64_t> shared;
  bool cooperative = false;
  std::string nvcc_flags;
  std::chrono::duration<double> compile_timeout = std::chrono::seconds(60);
};

/// Of one launch of a kernel on one target.
struct KernelVerdict {
  std::string target;
  std::string file;
  /// Empty for what concerns the whole file.
  std::string kernel;
  Verdict verdict = Verdict::Valid;
  std::vector<Finding> findings;
  std::vector<Finding> warnings;
  std::vector<std::string> unchecked;
};

/// `paths` are sources, binaries, archives, compilation databases or folders. Sources are compiled with nvcc.
/// A rejection is a result. Throws InputError and EnvironmentError.
std::vector<KernelVerdict> verify(const std::vector<std::string>& paths, const VerifySettings& settings);

}  // namespace kernfit
