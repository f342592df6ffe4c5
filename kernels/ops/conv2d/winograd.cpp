#include "kernels/ops/conv2d/winograd.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/arithmetic.h"
#include "kernels/gemm/gemm.h"
#include "kernels/ops/conv2d/toom_cook.h"

namespace kernfit::conv2d {
namespace {

constexpr std::string_view kInput = "winograd_input";
constexpr std::string_view kProduct = "winograd_product";
constexpr std::string_view kOutput = "winograd_output";
constexpr std::int64_t kTransformThreads = 128;
/// With fewer channels, the transforms cost more than the products save.
constexpr std::int64_t kLeastChannels = 8;

/// One size of a tile of outputs. The extents of the product depend on it, so each has a stage of its own.
struct Variant {
  std::int64_t tile;
  /// Of the short binary fractions, those that least magnify the rounding of the products. For a tile of 4,
  /// the usual 0, 1, -1, 2 and -2 give nearly four times the error.
  std::vector<double> points;
  /// The product's loops: points, tiles, output channels and input channels.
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

const Variant& variant_of_product(const Stage& stage) {
  return *std::ranges::find(kVariants, stage.loops.front().name,
                            [](const Variant& variant) { return variant.loops[0]; });
}

bool applies(const Conv2d& conv) {
  return conv.math.dtype == DType::F32 && conv.groups == 1 && conv.r == 3 && conv.s == 3 &&
         conv.stride_y * conv.stride_x * conv.dilation_y * conv.dilation_x == 1;
}

/// A batch of matrix products, one for each point.
Gemm products_of(const Conv2d& conv, const Variant& variant) {
  const std::int64_t points = variant.patch_points();
  const std::int64_t tiles = variant.tiles(conv);
  const auto axis = [&](std::size_t i) { return GemmAxis{{variant.loops.at(i)}, variant.loops.at(i)}; };
  return {.conv = {Window{.w = tiles}, 1, points * conv.c, points * conv.k, points},
          .group_axis = axis(0),
          .row_axis = axis(1),
          .column_axis = axis(2),
          .term_axis = axis(3),
          .group_stride = tiles * conv.c,
          .pixel_stride = conv.c,
          .input_vector = widest_vector(DType::F32, conv.c),
          .output_vector = widest_vector(DType::F32, conv.k),
          .layout = "Matrices"};
}

/// The family's own knobs, which come before those of `simt`.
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
  const auto accesses = static_cast<double>(points + pixels);
  const auto run = static_cast<double>(knobs.run);
  const auto moved = static_cast<double>(points + knobs.tile * knobs.tile);
  return estimate_us({.blocks = ceil_div(variant.tiles(conv) * channels / knobs.run, kTransformThreads),
                      .threads = kTransformThreads,
                      .registers = 24 + points * knobs.run,
                      .issue_cycles = 60 + accesses * (3 + run * static_cast<double>(knobs.tile)),
                      .shared_cycles = accesses * run * 4,
                      .l2_bytes = accesses * run * 4 * kTransformThreads,
                      .trips = 2,
                      .footprint_bytes = 4 * moved * static_cast<double>(variant.tiles(conv) * channels)},
                     target);
}

/// The steps of a transform, on the loops n, p, q and `channel` behind `prefix`. What is left of them joins
/// the loops of `call`.
void schedule_transform(const std::string& prefix, const std::string& channel, const Knobs& knobs,
                        step::Call call, Schedule& schedule) {
  const std::string p = prefix + "p";
  const std::string q = prefix + "q";
  const std::string c = prefix + channel;
  const std::string name = prefix.empty() ? "out_" : prefix;
  call.loops.insert(call.loops.end(), {p + "_tile", q + "_tile", c + "_run"});
  schedule.steps.insert(
      schedule.steps.end(),
      {step::Split{p, knobs.tile, p + "_outer", p + "_tile"},
       step::Split{q, knobs.tile, q + "_outer", q + "_tile"},
       step::Split{c, knobs.run, c + "_outer", c + "_run"},
       step::Fuse{{prefix + "n", p + "_outer", q + "_outer", c + "_outer"}, name + "item"},
       step::Split{name + "item", kTransformThreads, name + "block", name + "thread"},
       step::Bind{name + "block", LaunchAxis::BlockX}, step::Bind{name + "thread", LaunchAxis::ThreadX},
       step::Vectorize{c + "_run"}, std::move(call)});
}

/// `transform(from, to)`, which multiplies by the matrix.
std::string transform_member(const ToomCook::Matrix& matrix) {
  std::string text = "  static KF_DEVICE void transform(const float* from, float* to) {\n";
  for (std::size_t row = 0; row < matrix.size(); ++row) {
    std::vector<std::string> terms;
    for (std::size_t column = 0; column < matrix[row].size(); ++column) {
      if (matrix[row][column] != 0)
        terms.push_back(fmt::format("{:#}f * from[{}]", matrix[row][column], column));
    }
    text += fmt::format("    to[{}] = {};\n", row, fmt::join(terms, " + "));
  }
  return text + "  }\n";
}

/// A transform's reading of its loops.
struct TransformTiling {
  const Variant* variant;
  std::int64_t run;
  std::vector<LoopId> coordinates;

