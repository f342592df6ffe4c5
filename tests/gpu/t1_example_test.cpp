#include "tests/gpu/gpu_fixture.h"

namespace kernfit::test {
namespace {

TEST_F(Gpu, TheExampleT1KernelTunesAndNoConfigFailsAtLaunch) {
  Workspace here;
  here.set("CUDA_VISIBLE_DEVICES",
           environment("CUDA_VISIBLE_DEVICES").empty() ? "0" : environment("CUDA_VISIBLE_DEVICES"));
  const std::string problem = KERNFIT_SOURCE_DIR "/configs/examples/blur.t1.json";
  const Finished run = here.run({"tune", problem, "--trials", "24", "--strategy", "random", "--json"});
  ASSERT_EQ(run.status, 0) << run.err;
  const JsonObject verdicts = run.json().at("tasks").at(0).at("verdicts").as_object();
  EXPECT_TRUE(verdicts.size() == 2 && verdicts.contains("valid") && verdicts.contains("resource_overflow"))
      << run.out;
}

}  // namespace
}  // namespace kernfit::test
