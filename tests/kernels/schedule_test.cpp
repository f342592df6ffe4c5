// One small mistake a test, each beside a near twin that is valid.

#include "core/target_catalog.h"
#include "tests/support/emulation.h"
#include "tests/support/expect.h"
#include "tests/support/random_cases.h"

namespace kernfit::test {
namespace {

constexpr const char* kWorkload = "conv2d:n=2,c=64,h=9,k=64,r=3,pad=1,dtype=f16,epilogue=bias";
constexpr const char* kSchedule = R"(fuse n p q -> m
fuse r s c -> t
split m 32 -> m_block m_tile
split k 32 -> k_block k_tile
split t 576 -> t_block t_share
split t_share 64 -> t_step t_tile
split t_tile 64 -> t_slice t_part
fuse g m_block k_block t_block -> block
bind block blockIdx.x
stage input shared 3
stage weight shared 3
vectorize t_part
split m_tile 16 -> m_warp m_part
split k_tile 32 -> k_warp k_part
fuse t_slice m_warp k_warp -> warp
bind warp threadIdx.x
vectorize k_part
call mma_gemm t_step t_part m_part k_part
)";

using Edits = std::vector<std::pair<std::string, std::string>>;

Schedule edited(const Edits& edits, std::string text = kSchedule) {
  for (const auto& [from, to] : edits) text.replace(text.find(from), from.size(), to);
  return parse_schedule(text, "s.txt");
}

/// Each finding as "verdict resource subject:line".
std::vector<std::string> findings_for(const Edits& edits, const char* target = "a100",
                                      const char* workload = kWorkload, const char* schedule = kSchedule) {
  const Outcome<Emitted> outcome =
      emit_schedule(*parse_workload(workload), edited(edits, schedule), find_target(target));
  std::vector<std::string> findings;
  if (const auto* rejection = std::get_if<Rejection>(&outcome)) {
    for (const Finding& finding : rejection->findings) {
      const std::string resource = finding.resource ? std::string(to_string(*finding.resource)) + " " : "";
      findings.push_back(std::string(to_string(finding.verdict)) + " " + resource + finding.subject + ":" +
                         std::to_string(finding.line));
    }
  }
  return findings;
}

/// Passes the verifier, and computes the right result.
std::string failure_of(const Edits& edits) {
  const OperationPtr operation = parse_workload(kWorkload);
  const Target target = find_target("a100");
  return emulate(*operation, emit_or_throw(*operation, edited(edits), target), target);
}

using testing::ElementsAre;
using testing::IsEmpty;

const Edits::value_type kNoBlockBind = {"bind block blockIdx.x", ""};
const Edits::value_type kNoThreadBind = {"bind warp threadIdx.x", ""};

TEST(ScheduleMistake, ForgottenThreadBind) {
  EXPECT_THAT(findings_for({kNoThreadBind}), ElementsAre("missing_bind warp:15"));
  EXPECT_EQ(failure_of({{"threadIdx.x", "threadIdx.y"}}), "");
}

TEST(ScheduleMistake, ForgottenBlockBind) {
  EXPECT_THAT(findings_for({kNoBlockBind}), ElementsAre("missing_bind block:8"));
  EXPECT_EQ(failure_of({{"bind block blockIdx.x", "serial block"}}), "");
}

TEST(ScheduleMistake, ForgottenHalfOfASplit) {
  EXPECT_THAT(findings_for({{"bind block", "split block 5 -> a b\nbind a"}}),
              ElementsAre("missing_bind b:9"));
  EXPECT_EQ(failure_of({{"bind block", "split block 5 -> a b\nbind b blockIdx.z\nbind a"}}), "");
  EXPECT_EQ(failure_of({{"bind block",
                         "split block 3 -> a b\nsplit b 2 -> x y\nreorder y x\nunroll x\nserial y\nbind a"}}),
            "");
}

TEST(ScheduleMistake, NoBindAtAll) {
  EXPECT_THAT(findings_for({kNoBlockBind, kNoThreadBind}), ElementsAre("host_side_access conv2d:18"));
  // A loop of one iteration has nothing to bind.
  EXPECT_EQ(failure_of({kNoThreadBind, {"m_tile 16", "m_tile 32"}}), "");
}

TEST(ScheduleMistake, HostBufferInDeviceCode) {
  EXPECT_THAT(findings_for({{"vectorize t_part", "stage bias host"}}),
              ElementsAre("host_side_access bias:12"));
  EXPECT_EQ(failure_of({{"vectorize t_part", "stage bias global"}}), "");
}

TEST(ScheduleMistake, TooManyStagesForTheBoard) {
  const auto stages = [](const std::string& count) {
    return Edits{{"input shared 3", "input shared " + count}, {"weight shared 3", "weight shared " + count}};
  };
  EXPECT_THAT(findings_for(stages("9"), "t4"), ElementsAre("resource_overflow shared_memory input:10"));
  EXPECT_THAT(findings_for(stages("8"), "t4"), IsEmpty());
}

TEST(ScheduleMistake, TooManyThreads) {
  EXPECT_THAT(findings_for({{"m 32", "m 528"}, {"t_share 64", "t_share 16"}, {"t_tile 64", "t_tile 16"}}),
              ElementsAre("resource_overflow threads warp:16"));
  EXPECT_EQ(failure_of({{"m 32", "m 512"}, {"t_share 64", "t_share 16"}, {"t_tile 64", "t_tile 16"}}), "");
}

TEST(ScheduleMistake, TooManyBlocksOnY) {
  const char* large = "conv2d:n=400,c=64,h=56,k=64,r=3,pad=1,dtype=f16";
  EXPECT_THAT(findings_for({{"blockIdx.x", "blockIdx.y"}}, "a100", large),
              ElementsAre("resource_overflow grid_dim block:9"));
  EXPECT_THAT(findings_for({}, "a100", large), IsEmpty());
}

TEST(ScheduleMistake, TensorsLargerThanTheBoardsMemory) {
  const char* large = "conv2d:n=10000,c=64,h=56,k=64,r=3,pad=1,dtype=f16,epilogue=add";
  EXPECT_THAT(findings_for({}, "rtx2070s", large), ElementsAre("resource_overflow device_memory input:0"));
  EXPECT_THAT(findings_for({}, "t4", large), IsEmpty());
}

TEST(ScheduleMistake, TensorCoresThatTheBoardLacks) {
  EXPECT_THAT(findings_for({}, "v100"), ElementsAre("unsupported mma_gemm:18"));
  EXPECT_THAT(findings_for({}, "t4"), IsEmpty());
}

TEST(ScheduleMistake, TileThatTheRoutineCannotRun) {
  EXPECT_THAT(findings_for({{"m_tile 16", "m_tile 8"}}), ElementsAre("constraint mma_gemm:18"));
  EXPECT_THAT(findings_for({{"m 32", "m 40"}}), ElementsAre("constraint mma_gemm:18"));
  EXPECT_EQ(failure_of({{"m 32", "m 48"}, {"vectorize k_part", "unroll t_step"}}), "");
}

TEST(ScheduleMistake, ThreadsThatWouldMissABarrier) {
  const auto split = [](const std::string& factor) {
    return Edits{{"bind warp", "split warp " + factor + " -> a b\nbind a threadIdx.z\nbind b"}};
  };
  EXPECT_THAT(findings_for(split("3")), ElementsAre("constraint mma_gemm:20"));
  EXPECT_EQ(failure_of(split("1")), "");
}

TEST(ScheduleMistake, ClusterThatTheBoardCannotHold) {
  const auto splits = [](const std::string& k) {
    return Edits{{"t 576", "t " + k},
                 {"t_block -> block", "-> block\nbind t_block blockIdx.y\ncluster t_block"}};
  };
  EXPECT_THAT(findings_for(splits("128"), "a100"), ElementsAre("unsupported t_block:10"));
  EXPECT_THAT(findings_for(splits("64"), "h100"), ElementsAre("resource_overflow cluster t_block:10"));
  EXPECT_THAT(findings_for(splits("128"), "h100"), IsEmpty());
}

std::vector<std::string> hopper_findings(const Edits& edits, const char* target = "h100") {
  return findings_for(edits, target, "matmul:m=4096,n=512,k=512,dtype=f16", R"(split m 128 -> m_block m_tile
split k 64 -> k_chunk k_part
split k_chunk 8 -> t_block t_step
split m_block 2 -> m_cluster m_peer
split n 128 -> n_block n_tile
split n_block 1 -> n_cluster n_peer
split n_tile 64 -> n_slab n_part
split n_slab 1 -> n_own n_warpgroup
fuse b m_cluster n_cluster -> tile
split tile 2 -> round block
split round 2 -> turn team
bind block blockIdx.x
fuse m_peer n_peer t_block -> peer
bind peer blockIdx.y
cluster peer
fuse team n_warpgroup -> warpgroup
bind warpgroup threadIdx.x
stage input shared 6
stage weight shared 6
stage output shared 2
occupancy 1
call wgmma_gemm t_step k_part m_tile turn n_own n_part
)");
}

TEST(ScheduleMistake, WgmmaBeforeOrAfterHopper) {
  EXPECT_THAT(hopper_findings({}), IsEmpty());
  EXPECT_THAT(hopper_findings({}, "b200"), ElementsAre("unsupported wgmma_gemm:22"));
  EXPECT_THAT(hopper_findings({}, "a100"), testing::Contains("unsupported wgmma_gemm:22"));
}

TEST(ScheduleMistake, WgmmaPastALimit) {
  EXPECT_THAT(hopper_findings({{"input shared 6", "input shared 7"}}),
              ElementsAre("resource_overflow shared_memory input:18"));
  EXPECT_THAT(hopper_findings({{"m_block 2", "m_block 16"}}),
              ElementsAre("resource_overflow cluster peer:15"));
  const Edits::value_type few_stages = {"input shared 6", "input shared 2"};
  EXPECT_THAT(hopper_findings({few_stages, {"m 128", "m 216"}}), ElementsAre("constraint wgmma_gemm:22"));
  EXPECT_THAT(hopper_findings({few_stages, {"m 128", "m 208"}}), IsEmpty());
}

TEST(ScheduleMistake, WgmmaWithoutItsClusterOrItsBind) {
  EXPECT_THAT(hopper_findings({{"cluster peer", ""}}), ElementsAre("constraint wgmma_gemm:22"));
  EXPECT_THAT(hopper_findings({{"bind block blockIdx.x", ""}}), ElementsAre("missing_bind block:10"));
}

TEST(ScheduleMistake, ForgottenSplitIsShownAsAStep) {
  const auto outcome = emit_schedule(*parse_workload(kWorkload),
                                     edited({{"split m_tile 16 -> m_warp m_part", ""},
                                             {"t_slice m_warp", "t_slice"},
                                             {"t_part m_part", "t_part m_tile"}}),
                                     find_target("a100"));
  EXPECT_THAT(std::get<Rejection>(outcome).findings.at(0).message,
              Mentions("split m_tile N -> m_warp m_part"));
}

TEST(ScheduleMistake, EveryFindingIsReported) {
  EXPECT_THAT(findings_for({kNoThreadBind, {"m 32", "m 4096"}}, "v100"),
              ElementsAre("missing_bind warp:15", "unsupported mma_gemm:18",
                          "resource_overflow shared_memory input:10"));
}

TEST(ScheduleText, AStepThatMakesNoSenseNamesItsLine) {
  for (const auto& [edit, cause] : std::vector<std::pair<Edits::value_type, std::string>>{
           {{"bind block", "bnd block"}, "s.txt:9: unknown step 'bnd'; did you mean bind?"},
           {{"bind block", "bind blocks"}, "s.txt:9: there is no loop 'blocks'"},
           {{"blockIdx.x", "blockIdx.w"}, "s.txt:9: unknown 'blockIdx.w'"},
           {{"threadIdx.x", "blockIdx.x"}, "s.txt:16: blockIdx.x is already bound to 'block'"},
           {{"m 32", "m 0"}, "s.txt:3: '0' is not a whole number"},
           {{"m 32 ->", "m 32"}, "s.txt:3: '->' is missing"},
           {{"-> t\n", "-> m\n"}, "s.txt:2: the name 'm' is already taken"},
           {{"fuse r s c", "fuse r s s"}, "s.txt:2: there is no loop 's'"},
           {{"stage input", "stage inptu"}, "s.txt:10: there is no buffer 'inptu'"},
           {{"-> warp", "-> warp;exit"}, "s.txt:15: 'warp;exit' is not a name"}}) {
    EXPECT_THAT(error_of([&edit = edit] { findings_for({edit}); }), Mentions(cause));
  }
}

TEST(ScheduleText, CommentsCaseAndSpacingDoNotMatter) {
  EXPECT_EQ(to_string(edited({{"fuse n p q -> m", "# pixels\n\n  FUSE N P\tQ->M  # all of them"},
                              {"threadIdx.x", "THREADIDX.X"}})),
            kSchedule);
}

TEST(ScheduleText, WhatEachFamilyPrintsReadsBackToTheSameKernel) {
  const Target target = find_target("h100");
  for (const char* family : {"mma", "simt", "stem", "strip", "depthwise", "winograd"}) {
    for (std::uint64_t seed = 0; seed < 20; ++seed) {
      const RandomCase drawn = random_case("conv2d", family, target, 1000000000, seed);
      const Schedule read = parse_schedule(to_string(drawn.operation->schedule(drawn.config)), "s.txt");
      EXPECT_EQ(emit_or_throw(*drawn.operation, read, target).source, drawn.emitted.source)
          << drawn.describe();
    }
  }
}

}  // namespace
}  // namespace kernfit::test
