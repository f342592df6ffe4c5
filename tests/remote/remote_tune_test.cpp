// `kernfit tune --remote` against real servers. "Measured" here means on the test driver's simulated GPU.

#include <csignal>
#include <future>
#include <set>

#include "core/text.h"
#include "runtime/bundle.h"
#include "tests/support/expect.h"
#include "tests/support/stand_in_gpu.h"
#include "tests/support/test_board.h"

namespace kernfit::test {
namespace {

const std::string kNano = "name=NVIDIA Tegra X1\narch=53\nsm_count=1\ndriver=10020";

class RemoteTune : public testing::Test {
 protected:
  static Command words(int trials, const std::vector<std::string>& remotes, Command more = {}) {
    more.insert(more.end(), {kZeroLayer, "--trials", std::to_string(trials)});
    for (const std::string& remote : remotes) more.insert(more.end(), {"--remote", remote});
    return more;
  }

  [[nodiscard]] Finished tune(int trials, const std::vector<std::string>& remotes, Command more = {}) const {
    more.insert(more.begin(),
                {"tune", "--json", "--jobs", "1", "--nvrtc", test_nvrtc(), "--link-timeout", "60s"});
    return here.run(words(trials, remotes, more));
  }

  /// Those that reached a board.
  [[nodiscard]] JsonArray records(const std::string& log = "kernfit.db") const {
    JsonArray found;
    const Json listed = here.run({"log", "list", "--json", "--log", log}).json();
    for (const Json& record : listed.at("records").as_array()) {
      if (record.at("verdict") != "resource_overflow" && record.at("verdict") != "constraint")
        found.push_back(record);
    }
    return found;
  }

  /// How many records have each value of the key.
  [[nodiscard]] std::map<std::string, int> tally(const char* key) const {
    std::map<std::string, int> counts;
    for (const Json& record : records()) ++counts[text_at(record, key)];
    return counts;
  }

  /// An ssh that runs its command here, on the board's GPU, after a login script that prints.
  void provide_ssh(const TestBoard& board) {
    here.write("ssh", "cd '" + board.folder().path("") +
                          "'; echo Welcome; for last; do :; done\nLD_LIBRARY_PATH='" + test_driver() +
                          "' KERNFIT_NVRTC=none exec sh -c \"$last\"\n");
    here.set("KERNFIT_SSH", "sh " + here.path("ssh"));
  }

