#pragma once

#include <mutex>

#include "interop/t1/problem.h"
#include "kernels/ops/tunable.h"
#include "verify/verification.h"

namespace kernfit {

/// Whether a workload's key in the log is a T1Kernel's.
inline bool is_user_kernel(std::string_view workload) { return workload.starts_with("t1:"); }

/// A user kernel, described by a T1 problem. Its candidates are one source under different defines.
class T1Kernel final : public Tunable {
 public:
  explicit T1Kernel(t1::Problem problem)
      : Tunable({"t1", "t1:" + problem.name + ",id=" + problem.id, "t1:" + problem.name, problem.name}),
        problem_(std::move(problem)) {}

  [[nodiscard]] const Space& space() const { return problem_.space.space(); }

  /// Models a kernel that reads each buffer once. It sees occupancy and spills, but not the kernel's work.
  [[nodiscard]] double predict(const Config& config, const Binary& binary,
                               const Target& target) const override;
  [[nodiscard]] double predict_launch(const Launch& launch, const Binary& binary, const Target& target) const;

  [[nodiscard]] std::vector<Space> spaces(const Target& /*target*/) const override { return {space()}; }
  [[nodiscard]] std::optional<Config> default_config() const override {
    return problem_.space.default_config();
  }
  [[nodiscard]] std::optional<TuningBudget> default_budget() const override {
    return TuningBudget{problem_.trials, problem_.seconds};
  }

  /// For a problem without a kernel, the source is only the defines.
  [[nodiscard]] Outcome<Emitted> emit(const Config& config, const Target& target) const override;
  /// For a launch and a source that do not come from the problem's expressions.
  [[nodiscard]] Outcome<Emitted> emit_launch(Launch launch, std::string source, const Target& target) const;
  [[nodiscard]] std::string schedule_text(const Config& config) const override {
    return to_string(config) + "\n";
  }
  [[nodiscard]] BuildRecipe recipe(Emitted emitted) const override;

  [[nodiscard]] Check check(CheckKind kind, std::uint32_t seed) const override;
  [[nodiscard]] BuildRecipe reference_recipe() const override;
  [[nodiscard]] std::string check_notice() const override;

  [[nodiscard]] const t1::Kernel& kernel() const;

 private:
  [[nodiscard]] Launch launch_of(const Config& config) const;
  /// In the order in which they are tried as the reference.
  [[nodiscard]] std::vector<Config> reference_configs(std::size_t count) const;
  [[nodiscard]] Verification verification(const Emitted& emitted, const LocalCompiler& compiler) const;
  /// Compiles and verifies as `kernfit verify` does.
  [[nodiscard]] Outcome<VerifiedBinary> build(const Emitted& emitted, const LocalCompiler& compiler) const;
  [[nodiscard]] Outcome<VerifiedBinary> build_reference(const LocalCompiler& compiler) const;

  t1::Problem problem_;
  /// Finding compilers is slow, so each build starts from a copy of what the last one knew.
  mutable std::optional<Compilers> compilers_;
  mutable std::mutex mutex_;
};

}  // namespace kernfit
