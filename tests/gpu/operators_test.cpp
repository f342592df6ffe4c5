#include <regex>

#include "cli/self_test.h"
#include "core/target_catalog.h"
#include "tests/gpu/gpu_fixture.h"
#include "tests/support/ranged_cases.h"

namespace kernfit::test {
namespace {

/// One in `thinning` of the cases of each family that is `wanted`.
std::vector<RandomCase> random_cases(Target target, std::int64_t most_flops, unsigned thinning,
                                     const std::function<bool(std::string_view)>& wanted,
                                     decltype(&random_case) draw = random_case) {
  // With few SMs, even small shapes give each block several tiles.
  if (thinning > 1) target.sm_count = 5;
  const std::regex chosen(environment("KERNFIT_CASES"));
  std::vector<RandomCase> drawn;
  for (const auto& [op, family, cases] : {std::tuple{"conv2d", "mma", 40U},
                                          {"conv2d", "simt", 30},
                                          {"conv2d", "stem", 20},
                                          {"conv2d", "strip", 20},
                                          {"conv2d", "depthwise", 20},
                                          {"conv2d", "winograd", 20},
                                          {"conv2d", "wgmma", 60},
                                          {"conv2d", "wgmma_patch", 40},
                                          {"conv2d", "mma_cluster", 20},
                                          {"conv2d", "simt_cluster", 10},
                                          {"matmul", "wgmma", 20},
                                          {"conv_transpose", "mma", 20},
                                          {"conv_transpose", "simt", 10},
                                          {"matmul", "mma", 30},
                                          {"matmul", "simt", 20},
                                          {"attention", "mma", 20},
                                          {"attention", "wgmma", 30},
                                          {"attention", "wgmma_overlap", 20},
                                          {"attention", "wgmma_split", 25},
                                          {"attention", "simt", 10},
                                          {"softmax", "rows", 15},
                                          {"layer_norm", "rows", 15},
                                          {"pool2d", "pool", 15},
                                          {"producer_chain", "mma", 30},
                                          {"producer_chain", "simt", 15},
                                          {"producer_chain", "stem", 15},
                                          {"producer_chain", "mma_cluster", 10},
                                          {"producer_chain", "rows", 15},
                                          {"concat_chain", "mma", 15},
                                          {"concat_chain", "simt", 10},
                                          {"concat_chain", "wgmma", 24},
                                          {"gemm_chain", "mma", 30},
                                          {"squeeze_chain", "squeeze", 20},
                                          {"squeeze_chain", "squeeze_cluster", 20},
                                          {"conv2d", "patch", 30},
                                          {"producer_chain", "patch", 10},
                                          {"window_chain", "mma", 30},
                                          {"window_chain", "simt", 15},
                                          {"store_chain", "mma", 10},
                                          {"store_chain", "simt", 5},
                                          {"store_chain", "rows", 5},
                                          {"normalized_matmul", "mma", 15},
                                          {"normalized_matmul", "wgmma", 24},
                                          {"windowed_attention", "mma", 10},
                                          {"windowed_attention", "simt", 5},
                                          {"scaled_conv2d", "mma", 30},
                                          {"scaled_conv2d", "mma_cluster", 10},
                                          {"scaled_conv2d", "wgmma", 40},
                                          {"scaled_conv2d", "wgmma_patch", 16},
                                          {"scaled_conv2d", "patch", 10},
                                          {"scaled_conv2d", "strip", 5},
                                          {"scaled_conv2d", "depthwise", 15},
                                          {"scaled_matmul", "mma", 15},
                                          {"scaled_matmul", "wgmma", 16},
                                          {"scaled_pool2d", "pool", 12},
                                          {"scaled_producer_chain", "stem", 5},
                                          {"scaled_producer_chain", "mma", 15},
                                          {"scaled_concat_chain", "mma", 10},
                                          {"scaled_concat_chain", "wgmma", 12},
                                          {"scaled_gemm_chain", "mma", 15},
                                          {"scaled_window_chain", "mma", 15},
                                          {"scaled_stem_chain", "mma", 10},
                                          {"stem_chain", "mma", 15},
                                          {"nms", "scan", 30},
                                          {"nms", "mask", 20}}) {
    const std::string_view name = family;
    if (!wanted(name) || !std::regex_search(fmt::format("{} {}", op, name), chosen) ||
        ((name == "mma" || name == "stem" || name == "strip" || name == "patch") && target.arch < 75) ||
        (draw == ranged_case && std::string_view(op) == "windowed_attention") ||
        (name.starts_with("wgmma") && target.arch != 90) ||
        (name.ends_with("_cluster") && target.cluster_blocks == 0)) {
      continue;
    }
    for (std::uint64_t seed = 0; seed < cases / thinning; ++seed)
      drawn.push_back(draw(op, family, target, most_flops, seed));
  }
  return drawn;
}

bool is_for_hopper(std::string_view family) {
  return family.starts_with("wgmma") || family.ends_with("_cluster");
}

class RandomGpu : public Gpu {
 protected:
  void expect_correct(const std::vector<RandomCase>& cases, Checks checks = Checks::Both) const {
    std::vector<Job> jobs;
    jobs.reserve(cases.size());
    for (const RandomCase& drawn : cases) jobs.push_back({drawn.operation, drawn.emitted, drawn.describe()});
    expect_all_correct(jobs, checks);
  }
};

TEST_F(RandomGpu, LargeShapesMatchTheReference) {
  expect_correct(
      random_cases(measurement.target, 2000000000, 1, [](std::string_view /*family*/) { return true; }));
}

TEST_F(RandomGpu, RangedKernelsMatchTheReferenceAtSmallerSizes) {
  expect_correct(random_cases(
      measurement.target, 200000000, 5, [](std::string_view /*family*/) { return true; }, ranged_case));
}

// Their instructions run on later boards too, beside those boards' own copies.
TEST_F(RandomGpu, FamiliesOfOlderBoardsMatchTheReference) {
  if (measurement.target.arch < 70) GTEST_SKIP() << "this GPU has no mma.m8n8k4";
  std::vector<RandomCase> drawn;
  for (const auto& [op, family] : {std::pair{"conv2d", "half2"},
                                   {"matmul", "half2"},
                                   {"conv_transpose", "half2"},
                                   {"conv2d", "half2_direct"},
                                   {"conv2d", "winograd"},
                                   {"producer_chain", "half2"},
                                   {"conv2d", "volta"},
                                   {"matmul", "volta"},
                                   {"conv_transpose", "volta"},
                                   {"conv2d", "volta_stem"},
                                   {"conv2d", "volta_patch"},
                                   {"attention", "volta"},
                                   {"scaled_conv2d", "dp4a"},
                                   {"scaled_producer_chain", "dp4a"},
                                   {"scaled_matmul", "dp4a"}}) {
    const Target board =
        find_target(std::string_view(family).starts_with("volta") || family == std::string_view("dp4a")
                        ? "jetson-xavier-nx"
                        : "jetson-nano");
    for (std::uint64_t seed = 0; seed < 12; ++seed)
      drawn.push_back(random_case(op, family, board, 200000000, seed));
  }
  expect_correct(drawn);
}

// These two are small enough for compute-sanitizer.
TEST_F(RandomGpu, SmallShapesOfHopperFamiliesMatchTheReference) {
  if (measurement.target.cluster_blocks == 0) GTEST_SKIP() << "this GPU has no clusters";
  expect_correct(random_cases(measurement.target, 12000000, 4, is_for_hopper), Checks::ForSanitizer);
}

TEST_F(RandomGpu, SmallShapesOfOtherFamiliesMatchTheReference) {
  expect_correct(random_cases(measurement.target, 4000000, 5, std::not_fn(is_for_hopper)),
                 Checks::ForSanitizer);
}

TEST_F(Gpu, FieldConvolutionsAreCorrectInEveryDtype) {
  std::vector<Job> jobs;
  for (const std::string& workload : field_convolutions(true)) {
    for (const char* dtype : {"f32", "tf32", "f16", "bf16"}) {
      const OperationPtr operation = parse_workload(workload + ",epilogue=bias+relu,dtype=" + dtype);
      jobs.push_back({operation, std::get<Emitted>(first_candidate(*operation, measurement.target).emitted),
                      operation->workload()});
    }
  }
  expect_all_correct(jobs);
}

TEST_F(Gpu, TheSelfTestPasses) {
  for (const auto test : {test_limits, test_families}) {
    for (const Diagnosis& result : test(measurement))
      EXPECT_EQ(result.status, Diagnosis::Status::Ok) << result.check << ": " << result.detail;
  }
}

TEST_F(Gpu, TheLargestTensorThatIsAcceptedIsIndexedRightly) {
  if (measurement.target.memory_mib < 40000) GTEST_SKIP() << "this test needs 40 GB of device memory";
  std::vector<Job> jobs;
  for (const char* workload : {"conv2d:n=127,c=16,h=1024,k=16,r=1,s=2,dtype=f16",
                               "conv2d:n=127,c=16,h=1024,k=16,r=3,pad=1,groups=16,dtype=f16"}) {
    const OperationPtr operation = parse_workload(workload);
    jobs.push_back(
        {operation, std::get<Emitted>(first_candidate(*operation, measurement.target).emitted), workload});
  }
  expect_all_correct(jobs);
}

}  // namespace
}  // namespace kernfit::test
