#include "interop/t1/value.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "core/arithmetic.h"

namespace kernfit::python {
namespace {

using Integer = std::int64_t;

[[noreturn]] void expected(std::string_view wanted, const Value& found) {
  constexpr std::array kKinds = {"an integer", "a float", "a string", "a list"};
  throw Error(fmt::format("expected {}, and found {}", wanted, kKinds.at(found.held.index())));
}

std::optional<Integer> integer_power(Integer base, Integer exponent) {
  Integer result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1 && __builtin_mul_overflow(result, base, &result)) return std::nullopt;
    if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return std::nullopt;
  }
  return result;
}

/// Empty if the result is no 64-bit integer.
std::optional<Integer> integer_arithmetic(Operator op, Integer left, Integer right) {
  Integer result = 0;
  const auto unless = [&](bool overflowed) { return overflowed ? std::nullopt : std::optional(result); };
  switch (op) {
    case Operator::Add: return unless(__builtin_add_overflow(left, right, &result));
    case Operator::Subtract: return unless(__builtin_sub_overflow(left, right, &result));
    case Operator::Multiply: return unless(__builtin_mul_overflow(left, right, &result));
    case Operator::Power: return right >= 0 ? integer_power(left, right) : std::nullopt;
    case Operator::FloorDivide:
    case Operator::Modulo: break;
    default: return std::nullopt;
  }
  if (right == -1) return op == Operator::Modulo ? 0 : unless(__builtin_sub_overflow(0, left, &result));
  // Python rounds a quotient down, where C++ rounds it towards zero.
  const bool rounded_up = left % right != 0 && (left < 0) != (right < 0);
  return op == Operator::Modulo ? left % right + (rounded_up ? right : 0)
                                : left / right - (rounded_up ? 1 : 0);
}

double float_arithmetic(Operator op, double left, double right) {
  switch (op) {
    case Operator::Add: return left + right;
    case Operator::Subtract: return left - right;
    case Operator::Multiply: return left * right;
    case Operator::Divide: return left / right;
    case Operator::Power: return std::pow(left, right);
    default: break;
  }
  // It may be an integer that outgrew 64 bits, and lost the digits that Python would use.
  if (std::abs(left) >= 0x1p63) throw Error("a number of 2**63 or more cannot be divided exactly");
  double rest = std::fmod(left, right);
  if (rest != 0 && (rest < 0) != (right < 0)) rest += right;
  return op == Operator::Modulo ? rest : std::round((left - rest) / right);
}

Value list_arithmetic(Operator op, const Value& left, const Value& right, Fuel& fuel) {
  if (op == Operator::Add) {
    fuel.burn(std::ssize(left.list()) + std::ssize(right.list()));
    List joined = left.list();
    joined.insert(joined.end(), right.list().begin(), right.list().end());
    return Value(std::move(joined));
  }
  const bool list_is_left = left.if_list() != nullptr;
  const List& list = (list_is_left ? left : right).list();
  const Integer times = std::max<Integer>((list_is_left ? right : left).integer(), 0);
  fuel.burn(saturating_multiply(std::max<Integer>(std::ssize(list), 1), times));
  List repeated;
  for (Integer i = 0; i < times; ++i) repeated.insert(repeated.end(), list.begin(), list.end());
  return Value(std::move(repeated));
}

Value arithmetic(Operator op, const Value& left, const Value& right, Fuel& fuel) {
  if ((op == Operator::Add || op == Operator::Multiply) &&
      (left.if_list() != nullptr || right.if_list() != nullptr))
    return list_arithmetic(op, left, right, fuel);
  const double first = left.number();
  const double second = right.number();
  const bool divides = op >= Operator::Divide && op <= Operator::Modulo;
  if ((divides && second == 0) || (op == Operator::Power && first == 0 && second < 0))
    throw Error("division by zero");
  if (left.if_integer() != nullptr && right.if_integer() != nullptr) {
    if (const auto exact = integer_arithmetic(op, *left.if_integer(), *right.if_integer())) return *exact;
  }
  return float_arithmetic(op, first, second);
}

