// NMS's rules, each under a config of both families, against indices that are written out here.

#include "kernels/ops/nms/nms.h"

#include <cmath>

#include "core/host_tensor.h"
#include "core/npy.h"
#include "core/target_catalog.h"
#include "tests/support/emulation.h"
#include "tests/support/expect.h"
#include "tests/support/programs.h"

namespace kernfit::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

/// Two corners, then the score.
using Scored = std::array<double, 5>;

Config small_config(const std::string& family) {
  return {{"family", family},     {"run", 128},
          {"sort_threads", 64},   {"rank_threads", 64},
          {"select_threads", 32}, {family == "mask" ? "thread_words" : "thread_boxes", 1}};
}

class NmsRule : public testing::Test {
 protected:
  std::string save(const std::vector<Scored>& boxes) const {
    HostTensor file{DType::F32, {std::ssize(boxes), 5}};
    for (const Scored& box : boxes) {
      for (const double value : box) file.append(value);
    }
    write_npy(folder.path("My Boxes.npy"), file);
    return folder.path("My Boxes.npy");
  }

  /// What the CPU keeps, after making sure that the kernels keep the same.
  std::vector<int> kept(const std::vector<Scored>& boxes, const std::string& keys = "") const {
    const OperationPtr operation =
        parse_workload("nms:boxes=" + std::to_string(boxes.size()) + ",data=" + save(boxes) + "," + keys);
    const Target target = find_target("jetson-nano");
    for (const char* family : {"scan", "mask"}) {
      EXPECT_EQ(emulate(*operation,
                        emit_or_throw(*operation, operation->schedule(small_config(family)), target), target),
                "")
          << family;
    }
    const Check check = operation->check(CheckKind::Exact, 0);
    const HostTensor selected{DType::I32, {}, check.contents.at("selected")};
    std::vector<int> indices(
        static_cast<std::size_t>(HostTensor{DType::I32, {}, check.contents.at("counts")}.at(0)));
    for (int i = 0; int& index : indices) index = static_cast<int>(selected.at(i++));
    return indices;
  }

  Workspace folder;
};

TEST_F(NmsRule, OfEqualScoresTheLowerIndexWins) {
  EXPECT_THAT(kept({{0, 0, 4, 4, -0.0}, {0, 0, 4, 4, 0.0}, {9, 9, 12, 12, 0.5}, {9, 9, 12, 12, 0.5}}),
              ElementsAre(2, 0));
}

TEST_F(NmsRule, OnlyAGreaterOverlapSuppresses) {
  EXPECT_THAT(kept({{0, 0, 4, 4, 3}, {0, 0, 4, 2, 2}, {0, 1.999, 4, 4, 1}}, "iou=0.5"), ElementsAre(0, 1));
}

TEST_F(NmsRule, ASuppressedBoxSuppressesNoOther) {
  std::vector<Scored> chain(100);
  for (double i = 0; Scored & box : chain) {
    box = {i, 0, i + 4, 4, -i};
    ++i;
  }
  const std::vector<int> indices = kept(chain, "iou=0.5");
  ASSERT_EQ(indices.size(), 50);
  EXPECT_EQ(indices.back(), 98);
}

TEST_F(NmsRule, AScoreAtTheThresholdIsDropped) {
  EXPECT_THAT(kept({{0, 0, 1, 1, 0.25}, {5, 5, 6, 6, 0.2500001}}, "score=0.25"), ElementsAre(1));
}

TEST_F(NmsRule, TheResultCanBeEmpty) {
  EXPECT_THAT(kept({}), IsEmpty());
  EXPECT_THAT(kept({{0, 0, 1, 1, 0.1}}, "score=0.5"), IsEmpty());
  EXPECT_THAT(kept({{0, 0, 1, 1, 0.9}}, "max=0"), IsEmpty());
}

TEST_F(NmsRule, TheLargestMaximumIsNoLimitAndAllocatesNothing) {
  EXPECT_THAT(kept({{0, 0, 1, 1, 0.1}, {5, 5, 6, 6, 0.2}}, "max=9223372036854775807"), ElementsAre(1, 0));
  EXPECT_LT(parse_workload("nms:boxes=100,max=9223372036854775807")->program().plan.bytes(), 4096);
}

