// What a first run on a real Jetson meets, played by the test driver.

#include "tests/support/expect.h"
#include "tests/support/stand_in_gpu.h"
#include "tests/support/test_board.h"

namespace kernfit::test {
namespace {

struct Orin {
  std::string name;
  std::string module;
  int sm_count = 8;
  int memory_mib = 7620;
};

class Jetson : public testing::Test {
 protected:
  void SetUp() override {
    std::filesystem::create_directories(here.path("host/proc/device-tree"));
    here.set("KERNFIT_HOST_ROOT", here.path("host"));
    save_zero_model(here, "m.onnx");
    save_zeros(here, "x.npy", DType::F32, kZeroModelInput);
  }

  void play(const Orin& board, const std::string& more = "") {
    use_test_driver(here, fmt::format("name=Orin\narch=87\nintegrated=1\nsm_count={}\nmemory_mib={}\n{}",
                                      board.sm_count, board.memory_mib, more));
    here.write("host/proc/device-tree/compatible",
               fmt::format("nvidia,{}{}nvidia,tegra234{}", board.module, '\0', '\0'));
  }

  void expect_tunes_builds_and_runs(const std::string& target, const std::string& name) const {
    const Finished tuned = here.run({"tune", "m.onnx", "--target", target, "--trials=2", "--json"});
    ASSERT_EQ(tuned.status, 0) << tuned.err;
    EXPECT_EQ(tuned.json().at("mode"), "measured");
    EXPECT_EQ(text_at(tuned.json(), "target"), name);
    const Finished built = here.run({"build", "m.onnx", "--target", target, "-o", "m.kfb"});
    EXPECT_EQ(built.status, 0) << built.err;
    const Finished ran = here.run({"run", "m.kfb", "--input", "x.npy"});
    EXPECT_EQ(ran.status, 0) << ran.err;
  }

