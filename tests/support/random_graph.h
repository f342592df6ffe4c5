#pragma once

#include "model/graph/graph.h"
#include "tests/support/random_workloads.h"

namespace kernfit::test {

/// A random graph of element-wise nodes on leaves of one type, with casts to all the others.
class RandomGraph {
 public:
  /// ONNX's numbers for all element types that kernfit has.
  static constexpr std::array kTypes = {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 16};

  /// KERNFIT_PROPERTY_ROUND draws other graphs.
  explicit RandomGraph(int type);

  [[nodiscard]] const Graph& on_inputs() const { return graph_; }
  [[nodiscard]] const std::vector<HostTensor>& inputs() const { return inputs_; }
  [[nodiscard]] Graph on_constants() const;

  /// Empty if two sets of outputs agree. Integers, booleans, casts and selections must be equal. Other reals
  /// may differ by 8 rounding errors of their type, or of FP32 for doubles, on the sum of the magnitudes that
  /// went into them.
  [[nodiscard]] std::string disagreement(const std::vector<HostTensor>& folded,
                                         const std::vector<HostTensor>& computed) const;

 private:
  struct Value {
    std::string op;
    int type = 0;
    std::vector<std::size_t> operands;
    /// Whether no arithmetic on reals has gone into it.
    bool exact = true;
    int depth = 0;
    /// Where it is in the output that joins all values of its type.
    std::size_t output = 0;
    std::int64_t first = 0;
  };

  void add_leaf(int type);
  void add_random_node(int type);
  std::size_t add(const std::string& op, int type, std::vector<std::size_t> operands, bool exact,
                  decltype(Node::attributes) attributes = {});
  std::size_t pick(int type, bool exact);

  Dice dice_;
  Graph graph_;
  std::vector<HostTensor> inputs_;
  std::vector<Value> values_;
};

}  // namespace kernfit::test
