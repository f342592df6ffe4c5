#include "measure/boards/measurement_batch.h"

#include <fmt/format.h>

#include <algorithm>

namespace kernfit {
namespace {

constexpr std::int64_t kStrikesToBlame = 2;

/// The median round. Its spread also covers what changed between the rounds.
Measurement over_rounds(std::vector<Measurement> rounds) {
  std::ranges::sort(rounds, {}, &Measurement::time_us);
  Measurement result = rounds[rounds.size() / 2];
  result.spread_us = std::max(result.spread_us, (rounds.back().time_us - rounds.front().time_us) / 2);
  result.replays = 0;
  for (const Measurement& round : rounds) result.replays += round.replays;
  return result;
}

class BatchJob final : public BoardJob {
 public:
  BatchJob(MeasurementBatch batch, std::function<void(BatchResults)> done)
      : batch_(std::move(batch)), done_(std::move(done)), states_(batch_.candidates.size()) {}

  void run(Board& board, const std::stop_token& stop) override {
    // Times from a board that was lost do not compare with this one's.
    for (CandidateState& state : states_) state.times.clear();
    for (int round = 0; round < batch_.rounds; ++round) {
      for (std::size_t turn = 0; turn < states_.size(); ++turn) {
        current_ = (turn + static_cast<std::size_t>(round)) % states_.size();
        if (!states_[current_].failure) time_current(board, stop);
      }
    }
    finish();
  }

  bool wants_retry(Board& board, const BoardLost& lost, const std::stop_token& stop) override {
    if (lost.when() == BoardLost::When::Between) return true;
    CandidateState& state = states_[current_];
    state.strikes.push_back(board.strike(lost));
    if (!state.is_out() || (answers_at_once(board, stop) && !state.is_out()) || !board.take_blame())
      return true;
    state.failure =
        reject(Verdict::DeviceFault,
               fmt::format("it took a board down twice, the second time {}: {}", board.name(), lost.what()),
               "check the board's power supply, its cooling and its free memory");
    if (std::ranges::any_of(states_, [](const CandidateState& other) { return !other.failure; })) return true;
    finish();
    return false;
  }

  void fail(std::exception_ptr error) override {
    results_.set_exception(std::move(error));
    done_(results_.get_future());
  }

 private:
  struct CandidateState {
    std::vector<Measurement> times;
    std::optional<TrialResult> failure;
    std::vector<Strike> strikes;

    [[nodiscard]] bool is_out() const {
      return std::ranges::count_if(strikes, [](const Strike& strike) { return strike->load(); }) >=
             kStrikesToBlame;
    }
  };

  /// Joining withdraws the last strike if only the link failed.
  static bool answers_at_once(Board& board, const std::stop_token& stop) {
    try {
      board.join(stop);
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  void time_current(Board& board, const std::stop_token& stop) {
    TrialResult result =
        board.measure(*batch_.data, batch_.candidates[current_], batch_.timing, batch_.limit, stop);
    if (const auto* measurement = std::get_if<Measurement>(&result)) {
      states_[current_].times.push_back(batch_.rounds == 1 ? board.calibrated(*measurement) : *measurement);
    } else {
      states_[current_].failure = std::move(result);
    }
  }

  void finish() {
    std::vector<TrialResult> results;
    results.reserve(states_.size());
    for (const CandidateState& state : states_)
      results.push_back(state.failure ? *state.failure : over_rounds(state.times));
    results_.set_value(std::move(results));
    done_(results_.get_future());
  }

  MeasurementBatch batch_;
  std::function<void(BatchResults)> done_;
  std::vector<CandidateState> states_;
  std::size_t current_ = 0;
  std::promise<std::vector<TrialResult>> results_;
};

}  // namespace

void measure(BoardPool& boards, MeasurementBatch batch, std::function<void(BatchResults)> done) {
  boards.submit(std::make_shared<BatchJob>(std::move(batch), std::move(done)));
}

TrialResult measure(BoardPool& boards, const TaskData& data, const VerifiedBinary& candidate,
                    const Timing& timing, Seconds limit) {
  const auto ended = std::make_shared<std::promise<BatchResults>>();
  std::future<BatchResults> results = ended->get_future();
  measure(boards, {std::make_shared<TaskData>(data), {candidate}, timing, limit},
          [ended](BatchResults ready) { ended->set_value(std::move(ready)); });
  return results.get().get().front();
}

}  // namespace kernfit
