// User kernels as users tune them. "Measured" here means on the simulated GPU of support/test_worker.cpp.

#include "kernfit/user_kernel.h"

#include "tests/support/expect.h"
#include "tests/support/json_edit.h"
#include "tests/support/programs.h"

namespace kernfit::test {
namespace {

/// It adds to its output, so each run must start from the same data. With `flaw`, it is wrong in one place.
constexpr const char* kSource = R"(
extern "C" __global__ void add(int count, double* sums, const short* terms) {
  const int i = blockIdx.x * threads + threadIdx.x;
  if (i < count) sums[i] += terms[i] + (flaw && i == 77);
})";

class UserKernelTest : public testing::Test {
 protected:
  UserKernelTest() { here.write("add.cu", kSource); }

  [[nodiscard]] Finished tune(const Command& more = {}) const {
    Command words = {"tune", here.write("add.json", json_text(problem)), "--json", "--jobs", "1"};
    words.insert(words.end(), more.begin(), more.end());
    return here.run(words);
  }

  static Json task_of(const Finished& run) {
    EXPECT_EQ(run.status, 0) << run.err;
    return run.json().at("tasks").at(0);
  }

  Workspace here;
  Json problem = parse_json(R"json({
    "ConfigurationSpace": {"TuningParameters": [{"Name": "threads", "Values": "[32, 2048]", "Default": 32},
                                                {"Name": "flaw", "Values": "[0, 1]", "Default": 0}]},
    "KernelSpecification": {
      "KernelName": "add", "KernelFile": "add.cu", "LocalSize": {"X": "threads"}, "GlobalSize": {"X": "ceil(100 / threads)"},
      "Arguments": [
        {"Name": "count", "Type": "int32", "MemoryType": "Scalar", "FillValue": 100},
        {"Name": "sums", "Type": "double", "MemoryType": "Vector", "Size": 100, "AccessType": "ReadWrite", "FillValue": 0.5},
        {"Name": "terms", "Type": "int16", "MemoryType": "Vector", "Size": 100, "AccessType": "ReadOnly",
         "FillType": "Generator", "DataSource": "-i"}]}})json");
  const Json verdicts = {{"valid", 1}, {"resource_overflow", 2}, {"wrong_result", 1}};
};

TEST_F(UserKernelTest, WithoutAReferenceTheDefaultConfigDecidesAndTheWinnerIsExported) {
  here.simulate_gpu();
  const Finished run = tune();
  EXPECT_THAT(run.err, Mentions("compared with the output of the default config (flaw=0 threads=32)"));
  EXPECT_EQ(task_of(run).at("verdicts"), verdicts);
  EXPECT_EQ(task_of(run).at("best").at("confirmed"), true);
  EXPECT_THAT(here.run({"log", "list"}).out, Mentions("[77], is -75.5 and should be -76.5"));
  EXPECT_THAT(here.run({"show", "add.json", "--target", "h100", "--cuda"}).out,
              Mentions("#define flaw 0", "sums[i] +="));
  EXPECT_THAT(here.run({"log", "export", "--format", "header", "--workload", "add.json"}).out,
              Mentions("measured", "\n#define flaw 0\n#define threads 32\n"));

  EXPECT_EQ(here.run({"log", "export", "--format", "t4", "-o", "add.t4.json"}).status, 0);
  std::filesystem::remove(here.path("add.cu"));
  const Json replayed = task_of(tune({"--replay", "add.t4.json"}));
  EXPECT_EQ(replayed.at("verdicts"), (Json{{"valid", 1}, {"wrong_result", 1}, {"device_fault", 2}}));
  EXPECT_NEAR(number_at(replayed.at("best"), "time_us"), number_at(task_of(run).at("best"), "time_us"), 1e-9);
}

TEST_F(UserKernelTest, CommandsForBuiltInOperatorsRefuseIt) {
  here.write("add.json", json_text(problem));
  EXPECT_THAT(here.run({"show", "add.json", "--target", "t4"}).err, Mentions("the default config"));
  const Finished standalone = here.run({"show", "add.json", "--target", "t4", "--standalone", "add"});
  EXPECT_EQ(standalone.status, 2);
  EXPECT_THAT(standalone.err, Mentions("--standalone is for workloads"));
  EXPECT_EQ(here.run({"build", "add.json", "--target", "t4", "-o", "add.kfb"}).status, 2);
}

TEST_F(UserKernelTest, TheLogKeepsTheSymbolOfAMangledKernel) {
  here.write("add.cu", std::string(kSource).substr(std::string_view("\nextern \"C\"").size()));
  ASSERT_EQ(tune({"--target", "t4", "--trials", "1"}).status, 0);
  EXPECT_THAT(here.run({"show", "add.json", "--target", "t4", "--json"}).out, Mentions("_Z3addiPdPKs"));
}

TEST_F(UserKernelTest, AGivenReferenceOutranksAWrongDefault) {
  here.simulate_gpu();
  set_at(problem, "/ConfigurationSpace/TuningParameters/1/Default", 1);
  set_at(problem, "/KernelSpecification/ReferenceArguments",
         parse_json(R"([{"TargetName": "sums", "FillType": "Generator", "DataSource": "0.5 - i"}])"));
  const Json task = task_of(tune());
  EXPECT_EQ(task.at("verdicts"), verdicts);
  EXPECT_EQ(task.at("best").at("config").at("flaw"), 0);
}

