// Interval arithmetic, with which a search rules out whole boxes of a space without visiting their points.

#include <algorithm>
#include <cmath>
#include <limits>

#include "interop/t1/expression.h"
#include "interop/t1/syntax.h"

namespace kernfit::python {
namespace {

using Kind = Node::Kind;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Finite bounds promise a number. Those of anything else are infinite.
bool is_number(const Bounds& bounds) { return std::isfinite(bounds.low) && std::isfinite(bounds.high); }

Bounds anything(bool may_fail) { return {-kInfinity, kInfinity, may_fail}; }

Bounds truth(bool may_be_true, bool may_be_false, bool may_fail) {
  return {may_be_false ? 0.0 : 1.0, may_be_true ? 1.0 : 0.0, may_fail};
}

Bounds hull(const Bounds& left, const Bounds& right) {
  return {std::min(left.low, right.low), std::max(left.high, right.high), left.may_fail || right.may_fail};
}

/// Past 2^53 a double rounds integers that the evaluation keeps exact.
Bounds widened(double low, double high) {
  const auto slack = [](double value) { return std::abs(value) >= 0x1p53 ? std::abs(value) * 0x1p-50 : 0; };
  const Bounds bounds{low - slack(low), high + slack(high)};
  return is_number(bounds) ? bounds : Bounds::unknown();
}

/// For a function that is monotonic in each operand.
template <class Function>
Bounds corners(const Bounds& left, const Bounds& right, Function function) {
  const auto [low, high] = std::minmax({function(left.low, right.low), function(left.low, right.high),
                                        function(left.high, right.low), function(left.high, right.high)});
  return widened(low, high);
}

Bounds division(Operator op, const Bounds& left, const Bounds& right) {
  if (right.may_be_false()) return Bounds::unknown();
  if (op == Operator::Divide) return corners(left, right, std::divides());
  const double largest = std::max(-left.low, left.high);
  if (largest >= 0x1p50 || largest >= 0x1p50 * std::min(std::abs(right.low), std::abs(right.high)))
    return Bounds::unknown();
  const auto exactly = [](Operator which) {
    return [which](double a, double b) {
      Fuel unused(0);
      return apply(which, a, b, unused).number();
    };
  };
  const Bounds quotient = corners(left, right, exactly(Operator::FloorDivide));
  if (op == Operator::FloorDivide) return quotient;
  // A remainder is monotonic for as long as the quotient stays the same.
  if (quotient.low == quotient.high) return corners(left, right, exactly(op));
  return {std::min(right.low, 0.0), std::max(right.high, 0.0)};
}

Bounds arithmetic(Operator op, const Bounds& left, const Bounds& right) {
  if (!is_number(left) || !is_number(right)) return Bounds::unknown();
  switch (op) {
    case Operator::Add: return widened(left.low + right.low, left.high + right.high);
    case Operator::Subtract: return widened(left.low - right.high, left.high - right.low);
    case Operator::Multiply: return corners(left, right, std::multiplies());
    case Operator::Divide:
    case Operator::FloorDivide:
    case Operator::Modulo: return division(op, left, right);
    case Operator::Power:
      if (left.low < 0 || (left.low == 0 && right.low < 0)) return Bounds::unknown();
      return corners(left, right, [](double a, double b) { return std::pow(a, b); });
    default: return Bounds::unknown();
  }
}

Bounds comparison(Operator op, const Bounds& left, const Bounds& right) {
  const bool is_equality = op == Operator::Equal || op == Operator::NotEqual;
  if (!is_number(left) || !is_number(right)) return truth(true, true, !is_equality);
  const bool may_equal = left.low <= right.high && right.low <= left.high;
  const bool may_differ = left.low != right.high || left.high != right.low;
  switch (op) {
    case Operator::Less: return truth(left.low < right.high, left.high >= right.low, false);
    case Operator::LessEqual: return truth(left.low <= right.high, left.high > right.low, false);
    case Operator::Greater: return comparison(Operator::Less, right, left);
    case Operator::GreaterEqual: return comparison(Operator::LessEqual, right, left);
    case Operator::Equal: return truth(may_equal, may_differ, false);
    case Operator::NotEqual: return truth(may_differ, may_equal, false);
    default: return truth(true, true, true);
  }
}

/// For a function that is monotonic on either side of zero, and fails for no number.
Bounds of_number(const Function& function, const Bounds& argument) {
  if (!is_number(argument)) return Bounds::unknown();
  const auto at = [&](double value) {
    Fuel unused(0);
    return function.call({value}, unused).number();
  };
  const auto [low, high] =
      std::minmax({at(argument.low), at(argument.high), at(std::clamp(0.0, argument.low, argument.high))});
  return {low, high, argument.may_fail};
}

class Bounder {
 public:
  explicit Bounder(std::span<const Bounds> values) : values_(values) {}

