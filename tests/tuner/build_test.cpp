#include <bitset>

#include "core/npy.h"
#include "core/strided.h"
#include "core/target_catalog.h"
#include "kernfit/model.h"
#include "measure/emulate/emulated_device.h"
#include "runtime/session.h"
#include "tests/support/expect.h"
#include "tests/support/onnx_text.h"
#include "tests/support/random_workloads.h"
#include "tests/support/stand_in_gpu.h"
#include "tuner/deploy/memory_plan.h"

namespace kernfit::test {
namespace {

constexpr const char* kOneConv =
    "(float[1,4,6,6] x, float[4,4,1,1] w) => (float[] y) { c = Conv(x, w) y = Relu(c) }";

class Build : public testing::Test {
 protected:
  Finished build(const std::string& graph, Command flags = {}) const {
    here.write("weights.data", std::string(64, '\0'));
    flags.insert(flags.begin(), {"build", save_model(here, graph, "weights.data"), "-o", "m.kfb"});
    if (std::ranges::count(flags, "--target") == 0) flags.insert(flags.end(), {"--target", "h100"});
    return here.run(flags);
  }

  Workspace here;
};

TEST_F(Build, AnUntunedLayerStopsItByNameWithTheCommandThatTunesIt) {
  const Finished refused = build(kOneConv, {"--dtype", "f16", "--log", "my log.db"});
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.err,
              Mentions("Conv node 'c'", "kernfit tune", "--dtype f16 --log 'my log.db'", "--allow-untuned"));
  EXPECT_FALSE(std::filesystem::exists(here.path("m.kfb")));
}

TEST_F(Build, APredictionIsUsedOnlyIfAskedForAndIsRemembered) {
  ASSERT_EQ(here.run({"tune", save_model(here, kOneConv), "--target", "h100", "--trials", "1"}).status, 0);
  EXPECT_THAT(build(kOneConv).err, Mentions("the log has only: predicted for h100"));
  ASSERT_EQ(build(kOneConv, {"--allow-untuned"}).status, 0);
  save_zeros(here, "x.npy", DType::F32, {1, 4, 6, 6});
  const Finished ran = here.run({"run", "m.kfb", "--emulate", "--input", "x.npy"});
  EXPECT_THAT(ran.err, Mentions("1 layer untuned", "Conv node 'c'"));
  EXPECT_THAT(ran.out, Mentions("y: f32 [1, 4, 6, 6]", "Emulated"));
}

TEST_F(Build, AnotherGpusRecordsAreNotUsed) {
  here.simulate_gpu();
  ASSERT_EQ(here.run({"tune", save_model(here, kOneConv), "--trials", "1"}).status, 0);
  EXPECT_THAT(build(kOneConv, {"--target", "t4"}).err,
              Mentions("no measured record for t4", "the log has only: measured for"));
}

TEST_F(Build, ALayerThatOnlyFailedIsNamedWithItsVerdicts) {
  // With fewer channels, a family would need no shared memory.
  const std::string graph =
      "(float[1,16,6,6] x, float[1,16,1,1] w) => (float[] y) { c = Conv(x, w) y = Relu(c) }";
  ASSERT_EQ(here.run({"tune", save_model(here, graph), "--target",
                      here.write("tiny.toml", "base = 'h100'\nshared_per_block = 8\ndefault_shared = 8"),
                      "--trials", "1"})
                .status,
            1);
  EXPECT_THAT(build(graph, {"--target", "tiny.toml"}).err, Mentions("Conv node 'c'", "resource_overflow"));
}

TEST_F(Build, ABadModelExitsWith2AndSaysWhy) {
  for (const auto& [graph, cause] : std::vector<std::pair<std::string, std::string>>{
           {"(float[4] x) => (float[] y) { a = Det(x) b = my.Thing(a) y = Relu(b) }",
            "not supported: Det, my.Thing"},
           {"(float[4] x, int64[2] to) => (float[] y) { y = Reshape(x, to) }", "--input"},
           {"(float[1,9,4,4] x, float[9,9,1,1] w) => (float[] y) { y = Conv(x, w) }",
            "weights.data is cut off"}}) {
    const Finished refused = build(graph, {"--allow-untuned"});
    EXPECT_EQ(refused.status, 2) << graph;
    EXPECT_THAT(refused.err, Mentions(cause));
  }
  EXPECT_THAT(here.run({"build", save_model(here, kOneConv), "-o", "m.kfb", "--target", "h100"}).err,
              Mentions("cannot read the weights file", "absent.data"));
  std::filesystem::create_symlink(built_program("kernfit"), here.path("link.data"));
  EXPECT_THAT(
      here.run({"build", save_model(here, kOneConv, "link.data"), "-o", "m.kfb", "--target", "h100"}).err,
      Mentions("outside the model's folder"));
  EXPECT_THAT(here.run({"build", "model.onnx", "-o", "./model.onnx", "--target", "h100"}).err,
              Mentions("is not a bundle"));
  ASSERT_EQ(
      here.run({"tune", "softmax:m=2,n=8", "--target", "t4", "--trials", "1", "--log", "other.db"}).status,
      0);
  EXPECT_EQ(
      here.run({"build", "softmax:m=2,n=8", "-o", "other.db", "--target", "t4", "--allow-untuned"}).status,
      2);
}

TEST_F(Build, AWorkloadGivesABundleOfOneKernelWithItsWeightsPacked) {
  HostTensor ones{DType::F32, {3, 2}};
  for (int i = 0; i < 6; ++i) ones.append(i);
  write_npy(here.path("w.npy"), ones);
  ones.shape = {1, 2, 3};
  write_npy(here.path("x.npy"), ones);
  ASSERT_EQ(here.run({"build", "matmul:m=2,n=2,k=3", "--input", "weight=w.npy", "-o", "m.kfb", "--target",
                      "t4", "--allow-untuned"})
                .status,
            0);
  ASSERT_EQ(here.run({"run", "m.kfb", "--emulate", "--input", "x.npy", "--output", "."}).status, 0);
  EXPECT_THAT(read_npy(here.path("0.npy")).numbers(), testing::ElementsAre(10, 13, 28, 40));
}

TEST_F(Build, StandaloneSourcesCompileAndLinkTogether) {
  const std::vector<Toolchain> nvcc = find_toolkit_programs("nvcc");
  if (nvcc.empty()) GTEST_SKIP() << "there is no nvcc";
  Command command = {nvcc.front().path, "-arch=sm_80", "-shared",   "-Xcompiler=-fPIC",
                     "-cudart=none",    "-o",          "kernels.so"};
  for (const auto& [name, workload] : {std::pair{"project", "matmul:m=9,n=64,k=4096,dtype=f16,epilogue=bias"},
                                       {"convolve", "conv2d:n=32,c=128,h=28,k=128,r=3,pad=1"},
                                       {"suppress", "nms:boxes=300"}}) {
    command.push_back(here.write(std::string(name) + ".cu",
                                 here.run({"show", workload, "--target", "a100", "--standalone", name}).out));
  }
  const ProgramResult result = run_program(here.command(command), Patience::lasting(std::chrono::minutes(3)));
  EXPECT_EQ(result.status, 0) << result.output;
  EXPECT_EQ(here.run({"show", "nms:boxes=9", "--target", "a100", "--standalone", "no name"}).status, 2);
}

TEST_F(Build, AHopperKernelTakesMapsOfTheCallersBuffersInABundleAndStandalone) {
  const std::string workload = "matmul:m=70,n=64,k=64,dtype=f16";
  ASSERT_EQ(here.run({"tune", workload, "--target", "h100", "--family", "wgmma", "--trials", "1"}).status, 0);
  HostTensor doubling{DType::F16, {64, 64}};
  for (int i = 0; i < 64 * 64; ++i) doubling.append(i % 65 == 0 ? 2 : 0);
  HostTensor input{DType::F16, {1, 70, 64}};
  std::vector<double> expected;
  for (int i = 0; i < 70 * 64; ++i) {
    input.append(i % 101);
    expected.push_back(2 * (i % 101));
  }
  write_npy(here.path("w.npy"), doubling);
  write_npy(here.path("x.npy"), input);
  ASSERT_EQ(here.run({"build", workload, "--input", "weight=w.npy", "-o", "m.kfb", "--target", "h100",
                      "--allow-untuned"})
                .status,
            0);
  EXPECT_EQ(read_bundle(here.path("m.kfb")).version(), 2U);
  ASSERT_EQ(here.run({"run", "m.kfb", "--emulate", "--input", "x.npy", "--output", "."}).status, 0);
  EXPECT_EQ(read_npy(here.path("0.npy")).numbers(), expected);

  const std::string source = here.run({"show", workload, "--target", "h100", "--standalone", "twice"}).out;
  EXPECT_THAT(source, Mentions("cuTensorMapEncodeTiled", "twice_launch(const void* input, void* output,"));
  const std::vector<Toolchain> nvcc = find_toolkit_programs("nvcc");
  if (nvcc.empty()) GTEST_SKIP() << "there is no nvcc";
  const ProgramResult result =
      run_program(here.command({nvcc.front().path, "-gencode", "arch=compute_90a,code=sm_90a", "-c",
                                here.write("twice.cu", source)}),
                  Patience::lasting(std::chrono::minutes(3)));
  EXPECT_EQ(result.status, 0) << result.output;
}

TEST_F(Build, AThreadOfALargeKernelBetweenLayersComputesSeveralElements) {
  constexpr std::int64_t kRows = 1668;
  HostTensor image{DType::F32, {3, kRows}};
  for (int i = 0; i < 3 * kRows; ++i) image.append(i);
  write_npy(here.path("x.npy"), image);
  const Finished built = build("(float[3,1668] x) => (float[] y) { y = Transpose(x) }",
                               {"--target", here.write("small.toml", "base = 't4'\nsm_count = 1")});
  ASSERT_EQ(built.status, 0) << built.err;
  const Launch launch = read_bundle(here.path("m.kfb")).steps.at(0).launch;
  EXPECT_LE(4 * launch.grid[0] * launch.block[0], 3 * kRows);
  ASSERT_EQ(here.run({"run", "m.kfb", "--emulate", "--input", "x.npy", "--output", "."}).status, 0);
  EXPECT_EQ(read_npy(here.path("0.npy")).numbers(),
            gather(image, Strided::dense(image.shape).permuted({1, 0})).numbers());
}

class Bundles : public Build {
 protected:
  void SetUp() override { ASSERT_EQ(build("(float[2,3] x) => (float[] y) { y = Neg(x) }").status, 0); }
};

TEST_F(Bundles, EveryCutAndEveryAlteredByteIsRefused) {
  const std::string whole = read_file(here.path("m.kfb"), INT32_MAX);
  for (std::size_t at = 0; at < whole.size(); at += at < 80 ? 1 : 997) {
    std::string altered = whole;
    altered[at] ^= 1;
    EXPECT_THAT(error_of([&] { read_bundle(here.write("cut.kfb", whole.substr(0, at))); }),
                Mentions("cut.kfb", at == 0 ? "empty" : "cut off"));
    EXPECT_THAT(error_of([&] { read_bundle(here.write("altered.kfb", altered)); }), Mentions("altered.kfb"));
  }
  std::string newer = whole;
  newer[8] = 99;
  EXPECT_THAT(error_of([&] { const Model model(here.write("newer.kfb", newer)); }),
              Mentions("format 99", "newer kernfit"));
  EXPECT_EQ(here.run({"run", "cut.kfb", "--emulate"}).status, 2);
}

TEST_F(Bundles, AWrongInputIsNamedWithWhatItShouldBe) {
  for (const HostTensor& wrong : {HostTensor{DType::F32, {3, 2}}, HostTensor{DType::I32, {2, 3}}}) {
    save_zeros(here, "x.npy", wrong.dtype, wrong.shape);
    const Finished refused = here.run({"run", "m.kfb", "--emulate", "--input", "x=x.npy"});
    EXPECT_EQ(refused.status, 2);
    EXPECT_THAT(refused.err, Mentions("'x' must be f32 [2, 3], not " + wrong.type_text()));
  }
  EXPECT_THAT(here.run({"run", "m.kfb", "--emulate"}).err, Mentions("'x', f32 [2, 3], is missing"));
  EXPECT_THAT(here.run({"run", "m.kfb", "--emulate", "--input", "z=x.npy"}).err, Mentions("no input 'z'"));
}

TEST_F(Bundles, TheBoardsRunnerNamesTheNearestFlag) {
  const ProgramResult result = run_program(here.command({built_program("kernfit-run"), "m.kfb", "--bnech"}),
                                           Patience::lasting(std::chrono::minutes(1)));
  EXPECT_EQ(result.status, 2);
  EXPECT_THAT(result.output, Mentions("unknown flag '--bnech'", "did you mean --bench"));
}

TEST_F(Bundles, AnotherGpuOrAnOlderDriverIsRefusedWithBothNamed) {
  Bundle bundle = read_bundle(here.path("m.kfb"));
  const auto refusal = [&](const DeviceReport& device) {
    return error_of<EnvironmentError>([&] { require_suited(bundle, device); });
  };
  const DeviceReport h200{"NVIDIA H200", 13000, {{"arch", 90}, {"sm_count", 132}}};
  EXPECT_THAT(refusal({"Tesla T4", 13000, {{"arch", 75}, {"sm_count", 40}}}),
              Mentions("h100", "sm_90", "Tesla T4"));
  EXPECT_THAT(refusal({h200.name, 11040, h200.properties}), Mentions("runs only 11.4"));
  EXPECT_EQ(refusal(h200), "no error");
  bundle.device = "NVIDIA H100 PCIe";
  EXPECT_THAT(refusal(h200), Mentions("NVIDIA H100 PCIe", "NVIDIA H200"));
}

TEST_F(Bundles, MemoryIsCheckedBeforeItIsAllocatedAndARunAllocatesNone) {
  EmulatedDevice small(Target{.arch = 90, .memory_mib = 1});
  EXPECT_THAT(
      error_of<EnvironmentError>([&] { const Session session(read_bundle(here.path("m.kfb")), small); }),
      Mentions("has 1 MiB free"));

  EmulatedDevice device(find_target("h100"));
  Session session(read_bundle(here.path("m.kfb")), device);
  auto* const input = std::bit_cast<float*>(device.allocate(24));
  void* const output = std::bit_cast<void*>(device.allocate(24));
  std::fill_n(input, 6, 2.0F);
  const std::int64_t free = device.free_memory();
  const void* from = input;
  session.run(&from, &output, nullptr);
  EXPECT_EQ(static_cast<float*>(output)[5], -2);
  EXPECT_EQ(device.free_memory(), free);
  from = input + 1;
  EXPECT_THAT(error_of([&] { session.run(&from, &output, nullptr); }), Mentions("'x' is not aligned"));
}

TEST(MemoryPlanning, BuffersThatAreInUseTogetherNeverOverlap) {
  Dice dice(3);
  for (int round = 0; round < 200; ++round) {
    std::vector<Lifetime> buffers(30);
    for (Lifetime& buffer : buffers) {
      const auto first = static_cast<std::size_t>(dice.between(0, 20));
      buffer = {dice.between(1, 5000), first, first + static_cast<std::size_t>(dice.between(0, 4)),
                dice.between(0, 4) == 0, first + static_cast<std::size_t>(round % 3)};
    }
    const MemoryPlan plan = plan_memory(buffers, 256);
    ASSERT_GE(plan.tensor_bytes, plan.peak_live_bytes);
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      ASSERT_EQ(plan.offsets[i] % 256, 0);
      ASSERT_LE(plan.offsets[i] + buffers[i].bytes, plan.tensor_bytes + plan.workspace_bytes);
      for (std::size_t j = 0; j < i; ++j) {
        ASSERT_TRUE(buffers[i].last < buffers[j].first || buffers[j].last < buffers[i].first ||
                    plan.offsets[i] + buffers[i].bytes <= plan.offsets[j] ||
                    plan.offsets[j] + buffers[j].bytes <= plan.offsets[i]);
      }
    }
  }
}

