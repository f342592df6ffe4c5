#include "measure/boards/board.h"

#include <condition_variable>

#include "core/errors.h"

namespace kernfit {

bool sleep_for(Seconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
  return !stop.stop_requested();
}

void Board::join(const std::stop_token& stop) {
  try {
    if (!client_.is_connected()) client_.connect(stop);
    if (doubtful_ && client_.server().instance == instance_) *doubtful_ = false;
    doubtful_.reset();
    // A Jetson may come back from a reboot in another power mode.
    if (const std::string kind = baseline_->kind_of(client_); kind != baseline_->kind)
      throw environment_error("it is {}, and this run is on {}", kind, baseline_->kind);
    if (baseline_->harness) observe(client_.start(*baseline_->harness, stop));
    joined_ = true;
  } catch (...) {
    leave();
    throw;
  }
}

void Board::leave() {
  joined_ = false;
  client_.disconnect();
}

Strike Board::strike(const BoardLost& lost) {
  Strike strike = std::make_shared<std::atomic<bool>>(true);
  if (lost.when() == BoardLost::When::LinkInTrial) doubtful_ = strike;
  instance_ = client_.server().instance;
  return strike;
}

bool Board::observe(double control_us) {
  const bool throttled = throttle_.observe(control_us);
  double unset = 0;
  sets_baseline_ = sets_baseline_ || baseline_->control_us.compare_exchange_strong(unset, control_us);
  if (sets_baseline_) baseline_->control_us = throttle_.best_us();
  return throttled;
}

TrialResult Board::measure(const TaskData& task, const VerifiedBinary& candidate, const Timing& timing,
                           Seconds limit, const std::stop_token& stop) {
  TrialResult result = client_.run(task, candidate, timing, limit, stop);
  blames_in_a_row_ = 0;
  while (std::holds_alternative<Measurement>(result)) {
    const double control_us = std::get<Measurement>(result).control_us;
    if (!observe(control_us)) break;
    const auto start = Patience::Clock::now();
    const std::optional<Seconds> pause = throttle_.next_pause(start - created_);
    if (!pause) {
      if (std::exchange(has_warned_, true)) break;
      baseline_->notify(fmt::format(
          "{} is throttled or shared: the control kernel takes {:.0f}% longer than at its best. Trials are "
          "ranked with that allowed for, and finalists keep the times that were measured",
          name(), 100 * (control_us / throttle_.best_us() - 1)));
      break;
    }
    if (!sleep_for(*pause, stop)) throw ChannelError(ChannelError::Cause::Stopped, "stopped");
    result = client_.run(task, candidate, timing, limit, stop);
    throttle_.spend(Patience::Clock::now() - start);
  }
  return result;
}

Measurement Board::calibrated(Measurement measurement) const {
  measurement.scale = throttle_.scale(measurement.control_us, baseline_->control_us);
  measurement.time_us *= measurement.scale;
  measurement.spread_us *= measurement.scale;
  return measurement;
}

}  // namespace kernfit
