#pragma once

#include <mutex>

#include "interop/t1/problem.h"
#include "tuner/tune/own_kernel.h"
#include "tuner/tune/tune.h"
#include "verify/verification.h"

namespace kernfit {

/// A T1 problem as a task.
class T1Kernel final : public OwnKernel {
 public:
  explicit T1Kernel(t1::Problem problem) : problem_(std::move(problem)) {}

  [[nodiscard]] const t1::Problem& problem() const { return problem_; }
  [[nodiscard]] std::string notice() const override;
  /// Where the options have no budget, gives them the file's or the usual one.
  void adopt_budget(TuneOptions& options) const;

  [[nodiscard]] std::string_view op() const override { return "t1"; }
  [[nodiscard]] std::string workload() const override { return core_workload() + ",id=" + problem_.id; }
  [[nodiscard]] std::string core_workload() const override { return "t1:" + problem_.name; }
  [[nodiscard]] std::string label() const override { return problem_.name; }
  [[nodiscard]] std::int64_t flops() const override { return 0; }
  [[nodiscard]] std::vector<Space> spaces(const Target& /*target*/) const override { return {space()}; }
  [[nodiscard]] std::optional<Config> default_config() const override {
    return problem_.space.default_config();
  }

  /// Of a kernel that moves each buffer once. It sees occupancy and spills, and nothing of the kernel's work.
  [[nodiscard]] double predict(const Config& config, const Binary& binary,
                               const Target& target) const override;
  [[nodiscard]] Check check(CheckKind kind, std::uint32_t seed) const override;

  /// For a problem without a kernel, the source is only the defines.
  [[nodiscard]] Outcome<Emitted> emit(const Config& config, const Target& target) const override;
  [[nodiscard]] Outcome<VerifiedBinary> build(const Emitted& emitted, const BuildSetup& setup) const override;
  [[nodiscard]] Outcome<VerifiedBinary> build_reference(const BuildSetup& setup) const override;
  [[nodiscard]] Plan bound_plan(Plan plan, const std::string& cubin) const override;

 private:
  [[nodiscard]] const Space& space() const { return problem_.space.space(); }
  [[nodiscard]] const t1::Kernel& kernel() const;
  [[nodiscard]] Launch launch_of(const Config& config) const;
  /// In the order in which they are tried as the reference.
  [[nodiscard]] std::vector<Config> reference_configs(std::size_t count) const;
  [[nodiscard]] Verification verification(const Emitted& emitted, const BuildSetup& setup) const;

  t1::Problem problem_;
  /// Finding compilers is slow, so each build starts from a copy of what the last one knew.
  mutable std::optional<Compilers> compilers_;
  mutable std::mutex mutex_;
};

}  // namespace kernfit
