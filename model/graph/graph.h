#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/extent.h"
#include "core/strided.h"
#include "kernels/ir/expr.h"

namespace kernfit {

using Shape = std::vector<std::int64_t>;

/// ONNX's numbers for the element types that the graph treats specially.
enum ElementType : int {
  kUnknownType = 0,
  kFloat = 1,
  kUint8 = 2,
  kInt8 = 3,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kDouble = 11,
  kBfloat16 = 16,
  kFloat8 = 17
};

bool is_floating(int type);

/// For messages, such as "the element type FLOAT8E5M2".
std::string type_name(int type);

/// Nothing for strings, complex numbers, types of under 8 bits, and 8-bit floats other than E4M3FN.
std::optional<DType> dtype_of(int type);
/// The inverse. `dtype` is not Tf32.
int element_type_of(DType dtype);

/// A choice of elements from a tensor, as by a slice or a transpose.
struct Selection {
  struct Axis {
    /// The axis that it runs along, in steps of `step`. A step of 0 repeats.
    std::size_t along = 0;
    std::int64_t step = 0;
  };

  /// The place of the first element.
  Shape start;
  std::vector<Axis> axes;

  /// All of a tensor of this rank, as it is.
  static Selection whole(std::size_t rank);
};

/// Larger constants are weights. Tuning needs their shapes only.
constexpr std::int64_t kMostFoldedValues = 4096;

/// What is known of a value before the model runs.
struct Tensor {
  int type = kUnknownType;
  std::optional<Shape> shape;
  /// Whether it depends on no input's data.
  bool constant = false;
  /// The elements of a small constant.
  std::optional<HostTensor> values;
  /// Whether it derives from a data-dependent size. Its shape and its values are then those at capacity.
  bool bounded = false;
  /// Whether its shape is only what the file declares. That finds the layers after it, and proves nothing.
  bool is_declared = false;

  // Set where it only rearranges its node's first input: the same elements in the same order, or a choice of
  // them.
  bool reshaped = false;
  std::optional<Selection> selection;

  /// Reads an initializer of any size. Throws InputError.
  std::function<HostTensor()> load;
  /// Why it cannot be had: its weights are missing, or its node's operands do not fit.
  std::string fault;

  /// Of a scalar that was folded through a 16-bit type: what FP32 throughout gives. Kernels apply a fused
  /// scalar in FP32, and logs hold their workloads under this value.
  std::optional<double> unrounded;

  // Where the inputs have ranges of sizes, `shape` and `values` are those at the largest. Nothing is known of
  // the ranges of a tensor that is `bounded`.

  /// The axes that a run's sizes decide.
  std::map<std::size_t, Extent> extents;
  /// The elements of a small tensor that follow from a run's sizes alone.
  std::vector<Expr> formulas;
  /// Whether it is a view whose elements, in a run, are not where `view_from` says.
  bool regroups = false;

  [[nodiscard]] bool is_ranged() const { return !extents.empty() || !formulas.empty(); }
  /// Whether `values`, if it has them, may be others in a run.
  [[nodiscard]] bool values_vary() const { return bounded || !formulas.empty(); }
  /// Its shape in a run.
  [[nodiscard]] std::vector<Extent> sizes() const;
  /// Where its elements lie, given where those of that input do. Nothing if no strides say so.
  [[nodiscard]] std::optional<Strided> view_from(const Strided& input) const;
};

/// One that is not small gets `load` and no `values`.
Tensor constant_of(HostTensor values, int type);
Tensor int64_constant(Shape shape, const Shape& values);
/// The same for a shape that may differ from run to run.
Tensor int64_formulas(const std::vector<Extent>& values, const SizeRanges& ranges);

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
  /// A list of strings has commas between them.
  std::string text;
  std::optional<Tensor> tensor;
  std::shared_ptr<Graph> graph;
};

using Attributes = std::map<std::string, Attribute, std::less<>>;

struct Node {
  /// With its domain in front, unless that is ONNX's own.
  std::string op;
  std::string name;
  /// An optional operand that is left out has an empty name.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes attributes;

  [[nodiscard]] const Attribute* find(std::string_view attribute) const;
  [[nodiscard]] double number(std::string_view attribute, double fallback) const;
  [[nodiscard]] std::int64_t integer(std::string_view attribute, std::int64_t fallback) const;
  [[nodiscard]] Shape integers(std::string_view attribute, Shape fallback = {}) const;
  [[nodiscard]] std::string text(std::string_view attribute, std::string_view fallback) const;
  [[nodiscard]] bool has_input(std::size_t index) const {
    return index < inputs.size() && !inputs[index].empty();
  }

  /// Its name or, where it has none, its first output's.
  [[nodiscard]] const std::string& label() const {
    return name.empty() && !outputs.empty() ? outputs.front() : name;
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
  /// The version of the default domain.
  std::int64_t opset = 21;
  /// The sizes that each run chooses.
  SizeRanges ranges;
  /// Why it cannot be built, as far as inference has found.
  std::vector<std::string> blockers;

  /// Looks in the enclosing graphs too. An unknown name gives a Tensor with no shape.
  [[nodiscard]] const Tensor& tensor(const std::string& name) const;
  /// The value of a constant of one element, as a layer that fuses it takes it.
  [[nodiscard]] std::optional<double> scalar(const std::string& name) const;
  /// Whether all of the node's outputs are constants.
  [[nodiscard]] bool is_folded(const Node& node) const;
  /// Puts each node after those that it reads. Throws InputError for a cycle.
  void sort_nodes();
  /// With subgraphs of its own, so that passes on it leave this one as it is.
  [[nodiscard]] Graph deep_copy() const;
};

/// Rounds towards zero, and stops at the ends of the range.
std::int64_t to_integer(double value);

std::string shape_text(const Shape& shape);

}  // namespace kernfit
