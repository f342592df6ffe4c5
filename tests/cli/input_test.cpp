// Input as people type, paste and save it, and input past the limits of docs/limits.md.

#include <sys/stat.h>

#include <future>

#include "cli/work.h"
#include "core/target_catalog.h"
#include "core/text.h"
#include "core/typing.h"
#include "kernels/ir/schedule.h"
#include "tests/support/expect.h"
#include "tests/support/programs.h"

namespace kernfit::test {
namespace {

namespace fs = std::filesystem;

std::string repeated(std::string_view text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

class Input : public testing::Test {
 protected:
  [[nodiscard]] std::vector<Task> tasks_in(const std::string& name, std::string_view text) const {
    return load_work({here.write(name, text)}, {}).tasks();
  }

  [[nodiscard]] std::string refusal_of(const std::string& name, std::string_view text) const {
    return error_of([&] { (void)tasks_in(name, text); });
  }

  /// A T1 file whose one argument has this type.
  [[nodiscard]] std::string problem(const std::string& values, const std::string& type) const {
    here.write("k.cu", "__global__ void k(void*) {}");
    return R"({"ConfigurationSpace": {"TuningParameters": [{"Name": "n", "Values": ")" + values +
           R"("}]}, "KernelSpecification": {"KernelName": "k", "KernelFile": "k.cu", "LocalSize": {"X": "n"},
           "GlobalSize": {"X": 1}, "Arguments": [{"MemoryType": "Vector", "Size": 8, "Type": ")" +
           type + R"("}]}})";
  }

  Workspace here;
  std::string layer = parse_workload("conv2d:c=8,h=8,k=8,stride=2x1,epilogue=bias+relu")->workload();
};

TEST_F(Input, APastedWorkloadReadsLikeATypedOne) {
  for (const char* text :
       {"conv2d:\u00a0c=8,\u00a0h\u202f=\u202f8, k=+8,stride=2×1,epilogue=bias\u00a0+ relu\r\n",
        "\ufeffconv2d:c=8,h=8,k=8,stride=2x1,epilogue=bias+relu\u200b"})
    EXPECT_EQ(load_work({text}, {}).tasks().at(0).operation->workload(), layer);
  EXPECT_EQ(parse_workload("matmul:m=8,n=8,k=8,Trans-B=1")->workload(),
            parse_workload("matmul:m=8,n=8,k=8,trans_b=1")->workload());
  EXPECT_THAT(parse_workload("nms:boxes=8,score=\u22120.5")->workload(), Mentions("score=-0.5"));
  EXPECT_EQ(find_target("Jetson\u00a0AGX\u2011Orin").name, "jetson-agx-orin");
}

TEST_F(Input, ALetterOfAnotherAlphabetIsNeverTakenForAKey) {
  // The Cyrillic letter looks like c, and is transliterated as s.
  EXPECT_THAT(error_of([] { parse_workload("conv2d:c=8,h=8,k=8,\u0441=1"); }),
              Mentions("unknown key '\u0441'"));
}

TEST_F(Input, APastedScheduleReadsLikeATypedOne) {
  EXPECT_EQ(to_string(parse_schedule("\u00a0\n\u00a0split\u00a0m 64 → a b\nfuse a b\u2013>c\n", "")),
            "split m 64 -> a b\nfuse a b -> c\n");
}

TEST_F(Input, PastedTomlReadsLikeTypedAndValidStringsStayAsTheyAre) {
  const auto tasks =
      tasks_in("l.toml", "workloads\u00a0= [\n\u00a0{workload = “" + layer + "”, count = '3'}]");
  EXPECT_EQ(tasks.at(0).operation->workload(), layer);
  EXPECT_EQ(tasks.at(0).count, 3);
  EXPECT_EQ(find_target(here.write("b.toml", "base = 't4'\ndescription = '2×“T4”'")).description, "2×“T4”");
}

TEST_F(Input, APastedT1FileIsTheSameProblem) {
  const std::string key = tasks_in("a.json", problem("[32, 64]", "half")).at(0).operation->workload();
  for (const std::string& text : {problem("[32,\u00a064]", "FP16"), problem("[33 \u2212 1, 64]", "half"),
                                  "\u00a0" + problem("[32, 64]", "f16").replace(1, 1, "“")})
    EXPECT_EQ(tasks_in("a.json", text).at(0).operation->workload(), key);
}

