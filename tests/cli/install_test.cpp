#include "tests/support/expect.h"
#include "tests/support/stand_in_gpu.h"

namespace kernfit::test {
namespace {

TEST(Install, TheProgramsBuildABundleAndACProgramFoundByCMakeRunsIt) {
  Workspace here;
  use_test_driver(here);
  save_zero_model(here, "model.onnx");
  const auto output_of = [&](const Command& words) {
    const ProgramResult result = run_program(here.command(words), Patience::lasting(Seconds(300)));
    EXPECT_EQ(result.status, 0) << result.output;
    return result.output;
  };
  output_of({KERNFIT_CMAKE, "--install", this_program().parent_path().parent_path(), "--prefix",
             here.path("my prefix")});
  output_of({"my prefix/bin/kernfit", "tune", "model.onnx", "--trials", "2"});
  output_of({"my prefix/bin/kernfit", "build", "model.onnx", "-o", "model.kfb"});
  output_of({"my prefix/bin/kernfit-run", "model.kfb", "--bench"});

  const std::string example = KERNFIT_SOURCE_DIR "/configs/examples/deploy";
  output_of({KERNFIT_CMAKE, "-S", example, "-B", "app", "-G", KERNFIT_GENERATOR,
             "-DCMAKE_PREFIX_PATH=" + here.path("my prefix")});
  output_of({KERNFIT_CMAKE, "--build", "app"});
  EXPECT_THAT(output_of({"env", std::string("LD_PRELOAD=") + KERNFIT_PRELOAD, "app/classify", "model.kfb"}),
              Mentions("class 0 of 256"));
}

}  // namespace
}  // namespace kernfit::test
