#include <gtest/gtest.h>

#include "core/files.h"
#include "core/target_catalog.h"
#include "core/text.h"
#include "tests/support/emulation.h"
#include "tests/support/random_cases.h"

namespace kernfit::test {
namespace {

struct Pairing {
  std::string op;
  std::string family;
  std::string target;
  int cases;
};

class Property : public testing::TestWithParam<Pairing> {};

// KERNFIT_PROPERTY_ROUND draws other cases.
TEST_P(Property, RandomShapesUnderRandomConfigsMatchTheReference) {
  Target target = find_target(GetParam().target);
  // With few SMs, small shapes give each block several tiles.
  if (GetParam().family.starts_with("wgmma")) target.sm_count = 5;
  const std::int64_t round = parse_integer(environment("KERNFIT_PROPERTY_ROUND")).value_or(0);
  for (int i = 0; i < GetParam().cases; ++i) {
    const auto seed = static_cast<std::uint64_t>(100000 * round + 1000 * target.arch + i);
    const RandomCase drawn = random_case(GetParam().op, GetParam().family, target, 12000000, seed);
    ASSERT_EQ(
        emulate(*drawn.operation, drawn.emitted, target, i % 4 == 3 ? CheckKind::Random : CheckKind::Exact),
        "")
        << drawn.describe();
  }
}

// Before Ampere, tiles go through registers instead of asynchronous copies, and SIMT serves the narrow types
// too.
INSTANTIATE_TEST_SUITE_P(Families, Property,
                         testing::ValuesIn(std::vector<Pairing>{
                             {"conv2d", "mma", "h100", 24},
                             {"conv2d", "mma", "t4", 8},
                             {"conv2d", "simt", "h100", 12},
                             {"conv2d", "simt", "jetson-nano", 10},
                             {"conv2d", "stem", "h100", 10},
                             {"conv2d", "stem", "t4", 4},
                             {"conv2d", "strip", "h100", 10},
                             {"conv2d", "depthwise", "h100", 16},
                             {"conv2d", "winograd", "h100", 6},
                             {"conv2d", "winograd", "jetson-nano", 6},
                             {"conv2d", "half2_direct", "jetson-nano", 10},
                             {"conv2d", "half2", "h100", 2},
                             {"conv2d", "volta_stem", "jetson-xavier-nx", 4},
                             {"conv2d", "volta_patch", "v100", 4},
                             {"producer_chain", "volta_stem", "v100", 2},
                             {"attention", "volta", "v100", 5},
                             {"conv2d", "half2", "jetson-nano", 8},
                             {"matmul", "half2", "jetson-tx2", 5},
                             {"conv_transpose", "half2", "jetson-nano", 2},
                             {"conv2d", "volta", "jetson-xavier-nx", 8},
                             {"matmul", "volta", "v100", 6},
                             {"conv_transpose", "volta", "v100", 2},
                             {"producer_chain", "volta", "jetson-xavier-nx", 2},
                             {"store_chain", "volta", "jetson-xavier-nx", 2},
                             {"conv2d", "wgmma", "h100", 16},
                             {"conv2d", "wgmma_patch", "h100", 10},
                             {"conv2d", "mma_cluster", "h100", 6},
                             {"conv2d", "simt_cluster", "h100", 4},
                             {"matmul", "wgmma", "h100", 6},
                             {"conv_transpose", "mma", "h100", 8},
                             {"conv_transpose", "simt", "jetson-nano", 6},
                             {"matmul", "mma", "h100", 12},
                             {"matmul", "simt", "jetson-nano", 8},
                             {"attention", "mma", "h100", 8},
                             {"attention", "mma", "t4", 3},
                             {"attention", "wgmma", "h100", 8},
                             {"attention", "wgmma_overlap", "h100", 5},
                             {"attention", "wgmma_split", "h100", 6},
                             {"attention", "simt", "jetson-nano", 6},
                             {"softmax", "rows", "h100", 10},
                             {"layer_norm", "rows", "h100", 8},
                             {"pool2d", "pool", "h100", 12},
                             {"producer_chain", "mma", "h100", 8},
                             {"producer_chain", "mma", "t4", 3},
                             {"producer_chain", "simt", "jetson-nano", 5},
                             {"producer_chain", "stem", "h100", 4},
                             {"producer_chain", "mma_cluster", "h100", 2},
                             {"producer_chain", "rows", "h100", 4},
                             {"concat_chain", "mma", "h100", 5},
                             {"concat_chain", "mma", "t4", 2},
                             {"concat_chain", "wgmma", "h100", 6},
                             {"concat_chain", "simt", "jetson-nano", 3},
                             {"concat_chain", "half2", "jetson-nano", 1},
                             {"producer_chain", "half2", "jetson-nano", 2},
                             {"gemm_chain", "mma", "h100", 6},
                             {"gemm_chain", "mma", "t4", 2},
                             {"squeeze_chain", "squeeze", "jetson-nano", 5},
                             {"squeeze_chain", "squeeze_cluster", "h100", 4},
                             {"conv2d", "patch", "h100", 10},
                             {"conv2d", "patch", "t4", 3},
                             {"producer_chain", "patch", "h100", 3},
                             {"window_chain", "mma", "h100", 8},
                             {"window_chain", "mma", "t4", 2},
                             {"window_chain", "simt", "jetson-nano", 6},
                             {"store_chain", "mma", "h100", 4},
                             {"store_chain", "simt", "jetson-nano", 3},
                             {"store_chain", "rows", "h100", 3},
                             {"normalized_matmul", "mma", "h100", 4},
                             {"normalized_matmul", "wgmma", "h100", 6},
                             {"windowed_attention", "mma", "h100", 4},
                             {"windowed_attention", "simt", "jetson-nano", 2},
                             {"scaled_conv2d", "mma", "h100", 16},
                             {"scaled_conv2d", "mma", "t4", 6},
                             {"scaled_conv2d", "mma_cluster", "h100", 3},
                             {"scaled_conv2d", "wgmma", "h100", 14},
                             {"scaled_conv2d", "wgmma_patch", "h100", 6},
                             {"scaled_conv2d", "patch", "jetson-orin-nano", 4},
                             {"scaled_conv2d", "stem", "h100", 2},
                             {"scaled_conv2d", "strip", "h100", 2},
                             {"scaled_conv2d", "depthwise", "h100", 8},
                             {"scaled_conv2d", "dp4a", "gtx1080", 8},
                             {"scaled_matmul", "mma", "l4", 6},
                             {"scaled_matmul", "wgmma", "h100", 4},
                             {"scaled_matmul", "dp4a", "jetson-xavier-nx", 4},
                             {"scaled_pool2d", "pool", "h100", 8},
                             {"scaled_producer_chain", "stem", "h100", 2},
                             {"scaled_producer_chain", "mma", "jetson-orin-nano", 4},
                             {"scaled_producer_chain", "dp4a", "jetson-xavier-nx", 2},
                             {"scaled_concat_chain", "mma", "l4", 3},
                             {"scaled_concat_chain", "wgmma", "h100", 3},
                             {"scaled_gemm_chain", "mma", "jetson-orin-nano", 4},
                             {"scaled_window_chain", "mma", "jetson-orin-nano", 5},
                             {"scaled_stem_chain", "mma", "h100", 3},
                             {"stem_chain", "mma", "t4", 4},
                             {"nms", "scan", "h100", 12},
                             {"nms", "mask", "jetson-nano", 8}}),
                         [](const auto& instance) {
                           return instance.param.op + "_" + instance.param.family + "_" +
                                  name_key(instance.param.target);
                         });

class FieldConvolutions : public testing::TestWithParam<std::string> {};

TEST_P(FieldConvolutions, AreCorrect) {
  const Target target = find_target("h100");
  for (const std::string& workload : field_convolutions(false)) {
    const OperationPtr operation = parse_workload(workload + ",epilogue=bias+relu,dtype=" + GetParam());
    const Candidate candidate = first_candidate(*operation, target);
    EXPECT_EQ(emulate(*operation, std::get<Emitted>(candidate.emitted), target), "") << workload;
  }
}

INSTANTIATE_TEST_SUITE_P(Dtypes, FieldConvolutions, testing::Values("f32", "tf32", "f16", "bf16"),
                         [](const auto& instance) { return instance.param; });

TEST(ReferenceKernel, ReadsASliceOfBytes) {
  const OperationPtr operation =
      parse_workload("chain:scale:c=5,h=6,input=u8,upsample=2,input_pitch=16,then=conv2d:c=5,h=6,k=4");
  const Reference reference = operation->reference();
  EXPECT_EQ(emulate(*operation, {reference.plan, reference.source}, find_target("h100")), "");
}

TEST(ReferenceKernel, AgreesWithTheCpu) {
  const Target target = find_target("h100");
  for (const auto& [op, family] : {std::pair{"conv2d", "mma"},
                                   {"conv2d", "simt"},
                                   {"conv_transpose", "simt"},
                                   {"matmul", "simt"},
                                   {"attention", "simt"},
                                   {"softmax", "rows"},
                                   {"layer_norm", "rows"},
                                   {"pool2d", "pool"},
                                   {"producer_chain", "mma"},
                                   {"squeeze_chain", "squeeze"},
                                   {"store_chain", "mma"},
                                   {"concat_chain", "mma"},
                                   {"scaled_conv2d", "mma"},
                                   {"scaled_matmul", "mma"},
                                   {"scaled_pool2d", "pool"},
                                   {"scaled_concat_chain", "mma"},
                                   {"scaled_stem_chain", "mma"},
                                   {"normalized_matmul", "mma"},
                                   {"windowed_attention", "mma"}}) {
    for (std::uint64_t seed = 0; seed < 4; ++seed) {
      const OperationPtr operation = random_case(op, family, target, 2000000, seed).operation;
      const Reference reference = operation->reference();
      EXPECT_EQ(emulate(*operation, {reference.plan, reference.source}, target), "") << operation->workload();
      EXPECT_EQ(parse_workload(operation->workload())->workload(), operation->workload());
    }
  }
}

}  // namespace
}  // namespace kernfit::test
