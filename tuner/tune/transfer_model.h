#pragma once

#include "kernels/ops/tunable.h"
#include "search/strategy.h"
#include "search/time_model.h"
#include "tuner/log/tuning_log.h"
#include "tuner/tune/workload_shape.h"

namespace kernfit {

/// Transfers what was measured, in the log and by this run's other tasks, to a task on one board: as configs
/// to try early, and as a correction of the cost model.
class TransferModel {
 public:
  /// Starts with no measurements, as a replay does.
  TransferModel() = default;
  /// The log must outlive this.
  TransferModel(const TuningLog& log, Target target);
  TransferModel(const TransferModel&) = delete;
  TransferModel& operator=(const TransferModel&) = delete;

  /// Learns from the log's trials of the workloads and boards that are most like this one, and gives the
  /// nearest winners.
  std::vector<Config> learn_from_log(const Tunable& tunable);

  /// Takes a trial that this run has measured.
  void add(const Record& record, std::span<const Space> spaces);

  /// The correction includes what is learnt later, so it must not outlive this model.
  Correction correction();

  /// The config that this run has found fastest for the core workload, whatever the epilogue.
  [[nodiscard]] std::optional<Config> leader(const std::string& core_workload) const;

  /// Whether it has learnt from any of the log's measurements.
  [[nodiscard]] bool has_measurements() const;

  /// An analytic time, corrected by all that is known. Where the workload itself was measured on this board,
  /// no other config is predicted to beat the winner.
  double predict(const Tunable& tunable, std::span<const Space> spaces, const Config& config,
                 double analytic_us);

 private:
  /// A measured context of the log.
  struct LoggedContext {
    Record winner;
    WorkloadShape shape;
    /// Null for a board of which only the name is known.
    const Target* board = nullptr;
    bool is_learnt = false;
  };

  [[nodiscard]] double distance_to(const LoggedContext& logged, const WorkloadShape& shape) const;
  void learn(LoggedContext& logged);
  void learn(const Record& record, std::span<const Space> spaces, bool foreign);

  const TuningLog* log_ = nullptr;
  Target target_;
  std::vector<LoggedContext> logged_;
  TimeModel model_;
  std::size_t learnt_ = 0;
  /// By core workload.
  std::map<std::string, Record> leaders_;
};

}  // namespace kernfit
