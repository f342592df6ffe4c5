#pragma once

#include "kernels/ops/operation.h"
#include "measure/compile/toolchain.h"

namespace kernfit {

/// What `kernfit verify` learns of one kernel on one target.
struct Verification {
  Target target;
  /// The kernel's name as its source spells it.
  std::string kernel;
  /// Empty where nothing was compiled.
  std::string compiler;
  /// False where the board's own compiler may allocate other resources.
  bool exact = true;
  Launch launch;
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
};

/// The installed compilers. Each kind is looked for when it is first needed, so that a cubin needs none.
class Compilers {
 public:
  Compilers(ToolchainSearch search, std::chrono::duration<double> limit)
      : search_(std::move(search)), limit_(limit) {}

  /// The time limit on one compile.
  [[nodiscard]] std::chrono::duration<double> limit() const { return limit_; }

  // These throw EnvironmentError, with the remedy, where there is none.
  Toolchain nvrtc(const Target& target);
  Toolchain ptxas(const Target& target);
  /// One that knows the target's architecture, or else the newest. Nothing where there is no nvcc.
  std::optional<Toolchain> nvcc(const Target& target);

 private:
  ToolchainSearch search_;
  std::chrono::duration<double> limit_;
  std::optional<std::vector<Toolchain>> nvrtcs_;
  std::optional<std::vector<Toolchain>> assemblers_;
  std::optional<std::vector<Toolchain>> nvccs_;
};

/// Both stages of the verifier, with a compile between them. Throws InputError for a malformed step.
Verification verify_schedule(const Operation& operation, const Schedule& schedule, const Target& target,
                             Compilers& compilers);

}  // namespace kernfit
