// Chains whose first layer is one of kernels/ops/chain/producers.cuh.

#include "core/arithmetic.h"
#include "kernels/ops/chain/families.h"
#include "kernels/ops/chain/scale.h"
#include "kernels/ops/conv2d/routine.h"
#include "kernels/ops/groups.h"
#include "kernels/ops/rows/rows.h"

namespace kernfit::chain {
namespace {

/// The routines unroll over the filter.
constexpr std::int64_t kMostTaps = 49;
constexpr std::int64_t kMostRowSteps = 3;

struct Producer {
  std::string members;
  std::string_view weight = "weight_0";
  /// Empty for none.
  std::string_view bias;
  std::vector<Buffer> workspaces;
  /// For each vector that it gives.
  std::int64_t loads = 1;
};

std::string members_of(std::string_view type, const Routine& parameters) {
  return nested_parameters("First", parameters) + "  using Producer = " + std::string(type) + "<First>;\n";
}

Producer scale_producer(const Scale& scale) {
  const bool has_bias = scale.math.epilogue.starts_with_bias();
  const Routine parameters{.constants = {{"kPixels", scale.input_h() * scale.input_w()},
                                         {"kWidth", scale.w},
                                         {"kUpsample", scale.upsample},
                                         {"kChannels", scale.c},
                                         {"kInPitch", pitch_or(scale.input_pitch, scale.c)},
                                         {"kPlanar", flag(scale.planar)},
                                         {"kOwnWeights", flag(scale.per_image && scale.n > 1)},
                                         {"kBias", flag(has_bias)}},
                           .members = element_member(scale.input, "Input") +
                                      element_member(scale.weight(), "Weight") +
                                      scale.math.epilogue.routine_member(scale.math.dtype)};
  return {.members = members_of("kf::ScaleProducer", parameters),
          .bias = has_bias ? "bias_0" : "",
          .loads = scale.planar ? widest_vector(scale.math.dtype, scale.c) : 2};
}

Producer depthwise_producer(const Conv2d& conv) {
  const std::int64_t taps = conv.r * conv.s;
  const Routine parameters = conv2d::direct_routine(conv, conv.k, true, "", "");
  return {members_of("kf::DepthwiseProducer", parameters),
          "packed_weight_0",
          conv.math.is_scaled()           ? "scales_0"
          : parameters.buffers[2].empty() ? ""
                                          : "bias_0",
          {packed_buffer("packed_weight_0", conv.math.weight_type(),
                         {"weight_0", {conv.k, taps}, {{1, 1, taps}, {0, 1, conv.k}}})},
          taps};
}

Family with_producer(Family family, const Producer& producer) {
  family.fit = [producer, fit = std::move(family.fit)](const Stage& stage) {
    Routine routine = fit(stage);
    routine.plug_in_header = "kernels/ops/chain/producers.cuh";
    routine.members += producer.members;
    routine.buffers.insert(routine.buffers.end(), {producer.weight, producer.bias});
    routine.workspaces.insert(routine.workspaces.end(), producer.workspaces.begin(),
                              producer.workspaces.end());
    return routine;
  };
  return family;
}

std::vector<Family> convolution_families(const Conv2d& conv, const Producer& producer) {
  gemm::Gemm gemm = conv2d::gemm_of(conv);
  gemm.a.producer_loads = producer.loads;
  std::vector<Family> families = {
      gemm::mma_family(gemm),   gemm::simt_family(gemm),  gemm::mma_family(gemm, gemm::SplitK::InCluster),
      gemm::volta_family(gemm), gemm::half2_family(gemm), gemm::dp4a_family(gemm)};
  // A depthwise producer comes only before a pointwise layer, which has no use for a patch.
  for (const gemm::MmaKind kind : {gemm::MmaKind::Sync, gemm::MmaKind::Volta}) {
    if (producer.workspaces.empty())
      families.insert(families.end(), {conv2d::stem_family(conv, kind), conv2d::patch_family(conv, kind)});
  }
  for (Family& family : families) family = with_producer(std::move(family), producer);
  return families;
}

Family layer_norm_family(const Operation& norm, const Producer& producer) {
  Family family = with_producer(norm.families().front(), producer);
  family.cost = [plain = std::move(family.cost), length = norm.shape<LayerNorm>()->n, taps = producer.loads](
                    const Target& target, KnobValues values) -> std::optional<KernelCost> {
    const auto knobs = knobs_from<GroupKnobs>(values);
    const std::int64_t steps = ceil_div(length, knobs.lanes * knobs.vector);
    std::optional<KernelCost> cost = plain(target, values);
    if (!cost || steps > kMostRowSteps) return std::nullopt;
    const double loads = real(knobs.threads * steps * taps);
    cost->registers += std::min<std::int64_t>(taps * std::max<std::int64_t>(knobs.vector, 2), 112);
    cost->issue_cycles += loads * real(4 + 3 * knobs.vector) / 128;
    cost->shared_cycles += loads * real(std::max<std::int64_t>(knobs.vector, 2)) / 32;
    cost->trips += real(steps * taps * knobs.vector) / 100;
    return cost;
  };
  return family;
}

}  // namespace

Family after_scale(Family family, const Scale& scale) {
  return with_producer(std::move(family), scale_producer(scale));
}

Kernels producer_kernels(Layers layers) {
  if (layers.size() != 2) return {};
  const Conv2d* conv = layers[1]->shape<Conv2d>();
  if (const Scale* scale = layers[0]->shape<Scale>()) {
    if (conv == nullptr || conv->groups > 1 || !is_plain(scale->math.epilogue)) return {};
    return {1, convolution_families(*conv, scale_producer(*scale))};
  }
  const Conv2d* first = layers[0]->shape<Conv2d>();
  if (first == nullptr || first->groups != first->c || first->k != first->c ||
      first->r * first->s > kMostTaps || !is_plain(first->math.epilogue) ||
      // A run of its input is as wide as one of its output.
      size_of(first->math.dtype) != size_of(first->math.output_type()))
    return {};
  if (conv != nullptr && conv->is_pointwise())
    return {1, convolution_families(*conv, depthwise_producer(*first))};
  if (layers[1]->op() == "layer_norm")
    return {1, {layer_norm_family(*layers[1], depthwise_producer(*first))}};
  return {};
}

}  // namespace kernfit::chain