Value bitwise(Operator op, Integer left, Integer right, Fuel& fuel) {
  if (op == Operator::BitAnd) return left & right;
  if (op == Operator::BitXor) return left ^ right;
  if (op == Operator::BitOr) return left | right;
  if (right < 0) throw Error("a negative shift count");
  if (op == Operator::ShiftRight) return left >> std::min<Integer>(right, 63);
  return left == 0 ? left
                   : arithmetic(Operator::Multiply, left,
                                arithmetic(Operator::Power, Integer{2}, right, fuel), fuel);
}

/// A three-way comparison. Throws Error for values that have no order.
int order(const Value& left, const Value& right) {
  const auto sign = [](const auto& first, const auto& second) {
    return first < second ? -1 : (second < first ? 1 : 0);
  };
  if (left.if_integer() != nullptr && right.if_integer() != nullptr)
    return sign(*left.if_integer(), *right.if_integer());
  if (left.if_text() != nullptr && right.if_text() != nullptr) return sign(*left.if_text(), *right.if_text());
  return sign(left.number(), right.number());
}

bool equal(const Value& left, const Value& right, Fuel& fuel) {
  fuel.burn();
  if (left.is_number() && right.is_number()) return order(left, right) == 0;
  if (left.held.index() != right.held.index()) return false;
  if (left.if_text() != nullptr) return *left.if_text() == *right.if_text();
  return std::ranges::equal(left.list(), right.list(),
                            [&](const Value& a, const Value& b) { return equal(a, b, fuel); });
}

bool is_in(const Value& part, const Value& whole, Fuel& fuel) {
  if (part.if_text() != nullptr && whole.if_text() != nullptr)
    return whole.if_text()->find(*part.if_text()) != std::string::npos;
  return std::ranges::any_of(whole.list(), [&](const Value& element) { return equal(part, element, fuel); });
}

Value element_of(const List& list, Integer index) {
  if (index < -std::ssize(list) || index >= std::ssize(list))
    throw Error(fmt::format("the index {} lies outside a list of {}", index, list.size()));
  return list[static_cast<std::size_t>(index < 0 ? index + std::ssize(list) : index)];
}

}  // namespace

Value::Value(double number) : held(number) {
  if (!std::isfinite(number)) throw Error("a result is too large, or no real number");
}

const std::string* Value::if_text() const { return held.index() == 2 ? std::get<2>(held).get() : nullptr; }

const List* Value::if_list() const { return held.index() == 3 ? std::get<3>(held).get() : nullptr; }

bool Value::is_true() const {
  if (is_number()) return number() != 0;
  return if_text() != nullptr ? !if_text()->empty() : !list().empty();
}

std::int64_t Value::integer() const {
  if (if_integer() == nullptr) expected("an integer", *this);
  return *if_integer();
}

double Value::number() const {
  if (!is_number()) expected("a number", *this);
  return if_integer() != nullptr ? static_cast<double>(*if_integer()) : std::get<double>(held);
}

const List& Value::list() const {
  if (if_list() == nullptr) expected("a list", *this);
  return *if_list();
}

void Fuel::run_out() const { throw Error(fmt::format("it takes more than the limit of {} steps", limit_)); }

Value apply(Operator op, const Value& left, const Value& right, Fuel& fuel) {
  if (op <= Operator::Power) return arithmetic(op, left, right, fuel);
  switch (op) {
    case Operator::Less: return order(left, right) < 0;
    case Operator::LessEqual: return order(left, right) <= 0;
    case Operator::Greater: return order(left, right) > 0;
    case Operator::GreaterEqual: return order(left, right) >= 0;
    case Operator::Equal: return equal(left, right, fuel);
    case Operator::NotEqual: return !equal(left, right, fuel);
    case Operator::In: return is_in(left, right, fuel);
    case Operator::NotIn: return !is_in(left, right, fuel);
    case Operator::Index: return element_of(left.list(), right.integer());
    default: return bitwise(op, left.integer(), right.integer(), fuel);
  }
}

}  // namespace kernfit::python
