#include "kernels/ir/expr.h"

#include <algorithm>
#include <cmath>

#include "core/host_tensor.h"

namespace kernfit::expr {
namespace {

using Kind = Expr::Kind;

/// A member of a generated kernel's Sizes.
constexpr std::string_view kRunSize = "sizes.size";

bool is_signed(DType type) {
  return type == DType::I8 || type == DType::I16 || type == DType::I32 || type == DType::I64;
}

Integer wrapped(Integer value, DType type) {
  if (type == DType::Bool) return value != 0 ? 1 : 0;
  const int spare = 64 - 8 * size_of(type);
  const std::uint64_t high = static_cast<std::uint64_t>(value) << spare;
  return is_signed(type) ? Integer{static_cast<std::int64_t>(high) >> spare} : Integer{high >> spare};
}

/// The twin of kf::truncated.
Integer truncated(double value, DType type) {
  if (std::isnan(value)) return 0;
  const Integer whole = static_cast<Integer>(std::clamp(value, -0x1p63, 0x1p64));
  return std::min(whole, type == DType::U64 ? Integer{UINT64_MAX} : Integer{INT64_MAX});
}

DType common_type(const Expr& left, const Expr& right) {
  const auto rank = [](const Expr& x) {
    return std::tuple(is_real(x->type), x->kind != Kind::Literal, size_of(x->type), x->type != DType::Bool);
  };
  return arithmetic_type((rank(left) >= rank(right) ? left : right)->type);
}

Expr choice(Kind kind, const Expr& condition, const Expr& yes, const Expr& no) {
  const Expr holds = cast(condition, DType::Bool);
  const DType type = common_type(yes, no);
  if (holds.is_constant()) return cast(holds->number.integer != 0 ? yes : no, type);
  return Expr({kind, type, {holds, cast(yes, type), cast(no, type)}});
}

}  // namespace

Number converted(Number number, DType from, DType to) {
  if (!is_real(to)) {
    if (!is_real(from)) return {wrapped(number.integer, to)};
    return {to == DType::Bool ? Integer{number.real != 0 ? 1 : 0} : wrapped(truncated(number.real, to), to)};
  }
  if (to == DType::F64) return {.real = is_real(from) ? number.real : static_cast<double>(number.integer)};
  // The narrower types are reached through FP32, as on a GPU.
  const float single = is_real(from) ? static_cast<float>(number.real) : static_cast<float>(number.integer);
  if (size_of(to) == 4) return {.real = single};
  HostTensor narrow{to};
  narrow.append(single);
  return {.real = narrow.at(0)};
}

Number apply(const Expr::Node& node, Number left, Number right) {
  const DType from = node.operands.front()->type;
  if (node.kind == Kind::Cast) return converted(left, from, node.type);
  // A double's sum, product, quotient or root, rounded to FP32, is FP32's own.
  return converted(is_real(from) ? Number{.real = node.primitive.real(left.real, right.real)}
                                 : Number{node.primitive.integer(left.integer, right.integer)},
                   from, node.type);
}

Expr variable(std::string name, DType type) {
  return Expr({.kind = Kind::Variable, .type = type, .name = std::move(name)});
}

Expr run_size(std::size_t index) {
  return Expr({.kind = Kind::Variable,
               .type = DType::I32,
               .number = {index},
               .name = std::string(kRunSize) + std::to_string(index)});
}

std::optional<std::size_t> run_size_index(const Expr& x) {
  if (!x->name.starts_with(kRunSize)) return std::nullopt;
  return static_cast<std::size_t>(x->number.integer);
}

Expr load(std::size_t tensor, DType type, const Expr& position) {
  return Expr({Kind::Load, type, {cast(position, DType::I32)}, {tensor}});
}

Expr cast(const Expr& x, DType type) {
  if (x.is_constant()) return Expr({Kind::Constant, type, {}, converted(x->number, x->type, type)});
  // A size that went through int64 and back is still the same expression.
  if (x->kind == Kind::Cast && x->type == DType::I64 && type == DType::I32 && x->operands[0]->type == type)
    return x->operands[0];
  return x->type == type ? x : Expr({Kind::Cast, type, {x}});
}

Expr call(const Primitive& primitive, std::vector<Expr> operands) {
  const bool literal = std::ranges::all_of(operands, [](const Expr& x) { return x->kind == Kind::Literal; });
  DType type = common_type(operands.front(), operands.back());
  if (primitive.integer == nullptr && !is_real(type)) type = DType::F64;
  for (Expr& operand : operands) operand = cast(operand, type);
  Expr::Node node{
      Kind::Call, primitive.returns_bool ? DType::Bool : type, std::move(operands), {}, primitive};
  if (!std::ranges::all_of(node.operands, &Expr::is_constant)) return Expr(std::move(node));
  const Number result = apply(node, node.operands.front()->number, node.operands.back()->number);
  return Expr({literal ? Kind::Literal : Kind::Constant, node.type, {}, result});
}

Expr math(std::string_view cuda, double (*host)(double), const Expr& x) {
  return call({cuda, [host](double operand, double /*unused*/) { return host(operand); }}, {x});
}

Expr select(const Expr& condition, const Expr& yes, const Expr& no) {
  return choice(Kind::Select, condition, yes, no);
}

Expr if_else(const Expr& condition, const Expr& yes, const Expr& no) {
  return choice(Kind::IfElse, condition, yes, no);
}

Expr loop(std::int64_t count, const Expr& initial,
          const std::function<Expr(const Expr&, const Expr&)>& body) {
  return loop(count, count, initial, body);
}

Expr loop(const Expr& count, std::int64_t usual, const Expr& initial,
          const std::function<Expr(const Expr&, const Expr&)>& body) {
  const DType type = initial->type;
  if (count.is_constant() && count->number.integer == 1)
    return cast(body(cast(0, DType::I32), initial), type);
  const Expr counter = variable("", DType::I32);
  const Expr accumulator = variable("", type);
  return Expr(
      {Kind::Loop,
       type,
       {initial, counter, accumulator, cast(body(counter, accumulator), type), cast(count, DType::I32)},
       {usual}});
}

Expr lowest(DType type) {
  if (is_real(type)) return cast(-HUGE_VAL, type);
  return cast(is_signed(type) ? std::uint64_t{1} << (8 * size_of(type) - 1) : 0, type);
}

Expr highest(DType type) {
  return is_real(type) ? cast(HUGE_VAL, type)
                       : cast(static_cast<std::uint64_t>(lowest(type)->number.integer - 1), type);
}

}  // namespace kernfit::expr
