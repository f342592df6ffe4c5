// A squeeze-and-excitation block's gate: kernels/ops/chain/squeeze.cuh.

#include "core/arithmetic.h"
#include "kernels/ops/chain/families.h"
#include "kernels/ops/conv2d/routine.h"
#include "kernels/ops/pool2d/pool2d.h"

namespace kernfit::chain {
namespace {

/// A thread unrolls over its weights of each layer, which are at most this many vectors.
constexpr std::int64_t kMostWeightVectors = 48;
constexpr std::int64_t kMostHidden = 256;
constexpr std::int64_t kLargestCluster = 8;

struct Block {
  Pool2d pool;
  Conv2d first;
  Conv2d second;
  bool clustered = false;

  [[nodiscard]] std::int64_t pixels() const { return pool.h * pool.w; }
  [[nodiscard]] std::int64_t run() const { return widest_vector(pool.dtype, pool.c); }
  [[nodiscard]] std::int64_t padded_hidden() const { return round_up(first.k, 8); }
};

struct Knobs {
  std::int64_t pixel_parts;
  std::int64_t channel_parts;
  std::int64_t threads;
};

struct Tiling {
  Tiling(const Block& block, std::int64_t block_pixels, std::int64_t block_runs, std::int64_t block_threads)
      : pixels(block_pixels),
        runs(block_runs),
        threads(block_threads),
        pixel_parts(ceil_div(block.pixels(), pixels)),
        channel_parts(ceil_div(block.pool.c / block.run(), runs)),
        parts(pixel_parts * channel_parts),
        first_vectors(ceil_div(block.first.k, ceil_div(threads, 32)) * ceil_div(runs, 32)),
        second_vectors(ceil_div(ceil_div(block.second.k, block.clustered ? parts : 1), threads) *
                       block.padded_hidden() * size_of(block.pool.dtype) / 16),
        sums_pitch(round_up(runs * block.run(), 4) + 4),
        shared{{"input", 4 * (threads / runs) * sums_pitch},
               {"means", 4 * sums_pitch, "kMeans"},
               {"hidden values", 4 * block.padded_hidden(), "kOwnPart"},
               {"all blocks' hidden values", product({4, block.padded_hidden(), parts}), "kAllParts"},
               {"activations", 4 * block.padded_hidden(), "kActivated"},
               {"barrier", 16, "kBarrier"}} {}

  Tiling(const Block& block, const Knobs& knobs)
      : Tiling(block, ceil_div(block.pixels(), knobs.pixel_parts),
               ceil_div(block.pool.c / block.run(), knobs.channel_parts), knobs.threads) {}

  [[nodiscard]] bool is_runnable(const Block& block) const {
    return threads >= std::max(runs, block.padded_hidden()) &&
           std::max(first_vectors, second_vectors) <= kMostWeightVectors;
  }

