#pragma once

#include <span>

#include "core/host_tensor.h"
#include "kernels/ir/expr.h"

namespace kernfit::expr {

/// An expression as statements in order of execution, with each common subexpression computed once.
class Code {
 public:
  explicit Code(const Expr& root);

  /// The tensors that it loads from.
  [[nodiscard]] const std::vector<std::size_t>& tensors() const { return tensors_; }
  [[nodiscard]] bool has_run_sizes() const;
  [[nodiscard]] DType type() const { return root()->type; }
  [[nodiscard]] const Expr& root() const { return values_[body_.result].expr; }
  /// For each of its tensors, the loads that one evaluation runs, at most.
  [[nodiscard]] const std::vector<std::int64_t>& loads() const { return loads_; }
  /// The statements that one evaluation runs, at most.
  [[nodiscard]] std::int64_t cost() const { return cost_; }

  /// A function's body, which returns the value and reads tensors()[i] from `inputs[i]`. It needs
  /// scalar_math.cuh. With `fast`, exponentials and divisions are the hardware's approximations.
  [[nodiscard]] std::string cuda(bool fast = false) const;

  /// Its values on the host, exact in each type, as its one variable counts through the elements of `shape`.
  [[nodiscard]] HostTensor evaluate(std::vector<std::int64_t> shape,
                                    const std::vector<const HostTensor*>& inputs) const;

 private:
  /// An index into `values_`.
  using ValueId = std::size_t;
  struct Block {
    std::vector<ValueId> statements;
    ValueId result = 0;
  };
  struct Value {
    Expr expr;
    /// For a loop: the initial value, the counter, the accumulator and the count.
    std::vector<ValueId> operands;
    /// The sides of an IfElse, or a loop's body.
    std::vector<Block> blocks;
    /// Of a load, an index into `tensors_`.
    std::size_t input = 0;
  };
  class Builder;
  class Printer;
  class Evaluator;

  std::vector<Value> values_;
  Block body_;
  std::vector<std::size_t> tensors_;
  std::vector<std::int64_t> loads_;
  std::int64_t cost_ = 0;
};

/// The type of such a value in CUDA: `float` for the narrower reals.
std::string_view cuda_type(DType type);
/// The template argument of kf::Access for a tensor of this type.
std::string_view cuda_stored_type(DType type);
std::string cuda_literal(const Expr& constant);
/// The right side for a Cast, a Call or a Select, whose operands have these names.
std::string cuda_operation(const Expr& x, std::span<const std::string> operands, bool fast);
/// A statement that stores `value` at `position` of `tensor`, all three being CUDA.
std::string cuda_store(DType type, std::string_view tensor, std::string_view position,
                       std::string_view value);

/// One element as a constant, with all its bits.
Expr element_of(const HostTensor& tensor, std::int64_t index);

}  // namespace kernfit::expr
