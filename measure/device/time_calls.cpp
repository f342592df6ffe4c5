#include <algorithm>

#include "measure/device/trial_runner.h"

namespace kernfit {
namespace {

/// Times are stable once their quartiles lie within this fraction of their median.
constexpr double kStableSpread = 0.03;
/// No replays are added past this much time on the GPU, which keeps a slow plan within its trial's limit.
constexpr double kMostExtendedUs = 1e6;

Measurement summary_of(std::vector<double>& times) {
  std::ranges::sort(times);
  return {times[times.size() / 2], times[times.size() * 3 / 4] - times[times.size() / 4], std::ssize(times)};
}

}  // namespace

Measurement time_calls(Device& device, std::span<const Call> calls, const Timing& timing) {
  const double once = device.time(calls, 1, 1).front();
  if (timing.give_up_us > 0 && once > timing.give_up_us) return {.time_us = once, .replays = 1};

  const auto repeats = static_cast<std::int64_t>(
      std::clamp(timing.replay_us / once, 1.0, static_cast<double>(timing.repeats)));
  // If one run already exceeds the time allowed for a replay, three replays at a time are enough.
  const std::int64_t replays =
      once > timing.replay_us ? std::min<std::int64_t>(timing.replays, 3) : timing.replays;
  std::vector<double> times;
  while (true) {
    std::ranges::copy(device.time(calls, repeats, replays), std::back_inserter(times));
    Measurement summary = summary_of(times);
    const bool stable = summary.spread_us <= kStableSpread * summary.time_us;
    const bool affordable =
        once * static_cast<double>(repeats * (summary.replays + replays)) <= kMostExtendedUs;
    if (stable || !affordable || summary.replays + replays > timing.most_replays) return summary;
  }
}

}  // namespace kernfit
