// ONNX's own test vectors are an oracle for shape inference and constant folding that shares nothing with
// them.

#include <gtest/gtest.h>
#include <onnx/onnx_pb.h>

#include <cmath>

#include "model/graph/passes.h"
#include "model/onnx/read_onnx.h"
#include "tests/support/programs.h"

namespace kernfit::test {
namespace {

namespace fs = std::filesystem;

const fs::path kVectors = "/usr/share/libonnx-testdata/data/node";

/// The test's model, with its inputs as constants and each expected output as the constant "expected N".
std::optional<Graph> constant_graph(const fs::path& test, const Workspace& folder) {
  onnx::ModelProto model;
  model.ParseFromString(read_file(test / "model.onnx", INT32_MAX));
  onnx::GraphProto& graph = *model.mutable_graph();
  const auto add = [&](const std::string& kind, int index, const std::string& name) {
    onnx::TensorProto& tensor = *graph.add_initializer();
    tensor.ParseFromString(
        read_file(test / "test_data_set_0" / (kind + "_" + std::to_string(index) + ".pb"), INT32_MAX));
    tensor.set_name(name);
  };
  for (int i = 0; i < graph.input_size(); ++i) {
    if (!graph.input(i).type().has_tensor_type()) return std::nullopt;
    add("input", i, graph.input(i).name());
  }
  for (int i = 0; i < graph.output_size(); ++i) {
    if (!graph.output(i).type().has_tensor_type()) return std::nullopt;
    add("output", i, "expected " + std::to_string(i));
    graph.mutable_output(i)->clear_type();
  }
  graph.clear_value_info();
  return read_onnx(folder.write("model.onnx", model.SerializeAsString()));
}

bool is_close(double value, double expected) {
  return value == expected || (std::isnan(value) && std::isnan(expected)) ||
         std::abs(value - expected) <= 1e-2 * std::abs(expected);
}

TEST(OnnxVectors, InferredShapesAndFoldedValuesAreRight) {
  if (!fs::exists(kVectors)) GTEST_SKIP() << "libonnx-testdata is not installed";
  const Workspace folder;
  int shapes = 0;
  int values = 0;
  for (const fs::directory_entry& test : fs::directory_iterator(kVectors)) {
    // Those hold bf16 as u16.
    if (test.path().string().find("BFLOAT16") != std::string::npos) continue;
    std::optional<Graph> graph = constant_graph(test, folder);
    if (!graph) continue;
    std::vector<std::string> notices;
    infer_shapes(*graph, {}, notices);
    for (std::size_t i = 0; i < graph->outputs.size(); ++i) {
      const Tensor& found = graph->tensor(graph->outputs[i]);
      const Tensor& expected = graph->tensor("expected " + std::to_string(i));
      if (!found.shape || found.bounded) continue;
      ++shapes;
      EXPECT_EQ(found.shape, expected.shape) << test;
      if (!found.values || !expected.values) continue;
      ++values;
      EXPECT_TRUE(std::ranges::equal(found.values->numbers(), expected.values->numbers(), is_close)) << test;
    }
  }
  EXPECT_GT(shapes, 600);
  EXPECT_GT(values, 200);
}

}  // namespace
}  // namespace kernfit::test
