#pragma once

#include <chrono>
#include <memory>

#include "core/binary.h"
#include "core/check.h"
#include "core/space.h"
#include "kernels/ir/emit_cuda.h"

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

/// All that the tuning loop needs to know of a built-in operator's workload or of a user kernel. The
/// functions that it returns must not outlive it.
class Tunable {
 public:
  virtual ~Tunable() = default;

  /// The operator, such as "conv2d".
  [[nodiscard]] virtual std::string_view op() const = 0;
  /// The canonical text, with every key. It is the workload's key in the log.
  [[nodiscard]] virtual std::string workload() const = 0;
  /// Equal for workloads that share their good configs, such as those that differ only in the epilogue.
  [[nodiscard]] virtual std::string core_workload() const = 0;
  /// A short form for tables.
  [[nodiscard]] virtual std::string label() const = 0;

  /// Two for each multiply-add, without the epilogue. 0 where there are none, or the work is unknown.
  [[nodiscard]] virtual std::int64_t flops() const { return 0; }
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
};

using TunablePtr = std::shared_ptr<const Tunable>;

}  // namespace kernfit
