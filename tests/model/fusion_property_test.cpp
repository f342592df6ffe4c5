#include <gmock/gmock.h>

#include "core/target_catalog.h"
#include "core/text.h"
#include "measure/emulate/emulated_device.h"
#include "model/graph/tasks.h"
#include "tests/support/random_networks.h"
#include "tests/support/run_graph.h"
#include "tuner/deploy/kernels.h"

namespace kernfit::test {
namespace {

using lowering::Network;

const Forms kFused = {.fuses_all_chains = true};

std::vector<HostTensor> emulated(const GraphBuilder& model, const ModelOptions& options, std::int64_t sms) {
  MeasurementContext measurement{.target = find_target("sm_86")};
  measurement.target.sm_count = sms;
  EmulatedDevice device(measurement.target);
  return outputs_on(device, measurement, model.graph(), model.inputs(), options);
}

class RandomNetworks : public testing::TestWithParam<int> {};

TEST_P(RandomNetworks, GiveTheSameResultsWithAndWithoutFusion) {
  const GraphBuilder model = random_network(GetParam(), 3 * GetParam(), 3);
  const DType dtype = GetParam() % 4 == 0 ? DType::F32 : DType::F16;
  EXPECT_LT(distance_between(emulated(model, {.dtype = dtype, .forms = kFused}, 1),
                             emulated(model, {.dtype = dtype, .forms = Forms::plain()}, 80)),
            dtype == DType::F32 ? 1e-5 : 4e-3);
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomNetworks, testing::Range(0, kBlockKinds / 3));

/// Each job's operator with the number of its layers, or "generated".
std::string jobs_of(int kind, const Forms& forms) {
  const Network network = lowered(random_network(0, kind, 1).graph(), {.dtype = DType::F16, .forms = forms});
  std::vector<std::string> jobs;
  for (const Network::Job& job : network.jobs) {
    const std::string_view op = job.operation ? job.operation->op() : "generated";
    jobs.push_back(job.parts.empty() ? std::string(op) : fmt::format("{}*{}", op, job.parts.size()));
  }
  return joined(jobs, " ");
}

// The stem comes first, and a last generated kernel makes the output.
TEST(Fusion, LeavesOnlyTheseKernelsOfEachBlock) {
  const std::array<std::string, kBlockKinds> expected = {
      "conv2d conv2d chain*2", "chain*2 generated", "chain*3 chain*2 generated",
      // The stem's output is in a Concat of its own too.
      "chain*2 generated chain*2 chain*2", "matmul*3 attention generated", "conv2d matmul*2 matmul generated",
      "chain*2 generated", "conv2d*2 conv2d conv2d generated",
      // Abs, and the second copy of the pool.
      "pool2d generated generated chain*2", "conv2d conv2d generated",
      // The parts that are not aligned, and the inner Concat as an output.
      "conv2d conv2d conv2d conv2d conv2d generated chain*2 generated", "generated generated",
      "chain*2 conv2d generated", "chain*2 chain*2 generated", "conv2d matmul*2 attention matmul generated",
      "conv2d chain*2 generated", "chain*2 conv2d chain*2 generated", "conv2d conv2d chain*2 generated"};
  for (int kind = 0; const std::string& jobs : expected)
    EXPECT_EQ(jobs_of(kind++, kFused), "chain*2 " + jobs);
}

TEST(Fusion, AnyChoiceOfChainsHasOnlyWorkloadsThatAreTuned) {
  for (int seed = 0; seed < 4; ++seed) {
    GraphBuilder model = random_network(seed, 0, kBlockKinds);
    TaskList list;
    list.add_model(model.graph(), {.dtype = DType::F16});
    const auto tasks = mapped(list.tasks(), [](const Task& task) { return task.operation->workload(); });
    for (const bool merges_siblings : {false, true}) {
      Forms some{.merges_siblings = merges_siblings, .fuses_all_chains = true};
      for (const Network::Job& job : lowered(model.graph(), {.dtype = DType::F16, .forms = some}).jobs) {
        if (!job.chain.empty() && model.dice.between(0, 1) == 0) some.chains.insert(job.chain);
      }
      some.fuses_all_chains = false;
      EXPECT_THAT(workloads_of(lowered(model.graph(), {.dtype = DType::F16, .forms = some})),
                  testing::IsSubsetOf(tasks));
    }
  }
}

// With one SM, even small tensors get the largest tiles.
TEST(GeneratedKernels, InTilesGiveWhatTheHostFolds) {
  for (int seed = 0; seed < 10; ++seed) {
    const GraphBuilder model = random_movements(seed);
    EXPECT_EQ(
        distance_between(emulated(model, {}, seed % 3 == 2 ? 8 : 1), folded_outputs(model.on_constants())), 0)
        << seed;
  }
}

TEST(GeneratedKernels, TransposeWithVectorsOnBothSides) {
  for (const auto& [shape, order] :
       {std::pair<Shape, Shape>{{2, 3, 32, 32}, {0, 2, 3, 1}}, {{2, 12, 12, 64}, {0, 3, 1, 2}}}) {
    GraphBuilder model(0);
    model.output(model.node("Transpose", {model.input(shape)}, {{"perm", order}}));
    const Network network = lowered(model.graph());
    const std::string source =
        std::get<Emitted>(emit_generated(network.jobs.at(0), network, find_target("jetson-nano"))).source;
    EXPECT_THAT(source, testing::HasSubstr("kf::Vector<float, 4>::read"));
    EXPECT_THAT(source, testing::Not(testing::ContainsRegex("kf::Vector<float, [12]>")));
  }
}

}  // namespace
}  // namespace kernfit::test
