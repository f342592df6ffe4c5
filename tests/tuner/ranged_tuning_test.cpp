#include "tuner/tune/ranged_tuning.h"

#include <gmock/gmock.h>

namespace kernfit {
namespace {

std::size_t sizes_within(const std::string& workload, Seconds left) {
  const std::optional<RangedWorkload> ranged = RangedWorkload::parse(workload);
  return ranged ? affordable_tasks({{workload, {*ranged}}}, {}, 10, left).size() : 0;
}

TEST(RangedTuning, TheTimeThatIsLeftDecidesHowManySizesAreTuned) {
  const std::string matmul = "matmul:m=1..8192,n=64,k=64";
  EXPECT_EQ(sizes_within(matmul, Seconds(-1)), 4);
  EXPECT_EQ(sizes_within(matmul, Seconds(2)), 8);
  EXPECT_EQ(sizes_within(matmul, Seconds(5)), 23);
  EXPECT_EQ(sizes_within(matmul, Seconds(60)), 39);
  EXPECT_EQ(sizes_within("layer_norm:m=1..8192,n=64", Seconds(60)), 13);
}

}  // namespace
}  // namespace kernfit