  Workspace here;
  const Orin nano{"jetson-orin-nano", "p3768-0000+p3767-0005"};
  const Orin nx{"jetson-orin-nx", "p3768-0000+p3767-0000", 8, 15655};
};

TEST_F(Jetson, StopsEarlyOnlyAtTheRatesThatItWasMeasuredToHave) {
  // The test driver's kernels take 5 to 15 us. At the second rate, the layer's bound is just below 5.
  const auto stops_early = [&](const std::string& peak_us) {
    play(nano, "peak_us=" + peak_us);
    const Finished tuned = here.run({"tune", kZeroLayer, "--trials=250", "--strategy=random", "--nvrtc",
                                     test_nvrtc(), "--log", peak_us, "--json"});
    return tuned.json().at("tasks").at(0).as_object().contains("at_floor");
  };
  EXPECT_FALSE(stops_early("1000"));
  EXPECT_TRUE(stops_early("16400"));
}

TEST_F(Jetson, ALargerGpuStandsInWithSomeOfItsSms) {
  use_test_driver(here, "");
  here.set("KERNFIT_SMS", "6");
  EXPECT_THAT(here.run({"tune", kZeroLayer, "--trials=1"}).err, testing::HasSubstr("sm_90, 8 SMs"));
  here.set("KERNFIT_SMS", "many");
  EXPECT_THAT(here.run({"tune", kZeroLayer}).err, testing::HasSubstr("set it to a number from 1 to 132"));
}

class EachOrin : public Jetson, public testing::WithParamInterface<Orin> {};

TEST_P(EachOrin, TunesBuildsAndRunsUnderItsOwnName) {
  play(GetParam());
  expect_tunes_builds_and_runs(GetParam().name, GetParam().name);
}

INSTANTIATE_TEST_SUITE_P(
    Modules, EachOrin,
    testing::Values(Orin{"jetson-orin-nano", "p3768-0000+p3767-0003"},
                    Orin{"jetson-orin-nano-super", "p3768-0000+p3767-0005-super"},
                    Orin{"jetson-orin-nano-4gb", "p3768-0000+p3767-0004", 4, 3600},
                    Orin{"jetson-orin-nano-4gb-super", "p3768-0000+p3767-0004-super", 4, 3600},
                    Orin{"jetson-orin-nx", "p3768-0000+p3767-0000-super", 4, 15655},
                    Orin{"jetson-orin-nx-8gb", "p3768-0000+p3767-0001"},
                    // In its default 30 W mode.
                    Orin{"jetson-agx-orin", "p3737-0000+p3701-0005", 8, 62840},
                    Orin{"jetson-agx-orin-32gb", "p3737-0000+p3701-0004", 14, 30696},
                    Orin{"jetson-agx-orin-industrial", "p3737-0000+p3701-0008", 16, 54640}),
    [](const auto& instance) { return name_key(instance.param.name); });

TEST_F(Jetson, AUsersOwnFileMatchesItsBoardHereAndAtAWorkstation) {
  here.write("mine.toml", "base = 'jetson-orin-nano'\nmemory_mib = 16384\nbandwidth_mb_s = 102400\n");
  play(nx);
  expect_tunes_builds_and_runs("mine.toml", nx.name);
  use_test_driver(here);
  const Finished built = here.run({"build", "m.onnx", "--target=mine.toml", "-o", "m.kfb"});
  EXPECT_EQ(built.status, 0);
  EXPECT_THAT(built.err, Mentions("tuned under the name jetson-orin-nx"));
  EXPECT_EQ(here.run({"build", "m.onnx", "--target=jetson-orin-nano", "-o", "m.kfb"}).status, 1);
}

TEST_F(Jetson, RecordsUnderTheNameThatAnEarlierReleaseGaveItStillServe) {
  play(nano, "clock_mhz=918\n");
  ASSERT_EQ(here.run({"tune", "m.onnx", "--trials=1"}).status, 0);
  play(nx, "clock_mhz=918\n");
  const Finished built = here.run({"build", "m.onnx", "-o", "m.kfb", "--json"});
  ASSERT_EQ(built.status, 0) << built.err;
  EXPECT_EQ(text_at(built.json(), "target"), nx.name);
  EXPECT_THAT(built.err, Mentions("tuned under the name jetson-orin-nano"));
}

TEST_F(Jetson, ThePageCacheCountsAsFreeMemory) {
  play(nano, "free_mib=1\n");
  EXPECT_NE(here.run({"tune", "m.onnx", "--trials=1"}).status, 0);
  here.write("host/proc/meminfo", "MemTotal:  7802880 kB\nMemFree:  1024 kB\nMemAvailable:    6000000 kB\n");
  expect_tunes_builds_and_runs(nano.name, nano.name);
}

TEST_F(Jetson, TheReferenceStaysWithinAWatchdogsLimit) {
  // Its reference has 256 blocks.
  const Command tune = {"tune", "conv2d:n=256,c=64,h=1,w=1,k=64,r=1,pad=1,stride=2", "--trials=1"};
  play(nano, "longest_reference=100\n");
  const Finished ended = here.run(tune);
  EXPECT_THAT(ended.out + ended.err, Mentions("watchdog"));
  play(nano, "longest_reference=100\nwatchdog=1\n");
  EXPECT_EQ(here.run(tune).status, 0);
  expect_tunes_builds_and_runs(nano.name, nano.name);
}

TEST_F(Jetson, AUserOutsideTheRenderGroupIsToldSo) {
  play(nano, "init_status=801\n");
  EXPECT_THAT(here.run({"doctor"}).out, Mentions("usermod -aG video,render"));
}

TEST_F(Jetson, ItsBundleRunsOnANewerGpuThroughJit) {
  play(nano);
  ASSERT_EQ(here.run({"tune", "m.onnx", "--trials=1", "-o", "m.kfb"}).status, 0);
  use_test_driver(here);
  EXPECT_EQ(here.run({"run", "m.kfb", "--input", "x.npy"}).status, 3);
  const Finished ran = here.run({"run", "m.kfb", "--input", "x.npy", "--jit"});
  EXPECT_EQ(ran.status, 0) << ran.err;
  EXPECT_THAT(ran.err, Mentions("jetson-orin-nano run on Simulated H100, through PTX for sm_87"));
  EXPECT_EQ(here.run({"run", "m.kfb", "--jit", "--emulate"}).status, 2);

  use_test_driver(here, "arch=75\n");
  EXPECT_THAT(here.run({"check", "m.onnx", "--bundle=m.kfb", "--jit"}).err,
              Mentions("is for sm_87", "is sm_75"));
  use_test_driver(here, "driver=12000\n");
  EXPECT_THAT(here.run({"run", "m.kfb", "--jit", "--bench"}).err,
              Mentions("no newer than the driver's CUDA 12.0"));
}

TEST_F(Jetson, TheSelfTestReportsWrongKernelsAndLimitsThatTheBoardDoesNotHave) {
  // The test driver's kernels give zeros, and it limits only a block's threads.
  play(nx);
  const Finished run = here.run({"doctor", "--self-test"});
  EXPECT_EQ(run.status, 3);
  EXPECT_THAT(run.out, Mentions("failed   self-test", "reference gives 0", "ok       block size",
                                "allows 64 threads in z, but the board runs more"));
  EXPECT_THAT(Workspace().run({"doctor", "--self-test", "--target=jetson-nano"}).out,
              Mentions("it needs the board"));
}

TEST(Accumulate, ReachesAModelsLayersAndIsSuggestedWhereItPays) {
  const Workspace here;
  const Json tasks =
      here.run({"tasks", "builtin:resnet18", "--dtype=f16", "--accumulate=f16", "--json"}).json().at("tasks");
  for (const Json& task : tasks.as_array())
    EXPECT_EQ(contains(text_at(task, "workload"), "accumulate=f16"), task.at("op") != "pool2d") << task;
  EXPECT_EQ(here.run({"tasks", "builtin:resnet18", "--dtype=f32", "--accumulate=f16"}).status, 2);

  const auto tune = [&](const char* target, const char* flag) {
    return here.run(
        {"tune", "conv2d:c=64,h=56,k=64,dtype=f16", "--target", target, "--trials=1", "--json", flag});
  };
  EXPECT_THAT(tune("jetson-nano", "--seed=0").err, Mentions("--accumulate f16 doubles"));
  EXPECT_THAT(tune("gtx1080", "--seed=0").err, testing::Not(Mentions("--accumulate")));
  const Finished narrow = tune("jetson-nano", "--accumulate=f16");
  EXPECT_THAT(narrow.err, testing::Not(Mentions("--accumulate")));
  EXPECT_EQ(narrow.json().at("tasks").at(0).at("best").at("config").at("family"), "half2");
}

}  // namespace
}  // namespace kernfit::test
