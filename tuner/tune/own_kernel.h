#pragma once

#include <chrono>

#include "measure/compile/toolchain.h"
#include "tuner/tune/candidate.h"

namespace kernfit {

struct BuildSetup {
  Target target;
  ToolchainSearch toolchains;
  /// On one compile.
  std::chrono::duration<double> limit{60};
};

/// A user's kernel. Its candidates are its source under other defines, so it has no schedule and no loop
/// nest.
class OwnKernel : public Operation {
 public:
  /// The plan and the source, or what can be held against them before compiling.
  [[nodiscard]] virtual Outcome<Emitted> emit(const Config& config, const Target& target) const = 0;

  /// Compiles and verifies as `kernfit verify` does. It blocks, and several threads may call it at once.
  [[nodiscard]] virtual Outcome<VerifiedBinary> build(const Emitted& emitted,
                                                      const BuildSetup& setup) const = 0;
  /// The same for what computes the expected outputs.
  [[nodiscard]] virtual Outcome<VerifiedBinary> build_reference(const BuildSetup& setup) const = 0;

  /// An emitted plan with the kernel's symbol in place of its name, as a log keeps it beside the cubin.
  [[nodiscard]] virtual Plan bound_plan(Plan plan, const std::string& cubin) const = 0;

  /// The config that the kernel's author would use, if they name one.
  [[nodiscard]] virtual std::optional<Config> default_config() const = 0;

  /// What the user should know of how outputs are checked. Empty where they gave the expected ones.
  [[nodiscard]] virtual std::string notice() const = 0;

  // These throw InputError.
  [[nodiscard]] Schedule schedule(const Config& config) const final;
  [[nodiscard]] Program program() const final;
  [[nodiscard]] Routine fit_routine(const Stage& stage) const final;
  [[nodiscard]] Reference reference() const final;
  [[nodiscard]] double expected(const Check& check, std::int64_t index) const final;
};

/// Null for a built-in operator.
const OwnKernel* as_own(const Operation& operation);

}  // namespace kernfit
