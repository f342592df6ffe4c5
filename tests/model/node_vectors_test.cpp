// ONNX's own test vectors, built as `kernfit run` builds a model, and run in the emulator.

#include <gtest/gtest.h>

#include <cmath>

#include "core/target_catalog.h"
#include "core/text.h"
#include "kernfit/errors.h"
#include "measure/emulate/emulated_device.h"
#include "model/lowering/lower_model.h"
#include "model/onnx/read_onnx.h"
#include "model/onnx/tensor_data.h"
#include "runtime/session.h"
#include "tuner/deploy/assemble.h"

namespace kernfit::test {
namespace {

namespace fs = std::filesystem;

const fs::path kData = "/usr/share/libonnx-testdata/data";
constexpr int kShards = 4;

std::vector<fs::path> all_vectors() {
  std::vector<fs::path> tests(fs::directory_iterator(kData / "node"), {});
  // Only these have one-dimensional, grouped and dilated convolutions.
  for (const fs::directory_entry& test : fs::directory_iterator(kData / "pytorch-converted")) {
    if (test.path().filename().string().starts_with("test_Conv")) tests.push_back(test);
  }
  std::ranges::sort(tests);
  return tests;
}

/// What docs/operators.md says is left out of the operators that it lists.
bool is_stated_refusal(std::string_view error) {
  return std::ranges::any_of(
      std::array{"operators are not supported", "quantised", "no tensor of plain numbers",
                 "which is not supported", "element type 8", "is not an ONNX tensor", "only inference mode",
                 "more than two spatial axes"},
      [&](const char* reason) { return contains(error, reason); });
}

HostTensor tensor_of(const fs::path& test, std::string_view kind, std::size_t index) {
  return read_tensor_file(test / "test_data_set_0" / fmt::format("{}_{}.pb", kind, index));
}

std::vector<HostTensor> outputs_of(const fs::path& test) {
  Graph graph = read_onnx(test / "model.onnx", Weights::Keep);
  const std::vector<std::string> parameters = lowering::parameter_inputs(graph);
  std::map<std::string, HostTensor> constants;
  std::vector<std::size_t> others;
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    const std::string& name = graph.inputs[i].name;
    std::ranges::count(parameters, name) > 0 ? void(constants[name] = tensor_of(test, "input", i))
                                             : others.push_back(i);
  }
  lowering::bind_constants(graph, constants);
  // CastLike's vectors declare another shape than they hold for the input that only gives the type.
  for (DeclaredTensor& input : graph.inputs) {
    if (input.name == "like") input.dims = {{{1}}};
  }
  std::vector<std::string> notices;
  const MeasurementContext measurement{.target = find_target("sm_86")};
  EmulatedDevice device(measurement.target);
  Session session(
      assemble(lowering::lower_model(std::move(graph), {}, notices), {measurement, nullptr, true}).bundle,
      device);
  std::vector<HostTensor> inputs;
  for (const std::size_t i : others) {
    inputs.push_back(tensor_of(test, "input", i));
    // These vectors predate a type for bf16 in NumPy, and hold its bits as u16.
    if (session.bundle().inputs[inputs.size() - 1].dtype == DType::Bf16) inputs.back().dtype = DType::Bf16;
  }
  return session.run_host(inputs);
}

std::string difference(const HostTensor& found, HostTensor expected) {
  if (found.dtype == DType::Bf16) expected.dtype = DType::Bf16;
  if (found.type_text() != expected.type_text()) return found.type_text() + " is not " + expected.type_text();
  // ONNX's own tolerance. Its vectors cut bf16 off where its specification rounds.
  const double relative = found.dtype == DType::Bf16 ? 0x1p-7 : lowering::is_real(found.dtype) ? 1e-3 : 0;
  for (std::int64_t i = 0; i < found.elements(); ++i) {
    const double value = found.at(i);
    const double wanted = expected.at(i);
    if (value == wanted || (std::isnan(value) && std::isnan(wanted)) ||
        std::abs(value - wanted) <= 1e-6 + relative * std::abs(wanted))
      continue;
    return fmt::format("element {} is {}, not {}", i, value, wanted);
  }
  return "";
}

class NodeVectors : public testing::TestWithParam<int> {};

TEST_P(NodeVectors, PassForEverySupportedOperator) {
  if (!fs::exists(kData)) GTEST_SKIP() << "libonnx-testdata is not installed";
  int passed = 0;
  for (int index = 0; const fs::path& test : all_vectors()) {
    if (index++ % kShards != GetParam()) continue;
    try {
      const std::vector<HostTensor> outputs = outputs_of(test);
      for (std::size_t i = 0; i < outputs.size(); ++i)
        EXPECT_EQ(difference(outputs[i], tensor_of(test, "output", i)), "") << test;
      ++passed;
    } catch (const std::exception& error) {
      EXPECT_TRUE(is_stated_refusal(error.what())) << test << ": " << error.what();
    }
  }
  RecordProperty("vectors", passed);
  EXPECT_GT(passed, 140);
}

INSTANTIATE_TEST_SUITE_P(Shards, NodeVectors, testing::Range(0, kShards));

}  // namespace
}  // namespace kernfit::test
