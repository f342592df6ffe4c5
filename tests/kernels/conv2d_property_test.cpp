#include <gtest/gtest.h>

#include "core/files.h"
#include "core/target_catalog.h"
#include "core/text.h"
#include "tests/support/emulation.h"
#include "tests/support/random_convs.h"

namespace kernfit::test {
namespace {

struct Pairing {
  std::string family;
  std::string target;
  int cases;
};

class Conv2dProperty : public testing::TestWithParam<Pairing> {};

// KERNFIT_PROPERTY_ROUND draws other cases.
TEST_P(Conv2dProperty, RandomShapesUnderRandomConfigsMatchTheReference) {
  const Target target = find_target(GetParam().target);
  const std::int64_t round = parse_integer(environment("KERNFIT_PROPERTY_ROUND")).value_or(0);
  for (int i = 0; i < GetParam().cases; ++i) {
    const auto seed = static_cast<std::uint64_t>(100000 * round + 1000 * target.arch + i);
    const RandomCase drawn = random_case(GetParam().family, target, 12000000, seed);
    ASSERT_EQ(
        emulate(*drawn.operation, drawn.emitted, target, i % 4 == 3 ? CheckKind::Random : CheckKind::Exact),
        "")
        << drawn.describe();
  }
}

// Before Ampere, tiles go through registers instead of asynchronous copies, and SIMT serves the narrow types
// too.
INSTANTIATE_TEST_SUITE_P(Families, Conv2dProperty,
                         testing::Values(Pairing{"mma", "h100", 32}, Pairing{"mma", "t4", 12},
                                         Pairing{"simt", "h100", 20}, Pairing{"simt", "jetson-nano", 16},
                                         Pairing{"stem", "h100", 16}, Pairing{"stem", "t4", 4},
                                         Pairing{"depthwise", "h100", 20}),
                         [](const auto& instance) {
                           return instance.param.family + "_" + name_key(instance.param.target);
                         });

class FieldConvolutions : public testing::TestWithParam<std::string> {};

TEST_P(FieldConvolutions, AreCorrect) {
  const Target target = find_target("h100");
  for (const std::string& workload : field_convolutions(false)) {
    const OperationPtr operation = parse_workload(workload + ",epilogue=bias+relu,dtype=" + GetParam());
    const Candidate candidate = first_candidate(*operation, target);
    EXPECT_EQ(emulate(*operation, std::get<Emitted>(candidate.emitted), target), "") << workload;
  }
}

INSTANTIATE_TEST_SUITE_P(Dtypes, FieldConvolutions, testing::Values("f32", "tf32", "f16", "bf16"),
                         [](const auto& instance) { return instance.param; });

TEST(Conv2dReference, KernelAgreesWithTheCpu) {
  const Target target = find_target("h100");
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    const OperationPtr operation =
        random_case(seed % 2 == 0 ? "mma" : "simt", target, 2000000, seed).operation;
    const Reference reference = operation->reference();
    EXPECT_EQ(emulate(*operation, {reference.plan, reference.source}, target), "") << operation->workload();
  }
}

}  // namespace
}  // namespace kernfit::test
