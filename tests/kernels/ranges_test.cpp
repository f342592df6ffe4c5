#include <gmock/gmock.h>

#include <random>

#include "core/files.h"
#include "core/target_catalog.h"
#include "kernels/ops/ranged_workload.h"
#include "tests/support/emulation.h"
#include "tests/support/expect.h"
#include "tests/support/ranged_cases.h"

namespace kernfit::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class RangedKernels : public testing::TestWithParam<std::tuple<std::string, std::string, int>> {};

// KERNFIT_PROPERTY_ROUND draws other cases.
TEST_P(RangedKernels, MatchTheReferenceAtSmallerSizes) {
  const auto& [op, family, cases] = GetParam();
  Target target = find_target("h100");
  target.sm_count = 3;
  const std::int64_t round = parse_integer(environment("KERNFIT_PROPERTY_ROUND")).value_or(0);
  for (int i = 0; i < cases; ++i) {
    const RandomCase drawn =
        ranged_case(op, family, target, 8000000, static_cast<std::uint64_t>(1000 * round + i));
    ASSERT_EQ(emulate(*drawn.operation, drawn.emitted, target), "") << drawn.describe();
  }
}

INSTANTIATE_TEST_SUITE_P(
    Families, RangedKernels,
    testing::ValuesIn(std::vector<RangedKernels::ParamType>{{"conv2d", "mma", 2},
                                                            {"conv2d", "stem", 1},
                                                            {"conv2d", "strip", 1},
                                                            {"conv2d", "depthwise", 1},
                                                            {"conv2d", "winograd", 1},
                                                            {"conv2d", "wgmma", 2},
                                                            {"conv2d", "wgmma_patch", 2},
                                                            {"matmul", "wgmma", 2},
                                                            {"matmul", "mma", 1},
                                                            {"attention", "mma", 2},
                                                            {"attention", "wgmma", 3},
                                                            {"attention", "wgmma_overlap", 1},
                                                            {"attention", "wgmma_split", 1},
                                                            {"layer_norm", "rows", 1},
                                                            {"pool2d", "pool", 1},
                                                            {"concat_chain", "wgmma", 1},
                                                            {"gemm_chain", "mma", 1},
                                                            {"window_chain", "mma", 1}}),
    [](const auto& instance) { return std::get<0>(instance.param) + "_" + std::get<1>(instance.param); });

TEST(Extent, AgreesWithIntegersAndStaysWithinItsBounds) {
  std::mt19937 random(1);
  const SizeRanges ranges = {{"a", 1, 9}, {"b", 3, 40}};
  for (int round = 0; round < 200; ++round) {
    const std::vector<std::int64_t> sizes = {1 + static_cast<int>(random() % 9),
                                             3 + static_cast<int>(random() % 38)};
    Extent extent = Extent::of_size(0);
    std::int64_t value = sizes[0];
    for (int step = 0; step < 5; ++step) {
      const std::int64_t constant = 1 + static_cast<int>(random() % 6);
      const std::size_t size = random() % 2;
      if (random() % 3 == 0) {
        std::tie(extent, value) = std::pair(ceil_div(extent, constant), ceil_div(value, constant));
      } else {
        std::tie(extent, value) =
            std::pair(extent * Extent::of_size(size) + constant, value * sizes[size] + constant);
      }
    }
    EXPECT_EQ(extent.at(sizes), value) << extent.text();
    EXPECT_LE(extent.bounds(ranges).first, value);
    EXPECT_GE(extent.bounds(ranges).second, value);
    EXPECT_EQ((extent * 6 * Extent::of_size(1)).over(Extent::of_size(1) * 3), extent * 2);
  }
}

TEST(RangedWorkload, NamesItsPointsAsPlainWorkloads) {
  const std::optional<RangedWorkload> parsed = RangedWorkload::parse("conv2d:n=1..64,c=8,h=8,k=8");
  if (!parsed) FAIL() << "it has a range";
  const RangedWorkload& ranged = *parsed;
  EXPECT_EQ(ranged.workload_at({24}), parse_workload("conv2d:n=24,c=8,h=8,k=8")->workload());
  EXPECT_EQ(ranged.point_of(ranged.workload_at({24})), RangedWorkload::Point{24});
  EXPECT_FALSE(ranged.point_of(ranged.workload_at({65})));
  EXPECT_FALSE(ranged.point_of(parse_workload("conv2d:n=24,c=8,h=8,k=16")->workload()));
  EXPECT_THAT(mapped(ranged.smaller_points(2), [](const auto& point) { return point[0]; }),
              ElementsAre(48, 32, 24, 16, 12, 8, 6, 4, 2, 1));
  EXPECT_THAT(error_of([] { RangedWorkload::parse("conv2d:c=1..8,h=8,k=8"); }),
              HasSubstr("key 'c' takes no range"));
}

TEST(RangedWorkload, EachDetailAddsPointsAndLengthsGetMoreThanBatches) {
  const auto points_of = [](const char* text, int detail) {
    const std::optional<RangedWorkload> ranged = RangedWorkload::parse(text);
    return ranged ? ranged->smaller_points(detail) : std::vector<RangedWorkload::Point>();
  };
  const char* matmul = "matmul:m=1..8192,n=64,k=64";
  const char* attention = "attention:b=1..16,h=2,s=1..512,d=64";
  for (const char* text : {matmul, attention}) {
    for (int detail = 1; detail <= RangedWorkload::kFinest; ++detail)
      EXPECT_THAT(points_of(text, detail), testing::IsSupersetOf(points_of(text, detail - 1)));
  }
  using Point = RangedWorkload::Point;
  EXPECT_THAT(points_of(matmul, RangedWorkload::kFinest), testing::IsSupersetOf({Point{7680}, Point{576}}));
  EXPECT_THAT(points_of(attention, RangedWorkload::kFinest), testing::Contains(Point{8, 448}));
  EXPECT_THAT(points_of(attention, RangedWorkload::kFinest), testing::Not(testing::Contains(Point{12, 512})));
}

TEST(RangedWorkload, TheVerifierNamesTheFirstSizeThatDoesNotFit) {
  const Target target = find_target("h100");
  // With split-K, each of the 8 clusters takes one tile of 64 rows.
  const OperationPtr tuned = parse_workload("matmul:m=512,n=64,k=1024,dtype=f16");
  const std::vector<Space> spaces = tuned->spaces(target);
  const Space& space = *std::ranges::find(spaces, "wgmma", &Space::family);
  const Schedule schedule =
      tuned->schedule(space.config_of(std::vector<std::int64_t>{64, 2, 1, 1, 1, 1, 1, 1, 0, 1, 132}));
  const auto verdict = [&](const char* text) {
    return RangedWorkload::parse(text).value().emit_for_all(schedule, target);
  };
  EXPECT_TRUE(std::holds_alternative<Emitted>(verdict("matmul:m=1..512,n=64,k=1024,dtype=f16")));
  EXPECT_THAT(std::get<Rejection>(verdict("matmul:m=1..2000,n=64,k=1024,dtype=f16")).findings.front().message,
              HasSubstr("it stops fitting at m=513"));
}

}  // namespace
}  // namespace kernfit::test