  /// A block's pixels, and its runs of channels.
  std::int64_t pixels;
  std::int64_t runs;
  std::int64_t threads;
  std::int64_t pixel_parts;
  std::int64_t channel_parts;
  std::int64_t parts;
  /// A thread's weights.
  std::int64_t first_vectors;
  std::int64_t second_vectors;
  std::int64_t sums_pitch;
  std::vector<Routine::SharedUse> shared;
};

bool suits(const Block& block, const Target& target) {
  // st.async came with CUDA 12.1.
  return !block.clustered ||
         (target.cluster_blocks >= kLargestCluster && (target.cuda == 0 || target.cuda >= 12010));
}

std::optional<KernelCost> cost(const Block& block, const Target& /*target*/, KnobValues values) {
  const auto knobs = knobs_from<Knobs>(values);
  const Tiling tiling(block, knobs);
  if (!tiling.is_runnable(block) || tiling.parts != knobs.pixel_parts * knobs.channel_parts ||
      tiling.parts > (block.clustered ? kLargestCluster : 64) || (block.clustered && tiling.parts == 1))
    return std::nullopt;
  const std::int64_t weights = tiling.first_vectors + tiling.second_vectors;
  const double steps = real(ceil_div(tiling.pixels, tiling.threads / tiling.runs));
  const double bytes = size_of(block.pool.dtype);
  const double channels = real(tiling.runs * block.run());
  const double exchange = block.clustered ? 1.5 : 4;
  return KernelCost{.blocks = block.pool.n * tiling.parts,
                    .threads = tiling.threads,
                    .registers = 56 + 4 * std::min<std::int64_t>(weights, 32),
                    .shared_bytes = Routine{.shared = tiling.shared}.shared_bytes(),
                    .issue_cycles = real(tiling.threads) / 128 * (200 + 24 * (steps + real(weights))),
                    .l2_bytes = bytes * (channels * real(tiling.pixels + block.first.k) +
                                         real(block.second.k * block.first.k) / real(tiling.parts)),
                    .trips = 2.5 + steps / 8 + real(weights) / 16 + (tiling.parts > 1 ? exchange : 0),
                    .footprint_bytes = bytes * real(block.pool.n * block.pixels() * block.pool.c)};
}

Schedule schedule(const Block& block, KnobValues values) {
  const Tiling tiling(block, knobs_from<Knobs>(values));
  Schedule schedule{
      {step::Split{"pixel", tiling.pixels, "pixel_block", "pixel_tile"},
       step::Split{"c", block.run(), "c_outer", "c_run"},
       step::Split{"c_outer", tiling.runs, "c_block", "c_tile"}, step::Fuse{{"pixel_tile", "c_tile"}, "item"},
       step::Split{"item", tiling.threads, "step", "thread"}, step::Fuse{{"pixel_block", "c_block"}, "part"},
       step::Bind{"n", LaunchAxis::BlockX}, step::Bind{"part", LaunchAxis::BlockY},
       step::Bind{"thread", LaunchAxis::ThreadX}, step::Vectorize{"c_run"},
       step::Call{block.clustered ? "squeeze_cluster" : "squeeze", {"step", "c_run"}}}};
  if (block.clustered) schedule.steps.insert(schedule.steps.end() - 1, step::Cluster{"part"});
  return schedule;
}

Routine fit(const Block& block, const Stage& stage) {
  const LoopForm form(stage, schedule(block, kAnyKnobs), kOnBlocks, {"n", "pixel_block", "c_block"});
  const Tiling tiling(block, form["pixel_tile"].extent, form["c_tile"].extent,
                      form.require_placed("thread", kOnThreads).extent);
  require_threads(stage, tiling.threads);
  require(form["c_run"].extent == block.run(),
          "a run of channels must be the widest vector that divides them");
  require(is_the_cluster(stage, form["part"]) == block.clustered,
          "an image's blocks are a cluster in squeeze_cluster, and only there");
  require(tiling.is_runnable(block),
          "it needs a thread for each run of channels and each hidden value, and at most 48 vectors of a "
          "layer's weights for each thread");

  Routine routine = conv2d::gemm_of(block.second).routine(block.second.k + 1, false);
  routine.header = "kernels/ops/chain/squeeze.cuh";
  routine.type = "kf::Squeeze";
  routine.calls_griddep_wait = true;
  routine.coordinates = form.coordinates();
  routine.shared = tiling.shared;
  const std::int64_t lanes = floor_power_of_two(tiling.threads / (tiling.runs * block.run()));
  routine.add({{"kPixels", block.pixels()},
               {"kPixelChannels", block.pool.c},
               {"kPixelPitch", pitch_or(block.pool.pitches.input, block.pool.c)},
               {"kHidden", block.first.k},
               {"kRun", block.run()},
               {"kThreads", tiling.threads},
               {"kPixelParts", tiling.pixel_parts},
               {"kChannelParts", tiling.channel_parts},
               {"kOwnPixels", tiling.pixels},
               {"kOwnRuns", tiling.runs},
               {"kSumsPitch", tiling.sums_pitch},
               {"kLanes", std::min<std::int64_t>(lanes, 32)},
               {"kClustered", flag(block.clustered)}});
  const bool has_bias = block.first.math.epilogue.starts_with_bias();
  routine.members +=
      nested_parameters("First", {.constants = {{"kBias", flag(has_bias)}},
                                  .members = block.first.math.epilogue.routine_member(block.pool.dtype)});
  routine.buffers.insert(routine.buffers.begin() + 1, {"packed_weight_1", has_bias ? "bias_1" : ""});

  const std::int64_t hidden = block.first.k;
  const std::int64_t outputs = block.second.k;
  const std::int64_t vector = 16 / size_of(block.pool.dtype);
  routine.workspaces = {
      packed_buffer("packed_weight_1", block.first.math.dtype,
                    {"weight_1",
                     {hidden, block.pool.c},
                     {{0, 1, hidden}, {1, 1, tiling.channel_parts * tiling.runs * block.run()}}}),
      packed_buffer("packed_weight", block.second.math.dtype,
                    {"weight",
                     {outputs, hidden},
                     {{1, vector, block.padded_hidden() / vector}, {0, 1, outputs}, {1, 1, vector}}})};
  if (block.clustered || tiling.parts == 1) return routine;
  routine.buffers.insert(routine.buffers.end(), {"partials", "arrivals"});
  routine.workspaces.push_back(
      {"partials", BufferRole::Scratch, DType::F32, {block.pool.n, tiling.parts, block.padded_hidden()}});
  routine.workspaces.push_back({"arrivals", BufferRole::Zeroed, DType::F32, {block.pool.n}});
  return routine;
}

}  // namespace

Kernels squeeze_kernels(Layers layers) {
  if (layers.size() != 3) return {};
  const Pool2d* pool = layers[0]->shape<Pool2d>();
  const Conv2d* first = layers[1]->shape<Conv2d>();
  const Conv2d* second = layers[2]->shape<Conv2d>();
  if (pool == nullptr || first == nullptr || second == nullptr) return {};
  const bool is_global_mean = pool->average && pool->r == pool->h && pool->s == pool->w &&
                              pool->dilation_y * pool->dilation_x == 1 &&
                              pool->pad_top + pool->pad_left + pool->pad_bottom + pool->pad_right == 0;
  if (!is_global_mean || !first->is_pointwise() || !second->is_pointwise() || first->k > kMostHidden ||
      !is_plain(first->math.epilogue) || size_of(pool->dtype) == 1 || first->math.is_scaled() ||
      second->math.is_scaled())
    return {};
  const std::vector<Knob> knobs = {{"pixel_parts", {1, 2, 4, 8, 16, 32, 64}},
                                   {"channel_parts", {1, 2, 3, 4, 6, 8, 12, 16}},
                                   {"threads", {128, 256, 512, 1024}}};
  const auto family = [&](std::string_view name, bool clustered) {
    return family_for(Block{*pool, *first, *second, clustered}, name, name, knobs, suits, cost, schedule,
                      fit);
  };
  return {2,
          {family("squeeze", false), family("squeeze_cluster", true)},
          {{"n", pool->n}},
          {{"pixel", pool->h * pool->w}, {"c", pool->c}}};
}

}  // namespace kernfit::chain
