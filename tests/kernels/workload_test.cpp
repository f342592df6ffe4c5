#include "core/target_catalog.h"
#include "tests/support/expect.h"
#include "tests/support/random_cases.h"

namespace kernfit::test {
namespace {

TEST(Workload, HasOneCanonicalText) {
  const std::string canonical =
      "conv2d:n=1,c=512,h=7,w=7,k=512,r=3,s=3,stride=1,pad=1,dilation=1,groups=1,dtype=f16,layout=nhwc,"
      "epilogue=bias+relu";
  for (const std::string& text :
       {canonical, std::string("conv2d:k=512,c=512,h=7,r=3,pad=1x1x1x1,dtype=half,epilogue=bias+relu"),
        std::string(" Conv2D : C = 512, H=7, K=512, R=3, Pad=1X1, DType=FP16, epilogue = Bias + ReLU,")}) {
    EXPECT_EQ(parse_workload(text)->workload(), canonical);
  }
  EXPECT_EQ(parse_workload(canonical)->flops(), 231211008);
}

TEST(Workload, TheEpilogueIsOrderedAndPartOfTheKey) {
  const OperationPtr first = parse_workload("conv2d:c=8,h=8,k=8,epilogue=bias+add+silu");
  const OperationPtr second = parse_workload("conv2d:c=8,h=8,k=8,epilogue=bias+silu+add");
  EXPECT_NE(first->workload(), second->workload());
  EXPECT_EQ(first->core_workload(), second->core_workload());
}

TEST(Workload, UnevenPadsAreTopLeftBottomRight) {
  const Plan plan = parse_workload("conv2d:c=1,h=10,k=1,pad=1x2x3x5")->program().plan;
  EXPECT_THAT(plan.buffers.back().shape, testing::ElementsAre(1, 14, 17, 1));
}

TEST(Workload, AFaultNamesItsKey) {
  for (const auto& [keys, cause] : std::vector<std::pair<std::string, std::string>>{
           {"c=8,h=2,k=8,r=5,pad=1", "key 'r': the kernel spans 5, which is larger than the padded input"},
           {"c=8,h=9,w=4,k=8,r=3,dilation=2", "key 's'"},
           {"c=9,h=8,k=8,groups=2", "key 'groups' is 2, which does not divide the 9 channels of key 'c'"},
           {"c=8,h=8,k=9,groups=2", "key 'k'"},
           {"c=8,h=0,k=8", "key 'h' is 0"},
           {"c=8,h=8,k=8,stride=0", "key 'stride' is 0"},
           {"c=8,h=8,k=8,pad=-1", "key 'pad' is -1"},
           {"c=8,h=8,k=8,pad=1x2x3", "key 'pad' takes 1, 2 or 4 values"},
           {"c=8,h=8", "key 'k' is missing"},
           {"c=8,h=8,k=8,c=9", "key 'c' is given twice"},
           {"c=8,h=8,k=8.5", "key 'k' takes whole numbers"},
           {"c=8,h=8,k=8,strid=2", "did you mean stride?"},
           {"c=8,h=8,k=8,dtype=int32", "key 'dtype'"},
           {"c=8,h=8,k=8,accumulate=f16", "f16 needs dtype=f16"},
           {"c=8,h=8,k=8,epilogue=bias+rellu", "did you mean relu?"},
           {"n=128,c=16,h=1024,k=1", "2^31 elements or more, and kernels use 32-bit indices"},
           {"n=2147483647,c=16777216,h=16777216,k=1", "2^31 elements"}}) {
    EXPECT_THAT(error_of([&keys = keys] { parse_workload("conv2d:" + keys); }), Mentions(cause));
  }
}

TEST(Conv2dSpaces, NarrowTypesGetTensorCoresByPadding) {
  for (const char* shape : {"c=386,k=64", "c=3,k=64", "c=64,k=1"}) {
    for (const char* dtype : {"f16", "bf16", "tf32"}) {
      const OperationPtr operation =
          parse_workload(std::string("conv2d:h=28,r=3,") + shape + ",dtype=" + dtype);
      EXPECT_THAT(operation->schedule_text(first_candidate(*operation, find_target("a100")).config),
                  testing::AnyOf(Mentions("call mma_gemm"), Mentions("call stem_conv")));
    }
  }
}

TEST(Conv2dSpaces, ManyGroupsKeepTheGridWithinItsLimits) {
  for (const char* workload :
       {"conv2d:n=128,c=736,h=14,k=736,r=3,groups=736", "conv2d:n=128,c=5888,h=14,k=5888,r=3,groups=736"}) {
    const Launch launch =
        std::get<Emitted>(first_candidate(*parse_workload(workload), find_target("t4")).emitted)
            .plan.launches.at(0);
    EXPECT_EQ(launch.grid[1] * launch.grid[2], 1);
  }
}

TEST(Conv2dSpaces, EveryBoardHasACandidateForExtremeShapes) {
  for (const char* board : {"jetson-nano", "t4", "h100"}) {
    for (const char* keys :
         {"c=1,h=1,k=1", "c=2,h=1,k=1", "c=2,h=1,k=1,dtype=f16", "c=65536,h=1,k=1,dtype=f16",
          "c=2,h=1,w=100000,k=2,r=1,s=1001", "c=64,h=64,k=64,r=31,pad=15,groups=64",
          "c=3,h=4000,k=8,r=3,dilation=500,stride=2,dtype=f16", "c=1,h=64,k=64,r=33,dtype=f16"}) {
      EXPECT_NO_THROW(first_candidate(*parse_workload(std::string("conv2d:") + keys), find_target(board)))
          << keys << " on " << board;
    }
  }
}

}  // namespace
}  // namespace kernfit::test
