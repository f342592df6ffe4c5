#include "kernels/gemm/mma_table.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/target_catalog.h"
#include "kernfit/errors.h"
#include "measure/compile/compile_pool.h"
#include "tests/support/emulation.h"
#include "tests/support/random_cases.h"

namespace kernfit::test {
namespace {

using gemm::has_mma;
using gemm::MmaKind;

TEST(MmaTable, GivesEachInstructionToItsArchitecturesOnly) {
  EXPECT_FALSE(has_mma(MmaKind::Sync, DType::F16, find_target("v100")));
  EXPECT_TRUE(has_mma(MmaKind::Sync, DType::F16, find_target("t4")));
  EXPECT_FALSE(has_mma(MmaKind::Sync, DType::Bf16, find_target("t4")));
  EXPECT_TRUE(has_mma(MmaKind::Sync, DType::Tf32, find_target("b200")));
  EXPECT_FALSE(has_mma(MmaKind::Sync, DType::F32, find_target("h100")));
  EXPECT_FALSE(has_mma(MmaKind::Wgmma, DType::F16, find_target("b200")));
  Target hopper = find_target("h100");
  EXPECT_TRUE(has_mma(MmaKind::Wgmma, DType::F16, hopper));
  hopper.cuda = 12000;
  EXPECT_FALSE(has_mma(MmaKind::Wgmma, DType::F16, hopper));
}

TEST(MmaTable, ChoosesTheCompilersTarget) {
  const auto source = [](const char* family) {
    return random_case("conv2d", family, find_target("h100"), 1000000000, 0).emitted.source;
  };
  EXPECT_EQ(generated_code_options(90, source("wgmma")).at(0), "--gpu-architecture=sm_90a");
  EXPECT_EQ(generated_code_options(90, source("mma") + "// wgmma.\n").at(0), "--gpu-architecture=sm_90");
  // As the first release stored it.
  const std::string marked = source("wgmma");
  ASSERT_THAT(marked, testing::StartsWith("// Compile with -arch=sm_90a\n"));
  EXPECT_EQ(generated_code_options(90, marked.substr(marked.find('\n'))).at(0), "--gpu-architecture=sm_90a");
}

TEST(PersistentGrid, HasABlockForEverySmHoweverMany) {
  Target target = find_target("h100");
  target.sm_count = 148;
  const OperationPtr operation = parse_workload("attention:b=64,h=12,s=197,d=64,dtype=f16");
  const Space space = operation->spaces(target).back();
  EXPECT_THAT(space.knobs.back().values, testing::ElementsAre(148));

  Config config = space.config_of(std::vector<std::int64_t>{1, 208, 2, 1, 148});
  EXPECT_EQ(emit_or_throw(*operation, operation->schedule(config), target).plan.launches.at(0).grid[0], 148);
  config["sms"] = 132.0;
  EXPECT_EQ(emit_or_throw(*operation, operation->schedule(config), target).plan.launches.at(0).grid[0], 132);
  config["sms"] = 0;
  EXPECT_THROW((void)operation->schedule(config), InputError);
}

}  // namespace
}  // namespace kernfit::test
