// A convolution, then a depthwise one or a pool: kernels/ops/chain/window_conv.cuh.

#include <variant>

#include "core/arithmetic.h"
#include "kernels/ops/chain/families.h"
#include "kernels/ops/conv2d/routine.h"
#include "kernels/ops/pool2d/pool2d.h"

namespace kernfit::chain {
namespace {

/// A block holds whole pixels, and all of the first filter for its channels.
constexpr std::int64_t kWidestPixel = 768;
constexpr std::int64_t kMostFilterBytes = 2304;
constexpr std::int64_t kWidestWindow = 7;

struct Pair {
  Conv2d first;
  /// A pool too, as a depthwise convolution.
  Conv2d second;
  bool is_pool = false;
  bool is_maximum = false;
  bool tensor_cores = false;

  [[nodiscard]] bool has_stem() const { return !conv2d::WidePatch::takes(first); }
  [[nodiscard]] const char* routine() const { return tensor_cores ? "mma_window" : "simt_window"; }
};

struct Knobs {
  std::int64_t tile_p;
  std::int64_t tile_q;
  std::int64_t thread_q;
  std::int64_t tile_k;
  std::int64_t warps;
};

using Patch = std::variant<conv2d::WidePatch, conv2d::StemPatch>;

struct Tiling {
  Tiling(const Pair& pair, const Knobs& knobs)
      : height((knobs.tile_p - 1) * pair.second.stride_y + pair.second.window_height()),
        width((knobs.tile_q - 1) * pair.second.stride_x + pair.second.window_width()),
        pixels(saturating_multiply(height, width)),
        patch(pair.has_stem() ? Patch(conv2d::StemPatch(pair.first, height, width))
                              : conv2d::WidePatch(pair.first, height, width)),
        part_m(pixels >= 64 * knobs.warps ? 32 : 16),
        row_bytes(knobs.tile_k * pair.second.element_bytes()) {
    // A stem's sums are long, so loading the weights' fragments for fewer pixels would bound it.
    if (pair.has_stem()) part_m = pixels >= 96 * knobs.warps ? 64 : pixels >= 24 * knobs.warps ? 32 : 16;
    std::visit(
        [&](const auto& either) {
          shared = {
              {"weight", either.weight_bytes(pair.first, knobs.tile_k)},
              {"weight_1", pair.is_pool ? 0 : pair.second.r * pair.second.s * row_bytes, "kTaps"},
              {"input", round_up(either.bytes(), 16), "kPatch"},
              {"the first layer's result", saturating_multiply(pixels, row_bytes + 16), "kFirstResult"}};
        },
        patch);
  }

