#include "tuner/deploy/l2_hints.h"

#include <gmock/gmock.h>

#include "core/target_catalog.h"
#include "measure/emulate/emulated_device.h"
#include "runtime/session.h"
#include "tests/support/random_networks.h"
#include "tests/support/run_graph.h"
#include "tuner/deploy/assemble.h"

namespace kernfit::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::Field;
using testing::FieldsAre;

// The second has no weights, the third is a kernel of an early release, and the last lies before the others.
const std::vector<HintedStep> kSteps = {
    {{1024, 512}, 5}, {}, {{1536, 256}}, {{2048, 8192}, 3}, {{10240, 256}}, {{0, 1024}, 5}};

TEST(Prefetches, AreForTheLayerAfterTheNextAndTakeAnEighthOfL2AtMost) {
  EXPECT_THAT(
      hints_of(kSteps, 16384, {}),
      ElementsAre(FieldsAre(0, 5, 4), FieldsAre(0, 6, 8), FieldsAre(3, 3, static_cast<std::uint32_t>(-8)),
                  FieldsAre(3, 4, 4), FieldsAre(5, 5, 0), FieldsAre(5, 6, 0)));
}

TEST(Prefetches, AreLeftOutWhereTheWeightsStayInL2) {
  EXPECT_THAT(hints_of(kSteps, 65536, {}), Each(Field(&Hint::word, 0)));
}

TEST(Directions, AreTheOppositeOfTheStepBefore) {
  const HintedStep free{.backwards = 7};
  const std::vector<HintedStep> steps = {free, free, free, {}, free, free};
  EXPECT_THAT(mapped(hints_of(steps, 0, {}), &Hint::word), ElementsAre(0, 1, 0, 1, 0));
  EXPECT_THAT(hints_of(steps, 0, {.alternates = false}), Each(Field(&Hint::word, 0)));
}

TEST(Directions, ChangeNoBitOfTheResults) {
  const GraphBuilder model = random_network(1, 6, 3);
  MeasurementContext measurement{.target = find_target("h100")};
  measurement.target.sm_count = 1;
  measurement.target.l2_kib = 1;
  const KernelSources sources{measurement, nullptr, true};
  const lowering::Network network = lowered(model.graph(), {.dtype = DType::F16});
  const KernelChoices kernels = choose_kernels(network, sources);
  EmulatedDevice device(measurement.target);
  const auto outputs = [&](bool alternates) {
    Built built = assemble(network, sources, kernels, {.alternates = alternates});
    EXPECT_GT(std::ranges::count_if(built.hinted,
                                    [](const HintedStep& step) { return step.backwards.has_value(); }),
              5);
    return Session(std::move(built.bundle), device).run_host(model.inputs());
  };
  EXPECT_EQ(distance_between(outputs(true), outputs(false)), 0);
}

}  // namespace
}  // namespace kernfit::test