  TransformTiling(const Stage& stage, const std::string& prefix, const std::string& channel,
                  std::int64_t channels) {
    const auto [image] = levels_of(stage, {prefix + "n"}, kAnywhereOutside);
    const auto [tiles_y, height] = levels_of(stage, {prefix + "p"}, kAnywhereOutside, kInRoutine);
    const auto [tiles_x, width] = levels_of(stage, {prefix + "q"}, kAnywhereOutside, kInRoutine);
    const auto [runs, within] = levels_of(stage, {prefix + channel}, kAnywhereOutside, kInRoutine);
    require(height.extent == width.extent, "a tile must be square");
    require(widest_vector(DType::F32, channels) % within.extent == 0,
            "a run of channels must be 1, 2 or 4, and divide the channels");
    require(within.vectorized || within.extent == 1, "a run of channels must be vectorized");
    variant = &variant_of(height.extent);
    run = within.extent;
    coordinates = {image.id, tiles_y.id, tiles_x.id, runs.id};
  }

  [[nodiscard]] Routine routine(const Conv2d& conv, std::string_view type,
                                const ToomCook::Matrix& matrix) const {
    Routine routine = base_routine(conv, {conv.k, run, run}, "");
    routine.header = "kernels/ops/conv2d/winograd.cuh";
    routine.type = type;
    routine.constants.insert(routine.constants.end(), {{"kRun", run},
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
          DType::F32,
          {variant.patch_points(), variant.tiles(conv), channels}};
}

Routine fit_input(const Conv2d& conv, const Stage& stage) {
  require(stage.called == kInput, "this stage calls winograd_input");
  const TransformTiling tiling(stage, "in_", "c", conv.c);
  require(tiling.variant->is_indexable(conv),
          "the transformed tensors would have too many elements to index");
  Routine routine = tiling.routine(conv, "kf::WinogradInput", ToomCook(tiling.variant->points).input);
  routine.buffers = {"input", "patches"};
  routine.workspaces = {points_buffer("patches", conv, *tiling.variant, conv.c)};
  return routine;
}

Routine fit_product(const Conv2d& conv, const Stage& stage) {
  const Variant& variant = variant_of_product(stage);
  require(stage.called == "simt_gemm", "this stage calls simt_gemm");
  require(stage.previous != nullptr && stage.previous->name == kInput &&
              TransformTiling(*stage.previous, "in_", "c", conv.c).variant == &variant,
          "the stage before it must call winograd_input, on tiles of the size that its loops are named for");
  Routine routine = simt_family(products_of(conv, variant)).fit(stage);
  std::ranges::replace(routine.buffers, std::string_view("input"), std::string_view("patches"));
  std::ranges::replace(routine.buffers, std::string_view("output"), std::string_view("products"));
  for (Buffer& workspace : routine.workspaces) {
    if (!workspace.packing) continue;
    // The product sees [point, k, c], and mixing the taps of the weights gives [k, point, c].
    Packing& packing = *workspace.packing;
    packing.view = {conv.k, conv.r * conv.s, conv.c};
    packing.transform = on_both_axes(ToomCook(variant.points).filter);
    packing.transform_axis = 1;
    for (Packing::Dim& dim : packing.dims)
      dim.axis = dim.axis == kTermAxis ? kTermAxis : kColumnAxis - dim.axis;
  }
  routine.workspaces.push_back(points_buffer("products", conv, variant, conv.k));
  return routine;
}

Routine fit_output(const Conv2d& conv, const Stage& stage) {
  require(applies(conv), "it takes an f32 3x3 filter of one group, with no stride and no dilation");
  require(stage.called == kOutput, "after Winograd's other stages, this one calls winograd_output");
  const TransformTiling tiling(stage, "", "k", conv.k);
  for (const std::string_view whole : {"g", "r", "s", "c"}) levels_of(stage, {whole}, kInRoutine);
  require(stage.previous != nullptr && stage.previous->name == kProduct &&
              &variant_of_product(*stage.previous) == tiling.variant,
          "the stage before it must multiply tiles of the same size");
  Routine routine = tiling.routine(conv, "kf::WinogradOutput", ToomCook(tiling.variant->points).output);
  // The products take the place of the input and the weights.
  routine.buffers.erase(routine.buffers.begin());
  routine.buffers.front() = "products";
  return routine;
}

/// A convolution, with the `simt` family of its products for each size of tile that it can take.
struct Winograd {
  Conv2d conv;
  std::map<std::int64_t, Family> products;
};

bool suits(const Winograd& winograd, const Target& /*target*/) {
  return !winograd.products.empty() && std::min(winograd.conv.c, winograd.conv.k) >= kLeastChannels;
}

std::optional<KernelCost> cost(const Winograd& winograd, const Target& target, KnobValues values) {
  const auto [tile, run] = knobs_from<Knobs>(values);
  const auto product = winograd.products.find(tile);
  if (product == winograd.products.end() || winograd.conv.c % run != 0 || winograd.conv.k % run != 0)
    return std::nullopt;
  return product->second.cost(target, values.subspan(kOwnKnobs));
}

double transforms_us(const Conv2d& conv, const Target& target, KnobValues values) {
  const auto knobs = knobs_from<Knobs>(values);
  return transform_us(conv, knobs, conv.c, variant_of(knobs.tile).patch_points(), target) +
         transform_us(conv, knobs, conv.k, knobs.tile * knobs.tile, target);
}

Schedule schedule(const Winograd& winograd, KnobValues values) {
  const auto knobs = knobs_from<Knobs>(values);
  const Schedule product =
      simt_family(products_of(winograd.conv, variant_of(knobs.tile))).schedule(values.subspan(kOwnKnobs));
  Schedule schedule;
  schedule_transform("in_", "c", knobs, {std::string(kInput)}, schedule);
  schedule.steps.insert(schedule.steps.end(), product.steps.begin(), product.steps.end());
  schedule_transform("", "k", knobs, {std::string(kOutput), {"g", "r", "s", "c"}}, schedule);
  return schedule;
}

Routine fit(const Winograd& winograd, const Stage& stage) { return fit_winograd_stage(winograd.conv, stage); }

}  // namespace

Family winograd_family(const Conv2d& conv) {
  Winograd winograd{conv};
  std::vector<Knob> knobs = {{"tile"}, {"run", {1, 2, 4}}};
  for (const Variant& variant : kVariants) {
    knobs.front().values.push_back(variant.tile);
    if (applies(conv) && variant.is_indexable(conv))
      winograd.products.emplace(variant.tile, simt_family(products_of(conv, variant)));
  }
  std::ranges::move(simt_family({}).knobs, std::back_inserter(knobs));
  Family family = family_for(winograd, "winograd", kOutput, std::move(knobs), suits, cost, schedule, fit);
  family.costed_kernel = kProduct;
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
  for (const Variant& variant : kVariants) {
    const auto [point, tile, column, term] = variant.loops;
    Stage& product = stages.emplace_back(Stage{.name = std::string(kProduct), .optional = true});
    product.add_loop({.name = point, .extent = variant.patch_points()});
    product.add_loop({.name = tile, .extent = variant.tiles(conv)});
    product.add_loop({.name = column, .extent = conv.k});
    product.add_loop({.name = term, .extent = conv.c, .parallel = false});
  }
  program.stages.insert(program.stages.begin(), std::move_iterator(stages.begin()),
                        std::move_iterator(stages.end()));
}

bool is_winograd_stage(const Stage& stage) { return stage.optional || stage.previous != nullptr; }

Routine fit_winograd_stage(const Conv2d& conv, const Stage& stage) {
  if (stage.name == kInput) return fit_input(conv, stage);
  return stage.name == kProduct ? fit_product(conv, stage) : fit_output(conv, stage);
}

}  // namespace kernfit::conv2d
