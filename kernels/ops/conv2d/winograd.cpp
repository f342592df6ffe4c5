
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/arithmetic.h"
#include "kernels/gemm/tiled.h"
#include "kernels/ops/conv2d/routine.h"
#include "kernels/ops/conv2d/toom_cook.h"

namespace kernfit::conv2d {
namespace {

constexpr std::string_view kInput = "winograd_input";
constexpr std::string_view kGemm = "winograd_product";
constexpr std::string_view kOutput = "winograd_output";
constexpr std::int64_t kTransformThreads = 128;
/// With fewer channels, the transforms cost more than the smaller GEMMs save.
constexpr std::int64_t kLeastChannels = 8;

/// One size of a tile of outputs. The extents of the GEMM depend on it, so each has a stage of its own.
struct Variant {
  std::int64_t tile;
  /// Of the short binary fractions, those that least magnify the rounding in the GEMMs. For a tile of 4,
  /// the usual 0, 1, -1, 2 and -2 give nearly four times the error.
  std::vector<double> points;
  /// The GEMM's loops: points, tiles, output channels and input channels.
  std::array<const char*, 4> loops;

  [[nodiscard]] std::int64_t patch_points() const { return (tile + 2) * (tile + 2); }
  [[nodiscard]] std::int64_t tiles(const Conv2d& conv) const {
    return conv.n * ceil_div(conv.p(), tile) * ceil_div(conv.q(), tile);
  }
  [[nodiscard]] bool is_indexable(const Conv2d& conv) const {
    const std::int64_t largest = std::max(tiles(conv) * std::max(conv.c, conv.k), conv.c * conv.k);
    return largest <= kMostElements / patch_points();
  }
};

const std::array<Variant, 3> kVariants = {
    {{2, {0, 1, -1}, {"f2_point", "f2_m", "f2_k", "f2_c"}},
     {4, {0, 0.625, -0.625, 1.5, -1.5}, {"f4_point", "f4_m", "f4_k", "f4_c"}},
     {5, {0.375, -0.375, 0.75, -0.75, 2, -2}, {"f5_point", "f5_m", "f5_k", "f5_c"}}}};

const Variant& variant_of(std::int64_t tile) {
  const auto* found = std::ranges::find(kVariants, tile, &Variant::tile);
  require(found != kVariants.end(), "a tile is 2, 4 or 5 pixels on each side");
  return *found;
}

const Variant& variant_of_gemm(const Stage& stage) {
  return *std::ranges::find(kVariants, stage.loops.front().name,
                            [](const Variant& variant) { return variant.loops[0]; });
}

bool applies(const Conv2d& conv) {
  return (conv.math.dtype == DType::F32 || conv.math.accumulate_f16) && !conv.math.is_scaled() &&
         conv.groups == 1 && conv.r == 3 && conv.s == 3 &&
         conv.stride_y * conv.stride_x * conv.dilation_y * conv.dilation_x == 1;
}

/// A batch of GEMMs, one for each point.
gemm::Gemm gemm_of(const Conv2d& conv, const Variant& variant) {
  const std::int64_t tiles = variant.tiles(conv);
  const auto axis = [&](std::size_t i) { return gemm::Axis::of(variant.loops.at(i)); };
  const DType dtype = conv.math.dtype;
  return {.batch = variant.patch_points(),
          .m = tiles,
          .n = conv.k,
          .k = conv.c,
          .a = {dtype, gemm::StridedLoader{tiles * conv.c, conv.c}, widest_vector(dtype, conv.c)},
          .b = {dtype},
          .accumulator = conv.math.accumulator(),
          .output = {.dtype = dtype, .vector = widest_vector(dtype, conv.k), .pitch = conv.k},
          .axes = {axis(0), axis(1), axis(2), axis(3)}};
}

Family gemm_family(const Conv2d& conv, const gemm::Gemm& gemm) {
  return conv.math.accumulate_f16 ? gemm::half2_family(gemm) : gemm::simt_family(gemm);
}

/// The family's own knobs, which come before those of its GEMMs.
struct Knobs {
  std::int64_t tile;
  /// The channels that a thread of a transform takes.
  std::int64_t run;
};
constexpr std::size_t kOwnKnobs = sizeof(Knobs) / sizeof(std::int64_t);

/// Of a transform between `pixels` of a tile and its points.
double transform_us(const Conv2d& conv, const Knobs& knobs, std::int64_t channels, std::int64_t pixels,
                    const Target& target) {
  const Variant& variant = variant_of(knobs.tile);
  const std::int64_t points = variant.patch_points();
  const double accesses = real(points + pixels);
  const double run = real(knobs.run);
  const double bytes = real(conv.element_bytes());
  const double moved = real(points + knobs.tile * knobs.tile);
  return estimate_us({.blocks = ceil_div(variant.tiles(conv) * channels / knobs.run, kTransformThreads),
                      .threads = kTransformThreads,
                      .registers = 24 + points * knobs.run,
                      .issue_cycles = 60 + accesses * (3 + run * real(knobs.tile)),
                      .shared_cycles = accesses * run * bytes,
                      .l2_bytes = accesses * run * bytes * kTransformThreads,
                      .trips = 2,
                      .footprint_bytes = bytes * moved * real(variant.tiles(conv) * channels)},
                     target);
}

/// The steps of the input's or the output's transform.
Schedule transform_schedule(bool input, const Knobs& knobs) {
  const std::string prefix = input ? "in_" : "";
  const std::string p = prefix + "p";
  const std::string q = prefix + "q";
  const std::string c = input ? "in_c" : "k";
  const std::string name = input ? "in_" : "out_";
  step::Call call =
      input ? step::Call{std::string(kInput)} : step::Call{std::string(kOutput), {"g", "r", "s", "c"}};
  call.loops.insert(call.loops.end(), {p + "_tile", q + "_tile", c + "_run"});
  return {{step::Split{p, knobs.tile, p + "_outer", p + "_tile"},
           step::Split{q, knobs.tile, q + "_outer", q + "_tile"},
           step::Split{c, knobs.run, c + "_outer", c + "_run"},
           step::Fuse{{prefix + "n", p + "_outer", q + "_outer", c + "_outer"}, name + "item"},
           step::Split{name + "item", kTransformThreads, name + "block", name + "thread"},
           step::Bind{name + "block", LaunchAxis::BlockX}, step::Bind{name + "thread", LaunchAxis::ThreadX},
           step::Vectorize{c + "_run"}, std::move(call)}};
}

/// `transform(from, to)`, which multiplies by the matrix.
std::string transform_member(const ToomCook::Matrix& matrix) {
  std::string text = "  static KF_DEVICE void transform(const float* from, float* to) {\n";
  for (std::size_t row = 0; row < matrix.size(); ++row) {
    std::vector<std::string> addends;
    for (std::size_t column = 0; column < matrix[row].size(); ++column) {
      if (matrix[row][column] != 0)
        addends.push_back(fmt::format("{:#}f * from[{}]", matrix[row][column], column));
    }
    text += fmt::format("    to[{}] = {};\n", row, fmt::join(addends, " + "));
  }
  return text + "  }\n";
}

/// A transform's reading of its loops.
struct TransformTiling {
  const Variant* variant;
  std::int64_t run;
  std::vector<LoopId> coordinates;

