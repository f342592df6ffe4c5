#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace kernfit {

using Shape = std::vector<std::int64_t>;

/// ONNX's numbers for the element types that the graph treats specially.
enum ElementType : int {
  kUnknownType = 0,
  kFloat = 1,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kDouble = 11,
  kBfloat16 = 16
};

bool is_floating(int type);

/// Larger constants are weights. Tuning needs their shapes only.
constexpr std::int64_t kMostFoldedValues = 4096;

/// What is known of a value before the model runs.
struct Tensor {
  int type = kUnknownType;
  std::optional<Shape> shape;
  /// Whether it depends on no input's data.
  bool constant = false;
  /// Of a small constant. Sizes and indices are exact in a double, and larger integers only ever mean "to the
  /// end".
  std::optional<std::vector<double>> values;
};

/// A shape as a model declares it, where a size may be a name or be left open.
struct DeclaredTensor {
  struct Dim {
    std::optional<std::int64_t> size;
    std::string symbol;
  };

  std::string name;
  int type = kUnknownType;
  std::optional<std::vector<Dim>> dims;
};

struct Graph;

struct Attribute {
  std::vector<double> numbers;
  std::string text;
  std::optional<Tensor> tensor;
  std::shared_ptr<Graph> graph;
};

struct Node {
  /// With its domain in front, unless that is ONNX's own.
  std::string op;
  std::string name;
  /// An optional operand that is left out has an empty name.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Attribute, std::less<>> attributes;

  [[nodiscard]] const Attribute* find(std::string_view attribute) const;
  [[nodiscard]] double number(std::string_view attribute, double fallback) const;
  [[nodiscard]] std::int64_t integer(std::string_view attribute, std::int64_t fallback) const;
  [[nodiscard]] Shape integers(std::string_view attribute, Shape fallback = {}) const;
  [[nodiscard]] std::string text(std::string_view attribute, std::string_view fallback) const;
  [[nodiscard]] bool has_input(std::size_t index) const {
    return index < inputs.size() && !inputs[index].empty();
  }

  /// "Conv node 'stem'", for messages.
  [[nodiscard]] std::string describe() const;
};

struct Graph {
  /// Without those that have an initializer.
  std::vector<DeclaredTensor> inputs;
  std::vector<std::string> outputs;
  /// Each after the nodes that it reads.
  std::vector<Node> nodes;
  std::unordered_map<std::string, DeclaredTensor> declared;
  /// The initializers at first; every value after inference.
  std::unordered_map<std::string, Tensor> tensors;
  /// The graph around a subgraph, once inference has run.
  const Graph* parent = nullptr;

  /// Here or in a graph around this one. One that is nowhere has nothing known.
  [[nodiscard]] const Tensor& tensor(const std::string& name) const;
};

/// Rounds towards zero, and stops at the ends of the range.
std::int64_t to_integer(double value);

std::string shape_text(const Shape& shape);

}  // namespace kernfit
