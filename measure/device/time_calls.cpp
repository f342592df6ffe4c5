#include "measure/device/time_calls.h"

#include <algorithm>

namespace kernfit {

Measurement time_calls(Device& device, std::span<const Call> calls, const Timing& timing) {
  const double once = device.time(calls, 1, 1).front();
  const auto repeats = static_cast<std::int64_t>(
      std::clamp(timing.replay_us / once, 1.0, static_cast<double>(timing.repeats)));
  // Where one run outlasts a whole replay's allowance, three tell enough.
  std::vector<double> times = device.time(
      calls, repeats, once > timing.replay_us ? std::min<std::int64_t>(timing.replays, 3) : timing.replays);
  std::ranges::sort(times);
  return {times[times.size() / 2], times[times.size() * 3 / 4] - times[times.size() / 4]};
}

}  // namespace kernfit
