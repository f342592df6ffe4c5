// T1 problems and results as Kernel Tuner and KTT write them.

#include "tests/support/expect.h"
#include "tests/support/programs.h"

namespace kernfit::test {
namespace {

class OtherTuners : public testing::Test {
 protected:
  OtherTuners() {
    here.write("k.cu", "__global__ void k(float* x) { x[blockIdx.x * 64 + threadIdx.x] = 0; }");
  }

  void write_problem(const std::string& launch) const {
    here.write(
        "k.json",
        R"({"ConfigurationSpace": {"TuningParameters": [{"Name": "block_size_x", "Values": "[64, 128, 256]"}]},
                             "KernelSpecification": {"KernelName": "k", "KernelFile": "k.cu", )" +
            launch + "}}");
  }

  /// The grid and the block of the first config.
  [[nodiscard]] std::string launch_of(const std::string& launch) const {
    write_problem(launch);
    const Finished shown = here.run({"show", "k.json", "--target=t4", "--json"});
    if (shown.status != 0) return shown.err;
    const Json first = shown.json().at_pointer("/plan/launches/0");
    const std::int64_t threads = first.at_pointer("/block/0").as_int64();
    return fmt::format("{} wide, {} blocks of {} high", threads * first.at_pointer("/grid/0").as_int64(),
                       json_text(first.at_pointer("/grid/1")), json_text(first.at_pointer("/block/1")));
  }

  [[nodiscard]] Json replay(const std::string& results) const {
    write_problem(R"("LocalSize": {"X": "block_size_x"}, "GlobalSize": {"X": 1})");
    const Finished run = here.run({"tune", "k.json", "--replay", here.write("results", results), "--json"});
    EXPECT_EQ(run.status, 0) << run.err;
    const Json task = run.json().at("tasks").at(0);
    return JsonArray{task.at_pointer("/best/time_us").to_number<double>(),
                     task.at_pointer("/best/config/block_size_x"), task.at("verdicts")};
  }

  Workspace here;
  const Json replayed = JsonArray{12.5, 128, JsonObject{{"valid", 2}, {"compile_error", 1}}};
};

TEST_F(OtherTuners, AProblemSizeDecidesTheGridWhateverTheGlobalSize) {
  EXPECT_EQ(
      launch_of(
          R"("ProblemSize": [1024, 6], "GlobalSize": {"X": 1}, "LocalSize": {"X": "block_size_x", "Y": 2})"),
      "1024 wide, 3 blocks of 2 high");
}

TEST_F(OtherTuners, ABlockSizeThatIsNotTunedIsTheBlocksOrElseOne) {
  const std::string sizes =
      R"("ProblemSize": [1024, 12], "GridDivX": ["block_size_x"], "GridDivY": ["block_size_y * 2"], )";
  EXPECT_EQ(launch_of(sizes + R"("LocalSize": {"X": "block_size_x"})"), "1024 wide, 6 blocks of 1 high");
  EXPECT_EQ(launch_of(sizes + R"("LocalSize": {"X": "block_size_x", "Y": "1 + 1"})"),
            "1024 wide, 3 blocks of 2 high");
  EXPECT_EQ(launch_of(sizes + R"("LocalSize": {"X": "block_size_x", "Y": "block_size_y"})"),
            "1024 wide, 6 blocks of 1 high");
}

TEST_F(OtherTuners, AProblemWithoutArgumentsIsBadInput) {
  write_problem(R"("LocalSize": {"X": "block_size_x"}, "GlobalSize": {"X": 1})");
  for (int has_gpu = 0; has_gpu < 2; ++has_gpu, here.simulate_gpu()) {
    const Finished run = here.run({"tune", "k.json", "--target=h100"});
    EXPECT_EQ(run.status, 2);
    EXPECT_THAT(run.err, Mentions("KernelSpecification.Arguments is missing"));
  }
}

TEST_F(OtherTuners, KttsJsonReplays) {
  const auto result = [](int size, const char* status, double time) {
    return JsonObject{
        {"Status", status},
        {"TotalDuration", time},
        {"Configuration",
         JsonArray{JsonObject{{"Name", "block_size_x"}, {"ValueType", "UnsignedInt"}, {"Value", size}}}}};
  };
  EXPECT_EQ(replay(json_text(JsonObject{{"Metadata", JsonObject{{"TimeUnit", "Microseconds"}}},
                                        {"Results", JsonArray{result(64, "Ok", 20), result(128, "Ok", 12.5),
                                                              result(256, "CompilationFailed", 0)}}})),
            replayed);
}

TEST_F(OtherTuners, KttsXmlReplays) {
  std::string xml =
      "\xef\xbb\xbf<?xml version=\"1.0\"?>\r\n<TuningData><Metadata TimeUnit=\"Nanoseconds\"/><Results>";
  for (const auto& [size, status, time] :
       {std::tuple(64, "Ok", 20000), {128, "Ok", 12500}, {256, "CompilationFailed", 0}})
    xml += fmt::format(
        R"(<KernelResult Status="{}" TotalDuration="{}"><Configuration><Pair Name="block_size_x" Value="{}"/></Configuration></KernelResult>)",
        status, time, size);
  EXPECT_EQ(replay(xml + "</Results></TuningData>"), replayed);
  EXPECT_THAT(here.run({"tune", "k.json", "--replay", here.write("cut.xml", xml)}).err,
              Mentions("cut.xml is not XML"));
}

TEST_F(OtherTuners, KttsT4KeepsTheUnitOfItsDuration) {
  EXPECT_EQ(
      replay(
          R"({"results": [{"configuration": {"block_size_x": 128}, "invalidity": "correct", "times": {"runtimes": [12.5]},
                                    "measurements": [{"name": "TotalDuration", "value": 12.5, "unit": "Microseconds"}]}]})")
          .at(0),
      12.5);
}

}  // namespace
}  // namespace kernfit::test
