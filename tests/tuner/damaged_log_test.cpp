// A damaged kernel goes into no bundle, export or other log. "Measured" means on the test driver.

#include <random>

#include "core/text.h"
#include "runtime/bundle.h"
#include "tests/support/expect.h"
#include "tests/support/stand_in_gpu.h"
#include "tests/support/test_board.h"
#include "tuner/log/tuning_log.h"

namespace kernfit::test {
namespace {

namespace fs = std::filesystem;

class DamagedLog : public testing::Test {
 protected:
  void SetUp() override {
    use_test_driver(here);
    ASSERT_EQ(tune("good.db").status, 0);
    good = read_file(here.path("good.db"), kMaxTextFileBytes);
  }

  [[nodiscard]] Finished tune(const std::string& log) const {
    return here.run({"tune", kZeroLayer, "--trials=3", "--log", log});
  }

  /// Sets the cubin's last byte to 0xff, so that it would also sort after the good one.
  void damage_cubin(const std::string& name) const {
    SQLite::Database(here.write(name, good), SQLite::OPEN_READWRITE)
        .exec("UPDATE kernels SET cubin = CAST(substr(cubin, 1, length(cubin) - 1) || x'ff' AS BLOB)");
  }

  /// The kernels of an export, or nothing if it fails.
  [[nodiscard]] std::optional<std::set<std::string>> exported(const std::string& log) const {
    const Finished run = here.run({"log", "export", "--log", log});
    if (run.status != 0) return std::nullopt;
    std::set<std::string> kernels;
    for (const std::string_view line : split(run.out, '\n')) {
      if (contains(line, R"("kernel": {)")) kernels.insert(json_text(parse_json(line).at("kernel")));
    }
    return kernels;
  }

  /// A bundle's code and launches, or nothing if the build fails.
  [[nodiscard]] std::optional<std::string> built(const std::string& log) const {
    if (here.run({"build", kZeroLayer, "-o", "m.kfb", "--log", log}).status != 0) return std::nullopt;
    const Bundle bundle = read_bundle(here.path("m.kfb"));
    std::string text(bundle.data);
    for (const Bundle::Step& step : bundle.steps) text += json_text(to_json(Plan{.launches = {step.launch}}));
    return text;
  }

  Workspace here;
  std::string good;
};

TEST_F(DamagedLog, EveryReaderOfTheKernelRefusesIt) {
  damage_cubin("bad.db");
  for (Command words : std::vector<Command>{{"build", kZeroLayer, "-o", "m.kfb"},
                                            {"show", kZeroLayer, "--target=h100"},
                                            {"log", "export"},
                                            {"log", "best", "--extract=out"},
                                            {"log", "audit", "--target=h100"},
                                            {"report"}}) {
    words.emplace_back("--log=bad.db");
    const Finished run = here.run(words);
    EXPECT_EQ(run.status, 2) << joined(words, " ");
    EXPECT_THAT(run.err, Mentions("bad.db is damaged", "conv2d:", "digest"));
  }
  EXPECT_EQ(here.run({"log", "merge", "bad.db", "--log=good.db"}).status, 2);
  EXPECT_EQ(read_file(here.path("good.db"), kMaxTextFileBytes), good);
}

TEST_F(DamagedLog, AGoodCopyOrAnotherRunMendsIt) {
  damage_cubin("merged.db");
  EXPECT_EQ(here.run({"log", "merge", "good.db", "--log=merged.db"}).status, 0);
  EXPECT_EQ(exported("merged.db"), exported("good.db"));

  damage_cubin("tuned.db");
  EXPECT_EQ(tune("tuned.db").status, 0);
  EXPECT_TRUE(built("tuned.db"));
}

TEST_F(DamagedLog, AKernelWithoutADigestIsReadButNeverReplacesOneThatHasIt) {
  damage_cubin("old.db");
  SQLite::Database(here.path("old.db"), SQLite::OPEN_READWRITE)
      .exec("UPDATE kernels SET plan = json_remove(plan, '$.digest')");
  EXPECT_TRUE(exported("old.db"));
  for (const Command& order : {Command{"old.db", "good.db"}, Command{"good.db", "old.db"}}) {
    fs::remove(here.path("all.db"));
    EXPECT_EQ(here.run({"log", "merge", order[0], order[1], "--log=all.db"}).status, 0);
    EXPECT_EQ(exported("all.db"), exported("good.db"));
  }
}

TEST_F(DamagedLog, FiveHundredFlipsAndCutsNeverPassAChangedKernelOn) {
  const std::set<std::string> kernels = exported("good.db").value_or(std::set<std::string>());
  const std::optional<std::string> bundle = built("good.db");
  ASSERT_TRUE(kernels.size() == 1 && bundle);

  std::mt19937 random(11);
  int refused = 0;
  for (int round = 0; round < 500 && !HasFailure(); ++round) {
    std::string bytes = good;
    // Most of a small log is unused zeros, and a third of the flips go to the headers of its pages.
    std::size_t at = random() % bytes.size();
    while (bytes[at] == 0 && round % 3 != 0) at = random() % bytes.size();
    if (round % 3 == 0) at = at / 4096 * 4096 + at % 32;
    if (round % 5 == 0) {
      bytes.resize(bytes.size() - 1 - random() % (round % 2 == 0 ? 4096 : bytes.size()));
    } else {
      bytes[at] = static_cast<char>(bytes[at] ^ 1 << random() % 8);
    }
    SCOPED_TRACE(round);
    here.write("bad.db", bytes);
    fs::remove(here.path("merged.db"));

    const auto direct = exported("bad.db");
    refused += direct ? 0 : 1;
    EXPECT_THAT(direct.value_or(kernels), testing::IsSubsetOf(kernels));
    EXPECT_TRUE(built("bad.db").value_or(bundle.value_or("")) == bundle);
    if (here.run({"log", "merge", "bad.db", "--log=merged.db"}).status == 0) {
      EXPECT_THAT(exported("merged.db"), testing::Optional(testing::IsSubsetOf(kernels)));
    }
  }
  EXPECT_GT(refused, 250);
  std::cout << refused << " of 500 were refused by export\n";
}

}  // namespace
}  // namespace kernfit::test
