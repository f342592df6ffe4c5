// Whose winner a build takes. "Measured" means on the test driver.

#include "core/text.h"
#include "tests/support/expect.h"
#include "tests/support/stand_in_gpu.h"
#include "tests/support/test_board.h"

namespace kernfit::test {
namespace {

using testing::Not;

class ContextChoice : public testing::Test {
 protected:
  ContextChoice() { use_test_driver(here); }

  /// Each clock gets a family of its own, so the kernel tells whose it is.
  void tune_at(int clock, const std::string& family, const std::string& layer = kZeroLayer) const {
    here.write("test-gpu", fmt::format("clock_mhz={}\nslowdown={}\n", clock, 2000 / clock));
    ASSERT_EQ(here.run({"tune", layer, "--dtype=f16", "--trials=2", "--family", family}).status, 0);
  }

  /// What it printed, and the bundle.
  [[nodiscard]] std::pair<std::string, std::string> build(Command flags) const {
    flags.insert(flags.begin(), {"build", kZeroLayer, "--dtype=f16", "-o", "m.kfb", "--target=h100"});
    const Finished run = here.run(flags);
    return {run.err, run.status == 0 ? read_file(here.path("m.kfb"), kMaxTextFileBytes) : ""};
  }

  static bool is_wgmma(const std::string& bundle) { return !bundle.empty() && !contains(bundle, "MmaCore"); }

  Workspace here;
};

TEST_F(ContextChoice, TheConnectedGpusOwnWinnerIsTakenThoughAnotherClocksIsFaster) {
  tune_at(200, "wgmma");
  tune_at(2000, "mma");
  here.write("test-gpu", "clock_mhz=200\n");
  const auto [notes, bundle] = build({});
  EXPECT_TRUE(is_wgmma(bundle));
  EXPECT_THAT(notes,
              Mentions("200 MHz; nvrtc 13.0: 1 of its 1 taken", "2000 MHz; nvrtc 13.0: 0 of", "--tuned-on"));

  here.write("test-gpu", "clock_mhz=700\n");
  EXPECT_THAT(build({}).first, Mentions("the GPU at hand is Simulated H100, sm_90, 132 SMs, 700 MHz"));
}

TEST_F(ContextChoice, AwayFromTheBoardTheNewestIsTakenUnlessAnotherIsChosen) {
  tune_at(2000, "mma");
  tune_at(200, "wgmma");
  here.write("test-gpu", "arch=86\n");
  EXPECT_TRUE(is_wgmma(build({}).second));
  const auto [notes, bundle] = build({"--tuned-on", "2000 mhz"});
  EXPECT_THAT(bundle, Mentions("MmaCore"));
  EXPECT_THAT(notes, Not(Mentions("several")));
  EXPECT_THAT(build({"--tuned-on", "300 MHz"}).first, Mentions("no winner", "200 MHz", "2000 MHz"));

  const Finished shown = here.run({"show", kZeroLayer + ",dtype=f16", "--target=h100"});
  EXPECT_THAT(shown.out, Mentions("call wgmma_gemm"));
  EXPECT_THAT(shown.err, Mentions("--tuned-on"));
}

TEST_F(ContextChoice, ListsAndReportsKeepDevicesApart) {
  tune_at(2000, "mma");
  tune_at(200, "wgmma");
  EXPECT_THAT(here.run({"log", "best"}).out, Mentions("200 MHz", "2000 MHz"));
  EXPECT_EQ(here.run({"log", "best", "--tuned-on=200 MHz", "--json"}).json().at("records").as_array().size(),
            1);
  EXPECT_EQ(here.run({"report", "--json"}).json().at("boards").as_array().size(), 2);
}

TEST(TargetFile, AnotherBaseForgetsTheWinnersOfTheOldOne) {
  const Workspace here;
  const std::string layer = "matmul:m=64,n=64,k=64,dtype=f16";
  here.write("mine.toml", "base = \"a100\"\n");
  ASSERT_EQ(here.run({"tune", layer, "--target=mine.toml", "--trials=1"}).status, 0);
  const auto shown = [&] { return here.run({"show", layer, "--target=mine.toml", "--json"}).json(); };
  EXPECT_EQ(shown().at("tuned"), true);
  here.write("mine.toml", "base = \"jetson-nano\"\n");
  EXPECT_EQ(shown().at("tuned"), false);
  EXPECT_EQ(shown().at("config").at("family"), "simt");
}

}  // namespace
}  // namespace kernfit::test
