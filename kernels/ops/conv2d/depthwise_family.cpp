// Groups of few input channels: kernels/ops/conv2d/depthwise_conv.cuh.

#include "core/arithmetic.h"
#include "kernels/ops/conv2d/routine.h"

namespace kernfit::conv2d {
namespace {

// The routine unrolls over a tile's window, so that bounds the code and the time to compile it.
constexpr std::int64_t kLargestWindow = 160;

constexpr std::int64_t kMostOutputs = 256;
constexpr std::int64_t kMostGroupChannels = 8;

/// In f16, a longer sum would round too much.
constexpr std::int64_t kLongestHalfSum = 160;

struct Narrow : Conv2d {
  bool half2 = false;

  [[nodiscard]] const char* routine() const { return half2 ? "half2_direct" : "depthwise_conv"; }
  /// Those that one register holds, and one instruction multiplies.
  [[nodiscard]] std::int64_t value_channels() const { return half2 ? 2 : 1; }
};

/// The last two differ in how many rows of the input are prefetched.
enum Taps : std::int64_t { kOneTap, kOneRow, kWholeFilter, kWholeFilterAndMoreRows };

struct Knobs {
  std::int64_t thread_p;
  std::int64_t thread_q;
  std::int64_t thread_c;
  std::int64_t threads;
  /// How much of the filter is in registers at once: one of Taps.
  std::int64_t taps;
};

std::vector<Knob> knobs() {
  return {{"thread_p", {1, 2, 4, 7, 14}},
          {"thread_q", {1, 2, 4, 7}},
          {"thread_c", {1, 2, 4, 8}},
          {"threads", {32, 64, 128, 256, 512}},
          {"taps", {kOneTap, kOneRow, kWholeFilter, kWholeFilterAndMoreRows}}};
}

/// What a run of output channels reads of one pixel.
struct PixelInputs {
  std::int64_t count;
  std::int64_t vector;

  PixelInputs(const Conv2d& conv, std::int64_t run) {
    const bool cuts_groups = run % conv.columns() != 0 && conv.columns() % run != 0;
    count = (cuts_groups ? run : ceil_div(run, conv.columns())) * conv.group_channels();
    vector = widest_vector(conv.math.dtype, cuts_groups ? conv.group_channels() : count);
  }
};

/// The inputs that a thread reads for the taps in its registers.
struct ThreadWindow {
  std::int64_t taps_down;
  std::int64_t taps_across;
  std::int64_t height;
  std::int64_t width;
  std::int64_t row_loads;
  std::int64_t row_registers;
  std::int64_t rows_ahead;

