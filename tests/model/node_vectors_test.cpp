// ONNX's own test vectors, built as `kernfit run` builds a model, and run in the emulator.

#include <gtest/gtest.h>

#include <cmath>
#include <regex>
#include <set>

#include "core/files.h"
#include "core/text.h"
#include "kernfit/errors.h"
#include "model/lowering/lower_model.h"
#include "model/onnx/read_onnx.h"
#include "model/onnx/tensor_data.h"
#include "model/ops/registry.h"
#include "tests/support/run_graph.h"

namespace kernfit::test {
namespace {

namespace fs = std::filesystem;

const fs::path kData = KERNFIT_SOURCE_DIR "/.deps/oracle/onnx/backend/test/data";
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

/// The operators that the tables of the manual's section on models name.
std::set<std::string> listed_operators() {
  const std::string page = read_text_file(KERNFIT_SOURCE_DIR "/docs/operators.md");
  const std::regex name(R"((com\.microsoft\.)?\b[A-Z]\w+)");
  std::set<std::string> listed;
  for (const std::string_view line : split(between(page, "## In ONNX models", "\n## "), '\n')) {
    if (!line.starts_with("| ") || std::islower(line[2]) == 0) continue;
    const std::string_view names = line.substr(0, line.find(". "));
    for (std::cregex_iterator found(names.begin(), names.end(), name), end; found != end; ++found)
      listed.insert(found->str());
  }
  return listed;
}

bool names_unlisted_operator(std::string_view error, const Graph& graph) {
  static const std::set<std::string> listed = listed_operators();
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return (!listed.contains(node.op) && contains(error, node.op)) ||
           std::ranges::any_of(node.attributes, [&](const auto& attribute) {
             return attribute.second.graph && names_unlisted_operator(error, *attribute.second.graph);
           });
  });
}

/// What the manual says is left out of the operators that it lists.
bool is_stated_refusal(std::string_view error) {
  return std::ranges::any_of(
      std::array{"a sequence, a map or an optional", "type STRING", "type FLOAT8E5", "type FLOAT8E8", "FNUZ",
                 "type FLOAT4", "type INT4", "type UINT4", "only inference mode"},
      [&](const char* reason) { return contains(error, reason); });
}

HostTensor tensor_of(const fs::path& test, std::string_view kind, std::size_t index) {
  return read_tensor_file(test / "test_data_set_0" / fmt::format("{}_{}.pb", kind, index));
}

/// With `fold`, all its inputs are constants.
std::vector<HostTensor> outputs_of(const fs::path& test, bool fold) {
  Graph graph = read_onnx(test / "model.onnx");
  const std::vector<std::string> parameters = lowering::parameter_inputs(graph);
  std::map<std::string, HostTensor> constants;
  std::vector<HostTensor> inputs;
  for (std::size_t i = 0; DeclaredTensor & input : graph.inputs) {
    // Lowering refuses sequences and optionals.
    if (input.type == kUnknownType) break;
    HostTensor given = tensor_of(test, "input", i++);
    // These vectors predate a type for bf16 in NumPy, and hold its bits as u16.
    if (input.type == kBfloat16) given.dtype = DType::Bf16;

    const bool is_constant = fold || std::ranges::count(parameters, input.name) > 0;
    (is_constant ? constants[input.name] : inputs.emplace_back()) = std::move(given);
  }
  lowering::bind_constants(graph, constants);
  return fold ? folded_outputs(std::move(graph)) : emulated_outputs(std::move(graph), inputs);
}

std::string difference(const HostTensor& found, HostTensor expected) {
  if (found.dtype == DType::Bf16) expected.dtype = DType::Bf16;
  if (found.type_text() != expected.type_text()) return found.type_text() + " is not " + expected.type_text();
  // ONNX's own tolerance. Its vectors cut bf16 off where its specification rounds.
  const double relative = found.dtype == DType::Bf16 ? 0x1p-7 : expr::is_real(found.dtype) ? 1e-3 : 0;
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

/// The vectors of QLinearMatMul in int8 wrap where its specification saturates.
HostTensor expected_of(const fs::path& test, std::size_t index, const HostTensor& found) {
  HostTensor expected = tensor_of(test, "output", index);
  if (!test.filename().string().starts_with("test_qlinearmatmul") || found.dtype != DType::I8)
    return expected;
  for (std::size_t i = 0; i < expected.bytes.size(); ++i) {
    if (found.bytes.at(i) == '\x80' && expected.at(static_cast<std::int64_t>(i)) > 0)
      expected.bytes[i] = '\x80';
  }
  return expected;
}

/// Whether it ran. Only what the manual leaves out may be refused.
bool check_vector(const fs::path& test, bool fold) {
  try {
    for (std::size_t i = 0; const HostTensor& output : outputs_of(test, fold))
      EXPECT_EQ(difference(output, expected_of(test, i++, output)), "") << test;
    return true;
  } catch (const std::exception& error) {
    EXPECT_TRUE(is_stated_refusal(error.what()) ||
                names_unlisted_operator(error.what(), read_onnx(test / "model.onnx")))
        << test << ": " << error.what();
    return false;
  }
}

class NodeVectors : public testing::TestWithParam<int> {};

TEST_P(NodeVectors, PassForEveryListedOperator) {
  if (!fs::exists(kData)) GTEST_SKIP() << "scripts/setup has not installed onnx";
  int passed = 0;
  for (int index = 0; const fs::path& test : all_vectors()) {
    if (index++ % kShards == GetParam() && check_vector(test, false)) ++passed;
  }
  RecordProperty("vectors", passed);
  EXPECT_GT(passed, 280);
}

INSTANTIATE_TEST_SUITE_P(Shards, NodeVectors, testing::Range(0, kShards));

TEST(ListedOperators, AreThoseOfTheRegistry) {
  std::set<std::string> supported = {"If"};
  for (const auto& [name, entry] : ops::all_operators()) {
    if (entry.is_supported() && !name.starts_with("kernfit.")) supported.insert(name);
  }
  EXPECT_EQ(listed_operators(), supported);
}

TEST(ListedOperators, FoldToTheirVectorsValuesUnlessOnlyATunedLayerComputesThem) {
  if (!fs::exists(kData)) GTEST_SKIP() << "scripts/setup has not installed onnx";
  std::set<std::string> untried = listed_operators();
  for (const fs::path& test : all_vectors()) {
    const Graph graph = read_onnx(test / "model.onnx");
    const bool tuned = std::ranges::any_of(graph.nodes, [](const Node& node) {
      return ops::operator_for(node.op).tuned || node.op == "QLinearConv";
    });
    if (!tuned && !check_vector(test, true)) continue;
    for (const Node& node : graph.nodes) untried.erase(node.op);
  }
  // The pinned onnx has no vector for these. tests/python checks them.
  std::erase_if(untried, [](const std::string& name) {
    return name.starts_with("com.microsoft.") || name == "SimplifiedLayerNormalization" || name == "Expm1" ||
           name == "Log1p";
  });
  EXPECT_EQ(untried, std::set<std::string>{});
}

}  // namespace
}  // namespace kernfit::test
