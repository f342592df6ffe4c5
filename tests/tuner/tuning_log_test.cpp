#include "tuner/log/tuning_log.h"

#include <thread>

#include "tests/support/expect.h"
#include "tests/support/programs.h"

namespace kernfit::test {
namespace {

const Context kMeasured{"conv2d:a", "conv2d:core", "h100", "H100", "nvrtc 13.0", Mode::Measured};
const StoredKernel kKernel{"schedule", {}, "source", std::string("cu\0bin", 6)};

Record timed(const std::string& hash, double time_us, bool confirmed = false,
             const Context& context = kMeasured) {
  return {context, hash, {{"family", "mma"}, {"stages", 3}}, Measurement{time_us, 0.1}, confirmed};
}

class Log : public testing::Test {
 protected:
  [[nodiscard]] std::string winner() const { return log.winners({}).at(0).source_hash; }

  Workspace folder;
  std::string path = folder.path("a 'log' ?#%é.db");
  TuningLog log{path, LogAccess::Write};
};

TEST_F(Log, AWinnerReadsBackWhole) {
  log.add(timed("a", 6.1), &kKernel);
  const TuningLog reader(path, LogAccess::Read);
  const Record record = reader.winners({"conv2d:a", "h100"}).at(0);
  EXPECT_EQ(record.time_us(), 6.1);
  EXPECT_EQ(to_string(record.config), "mma stages=3");
  EXPECT_EQ(reader.kernel_of(record).cubin, kKernel.cubin);
  EXPECT_THAT(reader.winners({.target = "t4"}), testing::IsEmpty());
}

TEST_F(Log, APredictionNeverOutranksAMeasurement) {
  Context predicted = kMeasured;
  predicted.mode = Mode::Predicted;
  log.add(timed("guess", 1, false, predicted), &kKernel);
  EXPECT_THAT(log.trials(kMeasured), testing::IsEmpty());
  log.add(timed("real", 100), &kKernel);
  EXPECT_EQ(winner(), "real");
}

TEST_F(Log, AFinalistOutranksALuckyTrial) {
  log.add(timed("lucky", 4), &kKernel);
  log.add(timed("steady", 5), &kKernel);
  EXPECT_EQ(winner(), "lucky");
  log.add(timed("steady", 4.5, true), &kKernel);
  log.add(timed("steady", 9));
  EXPECT_EQ(winner(), "steady");
  EXPECT_EQ(log.winners({}).at(0).time_us(), 4.5);
  EXPECT_EQ(log.trials(kMeasured).size(), 2);
}

TEST_F(Log, AKernelThatWasOnceWrongNeverWins) {
  log.add(timed("slow", 9), &kKernel);
  log.add(timed("wrong", 1), &kKernel);
  log.add({kMeasured, "wrong", {}, reject(Verdict::WrongResult, "'); DROP TABLE trials; --")});
  log.add(timed("wrong", 1, true), &kKernel);
  EXPECT_EQ(winner(), "slow");
  EXPECT_EQ(std::get<Rejection>(log.trials(kMeasured).at(1).outcome).findings.at(0).message,
            "'); DROP TABLE trials; --");
}

TEST_F(Log, AnotherDeviceToolchainOrEpilogueOnlySeeds) {
  for (std::string Context::* key : {&Context::device, &Context::toolchain, &Context::workload}) {
    Context other = kMeasured;
    other.*key = "other";
    log.add(timed("a", 1, false, other), &kKernel);
  }
  EXPECT_FALSE(log.winner(kMeasured));
  EXPECT_EQ(log.related_winners(kMeasured).size(), 3);
  EXPECT_EQ(log.related_winners(kMeasured).back().context.device, "other");
}

TEST_F(Log, WritersThatStartTogetherLoseNothing) {
  const std::string shared = folder.path("shared.db");
  std::vector<std::jthread> writers;
  writers.reserve(4);
  for (int writer = 0; writer < 4; ++writer) {
    writers.emplace_back([&, writer] {
      TuningLog own(shared, LogAccess::Write);
      for (int i = 0; i < 50; ++i) own.add(timed(std::to_string(100 * writer + i), 1 + i), &kKernel);
      own.drop_beaten_kernels(kMeasured);
    });
  }
  writers.clear();
  EXPECT_EQ(TuningLog(shared, LogAccess::Read).trials(kMeasured).size(), 200);
}

TEST_F(Log, AForeignOrNewerFileIsRefusedAndLeftUntouched) {
  SQLite::Database(folder.path("foreign.db"), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE)
      .exec("CREATE TABLE theirs (x)");
  open_log_file(folder.path("newer.db"), LogAccess::Write).exec("PRAGMA user_version = 2");
  folder.write("text.db", "these are my notes, and they are not a database");
  for (const auto& [name, cause] : {std::pair("foreign.db", "another program's"),
                                    {"newer.db", "log format 2"},
                                    {"text.db", "not a kernfit log"}}) {
    const std::string file = folder.path(name);
    const std::string before = read_file(file, INT32_MAX);
    for (const LogAccess access : {LogAccess::Read, LogAccess::Write}) {
      EXPECT_THAT(error_of([&] { TuningLog(file, access); }), Mentions(cause));
    }
    EXPECT_EQ(read_file(file, INT32_MAX), before);
  }
}

}  // namespace
}  // namespace kernfit::test