  ThreadWindow(const Conv2d& conv, const Knobs& knobs)
      : taps_down(knobs.taps >= kWholeFilter ? conv.r : 1),
        taps_across(knobs.taps == kOneTap ? 1 : conv.s),
        height((knobs.thread_p - 1) * conv.stride_y + (taps_down - 1) * conv.dilation_y + 1),
        width((knobs.thread_q - 1) * conv.stride_x + (taps_across - 1) * conv.dilation_x + 1),
        row_loads(std::min(width, knobs.thread_q * taps_across)),
        row_registers(row_loads *
                      ceil_div(PixelInputs(conv, knobs.thread_c).count * conv.element_bytes(), 4)),
        rows_ahead(
            std::min(height, ceil_div(knobs.taps == kWholeFilterAndMoreRows ? 64 : 24, row_registers))) {}
};

/// Two adjacent outputs must read the same input, or adjacent ones.
bool takes_half2(const Conv2d& conv) {
  return conv.math.accumulate_f16 && conv.k % 2 == 0 && conv.reduction() <= kLongestHalfSum &&
         (conv.columns() % 2 == 0 || conv.columns() * conv.group_channels() == 1);
}

/// FP32 holds whole numbers up to 2^24.
bool sums_exactly(const Conv2d& conv) {
  return !is_integer(conv.math.dtype) || conv.reduction() <= (1 << 24) / (255 * 128);
}

bool suits(const Narrow& conv, const Target& target) {
  if (!sums_exactly(conv)) return false;
  if (conv.half2)
    return takes_half2(conv) && conv.group_channels() <= kMostGroupChannels && gemm::has_half2(target);
  // Tensor cores do better on one wide group.
  const bool has_rival = conv.groups == 1 && gemm::has_mma(gemm::MmaKind::Sync, conv.math.dtype, target);
  return conv.group_channels() <= (has_rival ? 1 : kMostGroupChannels);
}

std::optional<KernelCost> cost(const Narrow& conv, const Target& /*target*/, KnobValues values) {
  const auto knobs = knobs_from<Knobs>(values);
  const auto [down, across, height, width, row_loads, row_registers, rows_ahead] = ThreadWindow(conv, knobs);
  const std::int64_t pixels = knobs.thread_p * knobs.thread_q;
  if (knobs.thread_c < conv.value_channels() || knobs.thread_c > widest_vector(conv.math.dtype, conv.k) ||
      knobs.thread_p > conv.p() || knobs.thread_q > conv.q() ||
      saturating_multiply(height, width) > kLargestWindow) {
    return std::nullopt;
  }
  const std::int64_t weights = down * across * conv.group_channels();
  // With all the taps at hand, only the rows of outputs that they span are under way.
  const std::int64_t open_rows =
      down * across < conv.r * conv.s
          ? knobs.thread_p
          : std::min(knobs.thread_p, ceil_div(conv.window_height(), conv.stride_y));
  const std::int64_t registers = 20 +
                                 knobs.thread_c *
                                     (open_rows * knobs.thread_q + weights + conv.value_channels()) /
                                     conv.value_channels() +
                                 std::min(height, rows_ahead + 1) * row_registers;
  if (registers > 300 ||
      pixels * knobs.thread_c * conv.group_channels() > kMostOutputs * conv.value_channels())
    return std::nullopt;

  const double rounds = real(conv.r * conv.s) / real(down * across);
  const PixelInputs inputs(conv, knobs.thread_c);
  const double pixel_loads = rounds * real(std::min(height, knobs.thread_p * down) * row_loads);
  const double weight_loads = real(conv.reduction());
  const double loads = pixel_loads * real(inputs.count) / real(inputs.vector) + weight_loads;
  const double channels = real(knobs.thread_c);
  const double bytes = real(conv.element_bytes());
  const double warps = real(knobs.threads) / 32;
  const double outputs = real(pixels) * channels;
  const double conversions = pixel_loads * real(inputs.count) + weight_loads * channels;
  const double instructions = 45 + 2 * loads +
                              (conv.half2 ? outputs * (real(conv.reduction()) / 2 + 4)
                                          : outputs * real(conv.reduction() + 2) +
                                                (conv.element_bytes() < 4 ? conversions * 2 / bytes : 0));
  const std::int64_t tiles = conv.n * ceil_div(conv.p(), knobs.thread_p) *
                             ceil_div(conv.q(), knobs.thread_q) * (conv.k / knobs.thread_c);
  // The constants below are fitted to MobileNetV2's layers on an H200. The tiles of a block lie side by side,
  // and share their edges in L1. Each further round finds most of its inputs there too.
  const double warp_tiles = 32 * channels / real(conv.k);
  const double edge = real(conv.window_width() - conv.stride_x) / std::max(1.0, warps * warp_tiles);
  const double fetched = real((knobs.thread_p - 1) * conv.stride_y + conv.window_height()) *
                         (real(knobs.thread_q * conv.stride_x) + edge) * channels * real(conv.c) /
                         real(conv.k) * (0.7 + 0.3 * rounds);
  const double lines = std::max(1.0, real(inputs.vector) * bytes / 4) + 0.55 * (1 + warp_tiles);
  const double refills = real(height - rows_ahead) / real(rows_ahead);
  return KernelCost{.blocks = ceil_div(tiles, knobs.threads),
                    .threads = knobs.threads,
                    .registers = registers,
                    .issue_cycles = 55 + warps * instructions / 4,
                    .shared_cycles = warps * (loads + real(pixels)) * lines,
                    .l2_bytes = warps * 32 * bytes * (fetched + 0.8 * outputs),
                    .trips = 0.5 + rounds * (0.3 + 0.15 * refills) + loads / 110,
                    .footprint_bytes = gemm_of(conv).footprint_bytes()};
}

Schedule schedule(const Narrow& conv, KnobValues values) {
  const auto knobs = knobs_from<Knobs>(values);
  const ThreadWindow window(conv, knobs);
  Schedule schedule;
  schedule.steps = {
      step::Fuse{{"g", "k"}, "channel"},
      step::Split{"channel", knobs.thread_c, "channel_outer", "channel_run"},
      step::Split{"p", knobs.thread_p, "p_outer", "p_tile"},
      step::Split{"q", knobs.thread_q, "q_outer", "q_tile"},
      step::Split{"r", window.taps_down, "r_step", "r_tile"},
      step::Split{"s", window.taps_across, "s_step", "s_tile"},
      step::Fuse{{"n", "p_outer", "q_outer", "channel_outer"}, "tile"},
      step::Split{"tile", knobs.threads, "block", "thread"},
      step::Bind{"block", LaunchAxis::BlockX},
      step::Bind{"thread", LaunchAxis::ThreadX},
      step::Stage{"input", MemorySpace::Registers, window.rows_ahead},
      step::Stage{"weight", MemorySpace::Registers},
      step::Vectorize{"channel_run"},
      step::Call{conv.routine(),
                 {"r_step", "s_step", "r_tile", "s_tile", "c", "p_tile", "q_tile", "channel_run"}}};
  return schedule;
}

Routine fit(const Narrow& conv, const Stage& stage) {
  require(conv.group_channels() <= kMostGroupChannels, "a group has at most 8 input channels");
  require(sums_exactly(conv), "an output sums at most 514 products of integers");
  const LoopForm form(stage, schedule(conv, kAnyKnobs), kAnywhereOutside,
                      {"n", "p_outer", "q_outer", "channel_outer"});
  const Loop& run = form["channel_run"];
  const std::int64_t down = form["r_tile"].extent;
  const std::int64_t across = form["s_tile"].extent;
  require(conv.r % down == 0 && conv.s % across == 0, "the tiles of taps must divide the filter");
  require(widest_vector(conv.math.dtype, conv.k) % run.extent == 0,
          "a run of channels must be a power of two, of at most 16 bytes, that divides the channels");
  require(run.vectorized || run.extent == 1, "a run of channels must be vectorized");
  require(!conv.half2 || (takes_half2(conv) && run.extent > 1),
          "it needs accumulate=f16, sums of at most 160 products, and channels in pairs");
  const std::int64_t rows_ahead =
      std::min(pipeline_stages_of(stage, "input", MemorySpace::Registers), kLargestWindow);
  pipeline_stages_of(stage, "weight", MemorySpace::Registers);

  const PixelInputs inputs(conv, run.extent);
  Routine routine = direct_routine(conv, run.extent, true, "kernels/ops/conv2d/depthwise_conv.cuh",
                                   conv.half2 ? "kf::Half2DirectConv" : "kf::DepthwiseConv");
  routine.calls_griddep_wait = true;
  routine.add({{"kRun", run.extent},
               {"kTileHeight", form["p_tile"].extent},
               {"kTileWidth", form["q_tile"].extent},
               {"kPixelInputs", inputs.count},
               {"kInVector", inputs.vector},
               {"kRowsAhead", rows_ahead},
               {"kTapsDown", down},
               {"kTapsAcross", across}});
  routine.coordinates = form.coordinates();
  const std::int64_t weights = conv.reduction();
  routine.workspaces.push_back(
      packed_buffer("packed_weight", conv.math.weight_type(),
                    {"weight", {conv.k, weights}, {{1, 1, weights}, {0, 1, conv.k}}}));
  return routine;
}

}  // namespace

Family depthwise_family(const Conv2d& conv) {
  return family_for(Narrow{conv}, "depthwise", "depthwise_conv", knobs(), suits, cost, schedule, fit);
}

Family half2_direct_family(const Conv2d& conv) {
  return family_for(Narrow{conv, true}, "half2_direct", "half2_direct", knobs(), suits, cost, schedule, fit);
}

}  // namespace kernfit::conv2d
