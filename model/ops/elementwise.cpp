// The element-wise operators. Each is one formula, which serves generated kernels and constant folding alike.

#include <cmath>

#include "core/arithmetic.h"
#include "model/ops/registry.h"

namespace kernfit::ops {
namespace {

using namespace lowering;
using TypeRule = int (*)(const NodeContext&);
constexpr std::size_t kAnyCount = 0;

int first_type(const NodeContext& context) { return context.input(0).type; }
int second_type(const NodeContext& context) { return context.input(1).type; }
int bool_type(const NodeContext& /*context*/) { return kBool; }

/// An operand is broadcast along an axis only where its capacity is 1.
Extents broadcast_extents(Network& network, const std::vector<Value>& operands, const Shape& shape) {
  constexpr std::string_view kUnequal = "the sizes of its operands depend on the data, and differ";
  Extents extents;
  for (const Value& operand : operands) {
    for (const auto& [axis, extent] : operand.extents) {
      const std::size_t moved = axis + shape.size() - operand.shape().size();
      network.require_equal(
          extent,
          operand.shape()[axis] == shape[moved] ? extents.try_emplace(moved, extent).first->second : 1,
          kUnequal);
    }
  }
  for (const Value& operand : operands) {
    for (const auto& [moved, extent] : extents) {
      const std::size_t axis = moved + operand.shape().size() - shape.size();
      if (axis < operand.shape().size() && operand.shape()[axis] != 1 && !operand.extents.contains(axis))
        network.require_equal(extent, operand.shape()[axis], kUnequal);
    }
  }
  return extents;
}

void give_broadcast(const Lowering& lowering, std::vector<Value> operands, const Formula& formula) {
  Shape shape = lowering.output_shape();
  for (const Value& operand : operands)
    expect(broadcast(operand.shape(), shape) == shape, "an operand does not broadcast to its output");
  const Extents extents = broadcast_extents(lowering.network(), operands, shape);
  for (Value& operand : operands) operand = operand.broadcast_to(shape);
  // One axis saves dividing each position into a place, only to multiply that out again.
  if (std::ranges::all_of(operands, &Value::is_flat)) {
    shape = {product(shape)};
    for (Value& operand : operands) operand = operand.reshaped(shape);
  }
  // At run time, 16-bit reals stay in FP32 from one fused operator to the next.
  const Node& node = lowering.node();
  const DType dtype = lowering.output_dtype();
  const bool rounds = node.op.starts_with("Cast") || lowering.is_folded();
  const auto element = [operands = std::move(operands), formula, &node, dtype, rounds](const Index& place) {
    Operands at{node};
    for (const Value& operand : operands) at.elements.push_back(operand.at(place));
    return rounds ? cast(formula(at), dtype) : formula(at);
  };
  lowering.give(Value::computed(dtype, shape, element, lowering.cost())
                    .reshaped(lowering.output_shape())
                    .with(extents));
}

std::vector<Value> all_inputs(const Lowering& lowering) {
  std::vector<Value> operands(lowering.node().inputs.size());
  for (std::size_t i = 0; i < operands.size(); ++i) operands[i] = lowering.open_value(i);
  return operands;
}

Operator elementwise(std::size_t inputs, const Formula& formula, TypeRule type = first_type) {
  const auto infer = [type](NodeContext& context) {
    Shape shape = context.shape(0);
    for (std::size_t i = 1; i < context.node().inputs.size(); ++i) shape = broadcast(shape, context.shape(i));
    context.yield(shape, type(context));
  };
  const auto lower = [inputs, formula](Lowering& lowering) {
    expect(inputs == kAnyCount || lowering.node().inputs.size() == inputs, "it takes {} inputs", inputs);
    give_broadcast(lowering, all_inputs(lowering), formula);
  };
  return {.infer = infer, .lower = lower, .formula = formula};
}

Operator unary(const Formula& formula) { return elementwise(1, formula); }
Operator binary(const Formula& formula) { return elementwise(2, formula); }
Operator math_function(std::string_view cuda, double (*host)(double)) {
  return unary([=](auto& x) { return math(cuda, host, x[0]); });
}
Operator comparison(const Formula& formula) { return elementwise(2, formula, bool_type); }

/// As a balanced tree, so that no expression gets deep.
Expr combined(std::span<const Expr> elements, Expr (*combine)(const Expr&, const Expr&)) {
  const std::size_t half = (elements.size() + 1) / 2;
  return elements.size() == 1
             ? elements[0]
             : combine(combined(elements.first(half), combine), combined(elements.subspan(half), combine));
}

Operator cast_to(TypeRule type) {
  const Formula same = [](auto& x) { return x[0]; };
  return {.infer = [type](NodeContext& context) { context.yield(context.shape(0), type(context)); },
          .lower =
              [](Lowering& lowering) {
                give_broadcast(lowering, {lowering.open_value(0)},
                               [dtype = lowering.output_dtype()](auto& x) {
                                 return saturated_if_asked(x.node, x[0], dtype);
                               });
              },
          .formula = same};
}

Expr softplus(const Expr& x) { return relu(x) + math("log1pf({0})", std::log1p, exp(-abs(x))); }
Expr elu(const Expr& x, const Expr& exponent, double alpha) {
  return select(x < 0, alpha * math("expm1f({0})", std::expm1, exponent), x);
}

Expr is_infinite(const Operands& x) {
  return (equal(x[0], HUGE_VAL) && x.node.integer("detect_positive", 1) != 0) ||
         (equal(x[0], -HUGE_VAL) && x.node.integer("detect_negative", 1) != 0);
}

Expr shrink(const Operands& x) {
  const double bias = x.node.number("bias", 0);
  const double bound = x.node.number("lambd", 0.5);
  return select(x[0] < -bound, x[0] + bias, select(x[0] > bound, x[0] - bias, 0));
}

void clip(Lowering& lowering) {
  const Value input = lowering.open_value(0);
  const auto bound = [&](std::size_t index, std::string_view name, const Expr& none) {
    const Node& node = lowering.node();
    return node.has_input(index)
               ? lowering.value(index)
               : Value::filled(input.dtype, {}, node.find(name) != nullptr ? node.number(name, 0) : none);
  };
  give_broadcast(
      lowering,
      {input, bound(1, "min", expr::lowest(input.dtype)), bound(2, "max", expr::highest(input.dtype))},
      [](auto& x) { return clamp(x[0], x[1], x[2]); });
}

void batch_norm(Lowering& lowering) {
  expect(lowering.node().inputs.size() == 5 && !lowering.has_output(1), "only inference mode is supported");
  std::vector<Value> operands = all_inputs(lowering);
  Shape along_channels(std::max<std::size_t>(operands[0].shape().size(), 2) - 1, 1);
  for (Value& operand : std::span(operands).subspan(1)) {
    expect(operand.shape().size() == 1, "its statistics must have one axis");
    along_channels[0] = operand.shape()[0];
    operand = operand.reshaped(along_channels);
  }
  give_broadcast(lowering, operands, [](auto& x) {
    return (x[0] - x[3]) * rsqrt(x[4] + x.node.number("epsilon", 1e-5)) * x[1] + x[2];
  });
}

/// In training mode, the statistics are the input's own. timm standardises weights that way.
void batch_norm_in_training(Expansion& e) {
  if (e.node().integer("training_mode", 0) == 0) return;
  Shape axes = counting_to(e.shape(0).size());
  expect(axes.size() > 1, "its input has no channels");
  axes.erase(axes.begin() + 1);
  const auto mean_of = [&](const Name& value) {
    return e.op("ReduceMean", {value}, {{"axes", integers_attribute(axes)}});
  };
  const Name x = e.input(0).type == kDouble ? e.in(0) : e.cast(e.in(0), kFloat);
  const Name mean = mean_of(x);
  const Name centred = e.op("Sub", {x, mean});
  const std::array statistics = {e.reshape(mean, {-1}),
                                 e.reshape(mean_of(e.op("Mul", {centred, centred})), {-1})};
  Attributes attributes = e.node().attributes;
  attributes.erase("training_mode");
  e.give(e.op("BatchNormalization", {e.in(0), e.in(1), e.in(2), statistics[0], statistics[1]}, attributes));
  const double momentum = e.node().number("momentum", 0.9);
  for (std::size_t i = 0; i < statistics.size(); ++i) {
    if (e.wants(i + 1))
      e.give(e.add(e.scaled(e.in(i + 3), momentum), e.scaled(statistics.at(i), 1 - momentum)), i + 1);
  }
}

}  // namespace

void add_elementwise(Registry& registry) {
  registry.add_shape_arithmetic({
      {"Abs", unary([](auto& x) { return abs(x[0]); })},
      {"Ceil", unary([](auto& x) { return ceil(x[0]); })},
      {"Floor", unary([](auto& x) { return floor(x[0]); })},
      {"Neg", unary([](auto& x) { return -x[0]; })},
      {"Not", unary([](auto& x) { return !x[0]; })},
      {"Reciprocal", unary([](auto& x) { return 1 / x[0]; })},
      {"Round", unary([](auto& x) { return round(x[0]); })},
      {"Sqrt", unary([](auto& x) { return sqrt(x[0]); })},
      {"Add", binary([](auto& x) { return x[0] + x[1]; })},
      {"Sub", binary([](auto& x) { return x[0] - x[1]; })},
      {"Mul", binary([](auto& x) { return x[0] * x[1]; })},
      {"Div", binary([](auto& x) { return x[0] / x[1]; })},
      {"Pow", binary([](auto& x) { return pow(x[0], x[1]); })},
      {"Mod", binary([](auto& x) {
         return x.node.integer("fmod", 0) != 0 ? x[0] % x[1] : floored_mod(x[0], x[1]);
       })},
      {"And", binary([](auto& x) { return x[0] && x[1]; })},
      {"Or", binary([](auto& x) { return x[0] || x[1]; })},
      {"Xor", comparison([](auto& x) { return !equal(x[0], x[1]); })},
      {"Equal", comparison([](auto& x) { return equal(x[0], x[1]); })},
      {"Less", comparison([](auto& x) { return x[0] < x[1]; })},
      {"LessOrEqual", comparison([](auto& x) { return x[0] <= x[1]; })},
      {"Greater", comparison([](auto& x) { return x[0] > x[1]; })},
      {"GreaterOrEqual", comparison([](auto& x) { return x[0] >= x[1]; })},
      {"Where", elementwise(
                    3, [](auto& x) { return select(x[0], x[1], x[2]); }, second_type)},
      {"Sum", elementwise(kAnyCount, [](auto& x) { return combined(x.elements, expr::operator+); })},
      {"Max", elementwise(kAnyCount, [](auto& x) { return combined(x.elements, expr::max); })},
      {"Min", elementwise(kAnyCount, [](auto& x) { return combined(x.elements, expr::min); })},
      {"Cast",
       cast_to([](auto& context) { return static_cast<int>(context.node().integer("to", kUnknownType)); })},
      {"CastLike", cast_to(second_type)},
  });
  registry.add({
      {"Cos", math_function("cosf({0})", std::cos)},
      {"Sin", math_function("sinf({0})", std::sin)},
      {"Tan", math_function("tanf({0})", std::tan)},
      {"Acos", math_function("acosf({0})", std::acos)},
      {"Asin", math_function("asinf({0})", std::asin)},
      {"Atan", math_function("atanf({0})", std::atan)},
      {"Cosh", math_function("coshf({0})", std::cosh)},
      {"Sinh", math_function("sinhf({0})", std::sinh)},
      {"Acosh", math_function("acoshf({0})", std::acosh)},
      {"Asinh", math_function("asinhf({0})", std::asinh)},
      {"Atanh", math_function("atanhf({0})", std::atanh)},
      {"Log1p", math_function("log1pf({0})", std::log1p)},
      {"Expm1", math_function("expm1f({0})", std::expm1)},
      {"IsNaN", elementwise(
                    1, [](auto& x) { return is_nan(x[0]); }, bool_type)},
      {"IsInf", elementwise(1, is_infinite, bool_type)},
      {"BitwiseAnd", binary([](auto& x) { return x[0] & x[1]; })},
      {"BitwiseOr", binary([](auto& x) { return x[0] | x[1]; })},
      {"BitwiseXor", binary([](auto& x) { return x[0] ^ x[1]; })},
      {"BitwiseNot", unary([](auto& x) { return x[0] ^ -1; })},
      {"BitShift",
       binary([](auto& x) { return x.node.text("direction", "") == "LEFT" ? x[0] << x[1] : x[0] >> x[1]; })},
      {"Shrink", unary(shrink)},
      {"Swish", unary([](auto& x) { return x[0] * sigmoid(x[0] * x.node.number("alpha", 1)); })},
      {"Erf", unary([](auto& x) { return erf(x[0]); })},
      {"Exp", unary([](auto& x) { return exp(x[0]); })},
      {"Log", unary([](auto& x) { return log(x[0]); })},
      {"Tanh", unary([](auto& x) { return tanh(x[0]); })},
      {"Sign", unary([](auto& x) { return select(x[0] > 0, 1, select(x[0] < 0, -1, x[0])); })},
      {"Mean",
       elementwise(kAnyCount,
                   [](auto& x) { return combined(x.elements, expr::operator+) / x.elements.size(); })},
      {"Relu", unary([](auto& x) { return relu(x[0]); })},
      {"LeakyRelu", unary([](auto& x) { return leaky_relu(x[0], x.node.number("alpha", 0.01)); })},
      {"PRelu", binary([](auto& x) { return leaky_relu(x[0], x[1]); })},
      {"ThresholdedRelu", unary([](auto& x) { return select(x[0] > x.node.number("alpha", 1), x[0], 0); })},
      {"Elu", unary([](auto& x) { return elu(x[0], x[0], x.node.number("alpha", 1)); })},
      {"Celu",
       unary([](auto& x) { return elu(x[0], x[0] / x.node.number("alpha", 1), x.node.number("alpha", 1)); })},
      {"Selu", unary([](auto& x) {
         return x.node.number("gamma", 1.05070102) * elu(x[0], x[0], x.node.number("alpha", 1.67326319));
       })},
      {"Gelu", unary([](auto& x) {
         return x.node.text("approximate", "none") == "none" ? gelu(x[0]) : gelu_tanh(x[0]);
       })},
      {"Sigmoid", unary([](auto& x) { return sigmoid(x[0]); })},
      {"HardSigmoid", unary([](auto& x) {
         return clamp(x[0] * x.node.number("alpha", 0.2) + x.node.number("beta", 0.5), 0, 1);
       })},
      {"HardSwish", unary([](auto& x) { return hard_swish(x[0]); })},
      {"Softplus", unary([](auto& x) { return softplus(x[0]); })},
      {"Softsign", unary([](auto& x) { return x[0] / (1 + abs(x[0])); })},
      {"Mish", unary([](auto& x) { return x[0] * tanh(softplus(x[0])); })},
      {"Clip", {same_shape, clip}},
      {"BatchNormalization", {.infer = same_shape, .lower = batch_norm, .expand = batch_norm_in_training}},
  });
}

}  // namespace kernfit::ops
