#pragma once

// Python's values and operators, as far as T1 files use them.

#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

namespace kernfit::python {

/// What Python would raise, or a limit that was passed. The reader adds the key at fault.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Value;
using List = std::vector<Value>;

/// True and False are 1 and 0, and a tuple is a list. An integer that outgrows 64 bits becomes a float.
struct Value {
  Value() = default;
  Value(std::int64_t integer) : held(integer) {}
  Value(bool truth) : held(std::int64_t{truth ? 1 : 0}) {}
  /// Throws Error unless it is finite.
  Value(double number);
  Value(std::string text) : held(std::make_shared<const std::string>(std::move(text))) {}
  explicit Value(List list) : held(std::make_shared<const List>(std::move(list))) {}

  // Each is null for a value of another kind.
  [[nodiscard]] const std::int64_t* if_integer() const { return std::get_if<std::int64_t>(&held); }
  [[nodiscard]] const std::string* if_text() const;
  [[nodiscard]] const List* if_list() const;

  [[nodiscard]] bool is_number() const { return held.index() <= 1; }
  [[nodiscard]] bool is_true() const;

  // These throw Error for a value of another kind.
  [[nodiscard]] std::int64_t integer() const;
  [[nodiscard]] double number() const;
  [[nodiscard]] const List& list() const;

  std::variant<std::int64_t, double, std::shared_ptr<const std::string>, std::shared_ptr<const List>> held;
};

/// Bounds the time and the memory of an evaluation. A step is an operation, or an element made or read.
class Fuel {
 public:
  explicit Fuel(std::int64_t steps) : limit_(steps) {}

  /// Throws Error past the limit.
  void burn(std::int64_t steps = 1) {
    if (steps > limit_ - burnt_) run_out();
    burnt_ += steps;
  }
  [[nodiscard]] std::int64_t burnt() const { return burnt_; }

 private:
  [[noreturn]] void run_out() const;

  std::int64_t limit_;
  std::int64_t burnt_ = 0;
};

enum class Operator {
  Add,
  Subtract,
  Multiply,
  Divide,
  FloorDivide,
  Modulo,
  Power,
  ShiftLeft,
  ShiftRight,
  BitAnd,
  BitXor,
  BitOr,
  Less,
  LessEqual,
  Greater,
  GreaterEqual,
  Equal,
  NotEqual,
  In,
  NotIn,
  Index,
};

Value apply(Operator op, const Value& left, const Value& right, Fuel& fuel);

struct Function {
  std::string_view name;
  std::size_t least_arguments;
  std::size_t most_arguments;
  Value (*call)(const List& arguments, Fuel& fuel);
};

/// The built-in functions, and those of `math`.
std::span<const Function> functions();

}  // namespace kernfit::python
