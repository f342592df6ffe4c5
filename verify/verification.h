#pragma once

#include "core/binary.h"
#include "measure/compile/cubin_cache.h"
#include "measure/compile/toolchain.h"
#include "verify/source_line.h"

namespace kernfit {

/// What `kernfit verify` learns of one launch of a kernel on one target.
struct Verification {
  Target target;
  /// The kernel's name as its source spells it. Empty for what concerns the whole file.
  std::string kernel;
  std::string symbol;
  std::string file;
  /// Unset unless the launch is in the source.
  SourceLine launched_at;
  /// The image that the board's driver would load, such as sm_80 or compute_75, where the input decides it.
  std::string image;
  /// Empty where nothing was compiled.
  std::string compiler;
  /// False where the board's own compiler may allocate other resources.
  bool exact = true;
  /// Sizes that are not known are the least that they can be.
  Launch launch;
  bool block_known = true;
  std::optional<KernelResources> resources;
  /// Empty unless the input is a source that compiled without workarounds.
  std::string cubin;
  /// Unknown for a bare cubin.
  std::optional<std::int64_t> spill_bytes;

  std::vector<Finding> findings;
  /// Possible mistakes, and what the host must do before the launch. They do not reject the kernel.
  std::vector<Finding> warnings;
  /// The checks that this input does not allow.
  std::vector<std::string> unchecked;

  [[nodiscard]] Verdict verdict() const {
    return findings.empty() ? Verdict::Valid : findings.front().verdict;
  }

  void compiled_by(const std::string& name, std::int64_t version);
  /// A copy that is about this kernel.
  [[nodiscard]] Verification of_kernel(const std::string& kernel_symbol) const;
  /// Gives this place to the findings and warnings that have none.
  void blame(const SourceLine& place);
};

/// The installed compilers. Each kind is looked for when it is first needed, so that a cubin needs none.
/// Threads may share one, and copies share what was found.
class Compilers {
 public:
  /// With no service in `search` there is no NVRTC, and nvcc compiles every source.
  Compilers(ToolchainSearch search, std::chrono::duration<double> limit, CubinCache cache = CubinCache(""));

  /// For what nvcc and ptxas make.
  [[nodiscard]] const CubinCache& cache() const { return cache_; }
  [[nodiscard]] bool may_use_nvrtc() const { return !search_.service.empty(); }
  bool has_ptxas(const Target& target);

  /// The time limit on one compile.
  [[nodiscard]] std::chrono::duration<double> limit() const { return limit_; }

  // These throw EnvironmentError, with the remedy, where there is none.
  Toolchain nvrtc(const Target& target);
  Toolchain ptxas(const Target& target);
  /// One that knows the target's architecture, or else the newest. Nothing where there is no nvcc.
  std::optional<Toolchain> nvcc(const Target& target);

 private:
  struct Found;

  ToolchainSearch search_;
  std::chrono::duration<double> limit_;
  CubinCache cache_;
  std::shared_ptr<Found> found_;
};

}  // namespace kernfit
