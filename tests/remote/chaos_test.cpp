// Real servers and a real tuner, on the test driver, while things break at random moments.

#include <csignal>
#include <random>

#include "cli/output.h"
#include "core/text.h"
#include "tests/support/expect.h"
#include "tests/support/test_board.h"
#include "tuner/log/tuning_log.h"

namespace kernfit::test {
namespace {

enum class Fault { KillWorker, KillServer, KillTuner, CutLink, StallLink };

constexpr int kFaultsOfEachKind = 40;
constexpr std::size_t kTrialsInARun = 80;

class Chaos : public testing::Test {
 protected:
  /// One run from an empty log to its end, which takes faults off the back of `faults`.
  void run_once(std::vector<Fault>& faults) {
    log = here.path("run" + std::to_string(++runs) + ".db");
    reported.clear();
    stored_at_a_kill.clear();
    start_tuner();
    while (!faults.empty() && tuner->poll()) {
      // Mostly some work gets done between faults, and sometimes one falls on the recovery from the last.
      if (random() % 4 != 0 && !tuner->await_more_trials()) break;
      std::this_thread::sleep_for(std::chrono::microseconds(random() % 15000));
      if (inject(faults.back(), boards.at(random() % boards.size()))) faults.pop_back();
    }
    // With no board at its very start, a tuner gives up at once.
    while (collect() == 3 && !contains(tuner->output(), "Measuring")) start_tuner();
    ASSERT_EQ(tuner->finish(), 0) << tuner->output();
    check_log();
  }

  void start_tuner() {
    tuner = std::make_unique<BackgroundTuner>(
        here, Command{kZeroLayer, "--trials", std::to_string(kTrialsInARun), "--seed", std::to_string(runs),
                      "--log", log, "--key-file", key, "--link-timeout", "250ms", "--remote",
                      boards[0].address(), "--remote", boards[1].address()});
  }

  /// Waits for the tuner to end, and notes what it reported.
  int collect() {
    const int status = tuner->finish();
    for (const std::vector<std::string>& words : tuner->trials())
      EXPECT_TRUE(reported.emplace(words.at(1), words).second) << words.at(1) << " was reported twice";
    return status;
  }

  /// False if there was nothing to hit.
  bool inject(Fault fault, TestBoard& board) {
    switch (fault) {
      case Fault::KillWorker: return board.kill_worker();
      case Fault::CutLink: return board.relay().cut();
      case Fault::StallLink: return board.relay().stall();
      case Fault::KillServer:
        board.kill_server();
        board.start();
        return true;
      case Fault::KillTuner: break;
    }
    tuner->signal(SIGKILL);
    const int status = collect();
    if (status == 128 + SIGKILL && std::filesystem::exists(log)) note_stored_trials();
    start_tuner();
    return status == 128 + SIGKILL;
  }

  /// It reads a copy, so that recovering a journal is left to the next tuner.
  void note_stored_trials() {
    const TemporaryFolder folder;
    const std::string copy = folder.path() / "copy.db";
    std::filesystem::copy_file(log, copy);
    if (std::filesystem::exists(log + "-journal"))
      std::filesystem::copy_file(log + "-journal", copy + "-journal");
    TuningLog(copy, LogAccess::Read).for_each_trial({}, [&](const Record& record) {
      stored_at_a_kill.insert(record.source_hash);
    });
  }

  void check_log() {
    const TuningLog logged(log, LogAccess::Read);
    logged.check();
    std::map<std::string, Record> records;
    logged.for_each_trial({}, [&](const Record& record) {
      // What the verifier rejects never reaches a board.
      if (record.verdict() == Verdict::ResourceOverflow || record.verdict() == Verdict::Constraint) return;
      EXPECT_TRUE(records.emplace(record.source_hash, record).second) << "a trial is in the log twice";
      // Only a kill between a commit and its lines can keep that commit's trials from being reported.
      EXPECT_TRUE(reported.contains(record.source_hash) || stored_at_a_kill.contains(record.source_hash));
      if (const auto* rejection = std::get_if<Rejection>(&record.outcome)) {
        EXPECT_THAT(rejection->findings.front().message, Mentions("took a board down twice"));
        ++blamed;
      }
    });
    EXPECT_EQ(records.size(), kTrialsInARun);
    for (const auto& [hash, words] : reported) {
      ASSERT_TRUE(records.contains(hash)) << "the trial " << hash << " was reported and is lost";
      const Record& record = records.at(hash);
      // A finalist's time replaces its trial's.
      if (record.confirmed || !record.time_us()) continue;
      EXPECT_EQ(words.at(3), cli::figure(record.time_us().value_or(0)));
    }
    EXPECT_TRUE(logged.winners({}).at(0).confirmed);
    trials_reported += reported.size();
  }

  Workspace here;
  std::string key = here.path("key");
  std::array<TestBoard, 2> boards = {TestBoard("trial_ms=4", {"--key-file", key}),
                                     TestBoard("trial_ms=4", {"--key-file", key})};
  std::mt19937 random{5};
  int runs = 0;
  std::string log;
  std::unique_ptr<BackgroundTuner> tuner;
  /// By hash, over all the tuners of a run.
  std::map<std::string, std::vector<std::string>> reported;
  std::set<std::string> stored_at_a_kill;
  std::size_t trials_reported = 0;
  int blamed = 0;
};

TEST_F(Chaos, TwoHundredFaultsLoseNoTrialAndRepeatNone) {
  std::vector<Fault> faults;
  for (const Fault fault :
       {Fault::KillWorker, Fault::KillServer, Fault::KillTuner, Fault::CutLink, Fault::StallLink})
    faults.insert(faults.end(), kFaultsOfEachKind, fault);
  std::ranges::shuffle(faults, random);
  while (!faults.empty() && !HasFailure()) run_once(faults);
  std::cout << runs << " runs, " << trials_reported << " trials reported, " << blamed
            << " hit twice and blamed\n";
}

}  // namespace
}  // namespace kernfit::test
