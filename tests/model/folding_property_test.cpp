// Random element-wise graphs must give the same values when their leaves are constants, which the host
// folds, as when they are inputs, which generated kernels read.

#include <gtest/gtest.h>

#include "measure/device/cuda_device.h"
#include "tests/gpu/gpu_fixture.h"
#include "tests/support/random_graph.h"
#include "tests/support/run_graph.h"

namespace kernfit::test {
namespace {

class Folding : public testing::TestWithParam<int> {};

TEST_P(Folding, GivesWhatKernelsGive) {
  const RandomGraph graph(GetParam());
  EXPECT_EQ(graph.disagreement(folded_outputs(graph.on_constants()),
                               emulated_outputs(graph.on_inputs(), graph.inputs())),
            "");
}

INSTANTIATE_TEST_SUITE_P(OnnxTypes, Folding, testing::ValuesIn(RandomGraph::kTypes));

TEST_F(Gpu, GeneratedKernelsGiveWhatFoldingGives) {
  const std::unique_ptr<Device> device = open_cuda_device(0);
  for (const int type : RandomGraph::kTypes) {
    const RandomGraph graph(type);
    EXPECT_EQ(graph.disagreement(folded_outputs(graph.on_constants()),
                                 outputs_on(*device, measurement, graph.on_inputs(), graph.inputs())),
              "");
  }
}

}  // namespace
}  // namespace kernfit::test
