#include <algorithm>
#include <numbers>

#include "core/arithmetic.h"
#include "kernels/gemm/mma_table.h"
#include "kernels/ops/attention/attention.h"

namespace kernfit {
namespace {

struct Variant : Attention {
  bool tensor_cores = false;
  gemm::MmaKind kind = gemm::MmaKind::Sync;

  [[nodiscard]] bool is_volta() const { return kind == gemm::MmaKind::Volta; }
  [[nodiscard]] std::string_view family() const {
    return is_volta() ? "volta" : tensor_cores ? "mma" : "simt";
  }
  [[nodiscard]] std::string_view routine() const {
    return is_volta() ? "volta_attention" : tensor_cores ? "mma_attention" : "simt_attention";
  }
  [[nodiscard]] std::int64_t padded_depth() const { return round_up(d, 16); }
  /// An odd multiple of 16, so that eight adjacent rows start in different banks.
  [[nodiscard]] std::int64_t row_bytes() const { return padded_depth() * size_of(dtype) + 16; }
  /// Of a row's outputs, its largest score and its total weight.
  [[nodiscard]] std::int64_t result_bytes() const { return (padded_depth() + 4) * 4; }
};

struct Knobs {
  std::int64_t warp_q;
  std::int64_t warp_kv;
  std::int64_t warps_q;
  std::int64_t warps_kv;
  std::int64_t stages;
};

std::vector<Knob> knobs_of(const Variant& variant) {
  using Values = std::vector<std::int64_t>;
  return {{"warp_q", variant.tensor_cores ? Values{16, 32} : Values{8, 16, 32}},
          {"warp_kv",
           variant.tensor_cores ? Values{16, 32, 48, 64, 80, 112, 128} : Values{8, 16, 20, 28, 32, 52}},
          {"warps_q", {1, 2, 3, 4, 5, 7, 8}},
          {"warps_kv", {1, 2, 3, 4, 5, 7, 8, 13}},
          {"stages", {1, 2}}};
}

std::vector<Routine::SharedUse> shared_of(const Variant& variant, const Knobs& knobs) {
  const std::int64_t rows = saturating_multiply(knobs.warp_q, knobs.warps_q);
  const std::int64_t queries = saturating_multiply(rows, variant.row_bytes());
  const std::int64_t pipeline =
      product({knobs.stages, 2, knobs.warp_kv, knobs.warps_kv, variant.row_bytes()});
  // The slices' results reuse the tiles.
  const std::int64_t results = product({knobs.warps_kv, rows, variant.result_bytes()});
  return {{"queries", queries},
          {"keys and values", pipeline, "kKeysOffset"},
          {"partial results", std::max<std::int64_t>(results - saturating_add(queries, pipeline), 0)}};
}

bool suits(const Variant& variant, const Target& target) {
  return variant.tensor_cores ==
         (size_of(variant.dtype) == 2 && gemm::has_mma(variant.kind, variant.dtype, target));
}

std::optional<KernelCost> cost(const Variant& variant, const Target& target, KnobValues values) {
  const auto knobs = knobs_from<Knobs>(values);
  const std::int64_t rows = knobs.warp_q * knobs.warps_q;
  const std::int64_t keys = knobs.warp_kv * knobs.warps_kv;
  const std::int64_t depth = variant.padded_depth();
  const std::int64_t steps = ceil_div(variant.kv, keys);
  const std::int64_t least = variant.tensor_cores ? 16 : 8;
  const std::int64_t threads = 32 * knobs.warps_q * knobs.warps_kv;
  if (threads > 512 || knobs.stages > steps || is_oversized(rows, knobs.warp_q, variant.s) ||
      is_oversized(knobs.warp_q, least, variant.s) || is_oversized(keys, knobs.warp_kv, variant.kv) ||
      is_oversized(knobs.warp_kv, least, variant.kv)) {
    return std::nullopt;
  }
  const double share = variant.visited_share(rows);
  const double scores = share * real(rows * std::min(steps * keys, round_up(variant.kv, knobs.warp_kv)));
  const double multiply_adds = 2 * scores * real(depth);
  const double bytes = size_of(variant.dtype);
  const double moved = 2 * (real(rows) + share * real(variant.kv)) * real(variant.d) * bytes;
  const double merged = real(rows * depth * knobs.warps_kv);
  const double fragments = multiply_adds * bytes / real(knobs.warp_q) / 128;
  const KernelCost cost{
      .blocks = variant.b * variant.h * ceil_div(variant.s, rows),
      .threads = threads,
      .registers =
          40 + knobs.warp_q * (std::llround(real(knobs.warp_kv) * variant.registers_a_score()) + depth) / 32,
      .shared_bytes = Routine{.shared = shared_of(variant, knobs)}.shared_bytes(),
      .math_cycles = variant.tensor_cores
                         ? gemm::mma_sync_cycles(variant.dtype, DType::F32, target, multiply_adds)
                         : multiply_adds / real(target.fp32_lanes),
      .issue_cycles =
          (8 * scores + 3 * merged + moved / 2 +
           (variant.tensor_cores ? multiply_adds / (variant.is_volta() ? 5 : 40) : 1.3 * multiply_adds) +
           real(steps * rows * depth * knobs.warps_kv)) /
          128,
      .shared_cycles = fragments * (variant.is_volta()     ? 2
                                    : variant.tensor_cores ? 1.3
                                                           : 4) +
                       (moved + 8 * merged) / 128,
      .l2_bytes = moved + variant.mask_bytes(rows),
      .trips = 2 + real(steps - 1) * (knobs.stages == 1 || target.arch < 80 ? 1.2 : 0.3),
      .footprint_bytes = 2 * real(variant.b * variant.h * (variant.s + variant.kv) * variant.d) * bytes};
  return register_cap_is_sensible(cost, target) ? std::optional(cost) : std::nullopt;
}

Schedule schedule(const Variant& variant, KnobValues values) {
  const auto knobs = knobs_from<Knobs>(values);
  return {{step::Split{"s", knobs.warp_q * knobs.warps_q, "s_block", "s_tile"},
           step::Split{"s_tile", knobs.warp_q, "s_warp", "s_part"},
           step::Split{"kv", knobs.warp_kv * knobs.warps_kv, "kv_step", "kv_tile"},
           step::Split{"kv_tile", knobs.warp_kv, "kv_slice", "kv_part"},
           step::Fuse{{"b", "h", "s_block"}, "block"}, step::Fuse{{"kv_slice", "s_warp"}, "warp"},
           step::Bind{"block", LaunchAxis::BlockX}, step::Bind{"warp", LaunchAxis::ThreadX},
           step::Stage{variant.buffer_of("key"), MemorySpace::Shared, knobs.stages}, step::Vectorize{"d"},
           step::Call{std::string(variant.routine()), {"kv_step", "kv_part", "s_part", "d"}}}};
}

Routine fit(const Variant& variant, const Stage& stage) {
  const LoopForm form(stage, schedule(variant, kAnyKnobs), kAcrossBlocks, {"b", "h", "s_block"},
                      {"s_warp", "kv_slice"});
  const Knobs tiling{form["s_part"].extent, form["kv_part"].extent, form["s_warp"].extent,
                     form["kv_slice"].extent,
                     pipeline_stages_of(stage, variant.buffer_of("key"), MemorySpace::Shared)};
  const auto [rows, keys, warps, slices, stages] = tiling;
  require_no_idle_threads(stage);
  require(stages <= 2, "the keys take 1 or 2 pipeline stages");
  require(rows <= 64 && keys <= 256, "a warp takes at most 64 queries and 256 keys");

  Routine routine{
      .header = "kernels/ops/attention/simt_attention.cuh", .type = "kf::SimtAttention", .lanes = 32};
  if (variant.tensor_cores) {
    require(size_of(variant.dtype) == 2, "it takes f16 and bf16; use simt_attention");
    require(rows % 16 == 0 && keys % 16 == 0, "a warp's queries and keys must be multiples of 16");
    routine = {.header = "kernels/ops/attention/mma_attention.cuh", .type = "kf::MmaAttention"};
    if (variant.is_volta())
      routine = {.header = "kernels/ops/attention/volta_attention.cuh", .type = "kf::VoltaAttention"};
    gemm::use_mma(variant.kind, variant.dtype, DType::F32, routine);
  }
  require(rows % 8 == 0 && keys % 4 == 0, "a warp's queries must be a multiple of 8, and its keys of 4");
  routine.constants = attention_constants(variant);
  AttentionExtents(variant, form).add_to(routine);
  routine.add({{"kPaddedDepth", variant.padded_depth()},
               {"kRowBytes", variant.row_bytes()},
               {"kResultBytes", variant.result_bytes()},
               {"kKeyBytes", product({keys, slices, variant.row_bytes()})},
               {"kVector", form["d"].vectorized ? widest_vector(variant.dtype, variant.d) : 1},
               {"kThreads", product({32, warps, slices})},
               {"kTileRows", warps * rows},
               {"kWarpRows", rows},
               {"kWarpKeys", keys},
               {"kSlices", slices},
               {"kSteps", form["kv_step"].extent},
               {"kStages", stages}});
  routine.members = attention_members(variant);
  routine.buffers = {"query", "key", "value", variant.mask_buffer(), "output"};
  if (variant.is_packed()) routine.buffers = {"qkv", variant.mask_buffer(), "output"};
  routine.coordinates = form.coordinates();
  routine.shared = shared_of(variant, tiling);
  return routine;
}

}  // namespace

std::vector<Routine::Constant> attention_constants(const Attention& attention) {
  const auto [query, key, output, mask] = std::array{attention.query_strides(), attention.key_strides(),
                                                     attention.output_strides(), attention.mask_strides()};
  const auto [image, window, shift] = attention.windows.value_or(Attention::Windows{{1, 1}, {1, 1}});
  return {{"kWindowed", flag(attention.windows.has_value())},
          {"kImageHeight", image[0]},
          {"kImageWidth", image[1]},
          {"kWindowHeight", window[0]},
          {"kWindowWidth", window[1]},
          {"kShiftY", shift[0]},
          {"kShiftX", shift[1]},
          {"kHeads", attention.h},
          {"kQueries", attention.s},
          {"kKeys", attention.kv},
          {"kDepth", attention.d},
          {"kPartStride", key.part},
          {"kQueryBatchStride", query.batch},
          {"kQueryHeadStride", query.head},
          {"kQueryRowStride", query.row},
          {"kKeyBatchStride", key.batch},
          {"kKeyHeadStride", key.head},
          {"kKeyRowStride", key.row},
          {"kOutBatchStride", output.batch},
          {"kOutHeadStride", output.head},
          {"kOutRowStride", output.row},
          {"kGroup", attention.group},
          {"kCausal", flag(attention.causal)},
          {"kBiased", flag(attention.bias != Attention::Bias::None)},
          {"kMaskBatches", attention.mask_shape()[0]},
          {"kMaskBatchStride", mask.batch},
          {"kMaskHeadStride", mask.head},
          {"kMaskRowStride", mask.row}};
}

std::string attention_members(const Attention& attention) {
  return element_member(attention.dtype) + float_member("kScale", attention.scale) +
         float_member("kScaleInBits", attention.scale * std::numbers::log2e_v<float>);
}

std::vector<Family> attention_families(const Attention& attention) {
  std::vector<Family> families;
  for (const Variant& variant : {Variant{attention, true}, Variant{attention, false},
                                 Variant{attention, true, gemm::MmaKind::Volta}}) {
    families.push_back(family_for(variant, variant.family(), variant.routine(), knobs_of(variant), suits,
                                  cost, schedule, fit));
  }
  for (const bool overlaps : {false, true}) families.push_back(wgmma_attention_family(attention, overlaps));
  families.push_back(split_attention_family(attention));
  return families;
}

}  // namespace kernfit
