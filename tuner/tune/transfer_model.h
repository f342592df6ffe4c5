#pragma once

#include "kernels/ops/operation.h"
#include "search/strategy.h"
#include "search/time_model.h"
#include "tuner/log/tuning_log.h"
#include "tuner/tune/workload_shape.h"

namespace kernfit {

/// What has been measured, in the log and by the tasks of this run, as it bears on one board.
class TransferModel {
 public:
  /// For a replay, which knows nothing but the answers to its own look-ups.
  TransferModel() = default;
  /// The log must outlive this.
  TransferModel(const TuningLog& log, Target target);
  TransferModel(const TransferModel&) = delete;
  TransferModel& operator=(const TransferModel&) = delete;

  /// Learns from the log's trials of the workloads and boards that are most like this one, and gives the
  /// nearest winners.
  std::vector<Config> study(const Operation& operation);

  /// Takes a trial that this run has measured.
  void add(const Record& record, std::span<const Space> spaces);

  /// It follows what is learnt later, and must not outlive this.
  Correction correction();

  /// The config that this run has found fastest for the core workload, whatever the epilogue.
  [[nodiscard]] std::optional<Config> leader(const std::string& core_workload) const;

  /// Whether the log holds any that a prediction for this board may use.
  [[nodiscard]] bool has_measurements() const;

  /// An analytic time, corrected by all that is known. Where the workload itself was measured on this board,
  /// no other config is predicted to beat the winner.
  double predict(const Operation& operation, std::span<const Space> spaces, const Config& config,
                 double analytic_us);

 private:
  /// A measured context of the log.
  struct Precedent {
    Record winner;
    WorkloadShape shape;
    /// Null for a board of which only the name is known.
    const Target* board = nullptr;
    bool is_learnt = false;
  };

  [[nodiscard]] double distance_to(const Precedent& precedent, const WorkloadShape& shape) const;
  void learn(Precedent& precedent);
  void learn(const Record& record, std::span<const Space> spaces, bool foreign);

  const TuningLog* log_ = nullptr;
  Target target_;
  std::vector<Precedent> precedents_;
  TimeModel model_;
  std::size_t learnt_ = 0;
  /// By core workload.
  std::map<std::string, Record> leaders_;
};

}  // namespace kernfit
