#include "kernels/ir/expr_math.h"

#include <cmath>
#include <numbers>

namespace kernfit::expr {
namespace {

/// Index arithmetic is full of zeros and ones. Reals are left alone: 0 * NaN is NaN.
bool is_neutral(const Expr& x, Integer value, const Expr& other) {
  return x.is_constant() && !is_real(x->type) && x->number.integer == value && !other.is_constant() &&
         (x->kind == Expr::Kind::Literal || x->type == other->type) && !is_real(other->type);
}

Primitive as(Algebra algebra, Primitive primitive) {
  primitive.algebra = algebra;
  return primitive;
}

/// For a function that rounds nothing, and so is the same code for all types.
template <class Function>
Expr exact(std::string_view cuda, const Expr& left, const Expr& right, Algebra algebra = Algebra::Other,
           std::string_view cuda_fast = {}) {
  constexpr bool kReturnsBool = std::same_as<decltype(Function()(0.0, 0.0)), bool>;
  return call({cuda, Function(), cuda, [](Integer a, Integer b) -> Integer { return Function()(a, b); },
               cuda_fast, kReturnsBool, true, algebra},
              {left, right});
}

template <class Order>
struct Extreme {
  // NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself
  auto operator()(auto left, auto right) const { return Order()(left, right) || left != left ? left : right; }
};

Integer wrapping_product(Integer left, Integer right) {
  const std::uint64_t low_bits = static_cast<std::uint64_t>(left) * static_cast<std::uint64_t>(right);
  return low_bits;
}

/// The twin of kf::integer_power.
Integer integer_power(Integer base, Integer exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  Integer result = 1;
  for (; exponent != 0; exponent /= 2, base = wrapping_product(base, base))
    result = wrapping_product(result, exponent % 2 != 0 ? base : 1);
  return result;
}

Expr bitwise(std::string_view cuda, Integer (*host)(Integer, Integer), const Expr& left, const Expr& right) {
  const auto whole = [](const Expr& x) { return is_real(x->type) ? cast(x, DType::I64) : x; };
  return call({.cuda = cuda, .cuda_integer = cuda, .integer = host}, {whole(left), whole(right)});
}

double real_power(double base, double exponent) { return std::pow(base, exponent); }

}  // namespace

// In CUDA, the `0ull` and `1ull` make integer arithmetic unsigned, since a signed overflow is undefined.

Expr operator-(const Expr& x) {
  return call(
      {"-{0}", [](double a, double) { return -a; }, "0ull - {0}", [](Integer a, Integer) { return -a; }},
      {x});
}

Expr operator+(const Expr& left, const Expr& right) {
  if (is_neutral(left, 0, right)) return right;
  if (is_neutral(right, 0, left)) return left;
  return call(as(Algebra::Add,
                 {"{0} + {1}", std::plus(), "0ull + {0} + {1}", [](Integer a, Integer b) { return a + b; }}),
              {left, right});
}

Expr operator-(const Expr& left, const Expr& right) {
  if (is_neutral(right, 0, left)) return left;
  return call(as(Algebra::Subtract,
                 {"{0} - {1}", std::minus(), "0ull + {0} - {1}", [](Integer a, Integer b) { return a - b; }}),
              {left, right});
}

Expr operator*(const Expr& left, const Expr& right) {
  if (is_neutral(right, 1, left)) return left;
  if (is_neutral(right, 0, left)) return cast(0, left->type);
  return call(as(Algebra::Multiply, {"{0} * {1}", std::multiplies(), "1ull * {0} * {1}", wrapping_product}),
              {left, right});
}

Expr operator/(const Expr& left, const Expr& right) {
  if (is_neutral(right, 1, left)) return left;
  return call(as(Algebra::Quotient,
                 {"{0} / {1}", std::divides(), "kf::integer_quotient({0}, {1})",
                  [](Integer a, Integer b) { return b == 0 ? 0 : a / b; }, "__fdividef({0}, {1})"}),
              {left, right});
}

Expr operator%(const Expr& left, const Expr& right) {
  return call(as(Algebra::Remainder, {"fmodf({0}, {1})", [](double a, double b) { return std::fmod(a, b); },
                                      "kf::integer_remainder({0}, {1})",
                                      [](Integer a, Integer b) { return b == 0 ? 0 : a % b; }}),
              {left, right});
}

Expr index_quotient(const Expr& index, std::int64_t divisor) {
  constexpr std::string_view kCuda = "(unsigned){0} / {1}";
  const auto host = [](Integer a, Integer b) { return static_cast<std::uint32_t>(a) / b; };
  if (divisor == 1) return cast(index, DType::I32);
  return call(as(Algebra::IndexQuotient, {kCuda, {}, kCuda, host}), {cast(index, DType::I32), divisor});
}

Expr index_remainder(const Expr& index, std::int64_t divisor) {
  constexpr std::string_view kCuda = "(unsigned){0} % {1}";
  const auto host = [](Integer a, Integer b) { return static_cast<std::uint32_t>(a) % b; };
  return call(as(Algebra::IndexRemainder, {kCuda, {}, kCuda, host}), {cast(index, DType::I32), divisor});
}

Expr floored_mod(const Expr& left, const Expr& right) {
  const Expr rest = left % right;
  return select(equal(rest, 0) || equal(rest < 0, right < 0), rest, rest + right);
}

Expr pow(const Expr& base, const Expr& exponent) {
  const Primitive power{"kf::power({0}, {1})", real_power, "kf::integer_power({0}, {1})", integer_power};
  if (is_real(base->type)) return cast(call(power, {base, exponent}), base->type);
  const Expr whole_exponent = cast(exponent, DType::I64);
  Expr whole = cast(call(power, {cast(base, DType::I64), whole_exponent}), base->type);
  if (!is_real(exponent->type)) return whole;
  const Expr root =
      call({.cuda = "kf::fractional_power({0}, {1})", .real = real_power, .keeps_doubles = true},
           {cast(base, DType::F64), exponent});
  return if_else(equal(whole_exponent, exponent), whole, cast(root, base->type));
}

Expr operator&(const Expr& left, const Expr& right) {
  return bitwise("{0} & {1}", [](Integer a, Integer b) { return a & b; }, left, right);
}

Expr operator|(const Expr& left, const Expr& right) {
  return bitwise("{0} | {1}", [](Integer a, Integer b) { return a | b; }, left, right);
}

Expr operator^(const Expr& left, const Expr& right) {
  return bitwise("{0} ^ {1}", [](Integer a, Integer b) { return a ^ b; }, left, right);
}

Expr operator<<(const Expr& left, const Expr& right) {
  const auto host = [](Integer a, Integer b) { return wrapping_product(a, Integer{1} << (b & 63)); };
  return select(right >= 0 && right < 64, bitwise("(0ull + {0}) << ({1} & 63)", host, left, right), 0);
}

Expr operator>>(const Expr& left, const Expr& right) {
  const auto host = [](Integer a, Integer b) { return a >> (b & 63); };
  const Expr shifted = bitwise("(0ll + {0}) >> ({1} & 63)", host, left, right);
  // The host holds it as a signed number, and shifts its top bit in.
  const Expr kept =
      left->type == DType::U64 ? shifted & ((cast(1, DType::U64) << (64 - right)) - 1) : shifted;
  return select(right >= 0 && right < 64, kept, select(left < 0, cast(-1, shifted->type), 0));
}

Expr equal(const Expr& left, const Expr& right) {
  return exact<std::equal_to<>>("{0} == {1}", left, right, Algebra::Equal);
}
Expr operator<(const Expr& left, const Expr& right) {
  return exact<std::less<>>("{0} < {1}", left, right, Algebra::Less);
}
Expr operator<=(const Expr& left, const Expr& right) {
  return exact<std::less_equal<>>("{0} <= {1}", left, right, Algebra::LessEqual);
}

// Before sm_80, the fast forms propagate a NaN only from the left.
Expr max(const Expr& left, const Expr& right) {
  return exact<Extreme<std::greater<>>>("kf::maximum({0}, {1})", left, right, Algebra::Max,
                                        right.is_constant() ? "kf::max_nan({0}, {1})" : "");
}

Expr min(const Expr& left, const Expr& right) {
  return exact<Extreme<std::less<>>>("kf::minimum({0}, {1})", left, right, Algebra::Min,
                                     right.is_constant() ? "kf::min_nan({0}, {1})" : "");
}

Expr abs(const Expr& x) { return is_real(x->type) ? math("fabsf({0})", std::fabs, x) : select(x < 0, -x, x); }
Expr round(const Expr& x) { return math("rintf({0})", std::rint, x); }
Expr floor(const Expr& x) { return math("floorf({0})", std::floor, x); }
Expr ceil(const Expr& x) { return math("ceilf({0})", std::ceil, x); }
Expr sqrt(const Expr& x) { return math("sqrtf({0})", std::sqrt, x); }
Expr rsqrt(const Expr& x) {
  return math("rsqrtf({0})", [](double a) { return 1 / std::sqrt(a); }, x);
}
Expr log(const Expr& x) { return math("logf({0})", std::log, x); }
Expr erf(const Expr& x) { return math("erff({0})", std::erf, x); }
Expr tanh(const Expr& x) { return math("tanhf({0})", std::tanh, x); }

Expr exp(const Expr& x) {
  return call(
      {.cuda = "expf({0})", .real = [](double a, double) { return std::exp(a); }, .cuda_fast = "__expf({0})"},
      {x});
}

Expr gelu(const Expr& x) { return 0.5 * x * (1 + erf(x * (1 / std::numbers::sqrt2))); }

Expr gelu_tanh(const Expr& x) {
  // (1 + tanh(y)) / 2 is sigmoid(2 y), which is cheaper.
  constexpr double kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * sigmoid(x * (kScale + kScale * 0.044715 * x * x));
}

}  // namespace kernfit::expr
