#include "core/text.h"
#include "tests/support/expect.h"
#include "tests/support/programs.h"
#include "tuner/report/summary.h"

namespace kernfit::test {
namespace {

const std::string kMarkup = R"(</pre></title><script>console.log("ran")</script><img src="x">)";

class Report : public testing::Test {
 protected:
  Report() {
    fill(log, 1);
    log.add({context(kMarkup, Mode::Measured), "a", {{kMarkup, kMarkup}}, Measurement{5}}, &kernel);
    log.add({context(first, Mode::Measured), "bad", {}, reject(Verdict::CompileError, kMarkup, "a fix")});
    log.add({context("never:valid", Mode::Measured), "bad", {}, reject(Verdict::Timeout, "slow")});
    log.add({context(first, Mode::Predicted), "guess", {}, Measurement{1000}}, &kernel);
  }

  static Context context(const std::string& workload, Mode mode) {
    return {workload, workload, "h100", kMarkup, "nvrtc", mode};
  }

  void fill(TuningLog& destination, double scale) const {
    for (const auto& [workload, hash, time] : {std::tuple(first, "1", 40),
                                               {first, "2", 50},
                                               {first, "3", 10},
                                               {second, "1", 25},
                                               {second, "2", 20}})
      destination.add({context(workload, Mode::Measured), hash, {}, Measurement{scale * time}}, &kernel);
  }

  Workspace here;
  std::string first = parse_workload("conv2d:c=64,h=56,k=64,r=3")->workload();
  std::string second = parse_workload("conv2d:c=64,h=56,k=256,dtype=f16")->workload();
  StoredKernel kernel{"bind", {}, "// my source " + kMarkup};
  TuningLog log{here.path("kernfit.db"), LogAccess::Write};
};

TEST_F(Report, SumsEachLayerByItsCountAndKeepsPredictionsApart) {
  const std::vector<BoardSummary> boards =
      summarize(log, {{parse_workload(first), 3}, {parse_workload(second), 1}}, {});
  ASSERT_EQ(boards.size(), 2);
  EXPECT_EQ(boards[0].total_us(), 3 * 10 + 20);
  EXPECT_EQ(boards[0].layers.at(0).flops, 2 * 54 * 54 * 64 * 64 * 9);
  EXPECT_EQ(boards[0].layers.at(0).bytes, 4 * (56 * 56 * 64 + 64 * 64 * 9 + 54 * 54 * 64));
  EXPECT_EQ(boards[0].history().front().time_us, 3 * 40 + 25);
  EXPECT_EQ(boards[0].history().back().time_us, 3 * 10 + 20);
  EXPECT_EQ(boards[1].total_us(), 3000);
  EXPECT_THAT(boards[1].missing, testing::ElementsAre(second));
}

TEST_F(Report, ShowsKernelsRejectionsAndAnotherLogWithNamesAsText) {
  TuningLog other(here.path("old.db"), LogAccess::Write);
  fill(other, 1.5);
  ASSERT_EQ(here.run({"report", "--compare", "old.db"}).status, 0);
  const std::string page = read_text_file(here.path("report.html"));
  EXPECT_THAT(page, Mentions("35.0 µs", "<b>1.50×</b>", "// my source &#60;/pre", "1 × compile_error",
                             "Fix: a fix", "never:valid", "<circle", "Nothing here ran on this board"));
  EXPECT_THAT(page, testing::Not(testing::ContainsRegex("<script|<img|[ \"ML]-?(nan|inf)")));
  EXPECT_THAT(here.run({"report", "-o", "old.db"}).err, Mentions("would replace"));
  here.write("layers.toml", "workloads = ['" + first + "']");
  EXPECT_THAT(here.run({"report", "layers.toml", "-o", "./layers.toml"}).err, Mentions("is not a report"));
}

TEST_F(Report, LoadsInABrowserWithoutAnError) {
  const auto run = [&](const Command& words) {
    return run_program(here.command(words), Patience::lasting(Seconds(120)));
  };
  const std::string browser(
      trim(run({"sh", "-c", "command -v chromium-headless-shell || command -v chromium"}).output));
  if (browser.empty()) GTEST_SKIP() << "this test needs chromium-headless-shell or chromium";
  const auto load = [&](const std::string& name) {
    // Its sandbox does not start as root.
    return run({browser, "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking",
                "--host-resolver-rules=MAP * ~NOTFOUND", "--enable-logging=stderr",
                "--user-data-dir=" + here.path("profile"), "--dump-dom", "file://" + here.path(name)})
        .output;
  };
  ASSERT_EQ(here.run({"report"}).status, 0);
  EXPECT_THAT(load("report.html"), testing::AllOf(Mentions("Where the time goes", "&lt;script&gt;"),
                                                  testing::Not(Mentions(":CONSOLE"))));
  here.write("broken.html", R"(<svg><path d="Mnan"/></svg>)");
  EXPECT_THAT(load("broken.html"), Mentions(":CONSOLE"));
}

}  // namespace
}  // namespace kernfit::test