TEST(MemoryPlanning, AStepWaitsForJustTheConflictsThatItDoesNotAlreadyFollow) {
  Dice dice(4);
  for (int round = 0; round < 100; ++round) {
    std::vector<std::vector<Access>> steps(40, std::vector<Access>(3));
    for (std::size_t i = 0; i < 3 * steps.size(); ++i) {
      const std::int64_t begin = dice.between(0, 60);
      steps[i / 3][i % 3] = {dice.between(0, 1), begin, begin + dice.between(1, 8), dice.between(0, 2) == 0};
    }
    const auto conflict = [&](std::size_t left, std::size_t right) {
      return std::ranges::find_first_of(steps[left], steps[right],
                                        [](const Access& one, const Access& other) {
                                          return (one.writes || other.writes) && one.space == other.space &&
                                                 one.begin < other.end && other.begin < one.end;
                                        }) != steps[left].end();
    };
    std::vector<std::vector<std::size_t>> after(steps.size());
    std::vector<std::bitset<40>> follows(steps.size());
    std::vector<std::size_t> last(steps.size());
    for (std::size_t step = 0; step < steps.size(); ++step) {
      last[step] = step;
      for (std::size_t earlier = step; earlier-- > 0;) {
        if (follows[step][earlier]) continue;
        if (!conflict(step, earlier)) {
          last[earlier] = step;
          continue;
        }
        after[step].push_back(earlier);
        (follows[step] |= follows[earlier]).set(earlier);
      }
    }
    ASSERT_EQ(dependencies_of(steps), after);
    ASSERT_EQ(last_independent_of(steps), last);
  }
}

