#pragma once

#include "kernels/ops/tunable.h"

namespace kernfit {

/// A naive kernel that computes what every candidate must. It has no launch where the check already holds the
/// expected outputs.
using Reference = Emitted;

/// One workload of a built-in operator. Its kernels are generated from a loop nest and a schedule.
class Operation : public Tunable {
 public:
  /// By the fastest instructions that the workload's types allow. 0 where they are unknown.
  [[nodiscard]] virtual double peak_flops_per_us(const Target& /*target*/) const { return 0; }

  /// The loop nest and its buffers, before any schedule.
  [[nodiscard]] virtual Program program() const = 0;
  /// For a config of one of the spaces.
  [[nodiscard]] virtual Schedule schedule(const Config& config) const = 0;
  /// See RoutineFitter.
  [[nodiscard]] virtual Routine fit_routine(const Stage& stage) const = 0;

  [[nodiscard]] virtual Reference reference() const = 0;
  /// One element of the output on the check's data, computed on the CPU in double precision.
  [[nodiscard]] virtual double expected(const Check& check, std::int64_t index) const = 0;

  [[nodiscard]] Outcome<Emitted> emit(const Config& config, const Target& target) const final;
  [[nodiscard]] std::string schedule_text(const Config& config) const final;
  [[nodiscard]] BuildRecipe reference_recipe() const final { return reference(); }
  [[nodiscard]] std::function<double(std::int64_t)> cpu_reference(const Check& data) const final;
};

using OperationPtr = std::shared_ptr<const Operation>;

/// Reads a workload such as `conv2d:c=64,h=56,k=64,r=3,pad=1`. Throws InputError naming the key at fault.
OperationPtr parse_workload(std::string_view text);
/// For a workload from a log. Null if it is a user kernel's, or one that this release cannot read.
OperationPtr try_parse_workload(std::string_view text);

Outcome<Program> lower(const Operation& operation, const Schedule& schedule);

/// Lowers, verifies and emits.
Outcome<Emitted> emit_schedule(const Operation& operation, const Schedule& schedule, const Target& target);

}  // namespace kernfit
