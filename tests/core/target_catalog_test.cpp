#include "core/target_catalog.h"

#include "tests/support/expect.h"
#include "tests/support/programs.h"

namespace kernfit::test {
namespace {

TEST(Targets, EveryPromisedBoardIsKnown) {
  for (const char* name :
       {"jetson-nano", "jetson-tx2", "jetson-xavier-nx", "jetson-agx-orin", "jetson-orin-nano", "v100", "t4",
        "rtx2070s", "a100", "rtx3090", "rtx4090", "h100", "h200", "rtx5090", "sm_53", "sm_120"}) {
    EXPECT_EQ(find_target(name).name, name);
  }
}

TEST(Targets, CaseSpacesAndDashesDoNotMatter) {
  EXPECT_EQ(find_target(" Jetson_Nano").registers_per_block, 32768);
  EXPECT_EQ(find_target("RTX 4090").shared_per_block, 101376);
  EXPECT_EQ(find_target("SM86").arch, 86);
}

TEST(Targets, AnUnknownNameGetsTheNearest) {
  EXPECT_THAT(error_of([] { find_target("jetson-nanno"); }), Mentions("did you mean jetson-nano?"));
  EXPECT_THAT(error_of([] { find_target("orin"); }), Mentions("jetson-agx-orin", "jetson-orin-nano"));
}

TEST(TargetFiles, InheritFromABase) {
  const Workspace folder;
  const Target target = find_target(folder.write("mine.TOML",
                                                 "\xEF\xBB\xBF"
                                                 "Base = 'sm_86'\r\n\r\nSM_COUNT = 28\r\ncuda = 12.4\r\n"));
  EXPECT_EQ(std::tie(target.name, target.sm_count, target.shared_per_block, target.cuda),
            std::tuple("mine", 28, 101376, 12040));
}

TEST(TargetFiles, FaultsNameTheirLine) {
  const Workspace folder;
  const auto error_in = [&](const char* text) {
    return error_of([&] { find_target(folder.write("t.toml", text)); });
  };
  EXPECT_THAT(error_in("base = 'sm_86'\nsm_cont = 3"), Mentions("t.toml:2", "did you mean sm_count?"));
  EXPECT_THAT(error_in("base = 'sm_86'\nsm_count = 0"), Mentions("t.toml:2", "sm_count"));
  EXPECT_THAT(error_in("base = 'sm_86'\nsm_count = 2.5"), Mentions("t.toml:2", "whole number"));
  EXPECT_THAT(error_in("arch = 86"), Mentions("'sm_count' is missing"));
  EXPECT_THAT(error_in("arch = = 86"), Mentions("t.toml:1"));
}

TEST(TargetFiles, WhatIsWrittenReadsBack) {
  const Workspace folder;
  for (const Target& target : known_targets()) {
    EXPECT_EQ(target_file_text(find_target(folder.write("t.toml", target_file_text(target)))),
              target_file_text(target));
  }
}

TEST(ConnectedGpu, ItsOwnAnswersOutrankTheTable) {
  const Target target = target_of(
      {"NVIDIA H100 80GB HBM3", 13000, {{"arch", 90}, {"sm_count", 132}, {"shared_per_block", 1000}}});
  EXPECT_EQ(std::tie(target.name, target.shared_per_block), std::tuple("h100", 1000));
  EXPECT_TRUE(describes(find_target("h100"), target));
  EXPECT_TRUE(describes(find_target("sm_90"), target));
  EXPECT_FALSE(describes(find_target("h200"), target));
}

TEST(ConnectedGpu, AnotherModelKeepsANameOfItsOwn) {
  const Target target = target_of({"NVIDIA H100 PCIe", 13000, {{"arch", 90}, {"sm_count", 114}}});
  EXPECT_EQ(target.name, "h100-pcie");
  EXPECT_FALSE(describes(find_target("h100"), target));
}

}  // namespace
}  // namespace kernfit::test
