// The emulator is only worth its time if it fails on broken kernels. These break them, one barrier or check
// each.

#include <gtest/gtest.h>

#include "core/target_catalog.h"
#include "tests/support/emulation.h"

namespace kernfit::test {
namespace {

struct Subject {
  std::string workload;
  Config config;
};

const Subject kGemm = {"conv2d:c=40,h=7,k=40,r=3,pad=1,dtype=f16,epilogue=bias+add",
                       {{"family", "mma"},
                        {"warp_m", 16},
                        {"warp_n", 16},
                        {"warp_depth", 2},
                        {"warps_m", 2},
                        {"warps_n", 1},
                        {"warps_k", 2},
                        {"split_k", 2},
                        {"stages", 2},
                        {"occupancy", 0}}};
const Subject kUnpaddedGemm = {"conv2d:c=40,h=7,k=40,r=3,dtype=f16", kGemm.config};
const Subject kStem = {"conv2d:c=3,h=19,k=16,r=3,pad=1,dtype=f16",
                       {{"family", "stem"},
                        {"warp_p", 1},
                        {"warps_p", 2},
                        {"tile_q", 16},
                        {"tile_k", 16},
                        {"repeat", 3},
                        {"occupancy", 0}}};
const Subject kDepthwise = {"conv2d:n=3,c=8,h=7,k=8,r=3,pad=1,groups=8",
                            {{"family", "depthwise"},
                             {"thread_p", 2},
                             {"thread_q", 2},
                             {"thread_c", 4},
                             {"threads", 64},
                             {"taps", 2}}};

Config with(Config config, const Config& changes) {
  for (const auto& [knob, value] : changes) config[knob] = value;
  return config;
}

const Subject kClusterGemm = {kGemm.workload, with(kGemm.config, {{"family", "mma_cluster"}})};
// One cluster takes all tiles, so that every pipeline wraps round several times.
const Subject kWgmma = {"conv2d:n=3,c=136,h=7,k=72,r=3,pad=1,dtype=f16,epilogue=bias+add",
                        {{"family", "wgmma"},
                         {"tile_m", 24},
                         {"split_k", 1},
                         {"warpgroups", 1},
                         {"slabs", 2},
                         {"teams", 2},
                         {"cluster_m", 2},
                         {"cluster_n", 1},
                         {"output_slots", 1},
                         {"resident", 0},
                         {"occupancy", 1},
                         {"sms", 2}}};
const Subject kSplitWgmma = {
    "matmul:m=32,n=64,k=128,dtype=f16",
    with(kWgmma.config, {{"tile_m", 32}, {"split_k", 2}, {"slabs", 1}, {"teams", 1}, {"cluster_m", 1}})};
const Subject kPatch = {"conv2d:c=8,h=7,k=8,r=3,pad=1,dtype=f16",
                        with(kSplitWgmma.config, {{"family", "wgmma_patch"}, {"tile_n", 1}, {"tile_p", 7}})};

const Subject kAttention = {
    "attention:s=40,kv=90,d=24,dtype=f16",
    {{"family", "mma"}, {"warp_q", 16}, {"warp_kv", 16}, {"warps_q", 2}, {"warps_kv", 2}, {"stages", 1}}};
// One block takes all tiles, so that its pipelines wrap round.
const Subject kOverlapped = {"attention:s=140,kv=90,d=24,scale=2,dtype=f16",
                             {{"family", "wgmma_overlap"},
                              {"warpgroups", 1},
                              {"tile_kv", 32},
                              {"stages", 2},
                              {"occupancy", 1},
                              {"sms", 1}}};
// Its pipeline stages are refilled.
const Subject kSplitKeys = {"attention:s=40,kv=150,d=24,scale=2,dtype=f16",
                            {{"family", "wgmma_split"}, {"warpgroups", 2}, {"tile_kv", 32}, {"stages", 1}}};

const Config kWholeRows =
    with(kGemm.config, {{"warp_n", 32}, {"warps_n", 2}, {"warps_k", 1}, {"split_k", 1}});
const Subject kDepthwiseFirst = {
    "chain:conv2d:c=40,h=7,k=40,r=3,pad=1,groups=40,dtype=f16,then=conv2d:c=40,h=7,k=64,dtype=f16",
    kWholeRows};
const Subject kScaleFirst = {
    "chain:scale:c=40,h=7,dtype=f16,epilogue=bias,then=conv2d:c=40,h=7,k=64,r=3,pad=1,dtype=f16", kWholeRows};
const Subject kSecondGemm = {
    "chain:conv2d:c=40,h=7,k=64,r=3,pad=1,dtype=f16,then=conv2d:c=64,h=7,k=24,dtype=f16", kWholeRows};
const Subject kConcat = {
    "chain:concat:c=24x16,h=7x13,stride=1x2,dtype=f16,then=conv2d:c=40,h=7,k=64,dtype=f16", kWholeRows};
const Subject kSqueeze = {
    "chain:pool2d:mode=avg,n=2,c=48,h=7,r=7,then=conv2d:n=2,c=48,h=1,k=6,then=conv2d:n=2,c=6,h=1,k=48",
    {{"family", "squeeze"}, {"pixel_parts", 2}, {"channel_parts", 2}, {"threads", 128}}};
const Subject kClusterSqueeze = {kSqueeze.workload, with(kSqueeze.config, {{"family", "squeeze_cluster"}})};
const Subject kSliced = {kUnpaddedGemm.workload + ",input_pitch=48,output_pitch=64", kGemm.config};

const Subject kWidePatch = {"conv2d:c=24,h=19,k=16,r=3,pad=1,dtype=f16",
                            with(kStem.config, {{"family", "patch"}})};
const Subject kWindow = {
    "chain:conv2d:c=24,h=9,k=32,dtype=f16,epilogue=bias,then=conv2d:c=32,h=9,k=32,r=3,pad=1,groups=32,dtype="
    "f16",
    {{"family", "mma"}, {"tile_p", 4}, {"tile_q", 8}, {"thread_q", 2}, {"tile_k", 32}, {"warps", 2}}};
const Subject kRowNorm = {"matmul:m=40,n=64,k=200,row_norm=1e-5,dtype=f16,epilogue=bias", kWholeRows};
const Subject kWgmmaRowNorm = {"matmul:m=100,n=128,k=200,row_norm=1e-5,dtype=f16,epilogue=bias",
                               {{"family", "wgmma"},
                                {"tile_m", 32},
                                {"split_k", 1},
                                {"warpgroups", 2},
                                {"slabs", 1},
                                {"teams", 1},
                                {"cluster_m", 1},
                                {"cluster_n", 1},
                                {"output_slots", 2},
                                {"resident", 0},
                                {"occupancy", 1},
                                {"sms", 1}}};
const Subject kWindowed = {"attention:b=4,s=49,d=24,image=14x14,window=7x7,shift=3x3,dtype=f16",
                           kAttention.config};

const Subject kScan = {"nms:boxes=700",
                       {{"family", "scan"},
                        {"run", 256},
                        {"sort_threads", 128},
                        {"rank_threads", 64},
                        {"select_threads", 128},
                        {"thread_boxes", 2}}};

struct Mutation {
  std::string name;
  const Subject* subject;
  std::string original;
  std::string replacement;
};

class BrokenKernel : public testing::TestWithParam<Mutation> {};

TEST_P(BrokenKernel, FailsInTheEmulator) {
  const Target target = find_target("h100");
  const OperationPtr operation = parse_workload(GetParam().subject->workload);
  Emitted emitted = emit_or_throw(*operation, operation->schedule(GetParam().subject->config), target);
  const std::size_t place = emitted.source.find(GetParam().original);
  ASSERT_NE(place, std::string::npos);
  emitted.source.replace(place, GetParam().original.size(), GetParam().replacement);
  EXPECT_NE(emulate(*operation, emitted, target), "");
}

TEST(IntactKernel, PassesInTheEmulator) {
  const Target target = find_target("h100");
  for (const Subject* subject :
       {&kGemm,        &kUnpaddedGemm, &kStem,         &kDepthwise,      &kAttention,  &kScan,
        &kClusterGemm, &kWgmma,        &kSplitWgmma,   &kPatch,          &kOverlapped, &kDepthwiseFirst,
        &kScaleFirst,  &kSecondGemm,   &kSqueeze,      &kClusterSqueeze, &kSliced,     &kWidePatch,
        &kWindow,      &kRowNorm,      &kWgmmaRowNorm, &kWindowed,       &kSplitKeys,  &kConcat}) {
    const OperationPtr operation = parse_workload(subject->workload);
    EXPECT_EQ(
        emulate(*operation, emit_or_throw(*operation, operation->schedule(subject->config), target), target),
        "")
        << subject->workload;
  }
}

Mutation without_barrier(std::string name, const Subject& subject, const std::string& comment) {
  return {std::move(name), &subject, "__syncthreads();  // " + comment, ";  //"};
}

INSTANTIATE_TEST_SUITE_P(
    Mutations, BrokenKernel,
    testing::Values(
        without_barrier("NoBarrierBeforeFirstTile", kGemm, "The first tile"),
        without_barrier("NoBarrierInMainLoop", kGemm, "The pipeline advances"),
        without_barrier("NoBarrierAfterSlices", kGemm, "Every slice's"),
        without_barrier("NoBarrierAfterCount", kGemm, "The count"),
        without_barrier("NoBarrierAfterPatch", kStem, "The patch"),
        without_barrier("NoBarrierBetweenTiles", kStem, "The next tile"),
        without_barrier("NoBarrierAfterKeys", kAttention, "The keys are"),
        without_barrier("NoBarrierBeforeRefill", kAttention, "The one stage"),
        without_barrier("NoBarrierInSort", kScan, "Other warps'"),
        without_barrier("NoBarrierAfterCandidates", kScan, "The candidates"),
        without_barrier("NoBarrierAfterSetUp", kPatch, "The barriers are"),
        without_barrier("NoBarrierBetweenGemms", kSecondGemm, "The first result"),
        without_barrier("NoBarrierAfterPixelSums", kSqueeze, "Each thread's sums"),
        without_barrier("NoBarrierAfterMeans", kSqueeze, "The means"),
        without_barrier("NoBarrierAfterHiddenValues", kSqueeze, "The block's hidden"),
        without_barrier("NoBarrierAfterCountOfParts", kSqueeze, "The count of parts"),
        without_barrier("NoBarrierAfterActivations", kSqueeze, "The activations"),
        without_barrier("NoBarrierAfterWidePatch", kWidePatch, "The patch and"),
        without_barrier("NoBarrierBeforeFirstLayer", kWindow, "The patch and"),
        without_barrier("NoBarrierBeforeWindows", kWindow, "The first result"),
        without_barrier("NoBarrierAfterRowFactors", kRowNorm, "The factors"),
        Mutation{"NoWaitForRowFactors", &kWgmmaRowNorm,
                 "mbarrier_wait(Memory::row_barrier(round), round / P::kConsumers % 2);", ""},
        Mutation{"OneAddressAcrossBothInputs", &kConcat, "is_first ? first : second", "first"},
        Mutation{"NoStrideInConcat", &kConcat, "Part::kStride == Part::kUpsample", "true"},
        Mutation{"MeanInVariance", &kRowNorm, "square - mean * mean", "square"},
        Mutation{"NoChannelCheckInPatch", &kWidePatch, "pixel.valid && channel < P::kChannels",
                 "pixel.valid"},
        Mutation{"BiasInPaddingOfWindows", &kWindow, "inside ? values[i]", "true ? values[i]"},
        Mutation{"NoRollOfWindows", &kWindowed, "place < side ? place : place - side", "place"},
        Mutation{"NoWaitForHiddenValues", &kClusterSqueeze, "mbarrier_wait(P::kBarrier, 0);", ""},
        Mutation{"NoPixelCheckInSqueeze", &kSqueeze, "first + own < P::kPixels", "true"},
        Mutation{"NoPaddingCheckInProducer", &kDepthwiseFirst, "left[i] + right < S::kWidth", "true"},
        Mutation{"ScaledPadding", &kScaleFirst, "valid[i] ? S::epilogue", "true ? S::epilogue"},
        Mutation{"NoRowCheckInSecondGemm", &kSecondGemm,
                 "P::kTilesFitM || m < rows_};\n    });\n  }\n\n  Output", "true};});} Output"},
        Mutation{"WriteBesideSlice", &kSliced, "kTilesFitN || column < P::kN", "kTilesFitN || true"},
        Mutation{"NoWaitForValues", &kOverlapped, "Values(0, first + step).wait_full();", ""},
        Mutation{"NoWaitForOverlappedScores", &kOverlapped, "await_scores<1>", "await_scores<2>"},
        Mutation{"NoWaitForOverlappedSums", &kOverlapped, "rows.await_sums();", ""},
        without_barrier("NoBarrierBeforePartialSums", kSplitKeys, "The keys and values are no"),
        without_barrier("NoBarrierAfterPartialSums", kSplitKeys, "The partial sums"),
        Mutation{"NoWaitForSplitKeys", &kSplitKeys, "keys.wait_full();", ""},
        Mutation{"NoWeightOnPartialSums", &kSplitKeys, "other[j] * weight[j / 2]", "other[j]"},
        Mutation{"NoRescaling", &kOverlapped, "P::kSteps > 1 && is_raised_", "false"},
        Mutation{"NoWaitForA", &kWgmma, "a.wait_full();", ""},
        Mutation{"NoPaddingAfterPatch", &kPatch, "P::kTrailingRows > 0", "false"},
        Mutation{"NoWaitForB", &kWgmma, "b.wait_full();", ""},
        Mutation{"NoWaitForEmptyStage", &kWgmma, "if (Refilled) mbarrier_wait", "if (false) mbarrier_wait"},
        Mutation{"NoWaitForMmas", &kWgmma, "wgmma_wait<1>();", ""},
        Mutation{"NoWaitForTurn", &kWgmma, "P::kConsumers > 1 && round > 0", "false"},
        Mutation{"NoWaitForResidual", &kWgmma, "mbarrier_wait(Outputs::ready(slab), Outputs::parity(slab));",
                 ""},
        Mutation{"NoWaitForResults", &kWgmma, "mbarrier_wait(Outputs::written(slab), Outputs::parity(slab));",
                 ""},

        Mutation{"NoWaitForParts", &kSplitWgmma, "mbarrier_wait(P::kPartialsBarrier, 0);  // The parts",
                 "//"},
        Mutation{"NoWaitForClusterParts", &kClusterGemm, "mbarrier_wait(P::kPartialsBarrier, 0);", ""},
        Mutation{"NoMaskOnKeys", &kAttention, "key < all_keys ? score", "true ? score"},
        Mutation{"NoWaitForCopies", &kGemm, "cp_async_wait<max(P::kStages - 2, 0)>();", ""},
        Mutation{"NoPaddingCheck", &kGemm, "rows_[i].x + tap.x < Matrix::kBoundX", "true"},
        Mutation{"NoRowCheckOnLoads", &kGemm, "kBoundY > 0 && !exists", "kBoundY < 0"},
        Mutation{"NoRowCheckOnUnpaddedLoads", &kUnpaddedGemm, "&& live_[i]", ""},
        Mutation{"NoKCheck", &kUnpaddedGemm, "has_k &&", ""},
        Mutation{"NoChannelCheck", &kGemm, "kTilesFitN || column < P::kN", "kTilesFitN || true"},
        Mutation{"NoEdgeCheckInStem", &kStem, "x < P::kOutWidth", "true"},
        Mutation{"NoEdgeCheckInDepthwise", &kDepthwise, "first_y + y < P::kOutHeight", "true"},
        Mutation{"NoGuardOnLastBlock", &kDepthwise, "if (i_tile >=", "if (false && i_tile >="}),
    [](const auto& instance) { return instance.param.name; });

}  // namespace
}  // namespace kernfit::test
