#include "measure/compile/toolchain.h"
#include "tests/support/expect.h"
#include "tests/support/stand_in_gpu.h"

namespace kernfit::test {
namespace {

TEST(Install, TheProgramsWorkAndCMakeFindsTheRuntimeAndTheVerifier) {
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

  here.write("k.cu", "__global__ void k(float* x) { x[threadIdx.x] = 1; }");
  output_of({find_toolkit_programs("nvcc").at(0).path, "-c", "k.cu", "-arch=sm_80"});
  here.write("check.cpp", R"(#include <iostream>
#include <kernfit/verify.h>
int main() {
  kernfit::VerifySettings settings;
  settings.targets = {"t4", "a100"};
  for (const auto& result : kernfit::verify({"k.o"}, settings)) std::cout << result.target << ' ' << to_string(result.verdict) << '\n';
  try { kernfit::verify({"absent.o"}, settings); } catch (const kernfit::InputError& error) { std::cout << error.what(); }
})");
  here.write("CMakeLists.txt", R"(cmake_minimum_required(VERSION 3.22)
project(gate CXX)
find_package(kernfit REQUIRED)
add_executable(check check.cpp)
target_link_libraries(check kernfit::verify)
foreach(board a100 t4)
  add_library(for_${board} EXCLUDE_FROM_ALL k.o)
  set_target_properties(for_${board} PROPERTIES LINKER_LANGUAGE CXX)
  kernfit_verify(for_${board} BOARDS ${board} SARIF ${board}.sarif)
endforeach())");
  output_of({KERNFIT_CMAKE, "-B", "gate", "-G", KERNFIT_GENERATOR,
             "-DCMAKE_PREFIX_PATH=" + here.path("my prefix")});
  output_of({KERNFIT_CMAKE, "--build", "gate", "--target", "check", "for_a100"});
  EXPECT_THAT(output_of({"env", std::string("LD_PRELOAD=") + KERNFIT_PRELOAD, "gate/check"}),
              Mentions("t4 unsupported\na100 valid\n", "cannot read absent.o"));
  for (int build = 0; build < 2; ++build) {
    const ProgramResult gate =
        run_program(here.command({KERNFIT_CMAKE, "--build", "gate", "--target", "for_t4"}),
                    Patience::lasting(Seconds(300)));
    EXPECT_NE(gate.status, 0);
    EXPECT_THAT(gate.output, Mentions("no kernel image is available"));
  }
}

}  // namespace
}  // namespace kernfit::test