  /// Of the first result.
  std::int64_t height;
  std::int64_t width;
  std::int64_t pixels;
  Patch patch;
  std::int64_t part_m;
  std::int64_t row_bytes;
  std::vector<Routine::SharedUse> shared;
};

DType accumulator_of(const Pair& pair) { return is_integer(pair.first.math.dtype) ? DType::I32 : DType::F32; }

bool suits(const Pair& pair, const Target& target) {
  return pair.tensor_cores == gemm::has_mma(gemm::MmaKind::Sync, pair.first.math.dtype, target);
}

double activation_cycles(const Epilogue& epilogue) { return epilogue.is_exact() ? 3.0 / 128 : 18.0 / 128; }

std::optional<KernelCost> cost(const Pair& pair, const Target& target, KnobValues values) {
  const auto knobs = knobs_from<Knobs>(values);
  const auto& [first, second, is_pool, is_maximum, tensor_cores] = pair;
  const std::int64_t down = ceil_div(second.p(), knobs.tile_p);
  const std::int64_t across = ceil_div(second.q(), knobs.tile_q);
  if (knobs.tile_q % knobs.thread_q != 0 || is_oversized(knobs.tile_k, 16, second.k) ||
      is_oversized(knobs.tile_p, 2, second.p()) || is_oversized(knobs.tile_q, 4, second.q()))
    return std::nullopt;
  const Tiling tiling(pair, knobs);
  const std::int64_t threads = 32 * knobs.warps;
  const std::int64_t run = std::min<std::int64_t>(16 / second.element_bytes(), 8);
  const std::int64_t items = knobs.tile_p * knobs.tile_q / knobs.thread_q * knobs.tile_k / run;
  const double item_rounds = real(ceil_div(items, threads));
  const double part_rounds = real(ceil_div(tiling.pixels, tiling.part_m * knobs.warps));
  const double results = real(round_up(tiling.pixels, 16) * knobs.tile_k);
  const double depth = real(tiling.shared[0].bytes) / real(knobs.tile_k * first.element_bytes());
  const double outputs = real(knobs.tile_p * knobs.tile_q * knobs.tile_k);
  // A thread's loads and instructions for one item.
  const double loads =
      real(second.r * (second.s + (knobs.thread_q - 1) * second.stride_x + second.window_width()));
  const double instructions = loads * real(run + 1) + real(second.r * second.s * knobs.thread_q * run) + 40;
  const double fragments = results * depth / 512 * real(first.element_bytes()) *
                           (1 / real(tiling.part_m) + 1 / real(knobs.tile_k));
  const double loaded = real(tiling.shared[0].bytes) + real(tiling.shared[2].bytes);
  // A stem's pixels are loaded a channel at a time.
  const double gathers = pair.has_stem() ? real(tiling.shared[2].bytes) / 40 : 0;
  const KernelCost cost{
      .blocks = second.n * down * across * ceil_div(second.k, knobs.tile_k),
      .threads = threads,
      .registers = 40 + std::max(knobs.tile_k * (tiling.part_m + 16) / 32, run * (knobs.thread_q + second.s)),
      .shared_bytes = Routine{.shared = tiling.shared}.shared_bytes(),
      .math_cycles = tensor_cores ? gemm::mma_sync_cycles(first.math.dtype, accumulator_of(pair), target,
                                                          results * depth)
                                  : results * depth / real(target.fp32_lanes),
      .issue_cycles =
          results * (activation_cycles(first.math.epilogue) + (tensor_cores ? 0.03 : depth / 90)) +
          outputs * activation_cycles(second.math.epilogue) + real(items) * instructions / 128 +
          loaded / 100 + gathers + real(threads),
      .shared_cycles = 4 * fragments * (tensor_cores ? 1 : 4) + real(items) * loads / 8 + loaded / 128,
      .l2_bytes = loaded + 1.5 * outputs * real(second.element_bytes()),
      .trips = 2 + part_rounds * (0.3 + depth / 250) + item_rounds * instructions / 350,
      .footprint_bytes =
          real((first.n * first.h * first.w * first.c + second.pixels() * second.k) * first.element_bytes())};
  return register_cap_is_sensible(cost, target) ? std::optional(cost) : std::nullopt;
}

Schedule schedule(const Pair& pair, KnobValues values) {
  const auto knobs = knobs_from<Knobs>(values);
  return {
      {step::Split{"p", knobs.tile_p, "p_block", "p_tile"},
       step::Split{"q", knobs.tile_q, "q_block", "q_tile"},
       step::Split{"q_tile", knobs.thread_q, "q_thread", "q_part"},
       step::Split{"k", knobs.tile_k, "k_block", "k_tile"},
       step::Fuse{{"q_thread", "p_tile", "k_tile"}, "item"}, step::Split{"item", knobs.warps, "step", "warp"},
       step::Fuse{{"n", "p_block", "q_block", "k_block"}, "block"}, step::Bind{"block", LaunchAxis::BlockX},
       step::Bind{"warp", LaunchAxis::ThreadX}, step::Call{pair.routine(), {"step", "q_part", "tap"}}}};
}

Buffer simt_weights(const Conv2d& conv, const conv2d::WidePatch& patch, std::int64_t columns) {
  return packed_buffer("packed_weight", conv.math.dtype,
                       {"weight",
                        {conv.k, conv.r * conv.s, conv.c},
                        {{0, columns, ceil_div(conv.k, columns)},
                         {1, 1, conv.r * conv.s},
                         {2, 1, patch.pixel_bytes / conv.element_bytes()},
                         {0, 1, columns}}});
}

Routine fit(const Pair& pair, const Stage& stage) {
  const auto& [first, second, is_pool, is_maximum, tensor_cores] = pair;
  const LoopForm form(stage, schedule(pair, kAnyKnobs), kAcrossBlocks,
                      {"n", "p_block", "q_block", "k_block"});
  const Knobs knobs{form["p_tile"].extent, form["q_tile"].extent, form["q_part"].extent,
                    form["k_tile"].extent, form.require_placed("warp", kOnThreads).extent};
  require(knobs.tile_k % 16 == 0 && knobs.tile_k <= 128 && knobs.thread_q <= 8,
          "a tile's channels are a multiple of 16, up to 128, and a thread takes up to 8 pixels");
  require_threads(stage, 32 * knobs.warps);
  const Tiling tiling(pair, knobs);
  Routine routine = conv2d::direct_routine(
      first, knobs.tile_k, true,
      tensor_cores ? "kernels/ops/chain/mma_window_conv.cuh" : "kernels/ops/chain/window_conv.cuh",
      pair.has_stem() ? "kf::StemWindowConv"
      : tensor_cores  ? "kf::MmaWindowConv"
                      : "kf::SimtWindowConv");
  if (tensor_cores)
    gemm::use_warp_mma(first.math.dtype, accumulator_of(pair), tiling.part_m, knobs.tile_k, routine);
  routine.lanes = 32;
  routine.calls_griddep_wait = true;
  routine.coordinates = form.coordinates();
  routine.shared = tiling.shared;
  std::visit([&](const auto& patch) { patch.add_constants(routine); }, tiling.patch);
  routine.add({{"kThreads", 32 * knobs.warps},
               {"kTileHeight", knobs.tile_p},
               {"kTileWidth", knobs.tile_q},
               {"kSpan", knobs.thread_q},
               {"kTileN", knobs.tile_k},
               {"kFirstWidth", tiling.width},
               {"kFirstPixels", tiling.pixels},
               {"kPartM", tiling.part_m},
               {"kRun", gemm::mma_run(first.math.output_type(), knobs.tile_k)},
               {"kTransposeB", 0}});
  Routine window = conv2d::direct_routine(second, knobs.tile_k, true, "", "");
  window.add({{"kMaximum", flag(is_maximum)}});
  // A pool of 8-bit tensors has no scales.
  if (is_pool) std::ranges::find(window.constants, "kScaled", &Routine::Constant::name)->value = 0;
  routine.members += nested_parameters("Second", window);
  routine.buffers.resize(3);
  routine.buffers.insert(routine.buffers.end(),
                         {is_pool ? "" : "packed_weight_1", is_pool ? "" : of_second_layer(window.buffers[2]),
                          window.buffers[3], "output"});
  const auto fragments = [&](const auto& patch) { return patch.fragments(pair.first, knobs.tile_k); };
  routine.workspaces = {tensor_cores
                            ? std::visit(fragments, tiling.patch)
                            : simt_weights(first, std::get<conv2d::WidePatch>(tiling.patch), knobs.tile_k)};
  if (is_pool) return routine;
  const std::int64_t taps = second.r * second.s;
  routine.workspaces.push_back(packed_buffer(
      "packed_weight_1", second.math.weight_type(),
      {"weight_1",
       {second.k, taps},
       {{0, knobs.tile_k, ceil_div(second.k, knobs.tile_k)}, {1, 1, taps}, {0, 1, knobs.tile_k}}}));
  return routine;
}

/// Nothing for a pool with a window that may hold no pixel, or whose divisor varies.
std::optional<Conv2d> as_depthwise(const Pool2d& pool) {
  Conv2d conv{pool, pool.n, pool.c, pool.c, pool.c, {pool.dtype}, pool.pitches};
  const bool is_padded = pool.pad_top + pool.pad_left + pool.pad_bottom + pool.pad_right > 0;
  if (conv.p() != pool.p() || conv.q() != pool.q() || pool.dilation_y * pool.dilation_x > 1 ||
      std::max(pool.pad_top, pool.pad_bottom) >= pool.r ||
      std::max(pool.pad_left, pool.pad_right) >= pool.s ||
      (pool.average && ((is_padded && !pool.count_pad) || size_of(pool.dtype) == 1)))
    return std::nullopt;
  return conv;
}

}  // namespace

Kernels window_kernels(Layers layers) {
  const Scale* scale = layers.size() == 3 ? layers[0]->shape<Scale>() : nullptr;
  if (scale != nullptr) layers = layers.subspan(1);
  const Conv2d* first = layers.size() == 2 ? layers[0]->shape<Conv2d>() : nullptr;
  if (first == nullptr || !is_plain(first->math.epilogue) ||
      first->c * first->element_bytes() > kWidestPixel ||
      first->reduction() * first->element_bytes() > kMostFilterBytes)
    return {};
  const Pool2d* pool = layers[1]->shape<Pool2d>();
  std::optional<Conv2d> second = pool != nullptr ? as_depthwise(*pool) : std::nullopt;
  const bool is_wide = conv2d::WidePatch::takes(*first);
  const bool is_pooled_stem = !is_wide && conv2d::StemPatch::takes(*first) && pool != nullptr;
  if (scale != nullptr ? !is_pooled_stem || !is_plain(scale->math.epilogue) : !is_wide && !is_pooled_stem)
    return {};
  if (const Conv2d* conv = layers[1]->shape<Conv2d>()) second = *conv;
  if (!second || second->groups != second->c || second->k != second->c || second->h != first->p() ||
      second->w != first->q() || std::max(second->window_height(), second->window_width()) > kWidestWindow ||
      std::max(second->stride_y, second->stride_x) > kWidestWindow)
    return {};
  Kernels kernels{.lead = scale != nullptr ? 1U : 0U,
                  .loops = {{"n", second->n}, {"p", second->p()}, {"q", second->q()}, {"k", second->k}},
                  .reduced = {{"tap", second->r * second->s}}};
  for (const bool tensor_cores : {true, false}) {
    if (!tensor_cores && (!is_wide || first->math.is_scaled())) continue;
    const Pair pair{*first, *second, pool != nullptr, pool != nullptr && !pool->average, tensor_cores};
    kernels.families.push_back(family_for(pair, tensor_cores ? "mma" : "simt", pair.routine(),
                                          {{"tile_p", {2, 4, 7, 8, 14, 16}},
                                           {"tile_q", {4, 7, 8, 14, 16, 28}},
                                           {"thread_q", {1, 2, 4, 7}},
                                           {"tile_k", {16, 32, 48, 64, 96}},
                                           {"warps", {2, 4, 7, 8, 16}}},
                                          suits, cost, schedule, fit));
  }
  if (scale != nullptr) kernels.families.front() = after_scale(kernels.families.front(), *scale);
  return kernels;
}

}  // namespace kernfit::chain