  TransformTiling(const Conv2d& conv, const Stage& stage, bool input) {
    const std::string prefix = input ? "in_" : "";
    const std::string channel = input ? "in_c" : "k";
    const LoopForm form(stage, transform_schedule(input, {1, 1}), kAnywhereOutside,
                        {prefix + "n", prefix + "p_outer", prefix + "q_outer", channel + "_outer"});
    const Loop& height = form[prefix + "p_tile"];
    const Loop& within = form[channel + "_run"];
    require(height.extent == form[prefix + "q_tile"].extent, "a tile must be square");
    require(widest_vector(DType::F32, input ? conv.c : conv.k) % within.extent == 0,
            "a run of channels must be 1, 2 or 4, and divide the channels");
    require(within.vectorized || within.extent == 1, "a run of channels must be vectorized");
    variant = &variant_of(height.extent);
    run = within.extent;
    coordinates = form.coordinates();
  }

  [[nodiscard]] Routine routine(const Conv2d& conv, std::string_view type,
                                const ToomCook::Matrix& matrix) const {
    Routine routine = direct_routine(conv, run, true, "kernels/ops/conv2d/winograd.cuh", type);
    routine.add({{"kRun", run},
                 {"kTile", variant->tile},
                 {"kTiles", variant->tiles(conv)},
                 {"kTilesDown", ceil_div(conv.p(), variant->tile)},
                 {"kTilesAcross", ceil_div(conv.q(), variant->tile)}});
    routine.members += transform_member(matrix);
    routine.coordinates = coordinates;
    return routine;
  }
};

Buffer points_buffer(std::string name, const Conv2d& conv, const Variant& variant, std::int64_t channels) {
  return {std::move(name),
          BufferRole::Scratch,
          conv.math.dtype,
          {variant.patch_points(), variant.tiles(conv), channels}};
}

Routine fit_input(const Conv2d& conv, const Stage& stage) {
  require(stage.called == kInput, "this stage calls winograd_input");
  const TransformTiling tiling(conv, stage, true);
  require(tiling.variant->is_indexable(conv),
          "the transformed tensors would have too many elements to index");
  Routine routine = tiling.routine(conv, "kf::WinogradInput", ToomCook(tiling.variant->points).input);
  routine.buffers = {"input", "patches"};
  routine.workspaces = {points_buffer("patches", conv, *tiling.variant, conv.c)};
  return routine;
}

Routine fit_gemm(const Conv2d& conv, const Stage& stage) {
  const Variant& variant = variant_of_gemm(stage);
  const Family family = gemm_family(conv, gemm_of(conv, variant));
  require(stage.called == family.routine, "this stage calls simt_gemm, or half2_gemm for f16");
  require(stage.previous != nullptr && stage.previous->name == kInput &&
              TransformTiling(conv, *stage.previous, true).variant == &variant,
          "the stage before it must call winograd_input, on tiles of the size that its loops are named for");
  Routine routine = family.fit(stage);
  std::ranges::replace(routine.buffers, std::string_view("input"), std::string_view("patches"));
  std::ranges::replace(routine.buffers, std::string_view("output"), std::string_view("products"));
  for (Buffer& workspace : routine.workspaces) {
    if (!workspace.packing) continue;
    // The GEMM sees [point, k, c], and the weight transform gives [k, point, c].
    Packing& packing = *workspace.packing;
    packing.view = {conv.k, conv.r * conv.s, conv.c};
    packing.transform = on_both_axes(ToomCook(variant.points).filter);
    packing.transform_axis = 1;
    for (Packing::Dim& dim : packing.dims)
      dim.axis = dim.axis == gemm::kAxisK ? gemm::kAxisK : gemm::kAxisN - dim.axis;
  }
  routine.workspaces.push_back(points_buffer("products", conv, variant, conv.k));
  return routine;
}

Routine fit_output(const Conv2d& conv, const Stage& stage) {
  require(applies(conv),
          "it takes f32 or accumulate=f16, and a 3x3 filter of one group with no stride and no dilation");
  require(stage.called == kOutput, "after Winograd's other stages, this one calls winograd_output");
  const TransformTiling tiling(conv, stage, false);
  require(stage.previous != nullptr && stage.previous->name == kGemm &&
              &variant_of_gemm(*stage.previous) == tiling.variant,
          "the stage before it must multiply tiles of the same size");
  Routine routine = tiling.routine(conv, "kf::WinogradOutput", ToomCook(tiling.variant->points).output);
  // The products take the place of the input and the weights.
  routine.buffers.erase(routine.buffers.begin());
  routine.buffers.front() = "products";
  return routine;
}

/// A convolution, with the family of its GEMMs for each size of tile that it can take.
struct Winograd {
  Conv2d conv;
  std::map<std::int64_t, Family> gemms;
};

bool suits(const Winograd& winograd, const Target& target) {
  // Tensor cores do a direct convolution in f16 faster.
  const bool has_rival = winograd.conv.math.accumulate_f16 && !gemm::has_fast_half2(target);
  return !winograd.gemms.empty() && !has_rival &&
         std::min(winograd.conv.c, winograd.conv.k) >= kLeastChannels;
}

std::optional<KernelCost> cost(const Winograd& winograd, const Target& target, KnobValues values) {
  const auto [tile, run] = knobs_from<Knobs>(values);
  const auto found = winograd.gemms.find(tile);
  if (found == winograd.gemms.end() || winograd.conv.c % run != 0 || winograd.conv.k % run != 0)
    return std::nullopt;
  return found->second.cost(target, values.subspan(kOwnKnobs));
}

double transforms_us(const Conv2d& conv, const Target& target, KnobValues values) {
  const auto knobs = knobs_from<Knobs>(values);
  return transform_us(conv, knobs, conv.c, variant_of(knobs.tile).patch_points(), target) +
         transform_us(conv, knobs, conv.k, knobs.tile * knobs.tile, target);
}

Schedule schedule(const Winograd& winograd, KnobValues values) {
  const auto knobs = knobs_from<Knobs>(values);
  Schedule schedule = transform_schedule(true, knobs);
  for (const Schedule& next : {gemm_family(winograd.conv, gemm_of(winograd.conv, variant_of(knobs.tile)))
                                   .schedule(values.subspan(kOwnKnobs)),
                               transform_schedule(false, knobs)})
    schedule.steps.insert(schedule.steps.end(), next.steps.begin(), next.steps.end());
  return schedule;
}

Routine fit(const Winograd& winograd, const Stage& stage) { return fit_winograd_stage(winograd.conv, stage); }

}  // namespace

Family winograd_family(const Conv2d& conv) {
  Winograd winograd{conv};
  std::vector<Knob> knobs = {{"tile"}, {"run", {1, 2, 4}}};
  for (const Variant& variant : kVariants) {
    // Larger tiles round too much for f16.
    if (conv.math.accumulate_f16 && variant.tile > 2) continue;
    knobs.front().values.push_back(variant.tile);
    if (applies(conv) && variant.is_indexable(conv))
      winograd.gemms.emplace(variant.tile, gemm_family(conv, gemm_of(conv, variant)));
  }
  std::ranges::move(gemm_family(conv, {}).knobs, std::back_inserter(knobs));
  Family family = family_for(winograd, "winograd", kOutput, std::move(knobs), suits, cost, schedule, fit);
  family.costed_kernel = kGemm;
  family.flop_saving = kMostWinogradSaving;
  family.other_kernels_us = std::bind_front(transforms_us, conv);
  return family;
}

void add_winograd_stages(const Conv2d& conv, Program& program) {
  if (!applies(conv)) return;
  std::vector<Stage> stages = {{.name = std::string(kInput), .optional = true}};
  for (const auto& [name, extent] :
       {std::pair{"in_n", conv.n}, {"in_p", conv.p()}, {"in_q", conv.q()}, {"in_c", conv.c}})
    stages.back().add_loop({.name = name, .extent = extent});
  stages.back().loops.front().key = "n";
  for (const Variant& variant : kVariants) {
    const auto [point, tile, column, channel] = variant.loops;
    Stage& stage = stages.emplace_back(Stage{.name = std::string(kGemm), .optional = true});
    stage.add_loop({.name = point, .extent = variant.patch_points()});
    stage.add_loop({.name = tile, .extent = variant.tiles(conv), .key = "n"});
    stage.add_loop({.name = column, .extent = conv.k});
    stage.add_loop({.name = channel, .extent = conv.c, .parallel = false});
  }
  program.stages.insert(program.stages.begin(), std::move_iterator(stages.begin()),
                        std::move_iterator(stages.end()));
}

bool is_winograd_stage(const Stage& stage) { return stage.optional || stage.previous != nullptr; }

Routine fit_winograd_stage(const Conv2d& conv, const Stage& stage) {
  if (stage.name == kInput) return fit_input(conv, stage);
  return stage.name == kGemm ? fit_gemm(conv, stage) : fit_output(conv, stage);
}

}  // namespace kernfit::conv2d
