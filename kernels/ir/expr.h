#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernfit/dtype.h"

namespace kernfit::expr {

/// Holds the values of int64 and of uint64 alike.
__extension__ using Integer = __int128;

/// A value on the host. Its type says which member holds it.
struct Number {
  Integer integer = 0;
  double real = 0;
};

constexpr bool is_real(DType type) { return !is_integer(type) && type != DType::Bool; }
/// The type that arithmetic on such elements is done in: FP32 for the narrower reals.
constexpr DType arithmetic_type(DType type) {
  return is_real(type) && type != DType::F64 ? DType::F32 : type;
}

/// What a primitive means for integers, where index arithmetic can be simplified by that.
enum class Algebra {
  Other,
  Add,
  Subtract,
  Multiply,
  Quotient,
  Remainder,
  /// These two are of a dividend that is not negative wherever the result is used.
  IndexQuotient,
  IndexRemainder,
  Less,
  LessEqual,
  Equal,
  Min,
  Max
};

/// A function of one or two operands, on the host and in CUDA, where {0} and {1} stand for the operands.
struct Primitive {
  std::string_view cuda;
  std::function<double(double, double)> real;
  /// Without these two, integers are converted to doubles first. The result wraps to the operands' type.
  std::string_view cuda_integer;
  Integer (*integer)(Integer, Integer) = nullptr;
  /// A cheaper form for epilogues, if there is one.
  std::string_view cuda_fast;
  bool returns_bool = false;
  /// Whether the CUDA takes doubles as they are. Otherwise a GPU computes them in FP32.
  bool keeps_doubles = false;
  Algebra algebra = Algebra::Other;
};

/// A typed scalar expression over tensors and indices, which expr_code.h evaluates on the host or prints as
/// CUDA. It is immutable, and copies share their nodes. Operations on constants give constants.
class Expr {
 public:
  enum class Kind { Literal, Constant, Variable, Load, Cast, Call, Select, IfElse, Loop };
  struct Node {
    Kind kind = Kind::Literal;
    DType type = DType::I64;
    std::vector<Expr> operands;
    /// A constant's value, a load's tensor or a loop's usual trip count.
    Number number;
    Primitive primitive;
    std::string name;
  };

  explicit Expr(Node node) : node_(std::make_shared<const Node>(std::move(node))) {}
  // A literal takes the type of the operand beside it, as in `0.5 * x`.
  Expr() : Expr(0) {}
  Expr(std::integral auto literal) : Expr(Node{.number = {.integer = literal}}) {}
  Expr(std::floating_point auto literal) : Expr(Node{.type = DType::F64, .number = {.real = literal}}) {}

  const Node& operator*() const { return *node_; }
  const Node* operator->() const { return node_.get(); }
  [[nodiscard]] bool is_constant() const { return node_->kind <= Kind::Constant; }

 private:
  std::shared_ptr<const Node> node_;
};

/// Reals round to nearest. Integers wrap; a real is first truncated, to at most 64 bits, and NaN becomes 0.
Number converted(Number number, DType from, DType to);
/// The result of a Cast or a Call node, exact in its type.
Number apply(const Expr::Node& node, Number left, Number right);

/// `name` is a variable of the CUDA around the expression.
Expr variable(std::string name, DType type);
/// One of the run's sizes, by its index, as an I32. The host cannot evaluate code that has one.
Expr run_size(std::size_t index);
/// The index, if `x` is such a size.
std::optional<std::size_t> run_size_index(const Expr& x);
/// An element of a flat tensor. The caller numbers its tensors.
Expr load(std::size_t tensor, DType type, const Expr& position);
Expr cast(const Expr& x, DType type);
/// Operands of different types are converted to the wider one.
Expr call(const Primitive& primitive, std::vector<Expr> operands);
/// A function of CUDA's math library, such as `math("expf({0})", std::exp, x)`.
Expr math(std::string_view cuda, double (*host)(double), const Expr& x);

/// Computes both sides.
Expr select(const Expr& condition, const Expr& yes, const Expr& no);
/// Computes only the chosen side, so the other's loads may be out of bounds.
Expr if_else(const Expr& condition, const Expr& yes, const Expr& no);
/// `accumulator = body(i, accumulator)` for each i below `count`. It has the type of `initial`.
Expr loop(std::int64_t count, const Expr& initial,
          const std::function<Expr(const Expr& i, const Expr& accumulator)>& body);

/// The same for a count that is computed. `usual` only serves to estimate the cost.
Expr loop(const Expr& count, std::int64_t usual, const Expr& initial,
          const std::function<Expr(const Expr& i, const Expr& accumulator)>& body);

// The ends of a type's range; infinities for a real.
Expr lowest(DType type);
Expr highest(DType type);

}  // namespace kernfit::expr

namespace kernfit {
using expr::Expr;
}
