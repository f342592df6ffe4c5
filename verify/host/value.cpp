#include "verify/host/value.h"

#include <algorithm>

#include "core/text.h"

namespace kernfit::host {
namespace {

using Kind = Value::Kind;

/// Beyond these a pointer is unknown, so that loops come to rest.
constexpr std::size_t kMostPlaces = 8;
constexpr std::size_t kLongestPath = 12;

bool is_element(const std::string& step) { return step.starts_with('['); }

/// What the parts that a value does not list are.
Value unlisted_part(const Value& value) {
  if (value.kind == Kind::Unset) return Value::unset();
  return value.number() == 0 ? Value::of(0) : Value();
}

Value listed_part(const Value& value, const std::string& step) {
  const auto found = value.parts.find(step);
  if (found != value.parts.end()) return found->second;
  // Nothing has been written to an unknown element.
  return step == Place::kAnyElement ? Value::unset() : unlisted_part(value);
}

Value joined_pointers(const Value& left, const Value& right) {
  Value both{.kind = Kind::Pointer,
             .may_be_null = left.may_be_null || right.may_be_null || left.kind != right.kind};
  std::map<Place, std::string> elements;
  for (const Value* side : {&left, &right}) {
    for (Place place : side->places) {
      if (place.path.empty() || !is_element(place.path.back())) {
        both.places.insert(std::move(place));
        continue;
      }
      // Two elements of one array become any of its elements.
      const std::string element = std::move(place.path.back());
      place.path.pop_back();
      if (std::string& known = elements.try_emplace(place, element).first->second; known != element)
        known = Place::kAnyElement;
    }
  }
  for (const auto& [array, element] : elements) {
    Place place = array;
    place.path.push_back(element);
    both.places.insert(std::move(place));
  }
  return both.places.size() <= kMostPlaces ? both : Value();
}

Value without_parts(const Value& value) {
  return {value.kind, value.integer, value.places, value.may_be_null, value.function};
}

template <class Number>
std::optional<Number> calculated(CXBinaryOperatorKind kind, Number left, Number right) {
  // Unsigned arithmetic wraps, and gives the same bits.
  const auto wrapping = [&](auto operation) {
    return static_cast<Number>(
        operation(static_cast<std::uint64_t>(left), static_cast<std::uint64_t>(right)));
  };
  const bool divides = right > 0;
  const bool shifts = static_cast<std::uint64_t>(right) < 64;
  switch (kind) {
    case CXBinaryOperator_Add: return wrapping(std::plus());
    case CXBinaryOperator_Sub: return wrapping(std::minus());
    case CXBinaryOperator_Mul: return wrapping(std::multiplies());
    case CXBinaryOperator_And: return left & right;
    case CXBinaryOperator_Or: return left | right;
    case CXBinaryOperator_Xor: return left ^ right;
    case CXBinaryOperator_Div: return divides ? std::optional(left / right) : std::nullopt;
    case CXBinaryOperator_Rem: return divides ? std::optional(left % right) : std::nullopt;
    case CXBinaryOperator_Shl: return shifts ? std::optional(left << right) : std::nullopt;
    case CXBinaryOperator_Shr: return shifts ? std::optional(left >> right) : std::nullopt;
    case CXBinaryOperator_LT: return left < right;
    case CXBinaryOperator_GT: return left > right;
    case CXBinaryOperator_LE: return left <= right;
    case CXBinaryOperator_GE: return left >= right;
    case CXBinaryOperator_EQ: return left == right;
    case CXBinaryOperator_NE: return left != right;
    default: return std::nullopt;
  }
}

Value pointer_arithmetic(CXBinaryOperatorKind kind, const Value& pointer, const Value& other) {
  const std::optional<std::int64_t> number = other.number();
  if (kind == CXBinaryOperator_Add) return pointer.moved_by(number);
  if (kind == CXBinaryOperator_Sub) return pointer.moved_by(number == 0 ? number : std::nullopt);
  const bool compares = kind == CXBinaryOperator_EQ || kind == CXBinaryOperator_NE;
  return compares && number == 0 && !pointer.may_be_null ? Value::of(kind == CXBinaryOperator_NE ? 1 : 0)
                                                         : Value();
}

}  // namespace

Value Value::of(std::optional<std::int64_t> number) {
  return number ? Value{.kind = Kind::Integer, .integer = *number} : Value();
}

std::optional<std::int64_t> Value::number() const {
  return kind == Kind::Integer ? std::optional(integer) : std::nullopt;
}

std::optional<bool> Value::truth() const {
  if (kind == Kind::Integer) return integer != 0;
  return (kind == Kind::Pointer || kind == Kind::Function) && !may_be_null ? std::optional(true)
                                                                           : std::nullopt;
}

Value Value::part(const std::string& step) const {
  if (step == Place::kAnywhere) return {};
  if (!is_element(step)) return listed_part(*this, step);
  if (step != Place::kAnyElement)
    return join(listed_part(*this, step), listed_part(*this, Place::kAnyElement));
  Value any = unlisted_part(*this);
  for (const auto& [name, element] : parts) any = join(any, element);
  return any;
}

Value Value::into(const std::string& step) const {
  Value pointer{.kind = Kind::Pointer};
  for (Place place : places) {
    if (place.path.size() == kLongestPath) return {};
    place.path.push_back(step);
    pointer.places.insert(std::move(place));
  }
  return kind == Kind::Pointer ? pointer : Value();
}

Value Value::moved_by(std::optional<std::int64_t> elements) const {
  if (kind != Kind::Pointer) return {};
  if (elements == 0) return *this;
  Value pointer{.kind = Kind::Pointer};
  for (Place place : places) {
    if (place.path.empty() || !is_element(place.path.back())) {
      place.path = {Place::kAnywhere};
    } else {
      const auto index = parse_integer(between(place.path.back(), "[", "]"));
      const bool is_known = index && elements && *elements > 0 && *elements < INT32_MAX;
      place.path.back() = is_known ? fmt::format("[{}]", *index + *elements) : Place::kAnyElement;
    }
    pointer.places.insert(std::move(place));
  }
  return pointer;
}

Value Value::pointers_only() const {
  Value kept = kind == Kind::Pointer ? without_parts(*this) : Value();
  for (const auto& [step, value] : parts) kept.parts[step] = value.pointers_only();
  return kept;
}

void Value::assign(std::span<const std::string> path, const Value& value, bool maybe) {
  if (path.empty()) {
    *this = maybe ? join(*this, value) : value;
  } else if (path.front() == Place::kAnywhere) {
    *this = {};
  } else {
    Value& inner = parts.try_emplace(path.front(), listed_part(*this, path.front())).first->second;
    inner.assign(path.subspan(1), value, maybe || path.front() == Place::kAnyElement);
  }
}

bool Value::operator==(const Value& other) const {
  const auto id = [](const Value& value) { return value.function ? value.function->id() : 0; };
  return kind == other.kind && integer == other.integer && places == other.places &&
         may_be_null == other.may_be_null && id(*this) == id(other) && parts == other.parts;
}

Value join(const Value& left, const Value& right) {
  const auto is_pointer = [](const Value& value) {
    return value.kind == Kind::Pointer || value.number() == 0;
  };
  Value both;
  if (left.kind == Kind::Unset || right.kind == Kind::Unset) {
    both = without_parts(left.kind == Kind::Unset ? right : left);
  } else if (without_parts(left) == without_parts(right)) {
    both = without_parts(left);
  } else if (is_pointer(left) && is_pointer(right)) {
    both = joined_pointers(left, right);
  }
  for (const Value* side : {&left, &right}) {
    for (const auto& [step, value] : side->parts) {
      if (!both.parts.contains(step))
        both.parts[step] = join(listed_part(left, step), listed_part(right, step));
    }
  }
  return both;
}

Value converted(Value value, const Type& type) {
  if (type.is_bool()) return Value::of(value.truth());
  if (type.is_real()) return {};
  if (value.kind != Kind::Integer || !type.is_integer() || type.bytes() < 1 || type.bytes() >= 8)
    return value;
  const std::int64_t spare_bits = 64 - 8 * type.bytes();
  const std::uint64_t raised = static_cast<std::uint64_t>(value.integer) << spare_bits;
  return Value::of(type.is_unsigned() ? static_cast<std::int64_t>(raised >> spare_bits)
                                      : static_cast<std::int64_t>(raised) >> spare_bits);
}

Value combined(CXBinaryOperatorKind kind, const Value& left, const Value& right, const Type& operand_type) {
  if (left.kind == Kind::Pointer)
    return right.kind != Kind::Pointer ? pointer_arithmetic(kind, left, right) : Value();
  if (right.kind == Kind::Pointer)
    return kind != CXBinaryOperator_Sub ? pointer_arithmetic(kind, right, left) : Value();
  if (left.kind != Kind::Integer || right.kind != Kind::Integer || operand_type.is_real()) return {};
  if (!operand_type.is_unsigned()) return Value::of(calculated(kind, left.integer, right.integer));
  return Value::of(
      calculated(kind, static_cast<std::uint64_t>(left.integer), static_cast<std::uint64_t>(right.integer)));
}

}  // namespace kernfit::host
