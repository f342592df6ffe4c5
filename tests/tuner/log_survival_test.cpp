// What is in the log's one file after a tuner is ended, and who can still read it.

#include <sys/socket.h>

#include <csignal>
#include <random>

#include "core/text.h"
#include "tests/support/expect.h"
#include "tests/support/stand_in_gpu.h"
#include "tests/support/test_board.h"
#include "tuner/log/tuning_log.h"

namespace kernfit::test {
namespace {

namespace fs = std::filesystem;
using testing::IsSupersetOf;

class LogSurvival : public testing::Test {
 protected:
  LogSurvival() { use_test_driver(here, "trial_ms=1\n"); }

  /// The hashes in a copy of the file alone.
  std::set<std::string> hashes_in_a_copy(const std::string& name) const {
    const Workspace elsewhere;
    fs::copy_file(here.path(name), elsewhere.path("copy.db"));
    return hashes_in(elsewhere.path("copy.db"));
  }

  static std::set<std::string> hashes_in(const std::string& path) {
    const TuningLog log(path, LogAccess::Read);
    log.check();
    std::set<std::string> hashes;
    log.for_each_trial({}, [&](const Record& record) { hashes.insert(record.source_hash); });
    return hashes;
  }

  /// `script` gets the kernfit program as $0.
  [[nodiscard]] ProgramResult shell(const std::string& script) const {
    return run_program(here.command({"bash", "-c", script, built_program("kernfit")}),
                       Patience::lasting(Seconds(120)));
  }

  void write_long_log(const std::string& name) const {
    const Context context{"conv2d:" + std::string(200, 'a'), "core", "h100", "H100", "nvrtc 13.0"};
    std::vector<WholeRecord> records;
    records.reserve(20000);
    for (int i = 0; i < 20000; ++i)
      records.push_back({{context, std::to_string(i), {}, Measurement{1.0 + i}}});
    TuningLog(here.path(name), LogAccess::Write).merge(records);
  }

  Workspace here;
};

std::set<std::string> reported_in(std::string_view output) {
  std::set<std::string> hashes;
  for (const std::string_view line : split(output.substr(0, output.rfind('\n') + 1), '\n')) {
    if (line.starts_with("trial ")) hashes.emplace(split_words(line).at(1));
  }
  return hashes;
}

TEST_F(LogSurvival, TwoHundredKillsHangUpsAndClosedPipesLoseNoReportedTrial) {
  std::mt19937 random(7);
  std::size_t reported = 0;
  int journals = 0;
  for (int round = 0; round < 200 && !HasFailure(); ++round) {
    // Every tenth run starts a log, and the others resume it.
    const std::string log = std::to_string(round / 10) + ".db";
    const int fault = std::array{SIGKILL, SIGHUP, SIGPIPE}.at(round % 3);
    const Command words = {
        built_program("kernfit"), "tune",      kZeroLayer, "--verbose", "--strategy=random",
        "--family=simt",          "--time=5m", "--jobs=1", "--log",     log};
    ChildProcess tuner(here.command(words), ChildProcess::Wiring::Output);
    std::string output;
    while (reported_in(output).empty())
      output += receive_some(tuner.socket(), SIZE_MAX, Patience::lasting(Seconds(60)));
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 30000));
    fault == SIGPIPE ? shutdown(tuner.socket(), SHUT_RD) : kill(tuner.pid(), fault);
    output += tuner.read_output(Patience::lasting(Seconds(60)));
    EXPECT_NE(tuner.wait(), 0);

    const std::set<std::string> hashes = reported_in(output);
    reported += hashes.size();
    EXPECT_FALSE(fs::exists(here.path(log + "-wal")));
    if (fs::exists(here.path(log + "-journal"))) {
      EXPECT_EQ(fault, SIGKILL);
      ++journals;
    } else {
      EXPECT_THAT(hashes_in_a_copy(log), IsSupersetOf(hashes));
    }
    EXPECT_THAT(hashes_in(here.path(log)), IsSupersetOf(hashes));
  }
  std::cout << reported << " trials reported, " << journals << " journals left\n";
}

TEST_F(LogSurvival, AKillWithinACommitLeavesAJournalThatTheNextReaderRecovers) {
  write_long_log("a.db");
  {
    // More changes than the cache holds reach the file before the commit.
    SQLite::Database database(here.path("a.db"), SQLite::OPEN_READWRITE);
    database.exec("PRAGMA cache_size = 1; BEGIN; DELETE FROM trials WHERE id > 1");
    for (const std::string ending : {".db", ".db-journal"})
      fs::copy_file(here.path("a" + ending), here.path("killed" + ending));
  }
  EXPECT_EQ(hashes_in(here.path("killed.db")).size(), 20000);
  EXPECT_FALSE(fs::exists(here.path("killed.db-journal")));
}

TEST_F(LogSurvival, AReaderThatWaitsForItsPagerKeepsNoTunerOut) {
  write_long_log("a.db");
  bool has_written = false;
  TuningLog(here.path("a.db"), LogAccess::Read).for_each_trial({}, [&](const Record& /*record*/) {
    if (std::exchange(has_written, true)) return;
    SQLite::Database writer(here.path("a.db"), SQLite::OPEN_READWRITE);
    EXPECT_NO_THROW(writer.exec("DELETE FROM trials WHERE id = 20000"));
  });
  EXPECT_EQ(hashes_in(here.path("a.db")).size(), 19999);
}

TEST_F(LogSurvival, ALogIsReadWhereNoFileCanGrow) {
  write_long_log("new.db");
  fs::copy_file(KERNFIT_SOURCE_DIR "/tests/released/log-1.db", here.path("old.db"));
  const std::string full = "set -o pipefail; trap '' XFSZ; ulimit -f 0; $0 log ";
  EXPECT_EQ(shell(full + "list --log new.db | wc -l").output, "20001\n");
  EXPECT_EQ(shell(full + "export --log old.db").output,
            read_text_file(KERNFIT_SOURCE_DIR "/tests/released/log-1.jsonl"));
}

TEST_F(LogSurvival, AReleasedLogLeavesWalModeWithTheTrialsThatItsWalHeld) {
  fs::copy_file(KERNFIT_SOURCE_DIR "/tests/released/log-1.db", here.path("live.db"));
  SQLite::Database old_tuner(here.path("live.db"), SQLite::OPEN_READWRITE);
  old_tuner.exec("UPDATE trials SET source_hash = 'only in the wal' WHERE id = 1");
  for (const std::string ending : {".db", ".db-wal"})
    fs::copy_file(here.path("live" + ending), here.path("killed" + ending));

  BackgroundTuner tuner(here, {kZeroLayer, "--time=5m", "--log=killed.db"});
  ASSERT_TRUE(tuner.await_more_trials());
  EXPECT_FALSE(fs::exists(here.path("killed.db-wal")));
  tuner.signal(SIGTERM);
  tuner.finish();
  EXPECT_TRUE(hashes_in_a_copy("killed.db").contains("only in the wal"));
}

}  // namespace
}  // namespace kernfit::test
