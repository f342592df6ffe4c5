#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/binary.h"
#include "core/check.h"
#include "core/space.h"
#include "kernels/ir/emit_cuda.h"

namespace kernfit {

/// A naive kernel that computes what every candidate must. It has no launch where the check holds the
/// outputs.
struct Reference {
  Plan plan;
  std::string source;
};

/// One workload of one operator: everything that the tuner needs to know about it.
class Operation {
 public:
  virtual ~Operation() = default;

  /// The operator, such as "conv2d".
  [[nodiscard]] virtual std::string_view op() const = 0;
  /// The canonical text, with every key. It is the workload's key in the log.
  [[nodiscard]] virtual std::string workload() const = 0;
  /// Equal for workloads that differ only in ways, such as the epilogue, that leave a good config good.
  [[nodiscard]] virtual std::string core_workload() const = 0;
  /// A short form for tables.
  [[nodiscard]] virtual std::string label() const = 0;
  /// Two for each multiply-add, without the epilogue. 0 for an operator that has none.
  [[nodiscard]] virtual std::int64_t flops() const = 0;
  /// The roofline bound: no kernel for the workload is faster on the target. 0 where the work is unknown.
  [[nodiscard]] virtual double roofline_us(const Target& /*target*/) const { return 0; }
  /// By the fastest instructions that the workload's types allow. 0 where they are unknown.
  [[nodiscard]] virtual double peak_flops_per_us(const Target& /*target*/) const { return 0; }

  /// The schedule families that suit this workload on this target. They stay valid without the operation.
  [[nodiscard]] virtual std::vector<Space> spaces(const Target& target) const = 0;
  /// For a config of one of those spaces.
  [[nodiscard]] virtual Schedule schedule(const Config& config) const = 0;
  /// The space's estimate in microseconds, corrected by what the compiler made of the config.
  [[nodiscard]] virtual double predict(const Config& config, const Binary& binary,
                                       const Target& target) const = 0;

  /// The loop nest and its buffers, before any schedule.
  [[nodiscard]] virtual Program program() const = 0;
  /// See RoutineFitter.
  [[nodiscard]] virtual Routine fit_routine(const Stage& stage) const = 0;

  [[nodiscard]] virtual Check check(CheckKind kind, std::uint32_t seed) const = 0;
  [[nodiscard]] virtual Reference reference() const = 0;
  /// One element of the output on the check's data, computed on the CPU in double precision.
  [[nodiscard]] virtual double expected(const Check& check, std::int64_t index) const = 0;
};

using OperationPtr = std::shared_ptr<const Operation>;

/// Reads a workload such as `conv2d:c=64,h=56,k=64,r=3,pad=1`. Throws InputError naming the key at fault.
OperationPtr parse_workload(std::string_view text);

Outcome<Program> lower(const Operation& operation, const Schedule& schedule);

/// Lowers, verifies and emits.
Outcome<Emitted> emit_schedule(const Operation& operation, const Schedule& schedule, const Target& target);

}  // namespace kernfit
