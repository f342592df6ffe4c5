#pragma once

#include <atomic>

#include "measure/boards/throttle_detector.h"
#include "measure/rpc/worker_client.h"

namespace kernfit {

/// Takes a line for the user, on any thread.
using Notify = std::function<void(const std::string&)>;

/// What the boards of one run have in common.
struct Standard {
  /// All that must be equal for two boards' times to compare, and its value for this run.
  std::function<std::string(const WorkerClient&)> kind_of;
  std::string kind;
  /// Unset for boards that only compile.
  std::optional<Binary> harness;
  Notify notify = [](const std::string& /*line*/) {};
  /// The control kernel on the first board to join, at its fastest.
  std::atomic<double> control_us = 0;
};

/// That a board went away under a candidate. It turns false if the board proves to have been up all along.
using Strike = std::shared_ptr<std::atomic<bool>>;

/// One GPU of a run, used by one thread at a time. Members throw as WorkerClient's do.
class Board {
 public:
  Board(WorkerClient client, std::shared_ptr<Standard> standard)
      : client_(std::move(client)), standard_(std::move(standard)) {}

  [[nodiscard]] const std::string& name() const { return client_.route().name; }
  [[nodiscard]] bool has_joined() const { return joined_; }
  WorkerClient& client() { return client_; }

  /// Connects if need be, checks that the board is of the run's kind, and has it prove itself.
  void join(const std::stop_token& stop = {});
  void leave();
  Strike strike(const BoardLost& lost);
  /// Whether one more candidate may be blamed for taking this board down. A board that goes down under one
  /// after another, and finishes no trial in between, is itself at fault.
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
  std::shared_ptr<Standard> standard_;
  bool joined_ = false;
  bool sets_standard_ = false;
  bool has_warned_ = false;
  int blames_in_a_row_ = 0;
  ThrottleDetector throttle_;
  Patience::Clock::time_point created_ = Patience::Clock::now();
  /// The last strike, and the server's instance at that time.
  Strike doubtful_;
  std::string instance_;
};

/// False if a stop was requested.
bool sleep_for(Seconds time, const std::stop_token& stop);

}  // namespace kernfit
