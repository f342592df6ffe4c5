#pragma once

#include <atomic>

#include "measure/boards/throttle_detector.h"
#include "measure/rpc/worker_client.h"

namespace kernfit {

/// Shows the user one line. Any thread may call it.
using Notify = std::function<void(const std::string&)>;

/// What each board of a run is compared with, so that all their times are comparable.
struct BoardBaseline {
  /// Describes all that must be equal between boards. `kind` is the description that this run requires.
  std::function<std::string(const WorkerClient&)> kind_of;
  std::string kind;
  /// The kernels that fill and compare buffers. Unset for boards that only compile.
  std::optional<Binary> harness;
  Notify notify = [](const std::string& /*line*/) {};
  /// The best time of the control kernel, a fixed workload that shows a board's speed, on the first board to
  /// join.
  std::atomic<double> control_us = 0;
};

/// Records that a board was lost while it ran a candidate. It turns false if only the connection had failed.
using Strike = std::shared_ptr<std::atomic<bool>>;

/// One GPU of a run, used by one thread at a time. Members throw as WorkerClient's do.
class Board {
 public:
  Board(WorkerClient client, std::shared_ptr<BoardBaseline> baseline)
      : client_(std::move(client)), baseline_(std::move(baseline)) {}

  [[nodiscard]] const std::string& name() const { return client_.route().name; }
  [[nodiscard]] bool has_joined() const { return joined_; }
  WorkerClient& client() { return client_; }

  /// Connects if need be, checks that the board is of the run's kind, and runs its self-test.
  void join(const std::stop_token& stop = {});
  void leave();
  Strike strike(const BoardLost& lost);
  /// Whether one more candidate may be blamed for taking this board down. If several take it down in a row,
  /// with no finished trial in between, the board itself is at fault.
  bool take_blame() { return ++blames_in_a_row_ <= kMostBlamesInARow; }

  /// Times the candidate again after a pause if the board was throttled.
  TrialResult measure(const TaskData& task, const VerifiedBinary& candidate, const Timing& timing,
                      Seconds limit, const std::stop_token& stop);
  /// The measurement, as the run's first board at its full speed would have given it.
  [[nodiscard]] Measurement calibrated(Measurement measurement) const;

 private:
  static constexpr int kMostBlamesInARow = 2;

  bool observe(double control_us);

  WorkerClient client_;
  std::shared_ptr<BoardBaseline> baseline_;
  bool joined_ = false;
  bool sets_baseline_ = false;
  bool has_warned_ = false;
  int blames_in_a_row_ = 0;
  ThrottleDetector throttle_;
  Patience::Clock::time_point created_ = Patience::Clock::now();
  /// The last strike, and the server process at that time. If that process is still there, only the
  /// connection failed.
  Strike doubtful_;
  std::string instance_;
};

/// False if a stop was requested.
bool sleep_for(Seconds time, const std::stop_token& stop);

}  // namespace kernfit
