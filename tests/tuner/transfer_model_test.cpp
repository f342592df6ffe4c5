// What a task takes from the log. The "measured" times here are made up from the estimates.

#include <gtest/gtest.h>

#include "core/files.h"
#include "core/target_catalog.h"
#include "tuner/tune/task_search.h"

namespace kernfit {
namespace {

class FromTheLog : public testing::Test {
 protected:
  /// Answers each trial with `time_us(config, estimate)`.
  template <class Time>
  TaskResult run(const std::string& workload, const std::string& board, Mode mode, int trials, Time time_us,
                 StrategyKind kind = StrategyKind::Bayes) {
    const OperationPtr operation = parse_workload(workload);
    const Target target = find_target(board);
    TransferModel transfer(log, target);
    TaskSearch search({operation},
                      {operation->workload(), operation->core_workload(), board, board, "nvrtc", mode},
                      target, log, transfer, {*operation, target, transfer.correction(), {.strategy = kind}});
    if (has_measured_rates) search.set_bound(target);
    while (search.progress().trials < trials) {
      const std::optional<Candidate> candidate = search.next_trial();
      if (!candidate) break;
      double estimate = 0;
      for (const Space& space : operation->spaces(target)) {
        if (const auto values = space.values_of(candidate->config))
          estimate = space.estimate(*values).value_or(0);
      }
      search.finish(*candidate, Measurement{time_us(candidate->config, estimate)}, nullptr, false);
    }
    log.commit();
    return search.result();
  }

  static double as_estimated(const Config& /*config*/, double estimate) { return estimate; }
  static double twice(const Config& /*config*/, double estimate) { return 2 * estimate; }
  static Record best_of(const TaskResult& result) { return result.best.value_or(Record()); }

  double predicted(const std::string& workload, const std::string& board) {
    return best_of(run(workload, board, Mode::Predicted, 2, as_estimated)).time_us().value_or(0);
  }

  const std::string layer = "conv2d:c=64,h=28,k=64,r=3,pad=1";
  const std::string similar = "conv2d:c=64,h=28,k=128,r=3,pad=1";
  bool has_measured_rates = false;
  TemporaryFolder folder;
  TuningLog log{folder.path() / "log.db", LogAccess::Write};
};

TEST_F(FromTheLog, APredictionUsesWhatWasMeasuredOnThatGeneration) {
  const double analytic = predicted(similar, "rtx3090");
  const double elsewhere = predicted(similar, "t4");
  const Record measured = best_of(run(layer, "rtx3090", Mode::Measured, 30, twice));
  EXPECT_NEAR(predicted(similar, "rtx3090") / analytic, 2, 0.1);
  EXPECT_EQ(predicted(similar, "t4"), elsewhere);
  EXPECT_EQ(predicted(layer, "rtx3090"), measured.time_us());
}

TEST_F(FromTheLog, ANewShapeStartsWithWhatTheEstimatesDidNotKnow) {
  const Config cold = best_of(run(similar, "rtx3090", Mode::Predicted, 1, as_estimated)).config;
  const auto truth = [&](const Config& config, double estimate) {
    return estimate * (config.at("stages") == cold.at("stages") ? 2 : 1);
  };
  run(layer, "rtx3090", Mode::Measured, 120, truth, StrategyKind::Random);
  EXPECT_NE(best_of(run(similar, "rtx3090", Mode::Measured, 1, truth)).config.at("stages"),
            cold.at("stages"));
}

TEST_F(FromTheLog, TheWinnerOfAnotherEpilogueOrBoardIsTriedFirst) {
  const Config winner =
      best_of(run(layer, "rtx3090", Mode::Measured, 1, twice, StrategyKind::Exhaustive)).config;
  EXPECT_EQ(best_of(run(layer + ",epilogue=relu", "rtx4090", Mode::Measured, 1, twice)).config, winner);
}

TEST_F(FromTheLog, ALayerAtItsRooflineBoundStops) {
  has_measured_rates = true;
  const double bound = parse_workload(layer)->roofline_us(find_target("t4"));
  const TaskResult result = run(layer, "t4", Mode::Measured, 20,
                                [&](const Config& /*config*/, double /*estimate*/) { return 1.05 * bound; });
  EXPECT_TRUE(result.is_near_roofline);
  EXPECT_EQ(result.verdicts.at(Verdict::Valid), 1);
}

TEST_F(FromTheLog, ABoundFromAssumedRatesStopsNothing) {
  const double bound = parse_workload(layer)->roofline_us(find_target("jetson-orin-nano"));
  const TaskResult result = run(layer, "jetson-orin-nano", Mode::Measured, 5,
                                [&](const Config& /*config*/, double /*estimate*/) { return 1.05 * bound; });
  EXPECT_FALSE(result.is_near_roofline);
  EXPECT_EQ(result.verdicts.at(Verdict::Valid), 5);
}

TEST(RooflineBound, IsTheLargerOfArithmeticAndTraffic) {
  const Target h100 = find_target("h100");
  // 2 * 4096^3 FLOP at 132 * 128 * 2 * 1.98 GFLOP/s.
  EXPECT_NEAR(parse_workload("conv2d:c=4096,h=64,k=4096")->roofline_us(h100), 2055, 1);
  // Two tensors of 512 MiB at 3350 GB/s.
  EXPECT_NEAR(parse_workload("conv2d:n=16,c=16,h=1024,k=16,dtype=f16")->roofline_us(h100), 321, 1);
  // Those of 16 MiB stay in L2, which leaves the launch.
  EXPECT_NEAR(parse_workload("softmax:m=4096,n=1024")->roofline_us(h100), 0.8, 0.01);
  // Windows that cover 512 MiB and give 128, and ones that stride over some of it.
  EXPECT_NEAR(parse_workload("pool2d:mode=max,n=16,c=16,h=1024,r=2,stride=2,dtype=f16")->roofline_us(h100),
              201, 1);
  EXPECT_NEAR(parse_workload("conv2d:n=16,c=16,h=1024,k=16,stride=2,dtype=f16")->roofline_us(h100), 41, 1);
}

TEST(WorkloadShape, SizesCountForMoreThanEpiloguesAndLessThanTypes) {
  const WorkloadShape shape("conv2d:c=64,dtype=f16,epilogue=none");
  const auto distance = [&](std::string_view other) { return shape.distance_to(WorkloadShape(other)); };
  EXPECT_EQ(distance("conv2d:c=256,dtype=f16,epilogue=none"), 2);
  EXPECT_LT(distance("conv2d:c=64,dtype=f16,epilogue=relu"), 1);
  EXPECT_GT(distance("conv2d:c=64,dtype=f32,epilogue=none"), 4);
  EXPECT_GT(distance("matmul:c=64,dtype=f16,epilogue=none"), 8);
}

}  // namespace
}  // namespace kernfit
