#include "tuner/log/tuning_log.h"

#include <fmt/format.h>

#include <random>
#include <thread>

#include "core/text.h"
#include "tests/support/expect.h"
#include "tests/support/programs.h"
#include "tuner/log/merge.h"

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
    EXPECT_THAT(error_of([&] { merge_logs({path}, file); }), Mentions(cause));
    EXPECT_THAT(error_of([&] { merge_logs({file}, path); }), Mentions(cause));
    EXPECT_EQ(read_file(file, INT32_MAX), before);
  }
}

class Merge : public testing::Test {
 protected:
  /// Few kernels and few dates, so that logs disagree about most trials, and often tie.
  std::string random_log(const std::string& name) {
    TuningLog log(folder.path(name), LogAccess::Write);
    for (int i = 0; i < 40; ++i) {
      Context context = kMeasured;
      context.device += std::to_string(random() % 2);
      context.target += std::to_string(random() % 2);
      Record record = timed(std::to_string(random() % 12), static_cast<double>(1 + random() % 3),
                            random() % 4 == 0, context);
      std::get<Measurement>(record.outcome).board = name;
      constexpr std::array kVerdicts = {Verdict::WrongResult, Verdict::Timeout, Verdict::CompileError};
      if (random() % 4 == 0)
        record = {context, record.source_hash, {}, reject(kVerdicts.at(random() % 3), name)};
      const StoredKernel kernel{"", {}, "source", random() % 2 == 0 ? name : ""};
      log.add(record, random() % 2 == 0 ? &kernel : nullptr);
    }
    open_log_file(folder.path(name), LogAccess::Write)
        .exec("UPDATE trials SET created = 2020 + id % 3, updated = 2024 + id % 2");
    return folder.path(name);
  }

  /// Every column but the ids.
  static std::string contents_of(const std::string& log) {
    SQLite::Database database = open_log_file(log, LogAccess::Read);
    SQLite::Statement row(
        database,
        "SELECT * FROM contexts c JOIN trials t ON context = c.id LEFT JOIN kernels ON trial = t.id "
        "ORDER BY device, source_hash");
    std::string text;
    while (row.executeStep()) {
      for (int i = 0; i < row.getColumnCount(); ++i) {
        const std::string_view column = row.getColumnName(i);
        if (column != "id" && column != "context" && column != "trial")
          text += row.getColumn(i).getString() + "|";
      }
      text += "\n";
    }
    return text;
  }

  std::string merged(const std::vector<std::filesystem::path>& sources) {
    const std::string destination = folder.path("merged" + std::to_string(++merges));
    merge_logs(sources, destination);
    return destination;
  }

  Workspace folder;
  std::mt19937 random{1};
  int merges = 0;
};

TEST_F(Merge, GivesOneResultInAnyOrderAndAnyNumberOfTimes) {
  for (const std::string round : {"1", "2", "3"}) {
    std::vector<std::filesystem::path> logs = {random_log("a" + round), random_log("b" + round),
                                               random_log("c" + round)};
    const std::string first = merged(logs);
    const std::string expected = contents_of(first);
    EXPECT_EQ(contents_of(merged({logs[0]})), contents_of(logs[0]));
    while (std::ranges::next_permutation(logs).found) {
      const std::string other = merged({logs[0], merged({logs[1], logs[2]}), logs[1]});
      EXPECT_EQ(contents_of(other), expected);
      for (const char* action : {"list", "best"})
        EXPECT_EQ(folder.run({"log", action, "--log", other}).out,
                  folder.run({"log", action, "--log", first}).out);
    }
    EXPECT_EQ(merge_logs({logs[2], first, logs[0]}, first).added, 0);
    merge_logs(logs, logs[1]);
    EXPECT_EQ(contents_of(first), expected);
    EXPECT_EQ(contents_of(logs[1]), expected);
  }
}

