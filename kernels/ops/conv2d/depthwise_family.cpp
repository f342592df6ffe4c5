// Groups of one input channel: kernels/device/depthwise_conv.cuh.

#include "core/arithmetic.h"
#include "kernels/ir/tiling.h"
#include "kernels/ops/conv2d/routine.h"

namespace kernfit::conv2d {
namespace {

// The routine unrolls over a tile's window, so that bounds the code and the time to compile it.
constexpr std::int64_t kLargestWindow = 160;

enum Taps : std::int64_t { kOneTap, kOneRow, kWholeFilter };

struct Knobs {
  std::int64_t thread_p;
  std::int64_t thread_q;
  std::int64_t thread_c;
  std::int64_t threads;
  /// How much of the filter is in registers at once: one of Taps.
  std::int64_t taps;
};

std::vector<Knob> knobs() {
  return {{"thread_p", {1, 2, 4, 7}},
          {"thread_q", {1, 2, 4, 7}},
          {"thread_c", {1, 2, 4, 8}},
          {"threads", {32, 64, 128, 256, 512}},
          {"taps", {kOneTap, kOneRow, kWholeFilter}}};
}

std::int64_t taps_down(const Conv2d& conv, const Knobs& knobs) {
  return knobs.taps == kWholeFilter ? conv.r : 1;
}
std::int64_t taps_across(const Conv2d& conv, const Knobs& knobs) {
  return knobs.taps == kOneTap ? 1 : conv.s;
}

bool suits(const Conv2d& conv, const Target& /*target*/) { return conv.group_channels() == 1; }

std::optional<KernelCost> cost(const Conv2d& conv, const Target& /*target*/, KnobValues values) {
  const auto knobs = knobs_from<Knobs>(values);
  const std::int64_t down = taps_down(conv, knobs);
  const std::int64_t across = taps_across(conv, knobs);
  const std::int64_t height = (knobs.thread_p - 1) * conv.stride_y + (down - 1) * conv.dilation_y + 1;
  const std::int64_t width = (knobs.thread_q - 1) * conv.stride_x + (across - 1) * conv.dilation_x + 1;
  if (knobs.thread_c > widest_vector(conv.math.dtype, conv.k) || knobs.thread_p > conv.p() ||
      knobs.thread_q > conv.q() || saturating_multiply(height, width) > kLargestWindow) {
    return std::nullopt;
  }
  const std::int64_t pixels = knobs.thread_p * knobs.thread_q;
  const std::int64_t row_loads = std::min(width, knobs.thread_q * across);
  const std::int64_t registers = 24 + knobs.thread_c * (pixels + down * across + 2 * row_loads);
  if (registers > 320) return std::nullopt;

  const auto rounds = static_cast<double>(conv.r * conv.s) / static_cast<double>(down * across);
  const double loads =
      rounds * static_cast<double>(std::min(height, knobs.thread_p * down) * row_loads + down * across);
  const auto channels = static_cast<double>(knobs.thread_c);
  const auto bytes = static_cast<double>(conv.element_bytes());
  const auto warps = static_cast<double>(knobs.threads) / 32;
  const double outputs = static_cast<double>(pixels) * channels;
  const double instructions = 60 + outputs * static_cast<double>(conv.r * conv.s + 3) +
                              loads * (4 + (conv.element_bytes() == 2 ? channels : 0));
  const std::int64_t tiles = conv.n * ceil_div(conv.p(), knobs.thread_p) *
                             ceil_div(conv.q(), knobs.thread_q) * (conv.k / knobs.thread_c);
  const auto inputs =
      static_cast<double>(height * std::min(width, knobs.thread_q * conv.stride_x)) * channels;
  return KernelCost{.blocks = ceil_div(tiles, knobs.threads),
                    .threads = knobs.threads,
                    .registers = registers,
                    .issue_cycles = warps * instructions / 4,
                    .shared_cycles = warps * loads * std::max(1.0, channels * bytes / 4),
                    .l2_bytes = warps * 32 * bytes * (inputs + 1.5 * outputs),
                    .trips = 1 + rounds * (0.7 + loads / rounds / 24),
                    .footprint_bytes = conv.footprint_bytes()};
}

Schedule schedule(const Conv2d& conv, KnobValues values) {
  const auto knobs = knobs_from<Knobs>(values);
  Schedule schedule;
  schedule.steps = {
      step::Fuse{{"g", "k"}, "channel"},
      step::Split{"channel", knobs.thread_c, "channel_outer", "channel_run"},
      step::Split{"p", knobs.thread_p, "p_outer", "p_tile"},
      step::Split{"q", knobs.thread_q, "q_outer", "q_tile"},
      step::Split{"r", taps_down(conv, knobs), "r_step", "r_tile"},
      step::Split{"s", taps_across(conv, knobs), "s_step", "s_tile"},
      step::Fuse{{"n", "p_outer", "q_outer", "channel_outer"}, "tile"},
      step::Split{"tile", knobs.threads, "block", "thread"},
      step::Bind{"block", LaunchAxis::BlockX},
      step::Bind{"thread", LaunchAxis::ThreadX},
      step::Stage{"input", MemorySpace::Registers},
      step::Stage{"weight", MemorySpace::Registers},
      step::Vectorize{"channel_run"},
      step::Call{"depthwise_conv",
                 {"r_step", "s_step", "r_tile", "s_tile", "c", "p_tile", "q_tile", "channel_run"}}};
  return schedule;
}

Routine fit(const Conv2d& conv, const Stage& stage) {
  require(conv.group_channels() == 1, "each group must have one input channel");
  const auto [image] = levels_of(stage, {"n"}, kAnywhereOutside);
  const auto [tiles_y, height] = levels_of(stage, {"p"}, kAnywhereOutside, kInRoutine);
  const auto [tiles_x, width] = levels_of(stage, {"q"}, kAnywhereOutside, kInRoutine);
  const auto [runs, run] = levels_of(stage, {"g", "k"}, kAnywhereOutside, kInRoutine);
  const auto [steps_down, down] = levels_of(stage, {"r"}, kInRoutine, kInRoutine);
  const auto [steps_across, across] = levels_of(stage, {"s"}, kInRoutine, kInRoutine);
  levels_of(stage, {"c"}, kInRoutine);
  require(conv.r % down.extent == 0 && conv.s % across.extent == 0,
          "the tiles of taps must divide the filter");
  require(widest_vector(conv.math.dtype, conv.k) % run.extent == 0,
          "a run of channels must be a power of two, of at most 16 bytes, that divides the channels");
  require(run.vectorized || run.extent == 1, "a run of channels must be vectorized");
  for (const std::string_view buffer : {"input", "weight"}) slots_of(stage, buffer, MemorySpace::Registers);

  Routine routine = base_routine(conv, {conv.k, run.extent, run.extent}, "packed_weight");
  routine.header = "kernels/device/depthwise_conv.cuh";
  routine.type = "kf::DepthwiseConv";
  routine.constants.insert(routine.constants.end(), {{"kRun", run.extent},
                                                     {"kTileHeight", height.extent},
                                                     {"kTileWidth", width.extent},
                                                     {"kTapsDown", down.extent},
                                                     {"kTapsAcross", across.extent}});
  routine.coordinates = {image.id, tiles_y.id, tiles_x.id, runs.id};
  const std::int64_t taps = conv.r * conv.s;
  routine.workspaces.push_back(packed_buffer("packed_weight", conv.math.dtype,
                                             {"weight", {conv.k, taps}, {{1, 1, taps}, {0, 1, conv.k}}}));
  return routine;
}

}  // namespace

Family depthwise_family(const Conv2d& conv) {
  return family_for(conv, "depthwise", "depthwise_conv", knobs(), suits, cost, schedule, fit);
}

}  // namespace kernfit::conv2d
