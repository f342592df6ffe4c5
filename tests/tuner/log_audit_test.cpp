// `log audit` on kernfit's logs and on AutoTVM's, and `log import` of the latter.

#include <fmt/format.h>

#include "tests/support/expect.h"
#include "tests/support/test_board.h"
#include "tuner/log/tuning_log.h"
#include "tuner/tune/task_search.h"

namespace kernfit::test {
namespace {

using testing::ElementsAre;

std::vector<std::string> column(const Json& result, const char* key) {
  std::vector<std::string> values;
  for (const Json& record : result.at("records").as_array()) {
    const Json* value = record.as_object().if_contains(key);
    values.push_back(value == nullptr ? "-" : value->is_string() ? text_at(record, key) : json_text(*value));
  }
  return values;
}

TEST(Audit, SaysWhichWinnersStillFitFromTheirStoredKernels) {
  const Workspace here;
  {
    TuningLog log(here.path("kernfit.db"), LogAccess::Write);
    // No generator of today knows these workloads or schedules.
    const auto add = [&](const std::string& name, const std::string& body, std::int64_t threads,
                         std::int64_t shared) {
      const StoredKernel kernel{"?",
                                {.launches = {{"k", {1, 1, 1}, {threads, 1, 1}, shared}}},
                                "extern \"C\" __global__ void k() {" + body + "}"};
      log.add({{name, name, "h100", "H100", "nvrtc 13.0"}, "hash", {}, Measurement{1}}, &kernel);
      log.add({{name, name, "h100", "H100", "nvrtc 13.0"}, "other", {}, reject(Verdict::Timeout, "slow")});
    };
    add("a:plain", "", 256, 0);
    add("b:shared", "", 256, 100000);
    add("c:feature", R"(asm volatile("cp.async.wait_all;");)", 32, 0);
    add("d:headers", "\n#include \"mine.h\"\n", 32, 0);
  }
  const Finished fits = here.run({"log", "audit", "--target", "a100", "--json"});
  EXPECT_EQ(fits.status, 0);
  EXPECT_THAT(column(fits.json(), "verdict"), ElementsAre("valid", "valid", "valid", "unchecked"));
  here.run({"log", "export", "log.jsonl"});
  const Finished small = here.run({"log", "audit", "--target", "t4", "--json", "--log", "log.jsonl"});
  EXPECT_EQ(small.status, 1);
  EXPECT_THAT(column(small.json(), "verdict"),
              ElementsAre("valid", "resource_overflow", "unsupported", "unchecked"));
  EXPECT_THAT(here.run({"log", "audit"}).err, Mentions("needs --target"));
}

TEST(Audit, NamesTheFeatureThatAnOlderBoardLacks) {
  const Workspace here;
  ASSERT_EQ(here.run({"tune", "conv2d:c=64,h=14,k=64,dtype=f16", "--target", "a100", "--trials", "1",
                      "--nvrtc", test_nvrtc()})
                .status,
            0);
  const Finished run = here.run({"log", "audit", "--target", "jetson-nano"});
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.out, Mentions("unsupported", "predicted for a100", "jetson-nano is sm_53"));
}

std::string direct(std::string_view shapes, std::string_view f, std::string_view y, std::string_view x,
                   std::string_view rc, std::string_view ry, std::string_view rx,
                   std::string_view result = "[0.00002], 0") {
  return fmt::format(
      R"({{"input": ["cuda -model=v100", "conv2d_nchw.cuda", [{}, [1, 1], "float32"], {{}}], "config": {{"entity": [)"
      R"(["tile_f", "sp", [{}]], ["tile_y", "sp", [{}]], ["tile_x", "sp", [{}]], ["tile_rc", "sp", [{}]], )"
      R"(["tile_ry", "sp", [{}]], ["tile_rx", "sp", [{}]]]}}, "result": [{}, 1.5, 1598376174.4], "version": 0.2}})"
      "\n",
      shapes, f, y, x, rc, ry, rx, result);
}

constexpr const char* kPatches =
    R"(["TENSOR", [1, 3, 224, 224], "float32"], ["TENSOR", [768, 3, 16, 16], "float32"], [16, 16], 0)";
constexpr const char* kWide =
    R"(["TENSOR", [1, 128, 17, 17], "float32"], ["TENSOR", [128, 128, 1, 7], "float32"], 1, [0, 3])";
constexpr const char* kLast =
    R"(["TENSOR", [1, 512, 7, 7], "float32"], ["TENSOR", [512, 512, 3, 3], "float32"], 1, "SAME")";
constexpr const char* kOldDepthwise =
    R"({"i": ["cuda -model=tx2", "topi_nn_depthwise_conv2d_nchw", [["TENSOR", [1, 64, 14, 14], "float32"], )"
    R"(["TENSOR", [64, 1, 3, 3], "float32"], [2, 2], [1, 1], "float32"], {}, [], {"t": "direct", "e": [)"
    R"(["tile_f", "sp", [16, 1, 4, 1]], ["tile_y", "sp", [1, 1, 7, 1]], ["tile_x", "sp", [1, 1, 7, 1]]]}], "r": [[1e-5], 0], "v": 0.1})"
    "\n";
constexpr const char* kUnknown =
    R"({"input": ["cuda", "mine", [], {}], "config": {"entity": []}, "result": [[1], 0], "version": 0.2})"
    "\n";

TEST(AutoTvm, AuditNamesTheRecordsThatOverflow) {
  const Workspace here;
  here.write(
      "tvm.log",
      "# tuned last year\n\n" +
          direct(kPatches, "-1, 2, 16, 1", "-1, 1, 7, 1", "-1, 1, 7, 1", "-1, 3", "-1, 16", "-1, 16") +
          direct(kLast, "-1, 1, 32, 1", "-1, 1, 7, 1", "-1, 1, 7, 1", "-1, 2", "-1, 3", "-1, 3", "[1e9], 1") +
          direct(kWide, "4, 1, 16, 2", "17, 1, 1, 1", "1, 1, 17, 1", "16, 8", "1, 1", "1, 7") +
          direct(kWide, "4, 1, 16, 2", "17, 1, 1, 1", "1, 1, 17, 1", "16, 8", "1, 7", "1, 1") +
          kOldDepthwise + kUnknown);
  const Finished run = here.run({"log", "audit", "--log", "tvm.log", "--target", "rtx4090", "--json"});
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(column(run.json(), "verdict"),
              ElementsAre("resource_overflow", "resource_overflow", "valid", "valid", "valid", "unchecked"));
  // 4 * (3*112*112 + 32*3*16*16), 4 * (2*9*9 + 32*2*9), 4 * (8*1*23 + 32*8*7) either way round, 4 * (4*15*15
  // + 4*9).
  EXPECT_THAT(column(run.json(), "shared_bytes"), ElementsAre("248832", "2952", "7904", "7904", "3744", "-"));
  EXPECT_THAT(column(run.json(), "time_us").at(1), "null");
  EXPECT_THAT(here.run({"log", "audit", "--log", "tvm.log", "--target", "rtx4090"}).out,
              Mentions("tvm.log:3", "248832 bytes", "tvm.log:4", "1568 threads", "tvm.log:8",
                       "3 valid, 2 rejected, 1 unchecked"));
}

TEST(AutoTvm, OtherVersionsAndDamagedRecordsAreRefusedByLine) {
  const Workspace here;
  for (const auto& [line, cause] :
       {std::pair<std::string, std::string>(R"({"i": [[], []], "r": [], "v": "v0.6"})", "auto-scheduler"),
        {direct(kLast, "-1, 0, 1, 1", "1", "1", "1", "1", "1"), "'tile_f' does not split"},
        {R"({"input": ["cuda", "conv2d_nchw.cuda", [)", "cut short"}}) {
    here.write("tvm.log", kOldDepthwise + line);
    for (const Command& words : {Command{"log", "import", "tvm.log"},
                                 Command{"log", "audit", "--log", "tvm.log", "--target", "t4"}}) {
      const Finished run = here.run(words);
      EXPECT_EQ(run.status, 2);
      EXPECT_EQ(run.out, "");
      EXPECT_THAT(run.err, Mentions("tvm.log:2", cause));
    }
  }
}

TEST(AutoTvm, ImportGivesTasksAndStartingPointsButNoMeasurement) {
  const Workspace here;
  here.write("tvm.log",
             direct(kLast, "-1, 2, 8, 4", "-1, 7, 1, 1", "-1, 1, 7, 1", "-1, 8", "-1, 1", "-1, 1") +
                 kOldDepthwise + kUnknown);
  const Json imported = here.run({"log", "import", "tvm.log", "--json", "--log", "first.db"}).json();
  EXPECT_EQ(imported.at("starting_points"), 2);
  EXPECT_EQ(imported.at("left_out"), 1);
  EXPECT_THAT(json_text(imported.at("tasks")), Mentions("c=512,h=7,w=7,k=512,r=3,s=3,stride=1,pad=1,",
                                                        "k=64,r=3,s=3,stride=2,pad=1,dilation=1,groups=64"));
  here.run({"log", "merge", "first.db"});
  EXPECT_THAT(column(here.run({"log", "list", "--json"}).json(), "mode"), testing::IsEmpty());

  const Finished run =
      here.run({"tune", "--imported", "--target", "t4", "--trials", "4", "--nvrtc", test_nvrtc(), "--json"});
  ASSERT_EQ(run.status, 0) << run.err;
  EXPECT_EQ(run.json().at("tasks").as_array().size(), 2);
  EXPECT_THAT(
      here.run({"log", "list"}).out,
      testing::ContainsRegex("thread_depth=8 thread_m=7 thread_n=8 threads_k=1 threads_m=8 threads_n=8"));
}

TEST(StartingPoints, AreTheNearestThatTheSpaceAllows) {
  const Space space{
      "simt",
      {{"thread_m", {1, 2, 4, 8}}, {"threads_m", {4, 8, 16}}, {"stages", {2, 3}}},
      [](KnobValues values) { return values[0] * values[1] <= 32 ? std::optional(1.0) : std::nullopt; }};
  const std::vector<Config> configs =
      starting_configs({Start{}, Start{.tiling = {{"thread_p", 7}, {"threads_q", 9}}}}, {space});
  ASSERT_EQ(configs.size(), 1);
  EXPECT_EQ(to_string(configs[0]), "simt stages=2 thread_m=4 threads_m=8");
}

}  // namespace
}  // namespace kernfit::test