TEST_F(Merge, JsonLinesReadBackWholeInAnyOrder) {
  const std::string log = random_log("log");
  {
    TuningLog more(log, LogAccess::Write);
    std::uniform_real_distribution<double> exponent(-3, 9);
    for (int i = 0; i < 300; ++i) {
      const StoredKernel kernel{
          "a\n\"b\"", {}, "// é", std::string(static_cast<std::size_t>(i % 7), static_cast<char>(i))};
      more.add(timed("x" + std::to_string(i), std::pow(10, exponent(random))), &kernel);
    }
    more.add({Start{"conv2d:a", "conv2d:core", {{"terms", 8}}, 70.823}});
  }
  const std::string text = folder.run({"log", "export", "--log", log}).out;
  std::vector<std::string_view> lines = split(text, '\n');
  std::ranges::shuffle(lines, random);
  const std::string copy =
      merged({folder.write("saved", fmt::format("\xEF\xBB\xBF{}", fmt::join(lines, "\r\n\r\n")))});
  EXPECT_EQ(contents_of(copy), contents_of(log));
  EXPECT_EQ(folder.run({"log", "export", "--log", copy}).out, text);

  // As PowerShell's `>` saves it, over several of the reader's blocks.
  std::string wide = "\xFF\xFE";
  for (const char letter : text)
    wide += letter == '\xC3' ? "" : std::string{letter == '\xA9' ? '\xE9' : letter, '\0'};
  EXPECT_EQ(contents_of(merged({folder.write("wide", wide)})), contents_of(log));

  TuningLog(log, LogAccess::Write).add(timed("new", 1));
  const std::string longer = folder.run({"log", "export", "--log", log}).out;
  std::vector<std::string_view> others = split(longer, '\n');
  EXPECT_EQ(
      std::erase_if(others, [](std::string_view line) { return contains(line, R"("source_hash": "new")"); }),
      1);
  EXPECT_EQ(others, split(text, '\n'));
}

TEST_F(Log, DamagedOrNewerLinesAreRefusedByNumberBeforeAnythingIsWritten) {
  log.add(timed("a", 6.1), &kKernel);
  const std::string good = folder.run({"log", "export", "--log", path}).out;
  const auto with = [&](const std::string& from, const std::string& to) {
    return std::string(good).replace(good.find(from), from.size(), to);
  };
  for (const auto& [line, cause] : {std::pair(good.substr(0, 100), "cut short"),
                                    {with(R"("kernfit_log": 1)", R"("kernfit_log": 2)"), "update kernfit"},
                                    {with(R"("cubin": "Y)", R"("cubin": "Z)"), "checksum"},
                                    {with("6.1", "-1"), "above 0"},
                                    {with("6.1", R"("fast")"), "'time_us' must be a number"},
                                    {with(R"("device")", R"("gpu")"), "no 'device'"},
                                    {with(R"("valid")", R"("timeout")"), "no 'findings'"},
                                    {"workload,target", "JSON object on each line"},
                                    {std::string(65 << 20, '{'), "longer than the limit"}}) {
    folder.write("bad.jsonl", good + line);
    const Finished run = folder.run({"log", "import", "bad.jsonl"});
    EXPECT_EQ(run.status, 2);
    EXPECT_THAT(run.err, Mentions("bad.jsonl:2", cause));
    EXPECT_FALSE(std::filesystem::exists(folder.path("kernfit.db")));
  }
}

TEST_F(Log, CsvKeepsTextAsTextAndAnExportNeverReplacesALog) {
  log.add(timed("a", 6.1), &kKernel);
  log.add({kMeasured, "b", {}, reject(Verdict::CompileError, "=cmd|\"x\",\ny")});
  ASSERT_EQ(folder.run({"log", "export", "-o", "all.CSV", "--log", path}).status, 0);
  EXPECT_THAT(read_file(folder.path("all.CSV"), INT32_MAX),
              Mentions("workload,target,", R"(,measured,valid,6.1,0.1,false,"mma stages=3",,)",
                       ",compile_error,,,false,\"\",\"'=cmd|\"\"x\"\",\ny\","));
  EXPECT_THAT(folder.run({"log", "export", "--best", "--format", "csv", "--log", path}).out,
              testing::AllOf(Mentions("valid"), testing::Not(Mentions("compile_error"))));
  EXPECT_THAT(folder.run({"log", "export", path, "--log", path}).err, Mentions("would replace"));
  EXPECT_EQ(folder.run({"log", "export", "-o", "/dev/full", "--log", path}).status, 3);
}

