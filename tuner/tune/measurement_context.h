#pragma once

#include "kernels/ops/tunable.h"
#include "measure/boards/board_pool.h"
#include "measure/compile/compile_pool.h"
#include "tuner/log/record.h"
#include "tuner/tune/board_choice.h"

namespace kernfit {

/// The value of --nvrtc that makes the remote boards compile.
constexpr std::string_view kBoardsNvrtc = "board";

struct MeasurementOptions {
  std::optional<Target> target;
  /// Starts a process that runs serve_worker.
  Command worker;
  ToolchainSearch toolchains;
  CompilePool::Options compiling;
  RemoteOptions remotes;
  Notify notify = [](const std::string& /*line*/) {};
};

/// Where a run's candidates are compiled and timed: the local GPU, remote boards of one kind, or the cost
/// model for a target that is not there.
struct MeasurementContext {
  Mode mode = Mode::Predicted;
  Target target;
  std::string device;
  Toolchain toolchain;
  /// Why times are predicted rather than measured.
  std::string reason;
  /// Null when predicting.
  std::unique_ptr<BoardPool> boards;
  /// Null unless the boards compile. `pool` then uses it.
  std::unique_ptr<BoardPool> board_compilers;
  std::unique_ptr<CompilePool> pool;
  /// How many compiles run at once.
  int compilers = 1;
  LocalCompiler local_compiler;

  [[nodiscard]] Context context_of(const Tunable& tunable) const;

  /// Waits for the compile, and applies the verifier's second stage.
  [[nodiscard]] Outcome<VerifiedBinary> verify(Plan plan, CompilePool::Result compiled) const;
  /// The same for a known-good kernel, such as a reference. A rejection then means that the toolchain is
  /// broken, so it throws EnvironmentError.
  [[nodiscard]] VerifiedBinary trust(Plan plan, CompilePool::Result compiled) const;
};

/// Compiles a known-good kernel and runs it on every board. Throws EnvironmentError, with the remedy, if any
/// step fails.
MeasurementContext open_measurement(const MeasurementOptions& options);

/// What the boards need to check a task's candidates on inputs of one kind. It must not outlive `tunable`.
TaskData task_data(const Tunable& tunable, const VerifiedBinary& reference, CheckKind kind,
                   std::uint32_t seed);

}  // namespace kernfit
