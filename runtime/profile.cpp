#include "runtime/profile.h"

#include <algorithm>
#include <cmath>
#include <thread>
#include <utility>

namespace kernfit {
namespace {

constexpr std::int64_t kSamples = 15;

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// Sustained work runs a GPU into its power limit, and the clock then wanders by more than a layer takes. So
/// the calls run in a short burst, after a rest.
double rested_time_us(Device& device, std::span<const Call> calls, double expected_us) {
  constexpr double kReplayUs = 1000;
  constexpr std::int64_t kReplays = 3;
  constexpr double kRestPerWork = 3;
  // After a longer rest, a Jetson would lower its clock.
  constexpr double kLongestRestUs = 40000;
  const double repeats = std::clamp(std::floor(kReplayUs / std::max(expected_us, 1.0)), 1.0, 8.0);
  std::this_thread::sleep_for(std::chrono::duration<double, std::micro>(
      std::min(kLongestRestUs, kRestPerWork * (kReplays + 1) * repeats * expected_us)));
  return std::ranges::min(device.time(calls, static_cast<std::int64_t>(repeats), kReplays));
}

double time_alone_us(Device& device, Call call) {
  call.starts_early = false;
  return median(device.time({&call, 1}, 20, 3));
}

Profile layer_times(const Session& session, Device& device) {
  const Bundle& bundle = session.bundle();
  const std::vector<double> zeros(bundle.layers.size());
  Profile profile{.layers_us = zeros, .alone_us = zeros};
  double before = 0;
  for (std::size_t end = 1; end <= bundle.steps.size(); ++end) {
    const std::size_t layer = bundle.steps[end - 1].layer;
    if (end < bundle.steps.size() && bundle.steps[end].layer == layer) continue;
    const double so_far =
        std::max(before, rested_time_us(device, std::span(session.calls()).first(end), before));
    profile.layers_us[layer] = so_far - std::exchange(before, so_far);
    // Later layers will reuse the memory of its inputs.
    if (bundle.layers[layer].workload.empty())
      profile.alone_us[layer] = time_alone_us(device, session.calls()[end - 1]);
  }
  return profile;
}

}  // namespace

Profile profile_of(Session& session, Device& device) {
  Profile profile = layer_times(session, device);
  const auto runs = static_cast<std::int64_t>(std::clamp(20000 / session.time_us(2), 1.0, 200.0));
  std::vector<double> samples(kSamples);
  for (double& sample : samples) sample = session.time_us(runs);
  profile.latency_us = median(samples);
  return profile;
}

}  // namespace kernfit