  [[nodiscard]] Bounds of(const Node& node) const {
    switch (node.kind) {
      case Kind::Literal: return Bounds::of(node.literal);
      case Kind::Name: return values_[node.slot];
      case Kind::Binary: {
        const Bounds left = of(node.children[0]);
        const Bounds right = of(node.children[1]);
        return failing_if(left.may_fail || right.may_fail, arithmetic(node.operators[0], left, right));
      }
      case Kind::Compare: return is_membership(node) ? membership(node) : chain(node);
      case Kind::Not: {
        const Bounds inner = of(node.children[0]);
        return truth(inner.may_be_false(), inner.may_be_true(), inner.may_fail);
      }
      case Kind::And: return all_of(node.children);
      case Kind::Or: return any_of(node.children);
      case Kind::Choice: return choice(node);
      case Kind::Call: return call(node);
      default: return Bounds::unknown();
    }
  }

 private:
  static Bounds failing_if(bool may_fail, Bounds bounds) {
    bounds.may_fail = bounds.may_fail || may_fail;
    return bounds;
  }

  [[nodiscard]] Bounds chain(const Node& node) const {
    Bounds left = of(node.children[0]);
    Bounds all = truth(true, false, left.may_fail);
    for (std::size_t i = 0; i < node.operators.size() && all.may_be_true(); ++i) {
      const Bounds right = of(node.children[i + 1]);
      const Bounds link = comparison(node.operators[i], left, right);
      all = truth(link.may_be_true(), all.may_be_false() || link.may_be_false(),
                  all.may_fail || right.may_fail || link.may_fail);
      left = right;
    }
    return all;
  }

  static bool is_membership(const Node& node) {
    return node.operators.size() == 1 &&
           (node.operators[0] == Operator::In || node.operators[0] == Operator::NotIn) &&
           node.children[1].kind == Kind::Sequence;
  }

  [[nodiscard]] Bounds membership(const Node& node) const {
    const Bounds part = of(node.children[0]);
    Bounds found = truth(false, true, part.may_fail);
    for (const Node& child : node.children[1].children) {
      const Bounds element = of(child);
      const Bounds equal = comparison(Operator::Equal, part, element);
      found = truth(found.may_be_true() || equal.may_be_true(), found.may_be_false() && equal.may_be_false(),
                    found.may_fail || element.may_fail);
    }
    return node.operators[0] == Operator::In
               ? found
               : truth(found.may_be_false(), found.may_be_true(), found.may_fail);
  }

  /// `and` gives its first false part, or else its last.
  [[nodiscard]] Bounds all_of(std::span<const Node> parts) const {
    Bounds result{kInfinity, -kInfinity};
    for (const Node& part : parts) {
      const Bounds bounds = of(part);
      if (&part == &parts.back() || !bounds.may_be_true()) return hull(result, bounds);
      if (bounds.may_be_false()) result = hull(result, is_number(bounds) ? Bounds() : bounds);
      result = failing_if(bounds.may_fail, result);
    }
    return result;
  }

  [[nodiscard]] Bounds any_of(std::span<const Node> parts) const {
    Bounds result{kInfinity, -kInfinity};
    for (const Node& part : parts) {
      const Bounds bounds = of(part);
      if (&part == &parts.back() || !bounds.may_be_false()) return hull(result, bounds);
      result = bounds.may_be_true() ? hull(result, bounds) : failing_if(bounds.may_fail, result);
    }
    return result;
  }

  [[nodiscard]] Bounds choice(const Node& node) const {
    const Bounds condition = of(node.children[1]);
    if (condition.may_be_true() && condition.may_be_false())
      return failing_if(condition.may_fail, hull(of(node.children[0]), of(node.children[2])));
    return failing_if(condition.may_fail, of(node.children[condition.may_be_true() ? 0 : 2]));
  }

  [[nodiscard]] Bounds call(const Node& node) const {
    const std::string_view name = node.function->name;
    if (name == "abs" || name == "ceil" || name == "floor" || name == "int" || name == "round")
      return of_number(*node.function, of(node.children[0]));
    const bool is_listed = node.children.size() == 1 && node.children[0].kind == Kind::Sequence;
    const std::vector<Node>& parts = is_listed ? node.children[0].children : node.children;
    const bool folds = is_listed && (name == "sum" || name == "prod");
    if (parts.empty() || (name != "min" && name != "max" && !folds)) return Bounds::unknown();
    Bounds result = of(parts[0]);
    for (const Node& part : std::span(parts).subspan(1)) {
      const Bounds next = of(part);
      if (!is_number(result) || !is_number(next)) return Bounds::unknown();
      const auto extreme = [&](double a, double b) {
        return name == "min" ? std::min(a, b) : std::max(a, b);
      };
      result = failing_if(result.may_fail || next.may_fail,
                          folds ? arithmetic(name == "sum" ? Operator::Add : Operator::Multiply, result, next)
                                : corners(result, next, extreme));
    }
    return is_number(result) ? result : Bounds::unknown();
  }

  std::span<const Bounds> values_;
};

}  // namespace

Bounds Bounds::unknown() { return anything(true); }

Bounds Bounds::of(const Value& value) {
  return value.is_number() ? widened(value.number(), value.number()) : anything(false);
}

Bounds Expression::bounds(std::span<const Bounds> values) const { return Bounder(values).of(*root_); }

}  // namespace kernfit::python