TEST(MemoryPlanning, AStepWaitsForAWriteOfThousandsOfStepsBefore) {
  std::vector<std::vector<Access>> steps(3000);
  steps.front() = {{0, 0, 8, true}};
  steps.back() = {{0, 4, 5, false}};
  EXPECT_THAT(dependencies_of(steps).back(), testing::ElementsAre(0));
}

TEST(MemoryPlanning, SlicesOfOneBufferAreWrittenSideBySideOnceItsBytesAreFree) {
  const auto channels = [](std::int64_t first, std::int64_t end, bool writes) {
    return std::vector<Access>{{0, 0, 64, writes, -1}, {-1, first, end, writes}};
  };
  const std::vector<std::vector<Access>> steps = {
      {{0, 0, 64, true}},    {{0, 0, 64, false}},    channels(0, 8, true), channels(8, 16, true),
      channels(0, 8, false), channels(0, 16, false), {{0, 0, 64, true}}};
  EXPECT_EQ(dependencies_of(steps),
            (std::vector<std::vector<std::size_t>>{{}, {0}, {1}, {1}, {2}, {3, 2}, {5, 4}}));
}

TEST(MemoryPlanning, BranchesRunSideBySideUntilTheyMeetOrReuseMemory) {
  const auto step = [](std::int64_t reads, std::int64_t writes) {
    return std::vector<Access>{{0, reads, reads + 1, false}, {0, writes, writes + 1, true}};
  };
  EXPECT_EQ(dependencies_of({step(0, 1), step(1, 2), step(1, 3), step(2, 1)}),
            (std::vector<std::vector<std::size_t>>{{}, {0}, {0}, {2, 1}}));
}

}  // namespace
}  // namespace kernfit::test
