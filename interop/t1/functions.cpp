#include <algorithm>
#include <array>
#include <cmath>

#include "interop/t1/value.h"

namespace kernfit::python {
namespace {

using Integer = std::int64_t;

const List& elements(const Value& list, Fuel& fuel) {
  fuel.burn(std::ssize(list.list()));
  return list.list();
}

/// Unlike Python's, it takes a lone number too, so that `max(name)` serves for a parameter of one value.
template <Operator Beats>
Value extreme(const List& arguments, Fuel& fuel) {
  const bool is_list = arguments.size() == 1 && arguments[0].if_list() != nullptr;
  const List& all = is_list ? elements(arguments[0], fuel) : arguments;
  if (all.empty()) throw Error("an empty list has no min and no max");
  const Value* best = all.data();
  for (const Value& value : std::span(all).subspan(1)) {
    if (apply(Beats, value, *best, fuel).is_true()) best = &value;
  }
  return *best;
}

template <Operator Fold, Integer Start>
Value fold(const List& arguments, Fuel& fuel) {
  Value result = Start;
  for (const Value& value : elements(arguments[0], fuel)) result = apply(Fold, result, value, fuel);
  return result;
}

Value range(const List& arguments, Fuel& fuel) {
  const Integer start = arguments.size() > 1 ? arguments[0].integer() : 0;
  const Integer stop = arguments[arguments.size() > 1 ? 1 : 0].integer();
  const Integer step = arguments.size() > 2 ? arguments[2].integer() : 1;
  if (step == 0) throw Error("the step of a range must not be zero");
  // Unsigned, since the distance between two integers may overflow a signed one.
  const auto wrapped = [](Integer value) { return static_cast<std::uint64_t>(value); };
  const std::uint64_t distance = step > 0 ? wrapped(stop) - wrapped(start) : wrapped(start) - wrapped(stop);
  const bool is_empty = step > 0 ? stop <= start : stop >= start;
  const std::uint64_t count = is_empty ? 0 : (distance - 1) / (step > 0 ? wrapped(step) : -wrapped(step)) + 1;
  fuel.burn(static_cast<Integer>(std::min<std::uint64_t>(count, INT64_MAX)));
  List list;
  list.reserve(count);
  for (std::uint64_t i = 0; i < count; ++i)
    list.emplace_back(static_cast<Integer>(wrapped(start) + i * wrapped(step)));
  return Value(std::move(list));
}

Value whole(const Value& value, double (*round)(double)) {
  if (value.if_integer() != nullptr) return value;
  const double rounded = round(value.number());
  return std::abs(rounded) < 0x1p63 ? Value(static_cast<Integer>(rounded)) : Value(rounded);
}

Value absolute(const List& arguments, Fuel& fuel) {
  return arguments[0].number() < 0 ? apply(Operator::Subtract, Integer{0}, arguments[0], fuel) : arguments[0];
}

Value as_list(const List& arguments, Fuel& fuel) { return Value(elements(arguments[0], fuel)); }

Value sorted(const List& arguments, Fuel& fuel) {
  List list = elements(arguments[0], fuel);
  std::ranges::stable_sort(
      list, [&](const Value& a, const Value& b) { return apply(Operator::Less, a, b, fuel).is_true(); });
  return Value(std::move(list));
}

constexpr std::size_t kAny = SIZE_MAX;

constexpr std::array kFunctions = {
    Function{"min", 1, kAny, extreme<Operator::Less>},
    Function{"max", 1, kAny, extreme<Operator::Greater>},
    Function{"sum", 1, 1, fold<Operator::Add, 0>},
    Function{"prod", 1, 1, fold<Operator::Multiply, 1>},
    Function{"range", 1, 3, range},
    Function{"list", 1, 1, as_list},
    Function{"tuple", 1, 1, as_list},
    Function{"sorted", 1, 1, sorted},
    Function{"abs", 1, 1, absolute},
    Function{"len", 1, 1, [](const List& a, Fuel&) { return Value(Integer{std::ssize(a[0].list())}); }},
    Function{"all", 1, 1,
             [](const List& a, Fuel& f) {
               return Value(std::ranges::all_of(elements(a[0], f), &Value::is_true));
             }},
    Function{"any", 1, 1,
             [](const List& a, Fuel& f) {
               return Value(std::ranges::any_of(elements(a[0], f), &Value::is_true));
             }},
    Function{"pow", 2, 2, [](const List& a, Fuel& f) { return apply(Operator::Power, a[0], a[1], f); }},
    Function{"bool", 1, 1, [](const List& a, Fuel&) { return Value(a[0].is_true()); }},
    Function{"float", 1, 1, [](const List& a, Fuel&) { return Value(a[0].number()); }},
    Function{"int", 1, 1, [](const List& a, Fuel&) { return whole(a[0], std::trunc); }},
    Function{"round", 1, 1, [](const List& a, Fuel&) { return whole(a[0], std::nearbyint); }},
    Function{"ceil", 1, 1, [](const List& a, Fuel&) { return whole(a[0], std::ceil); }},
    Function{"floor", 1, 1, [](const List& a, Fuel&) { return whole(a[0], std::floor); }},
    Function{"sqrt", 1, 1, [](const List& a, Fuel&) { return Value(std::sqrt(a[0].number())); }},
    Function{"log2", 1, 1, [](const List& a, Fuel&) { return Value(std::log2(a[0].number())); }},
    Function{"sin", 1, 1, [](const List& a, Fuel&) { return Value(std::sin(a[0].number())); }},
    Function{"cos", 1, 1, [](const List& a, Fuel&) { return Value(std::cos(a[0].number())); }},
};

}  // namespace

std::span<const Function> functions() { return kFunctions; }

}  // namespace kernfit::python
