#pragma once

#include <chrono>
#include <memory>
#include <span>

#include "core/binary.h"
#include "core/check.h"
#include "core/plan.h"
#include "core/space.h"
#include "kernels/ir/emit_cuda.h"
#include "kernfit/target.h"

namespace kernfit {

/// This machine's NVRTC, for sources that include the user's files.
struct LocalCompiler {
  Target target;
  /// The command that starts a compiler process, and the library that it loads.
  std::vector<std::string> command;
  std::string library;
  std::chrono::duration<double> timeout{60};
};

/// Compiles and verifies one kernel. It blocks, and several may run at once.
using LocalBuild = std::function<Outcome<VerifiedBinary>(const LocalCompiler&)>;

/// How a kernel becomes a binary. A self-contained source can be cached, and compiled on a remote board.
using BuildRecipe = std::variant<Emitted, LocalBuild>;

struct TuningBudget {
  std::optional<std::int64_t> trials;
  std::optional<double> seconds;
};

struct WorkloadNames {
  /// The operator, such as "conv2d".
  std::string_view op;
  /// The canonical text, with every key. It is the workload's key in the log.
  std::string workload;
  /// Equal for workloads that share their good configs, such as those that differ only in the epilogue.
  std::string core_workload;
  /// A short form for tables.
  std::string label;
  /// Two for each multiply-add, without the epilogue. 0 where there are none, or the work is unknown.
  std::int64_t flops = 0;
};

/// All that the tuning loop needs to know of a built-in operator's workload or of a user kernel. The
/// functions that it returns must not outlive it.
class Tunable {
 public:
  explicit Tunable(WorkloadNames names) : names_(std::move(names)) {}
  virtual ~Tunable() = default;

  [[nodiscard]] std::string_view op() const { return names_.op; }
  [[nodiscard]] const std::string& workload() const { return names_.workload; }
  [[nodiscard]] const std::string& core_workload() const { return names_.core_workload; }
  [[nodiscard]] const std::string& label() const { return names_.label; }
  [[nodiscard]] std::int64_t flops() const { return names_.flops; }

  /// The roofline bound: no kernel for the workload is faster on the target. 0 where the work is unknown.
  [[nodiscard]] virtual double roofline_us(const Target& /*target*/) const { return 0; }
  /// The cost model's time in microseconds, corrected by the compiled kernel's registers and spills.
  [[nodiscard]] virtual double predict(const Config& config, const Binary& binary,
                                       const Target& target) const = 0;

  /// The search spaces that suit the target. They may outlive this object.
  [[nodiscard]] virtual std::vector<Space> spaces(const Target& target) const = 0;
  /// A config to try first.
  [[nodiscard]] virtual std::optional<Config> default_config() const { return std::nullopt; }
  /// Replaces the tuner's default budget when this is the only task.
  [[nodiscard]] virtual std::optional<TuningBudget> default_budget() const { return std::nullopt; }

  /// A config's plan and source, or the reason that the verifier rejects it before compiling.
  [[nodiscard]] virtual Outcome<Emitted> emit(const Config& config, const Target& target) const = 0;
  /// What the log stores, and `kernfit show` prints, as the config's schedule.
  [[nodiscard]] virtual std::string schedule_text(const Config& config) const = 0;
  [[nodiscard]] virtual BuildRecipe recipe(Emitted emitted) const { return emitted; }

  /// The inputs and tolerances with which candidates are checked.
  [[nodiscard]] virtual Check check(CheckKind kind, std::uint32_t seed) const = 0;
  /// For the kernel that computes the expected outputs.
  [[nodiscard]] virtual BuildRecipe reference_recipe() const = 0;
  /// Computes one output element on the CPU, to spot-check the reference kernel. Empty if that is impossible.
  [[nodiscard]] virtual std::function<double(std::int64_t)> cpu_reference(const Check& /*check*/) const {
    return {};
  }
  /// A warning for the user where the check is weaker than a comparison with a true reference.
  [[nodiscard]] virtual std::string check_notice() const { return {}; }

 private:
  WorkloadNames names_;
};

using TunablePtr = std::shared_ptr<const Tunable>;

/// What an operator's roofline bound depends on, besides its FLOPs and its buffers.
struct Roofline {
  DType dtype = DType::F32;
  bool accumulate_f16 = false;
  /// If not, only the outputs count as traffic.
  bool reads_all_inputs = true;

  /// By the fastest instructions that the types allow.
  [[nodiscard]] double peak_flops_per_us(const Target& target) const;
  /// A launch, and then the arithmetic or the DRAM traffic at the board's peak rate, whichever takes longer.
  [[nodiscard]] double bound_us(double flops, std::span<const Buffer> buffers, const Target& target) const;
};

}  // namespace kernfit