TEST_F(NmsRule, ANanScoreIsDroppedAndInfiniteOnesRank) {
  EXPECT_THAT(kept({{0, 0, 1, 1, -INFINITY}, {2, 2, 3, 3, NAN}, {4, 4, 5, 5, INFINITY}, {6, 6, 7, 7, 1}}),
              ElementsAre(2, 3, 0));
}

TEST_F(NmsRule, ABoxWithoutAFiniteAreaOverlapsNothing) {
  EXPECT_THAT(kept({{NAN, 0, 4, 4, 9},
                    {0, 0, NAN, 4, 8},
                    {0, 0, INFINITY, 4, 7},
                    {-INFINITY, 0, INFINITY, 4, 6},
                    {1, 1, 1, 3, 5},
                    {1, 1, 1, 3, 4},
                    {0, 0, 4, 4, 3},
                    {0, 0, 4, 4, 2}},
                   "iou=0"),
              ElementsAre(0, 1, 2, 3, 4, 5, 6));
}

TEST_F(NmsRule, CornersMayBeFlippedButSidesNotNegative) {
  EXPECT_THAT(kept({{4, 4, 0, 0, 3}, {0, 4, 4, 0, 2}}), ElementsAre(0));
  EXPECT_THAT(kept({{2, 2, 4, 4, 3}, {2, 2, -4, -4, 2}, {2.5, 2, 4, 4, 1}}, "format=center"),
              ElementsAre(0, 1));
}

TEST_F(NmsRule, AreasOfF16BoxesDoNotOverflow) {
  EXPECT_THAT(kept({{0, 0, 1000, 1000, 2}, {0, 0, 1000, 900, 1}, {0, 0, 1000, 300, 0.5}}, "dtype=f16"),
              ElementsAre(0, 2));
}

TEST_F(NmsRule, SuppliedBoxesArePartOfTheKeyWhichReadsBack) {
  const std::string first = parse_workload("nms:boxes=1,data=" + save({{0, 0, 1, 1, 1}}))->workload();
  EXPECT_EQ(parse_workload(first)->workload(), first);
  EXPECT_NE(parse_workload("nms:boxes=1,data=" + save({{0, 0, 2, 2, 1}}))->workload(), first);
  EXPECT_THAT(error_of([&] { parse_workload("nms:boxes=2,data=" + save({{0, 0, 1, 1, 1}})); }),
              Mentions("key 'data'", "[1, 5]", "[1, 2, 5]"));
}

TEST(NmsMemory, IsLinearInTheBoxesForEveryFamily) {
  const Target target = find_target("h100");
  for (const auto& [workload, most_mib] : {std::pair{"nms:boxes=100000", 8},
                                           {"nms:boxes=1000000", 64},
                                           {"nms:boxes=25200,classes=80,max=300", 64}}) {
    const OperationPtr operation = parse_workload(workload);
    for (const Space& space : operation->spaces(target)) {
      EXPECT_LT(
          emit_or_throw(*operation, operation->schedule(small_config(space.family)), target).plan.bytes(),
          most_mib << 20)
          << workload;
    }
  }
}

TEST(NmsOnAJetsonNano, WhatOverflowsIsRejectedAndTheWinnerVerifies) {
  const Workspace here;
  const std::string workload = "nms:boxes=12264";
  const Json tuned =
      here.run({"tune", workload, "--target", "jetson-nano", "--trials", "3", "--json"}).json();
  EXPECT_FALSE(tuned.at_pointer("/tasks/0/best").is_null());
  here.write("winner.txt", here.run({"show", workload, "--target", "jetson-nano"}).out);
  EXPECT_EQ(here.run({"verify", workload, "--schedule", "winner.txt", "--target", "jetson-nano"}).status, 0);

  Config large = small_config("scan");
  large["run"] = 8192;
  large["sort_threads"] = 1024;
  const Candidate candidate = make_candidate(*parse_workload(workload), large, find_target("jetson-nano"));
  EXPECT_EQ(std::get<Rejection>(candidate.emitted).findings.front().resource, Resource::SharedMemory);
}

}  // namespace
}  // namespace kernfit::test