TEST_F(Input, AMistypedKeyGetsTheNearestAndARepeatedOneIsRefused) {
  EXPECT_THAT(refusal_of("l.toml", "\nworklaods = []"), Mentions("l.toml:2:", "did you mean workloads?"));
  EXPECT_THAT(refusal_of("l.toml", "workloads = [{cuont = 2}]"), Mentions("did you mean count?"));
  EXPECT_THAT(error_of([&] { find_target(here.write("b.toml", "base = 't4'\nsm_count = 1\nSM-Count = 2")); }),
              Mentions("'sm_count' is given twice"));
  EXPECT_THAT(here.run({"tnue"}).err, Mentions("did you mean tune?"));
  EXPECT_THAT(here.run({"tune", "--tiem", "1m"}).err, Mentions("did you mean --time?"));
  EXPECT_THAT(
      run_program({built_program("kernfit-server"), "--keyfile=k"}, Patience::lasting(Seconds(60))).output,
      Mentions("did you mean --key-file?"));
}

TEST_F(Input, AMistypedTargetOfALogGetsTheNearest) {
  here.run({"tune", "softmax:n=8", "--target", here.write("my-board.toml", "base = 't4'"), "--trials", "1"});
  EXPECT_THAT(here.run({"log", "best", "--target", "My Board"}).out, Mentions("softmax"));
  EXPECT_THAT(here.run({"log", "best", "--target", "my-baord"}).err, Mentions("did you mean my-board?"));
}

TEST_F(Input, FlagsAndListsReadAsTheyWereMeant) {
  const std::string clean = here.run({"tasks", "conv2d:c=8,h=8,k=8", "softmax:n=8", "--dtype", "f16"}).out;
  ASSERT_THAT(clean, Mentions("2 tasks", "dtype=f16"));
  for (const Command& words :
       {Command{"Tasks", "conv2d:c=8,", "h=8", ",", "k=8,", "softmax:n=8", "--DType=Half"},
        Command{"tasks", "conv2d:c=8,h=8,k=8", "softmax:n=8", "\u2014dtype", "f16"}})
    EXPECT_EQ(here.run(words).out, clean);
  EXPECT_EQ(here.run({"help", "tune"}).out, here.run({"tune", "--help"}).out);
}

TEST_F(Input, SizesReadAsPythonAndPapersWriteThem) {
  for (const char* text : {"1x3x224", "1 X 3 X 224", "1×3×224", "(1, 3, 224,)", " [1,3,224] "})
    EXPECT_THAT(parse_sizes(text), testing::ElementsAre(1, 3, 224)) << text;
  EXPECT_THAT(parse_sizes("1x?x"), testing::ElementsAre(1, 0, 0));
}

TEST_F(Input, EveryCommandTellsAWorkloadFromAFileAlike) {
  for (const Command& words : {Command{"tasks"}, Command{"build", "--target", "t4", "-o", "m.kfb"},
                               Command{"run", "--emulate"}, Command{"verify", "--target", "t4"}}) {
    Command with_file = words;
    with_file.emplace_back("runs/12:30/lr=0.1.onnx");
    EXPECT_THAT(here.run(with_file).err, Mentions("cannot read runs/12:30/lr=0.1.onnx")) << words[0];
  }
}

TEST_F(Input, WhatAFailedStepOfAScriptLeavesIsNamed) {
  EXPECT_THAT(here.run({"tasks", ""}).err, Mentions("an empty word"));
  EXPECT_THAT(here.run({"log", "audit", "--target", "t4", "--log", here.write("best.jsonl", "")}).err,
              Mentions("nothing was checked"));
}

TEST_F(Input, WhatIsNestedPastTheLimitIsRefused) {
  const std::string key = "a" + repeated(".a", 100000);
  for (const std::string& text : {key + " = 1", "[" + key + "]", "x = {" + key + " = 1}",
                                  "x = {y = '''a''''," + repeated("'=#'.", 100000) + "a = 1}"})
    EXPECT_THAT(refusal_of("l.toml", text), Mentions("nested more than 32 deep"));
  EXPECT_THAT(refusal_of("l.toml", "x = " + repeated("[", 100000)), Mentions("depth of 256"));
  EXPECT_THAT(refusal_of("p.json", repeated("[", 100000)), Mentions("nested more than 32 deep"));
  EXPECT_EQ(tasks_in("l.toml", "# " + key + "\nworkloads = [" + repeated("'nms:boxes=8,iou=0.5',", 40) + "]")
                .at(0)
                .count,
            40);
}

TEST_F(Input, AnOutputFollowsALinkKeepsItsModeAndLeavesAPipeAPipe) {
  fs::permissions(here.write("real", "old"), fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("real", here.path("link"));
  here.write("link", "new");
  EXPECT_EQ(read_text_file(here.path("real")), "new");
  EXPECT_EQ(fs::status(here.path("real")).permissions(), fs::perms::owner_read | fs::perms::owner_write);

  ASSERT_EQ(mkfifo(here.path("pipe").c_str(), 0600), 0);
  auto read = std::async(std::launch::async, [&] { return read_text_file(here.path("pipe")); });
  here.write("pipe", "through");
  EXPECT_EQ(read.get(), "through");
  EXPECT_TRUE(fs::is_fifo(here.path("pipe")));
}

}  // namespace
}  // namespace kernfit::test