TEST_F(Log, PruningLeavesWinnersTheFastestAndWrongResults) {
  Context failing = kMeasured;
  failing.device = failing.target = "t4";
  log.add({failing, "only failure", {}, reject(Verdict::Timeout, "slow")});
  log.add({kMeasured, "wrong", {}, reject(Verdict::WrongResult, "wrong")});
  log.add({kMeasured, "overflow", {}, reject(Verdict::ResourceOverflow, "large")});
  log.add(timed("winner", 9, true), &kKernel);
  for (const int time : {1, 2, 3}) log.add(timed("quick" + std::to_string(time), time), &kKernel);
  const auto after = [&](Command flags) {
    flags.insert(flags.end(), {"--log", path});
    flags.insert(flags.begin(), {"log", "prune"});
    const Finished run = folder.run(flags);
    std::vector<std::string> left;
    log.for_each_trial({}, [&](const Record& record) { left.push_back(record.source_hash); });
    std::ranges::sort(left);
    return fmt::format("{}{}{}", run.out, run.err, fmt::join(left, ","));
  };
  EXPECT_THAT(after({"--keep", "2", "--dry-run"}), Mentions("Would remove 3 of the 7", "quick3"));
  EXPECT_THAT(after({"--keep", "0"}), Mentions("needs --target or --workload", "quick3"));
  EXPECT_THAT(after({"--keep", "2"}), testing::EndsWith("\nonly failure,quick1,winner,wrong"));
  EXPECT_EQ(log.kernel_of(log.winners({}).at(0)).cubin, kKernel.cubin);
  EXPECT_THAT(after({"--keep", "0", "--target", "H100"}), testing::EndsWith("\nonly failure"));
}

TEST_F(Merge, ALogThatIsDamagedInsideIsNotWrittenTo) {
  std::string bytes = read_file(random_log("good"), INT32_MAX);
  bytes.replace(bytes.size() - 4096, 64, 64, '\xff');
  const std::string damaged = folder.write("damaged", bytes);
  EXPECT_THAT(error_of([&] { TuningLog(damaged, LogAccess::Write); }), Mentions("damaged"));
  EXPECT_EQ(read_file(damaged, INT32_MAX), bytes);
}

TEST_F(Merge, AWinnerThatAnotherLogFoundWrongGivesWayToTheNext) {
  TuningLog(folder.path("a"), LogAccess::Write)
      .add({kMeasured, "fast", {}, reject(Verdict::WrongResult, "wrong")});
  TuningLog(folder.path("b"), LogAccess::Write).add(timed("fast", 1, true), &kKernel);
  TuningLog(folder.path("c"), LogAccess::Write).add(timed("slow", 2, true), &kKernel);
  const TuningLog all(merged({merged({folder.path("b"), folder.path("c")}), folder.path("a")}),
                      LogAccess::Read);
  EXPECT_EQ(all.winners({}).at(0).source_hash, "slow");
  EXPECT_EQ(all.kernel_of(all.winners({}).at(0)).cubin, kKernel.cubin);
}

TEST_F(Merge, ADamagedSourceStopsItBeforeAnythingIsWritten) {
  const std::string good = random_log("good");
  const std::string altered = random_log("altered");
  open_log_file(altered, LogAccess::Write).exec("UPDATE trials SET config = '{' WHERE id = 9");
  const std::string cut = folder.write("cut", read_file(good, INT32_MAX).substr(0, 10000));
  for (const std::string& bad : {altered, cut})
    EXPECT_THAT(error_of([&] { merge_logs({good, bad}, folder.path("all")); }), Mentions(bad, "damaged"));
  EXPECT_FALSE(std::filesystem::exists(folder.path("all")));
}

}  // namespace
}  // namespace kernfit::test
