#include <gtest/gtest.h>

#include "core/target_catalog.h"
#include "tests/support/emulation.h"

namespace kernfit::test {
namespace {

// Random configs seldom have tiles this large.
TEST(OuterProducts, AreRightWithSlicesSplitsPaddingAndEveryLayout) {
  struct Case {
    const char* workload;
    const char* target;
    std::int64_t thread_m;
    std::int64_t threads_k;
    std::int64_t split_k;
  };
  for (const auto& [workload, board, thread_m, threads_k, split_k] :
       {Case{"conv2d:c=32,h=11,k=70,r=3,pad=1,epilogue=bias+add", "h100", 8, 1, 1},
        {"conv2d:c=5,h=21,k=60,r=5,pad=2,stride=2", "jetson-nano", 12, 2, 2},
        {"conv2d:c=7,h=9,k=64", "h100", 12, 1, 1},
        {"matmul:b=2,m=70,n=64,k=50,trans_a=1", "h100", 8, 4, 1}}) {
    const Target target = find_target(board);
    const OperationPtr operation = parse_workload(workload);
    const Config config = {{"family", "simt"},       {"thread_m", thread_m}, {"thread_n", 8},
                           {"thread_depth", 8},      {"threads_m", 8},       {"threads_n", 8},
                           {"threads_k", threads_k}, {"split_k", split_k},   {"stages", 2},
                           {"occupancy", 0}};
    const Emitted emitted = emit_or_throw(*operation, operation->schedule(config), target);
    ASSERT_NE(emitted.source.find("kf::OuterGemm<"), std::string::npos);
    EXPECT_EQ(emulate(*operation, emitted, target), "") << workload;
  }
}

}  // namespace
}  // namespace kernfit::test