TEST_F(UserKernelTest, AConstantReferenceIsHeldToItsThreshold) {
  here.simulate_gpu();
  set_at(problem, "/ConfigurationSpace/TuningParameters/1/Values", "[0]");
  set_at(problem, "/KernelSpecification/Arguments/2/DataSource", "2");
  set_at(problem, "/KernelSpecification/ReferenceArguments",
         parse_json(R"([{"TargetName": "sums", "FillValue": 2.4, "ValidationThreshold": 0.2}])"));
  EXPECT_EQ(tune().status, 0);
  set_at(problem, "/KernelSpecification/ReferenceArguments/0/ValidationMethod", "AbsoluteDifference");
  EXPECT_THAT(tune().out, Mentions("\"best\": null", "sum to more than 0.2"));
}

TEST_F(UserKernelTest, MistakesBetweenTheFileAndTheSourceAreNamed) {
  const Command predict = {"--target", "t4", "--trials", "1"};
  set_at(problem, "/KernelSpecification/KernelName", "ad");
  const Finished misnamed = tune(predict);
  EXPECT_EQ(misnamed.status, 2);
  EXPECT_THAT(misnamed.err, Mentions("KernelName", "add"));

  set_at(problem, "/KernelSpecification/KernelName", "add");
  problem.at_pointer("/KernelSpecification/Arguments").as_array().pop_back();
  const Finished short_of_one = tune(predict);
  EXPECT_EQ(short_of_one.status, 1);
  EXPECT_THAT(short_of_one.out, Mentions("missing_bind", "takes 3 parameters"));
}

TEST_F(UserKernelTest, TheApiTunesAndRefusesAsTheCommandDoes) {
  UserKernel kernel(here.path("add.cu"), "add");
  kernel.parameter("threads", {128, 2048}).parameter("flaw", {0}).block("threads");
  kernel.scalar("count", 100)
      .output("sums", std::vector<double>(100))
      .input("terms", std::vector<short>(100));
  const TuneSettings settings{.log = here.path("api.db"), .target = "jetson-nano"};
  const Tuned tuned = kernel.tune(settings);
  EXPECT_EQ(tuned.mode, Mode::Predicted);
  EXPECT_EQ(tuned.best, (Config{{"flaw", 0}, {"threads", 128}}));
  EXPECT_EQ(tuned.verdicts.at(Verdict::ResourceOverflow), 1);
  EXPECT_THAT(error_of([&] { (void)UserKernel(kernel).condition("thread > 1").tune(settings); }),
              Mentions("unknown name 'thread'"));
  EXPECT_THAT(
      error_of([&] { (void)UserKernel(kernel).expect("sums", std::vector<float>(200)).tune(settings); }),
      Mentions("100 of double", "200 of float"));
}

TEST(Replay, RecordedRunsRepeatAndCountEveryLookUp) {
  const std::string problem = shared_file("data/recorded/convolution.t1.json");
  REQUIRE_SHARED(problem);
  const Workspace here;
  const auto replay = [&](const std::string& trials, const std::string& strategy) {
    const Finished run = here.run({"tune", problem, "--replay",
                                   shared_file("data/recorded/convolution-RTX_2080_Ti.t4.json.gz"), "--json",
                                   "--seed", "3", "--trials", trials, "--strategy", strategy});
    EXPECT_EQ(run.json().at("mode"), "replayed");
    const Json task = run.json().at("tasks").at(0);
    return Json{task.at("verdicts"), task.at("best").at("config")};
  };
  const Json first = replay("20", "default");
  replay("60", "default");
  EXPECT_EQ(replay("20", "default"), first);
  EXPECT_EQ(replay("100000", "exhaustive").at(0),
            (Json{{"valid", 5256}, {"compile_error", 1426}, {"device_fault", 86}}));
}

TEST(Replay, TakesKernelTunersCachesOldAndNewEvenIfUnclosed) {
  const Workspace here;
  here.write("p.json",
             R"({"ConfigurationSpace": {"TuningParameters": [{"Name": "n", "Values": [1, 2, 3, 4, 5]}]}})");
  const std::string cache = R"({"tune_params_keys": ["n"], "cache": {
    "1": {"n": 1, "time": "0.5"}, "2": {"n": 2, "time": 0.25}, "3": {"n": 3, "time": "CompilationFailedConfig"},
    "4": {"n": 4, "__error__": "RuntimeFailedConfig"}, "5": {"n": 5, "time": 1e20})";
  for (const char* end : {"}\n}", ",\n"}) {
    const Finished run =
        here.run({"tune", "p.json", "--replay", here.write("c.json", cache + end), "--json"});
    ASSERT_EQ(run.status, 0) << run.err;
    const Json task = run.json().at("tasks").at(0);
    EXPECT_EQ(task.at("verdicts"), (Json{{"valid", 2}, {"compile_error", 1}, {"device_fault", 2}}));
    EXPECT_EQ(number_at(task.at("best"), "time_us"), 250);
  }
}

}  // namespace
}  // namespace kernfit::test