  Workspace here;
};

using Tally = std::map<std::string, int>;

TEST_F(RemoteTune, WorksThroughTlsInAtMostTwoRoundTripsATrial) {
  TestBoard board("", {"--key-file", here.path("key")});
  const Finished run = tune(20, {board.address()}, {"--key-file", "key"});
  ASSERT_EQ(run.status, 0) << run.err;
  EXPECT_EQ(run.json().at("mode"), "measured");
  EXPECT_EQ(run.json().at("tasks").at(0).at("best").at("confirmed"), true);
  EXPECT_EQ(tally("board"), (Tally{{board.address(), 20}}));
  // TLS, hello and start take one each, and so does each of the task's two sets of inputs. The three
  // kernels that measure the peak rates take two each.
  EXPECT_LE(board.relay().round_trips(), std::ssize(board.loads()) + 11);
}

TEST_F(RemoteTune, WorksThroughSsh) {
  const TestBoard board;
  provide_ssh(board);
  EXPECT_EQ(tune(3, {"ssh://me@nano" + built_program("kernfit-server")}).status, 0);
  EXPECT_EQ(tally("verdict"), (Tally{{"valid", 3}}));
  const Finished missing = tune(3, {"ssh://me@nano/no/such/server"});
  EXPECT_EQ(missing.status, 3);
  EXPECT_THAT(missing.err, Mentions("/no/such/server: not found"));
}

TEST_F(RemoteTune, ClientsTakeTurnsOnAGpuWhetherOrNotTheyShareAServer) {
  const TestBoard board("trial_ms=10\nbusy_folder=busy");
  provide_ssh(board);
  for (const std::string& remote : {board.address(), "ssh://nano" + built_program("kernfit-server")}) {
    auto other = std::async(std::launch::async, [&] { return tune(15, {remote}, {"--log", "other.db"}); });
    EXPECT_EQ(tune(15, {remote}).status, 0);
    EXPECT_EQ(other.get().status, 0);
    here.run({"log", "merge", "other.db"});
    EXPECT_THAT(tally("verdict"), testing::ElementsAre(testing::Key("valid"))) << remote;
    for (const char* log : {"kernfit.db", "other.db"}) std::filesystem::remove(here.path(log));
  }
}

TEST_F(RemoteTune, LocalTunersTakeTurnsOnAGpuToo) {
  use_test_driver(here, "trial_ms=10\nbusy_folder=busy");
  auto other = std::async(std::launch::async, [&] { return tune(15, {}, {"--log", "other.db"}); });
  EXPECT_EQ(tune(15, {}).status, 0);
  EXPECT_EQ(other.get().status, 0);
  here.run({"log", "merge", "other.db"});
  EXPECT_THAT(tally("verdict"), testing::ElementsAre(testing::Key("valid")));
}

TEST_F(RemoteTune, EachFailureHasItsOwnVerdict) {
  const TestBoard board("faults=illegal,ok,endless,ok,wrong,killed_once,killed");
  const Finished run = tune(8, {board.address()}, {"--trial-timeout", "4s"});
  EXPECT_EQ(tally("verdict"),
            (Tally{{"valid", 4}, {"device_fault", 2}, {"timeout", 1}, {"wrong_result", 1}}));
  // The wrong one claimed 0.1 us.
  EXPECT_GE(number_at(run.json().at("tasks").at(0).at("best"), "time_us"), 4.99);
}

TEST_F(RemoteTune, LikeBoardsShareTheTrialsAndAreCalibrated) {
  const TestBoard fast("trial_ms=20\ngpus=2");
  const TestBoard slow("trial_ms=20\nslowdown=1.25");
  ASSERT_EQ(tune(60, {fast.address(), slow.address()}).status, 0);
  EXPECT_THAT(tally("board"), testing::SizeIs(3));
  std::set<std::string> finalists_boards;
  for (const Json& record : records()) {
    const bool finalist = record.at("confirmed").as_bool();
    if (finalist) finalists_boards.insert(text_at(record, "board"));
    EXPECT_NEAR(number_at(record, "scale"), text_at(record, "board") == slow.address() && !finalist ? 0.8 : 1,
                1e-3);
  }
  EXPECT_THAT(finalists_boards, testing::SizeIs(1));
}

TEST_F(RemoteTune, UnlikeBoardsNeverMix) {
  const TestBoard h100;
  const TestBoard t4("name=Tesla T4\narch=75\nsm_count=40");
  const Finished transformed = tune(2, {h100.address(), t4.address()});
  EXPECT_EQ(transformed.status, 2);
  EXPECT_THAT(transformed.err, Mentions("not alike", "Tesla T4", "Simulated H100", "--target"));
  EXPECT_EQ(tune(2, {h100.address(), t4.address()}, {"--target", "t4"}).json().at("target"), "t4");
  EXPECT_EQ(tally("board"), (Tally{{t4.address(), 2}}));
  EXPECT_EQ(tune(1, {t4.address()}, {"--target", "a100"}).json().at("mode"), "predicted");
}

TEST_F(RemoteTune, FinalistsTakeTurns) {
  const TestBoard board;
  ASSERT_EQ(tune(6, {board.address()}).status, 0);
  const std::vector<std::string> loads = board.loads();
  ASSERT_EQ(loads.size(), 6 + 3 * 4);
  for (auto round = loads.begin() + 6; round != loads.end(); round += 4)
    EXPECT_THAT(std::set(round, round + 4), testing::UnorderedElementsAreArray(loads.end() - 4, loads.end()));
}

TEST_F(RemoteTune, ThrottlingIsNoticedAndAllowedFor) {
  TestBoard board("trial_ms=10");
  BackgroundTuner tuner(here, words(1000000, {board.address()}));
  tuner.await_more_trials(2);
  board.set("slowdown=2");
  while (!contains(tuner.output(), "is throttled")) ASSERT_TRUE(tuner.poll()) << tuner.output();
  tuner.await_more_trials(2);
  tuner.signal(SIGINT);
  EXPECT_EQ(tuner.finish(), 130);
  const JsonArray logged = records();
  EXPECT_EQ(number_at(logged.front(), "scale"), 1);
  EXPECT_NEAR(number_at(logged.back(), "scale"), 0.5, 1e-3);
  EXPECT_NEAR(number_at(logged.back(), "control_us"), 60, 0.1);
}

TEST_F(RemoteTune, AnOlderDriverGetsTheHostsOlderNvrtc) {
  const TestBoard board("driver=12020");
  const Finished run = here.run(words(1, {board.address()}, {"tune", "--json", "--link-timeout", "60s"}));
  ASSERT_EQ(run.status, 0) << run.err;
  EXPECT_THAT(text_at(run.json(), "toolchain"), testing::StartsWith("nvrtc 12."));
}

TEST_F(RemoteTune, AStillOlderOneCompilesOnTheBoardAndIsVerifiedAsLoaded) {
  TestBoard board(kNano);
  const Finished run = tune(3, {board.address()});
  ASSERT_EQ(run.status, 0) << run.err;
  EXPECT_EQ(run.json().at("toolchain"), "nvrtc 10.2");
  EXPECT_THAT(run.err, Mentions("the boards will compile"));
  const Json best = here.run({"log", "best", "--json", "--extract", "out"}).json().at("records").at(0);
  EXPECT_THAT(read_file(here.path(text_at(best, "folder") + "/kernel.cubin"), INT32_MAX),
              testing::StartsWith("\177ELF"));

  // The cubins are cached, and state no registers; only the driver knows of these.
  board.set("registers=2000");
  const Finished crowded = tune(3, {board.address()}, {"--log", "crowded.db"});
  EXPECT_EQ(crowded.status, 1);
  EXPECT_THAT(here.run({"log", "list", "--log", "crowded.db"}).out, Mentions("2000 registers"));
}

TEST_F(RemoteTune, ABundleForSuchABoardHoldsOnlyWhatTheBoardCompiled) {
  const TestBoard board(kNano);
  ASSERT_EQ(tune(1, {board.address()}).status, 0);
  // Its weights are an input, so a generated kernel packs them.
  const Command build = {"build", kZeroLayer, "-o", "m.kfb", "--target", "jetson-nano"};
  const Finished on_host = here.run(build);
  EXPECT_EQ(on_host.status, 3);
  EXPECT_THAT(on_host.err, Mentions("nvrtc 10.2", "add --remote"));

  Command remotely = build;
  remotely.insert(remotely.end(), {"--remote", board.address(), "--link-timeout", "60s"});
  const Finished on_board = here.run(remotely);
  ASSERT_EQ(on_board.status, 0) << on_board.err;
  const Bundle bundle = read_bundle(here.path("m.kfb"));
  EXPECT_EQ(bundle.modules.size(), 2);
  EXPECT_EQ(bundle.cuda, 10020);
  EXPECT_EQ(bundle.device, "NVIDIA Tegra X1");
  EXPECT_EQ(bundle.sm_count, 1);
}

TEST_F(RemoteTune, TheCacheIsCutBackToItsLimitWhoeverCompiles) {
  here.set("KERNFIT_CACHE_MIB", "1");
  for (const std::string& settings : {std::string(), kNano}) {
    const std::string old = here.write("cache/kernfit/cubins/old.entry", std::string(2 << 20, 'x'));
    EXPECT_EQ(tune(1, {TestBoard(settings).address()}).status, 0);
    EXPECT_FALSE(std::filesystem::exists(old));
  }
  here.set("KERNFIT_CACHE_MIB", "lots");
  EXPECT_THAT(tune(1, {}, {"--target", "t4"}).err, Mentions("KERNFIT_CACHE_MIB takes"));
}

TEST_F(RemoteTune, VerificationUsesTheBoardsOwnLimits) {
  const TestBoard board("shared_per_block=2048\ndefault_shared=2048");
  EXPECT_LE(tune(3, {board.address()}).status, 1);
  EXPECT_THAT(here.run({"log", "list", "--json"}).out,
              Mentions(R"("resource": "shared_memory")", R"("allowed": 2048)"));
}

TEST_F(RemoteTune, OnlyACandidateThatTakesABoardDownTwiceIsBlamed) {
  TestBoard board("faults=ok,down_once,ok,down");
  BackgroundTuner tuner(here, words(6, {board.address()}));
  ASSERT_EQ(tuner.finish([&] { board.revive(); }), 0) << tuner.output();
  EXPECT_EQ(tally("verdict"), (Tally{{"valid", 5}, {"device_fault", 1}}));
  EXPECT_THAT(here.run({"log", "list"}).out, Mentions("took a board down twice"));
}

TEST_F(RemoteTune, ABoardThatGoesDownUnderEveryCandidateEndsTheRun) {
  const TestBoard board("faults=" + joined(std::vector<std::string>(12, "killed"), ","));
  const Finished run = tune(12, {board.address()});
  EXPECT_EQ(run.status, 3);
  EXPECT_THAT(run.err, Mentions("cut short 20 times"));
  // Two are blamed at first, and two more after each kernel that measures a peak rate, since those run.
  EXPECT_THAT(tally("verdict"), testing::ElementsAre(testing::Pair("device_fault", testing::Le(8))));
}

TEST_F(RemoteTune, ALinkThatDiesAgainAndAgainBlamesNoCandidate) {
  TestBoard board("trial_ms=100000");
  BackgroundTuner tuner(here,
                        words(1, {board.address()}, {"--link-timeout", "500ms", "--trial-timeout", "5m"}));
  for (std::size_t loads = 1; loads <= 4; ++loads) {
    while (board.loads().size() < loads) ASSERT_TRUE(tuner.poll()) << tuner.output();
    if (loads == 4) board.set("trial_ms=0");
    loads % 2 == 0 ? board.relay().cut() : board.relay().stall();
  }

  ASSERT_EQ(tuner.finish(), 0) << tuner.output();
  EXPECT_THAT(tuner.output(), Mentions("nothing was heard for 0.5 s"));
  EXPECT_EQ(tally("verdict"), (Tally{{"valid", 1}}));
}

TEST_F(RemoteTune, WhenAllBoardsStayAwayTheRunEndsWith3AndResumes) {
  TestBoard board("trial_ms=20");
  BackgroundTuner tuner(
      here, words(1000000, {board.address()}, {"--board-timeout", "500ms", "--link-timeout", "60s"}));
  tuner.await_more_trials(3);
  // It comes back in another power mode, which is as good as staying away.
  board.kill_server();
  board.set("sm_count=66");
  board.start();
  EXPECT_EQ(tuner.finish(), 3);
  EXPECT_THAT(tuner.output(), Mentions("no board has answered", "66 SMs", "Every reported trial is in"));
  const int done = static_cast<int>(tuner.trials().size());
  EXPECT_EQ(tally("verdict"), (Tally{{"valid", done}}));

  board.kill_server();
  EXPECT_EQ(tune(done + 2, {board.address()}).status, 3);
  const TestBoard other;
  EXPECT_THAT(tune(done + 2, {board.address(), other.address()}).err,
              Mentions("starting without " + board.address()));
  EXPECT_EQ(tally("verdict"), (Tally{{"valid", done + 2}}));
}

TEST_F(RemoteTune, DoctorExaminesEachRemote) {
  const TestBoard nano(kNano);
  const TestBoard empty("gpus=0");
  const Finished good = here.run({"doctor", "--nvrtc", test_nvrtc(), "--remote", nano.address()});
  EXPECT_EQ(good.status, 0);
  EXPECT_THAT(good.out, Mentions("runs CUDA 10.2", "sm_53", "compiled with the board's nvrtc 10.2"));
  const Finished bad =
      here.run({"doctor", "--nvrtc", test_nvrtc(), "--remote", empty.address(), "--remote", nano.address()});
  EXPECT_EQ(bad.status, 3);
  EXPECT_THAT(bad.out, Mentions("there is no GPU 0", "sm_53"));
}

TEST_F(RemoteTune, ShardsSplitTheTasksAndTheirLogsMerge) {
  const TestBoard board;
  const Command layers = {kZeroLayer + ",dtype=f16", kZeroLayer + ",dtype=bf16"};
  std::multiset<std::string> tuned;
  for (const std::string shard : {"1", "2", "3", "4"}) {
    const Command more = {layers[shard == "2" ? 0 : 1],
                          layers[shard == "2" ? 1 : 0],
                          "--shard",
                          shard + "/4",
                          "--log",
                          shard + ".db"};
    const Finished run = tune(2, {board.address()}, more);
    ASSERT_EQ(run.status, 0) << run.err;
    const Json result = run.json();
    for (const Json& task : result.at("tasks").as_array()) tuned.insert(text_at(task, "workload"));
  }
  EXPECT_EQ(tuned.size(), 3);
  EXPECT_EQ(here.run({"log", "merge", "1.db", "2.db", "3.db", "4.db"}).status, 0);
  EXPECT_THAT(tally("workload"),
              testing::AllOf(testing::SizeIs(3), testing::Each(testing::Pair(testing::_, 2))));
  for (const char* shard : {"0/4", "5/4", "2", "1/0", "a/b"})
    EXPECT_THAT(tune(1, {}, {"--shard", shard}).err, Mentions("--shard takes K/N"));
}

}  // namespace
}  // namespace kernfit::test
