// The operators on quantised tensors. Most are written as their operator on reals, between DequantizeLinear
// and QuantizeLinear, which is the one form that layers are found in.

#include "core/arithmetic.h"
#include "core/ranges.h"
#include "model/graph/window.h"
#include "model/ops/registry.h"

namespace kernfit::ops {
namespace {

/// An input, and its scale and its zero point after it.
Name dequantized(Expansion& e, std::size_t input, std::int64_t axis = 0) {
  return e.op("DequantizeLinear", {e.in(input), e.in(input + 1), e.in(input + 2)},
              {{"axis", integers_attribute({axis})}});
}

/// Without a zero point, the result has the type of the input `like`.
void give_quantized(Expansion& e, const Name& value, std::size_t scale, std::size_t like = 0) {
  e.give(e.op("QuantizeLinear", {value, e.in(scale), e.in(scale + 1)},
              {{"output_dtype", integers_attribute({e.input(like).type})}}));
}

/// A bias of integers has the scale of the sums.
Name bias_of(Expansion& e, std::size_t input) {
  return e.node().has_input(input)
             ? e.op("Mul", {e.cast(e.in(input), e.input(1).type), e.op("Mul", {e.in(1), e.in(4)})})
             : "";
}

void linear_conv(Expansion& e) {
  give_quantized(e, e.op("Conv", {dequantized(e, 0), dequantized(e, 3), bias_of(e, 8)}, e.node().attributes),
                 6);
}

void linear_matmul(Expansion& e) {
  give_quantized(e, e.op("MatMul", {dequantized(e, 0, -2), dequantized(e, 3, -1)}), 6);
}

void linear_gemm(Expansion& e) {
  Attributes attributes = e.node().attributes;
  attributes["beta"] = {{e.node().number("alpha", 1)}};
  const Name result =
      e.op("Gemm",
           {dequantized(e, 0), dequantized(e, 3, e.node().integer("transB", 0) != 0 ? 0 : 1), bias_of(e, 6)},
           attributes);
  e.node().has_input(7) ? give_quantized(e, result, 7) : e.give(result);
}

void linear_concat(Expansion& e) {
  std::vector<Name> parts;
  for (std::size_t input = 2; input < e.node().inputs.size(); input += 3)
    parts.push_back(dequantized(e, input));
  give_quantized(e, e.op("Concat", parts, e.node().attributes), 0, 2);
}

Operator on_reals(const std::string& op, std::size_t operands) {
  return {.expand = [=](Expansion& e) {
    expect(e.node().integer("channels_last", 0) == 0, "'channels_last' is not supported");
    expect((e.node().integer("opset", e.graph().opset) < 13) == (e.graph().opset < 13),
           "its 'opset' differs from the model's");
    std::vector<Name> inputs(operands);
    for (std::size_t i = 0; i < operands; ++i) inputs[i] = dequantized(e, 3 * i);
    give_quantized(e, e.op(op, inputs, e.node().attributes), 3 * operands);
  }};
}

/// An operand less its zero point, which is one for all or one along `axis`, counted from the end.
Name centred(Expansion& e, std::size_t input, int type, std::size_t axis) {
  Name value = e.cast(e.in(input), type);
  if (!e.node().has_input(input + 2)) return value;
  Shape shape = e.shape(input + 2);
  if (shape.size() == 1) shape.resize(shape[0] == 1 ? 0 : axis, 1);
  return e.op("Sub", {value, e.reshape(e.cast(e.in(input + 2), type), shape)});
}

/// Its result may be in FP32, and then a layer computes it.
bool gives_reals(const Expansion& e) { return e.node().find(kOfIntegers) != nullptr; }

void integer_matmul(Expansion& e) {
  const int type = gives_reals(e) ? kFloat : kInt32;
  const bool has_one_zero = !e.node().has_input(2) || product(e.shape(2)) == 1;
  if (!gives_reals(e) || !has_one_zero || e.shape(1).size() != 2 ||
      (e.node().has_input(3) && e.shape(3).size() > 1))
    return e.give(e.op("MatMul", {centred(e, 0, type, 2), centred(e, 1, type, 1)}, e.node().attributes));
  // The input's zero point is only known at run time, so its share of each sum is taken off afterwards.
  const Name weights = e.op("DequantizeLinear", {e.in(1), e.number(1), e.in(3)});
  const Name sums =
      e.op("MatMul", {e.op("DequantizeLinear", {e.in(0), e.number(1)}), weights}, e.node().attributes);
  if (!e.node().has_input(2)) return e.give(sums);
  const Name columns = e.op("ReduceSum", {weights}, {{"axes", {{0}}}, {"keepdims", {{0}}}});
  e.give(e.op("Sub", {sums, e.op("Mul", {columns, e.cast(e.in(2), kFloat)})}));
}

constexpr const char* kIntegerConvOp = "kernfit.IntegerConv";

void integer_conv(Expansion& e) {
  const int type = gives_reals(e) ? kFloat : kInt32;
  e.give(e.op(gives_reals(e) ? "Conv" : kIntegerConvOp,
              {centred(e, 0, type, 1), centred(e, 1, type, e.shape(1).size())}, e.node().attributes));
}

void lower_integer_conv(lowering::Lowering& lowering) {
  using namespace lowering;
  const Value input = lowering.value(0);
  const Value weight = lowering.value(1);
  const Shape filter(weight.shape().begin() + 1, weight.shape().end());
  const std::int64_t columns = weight.shape()[0] / lowering.node().integer("group", 1);
  const auto element = [=, window = filter_window(lowering.node(), input.shape(), weight.shape())](
                           const Index& place) {
    return loop(product(filter), cast(0, DType::I32), [&](const Expr& i, const Expr& sum) {
      Index tap = place_of(i, filter);
      tap.insert(tap.begin(), place[1]);
      Index from = {place[0], index_quotient(place[1], columns) * filter[0] + tap[1]};
      Expr inside = true;
      for (const WindowAxis& side : window) {
        from.push_back(place[from.size()] * side.stride + tap[from.size()] * side.dilation - side.pad_before);
        inside = inside && from.back() >= 0 && from.back() < side.size;
      }
      return sum + if_else(inside, input.at(from) * weight.at(tap), 0);
    });
  };
  lowering.give(Value::computed(DType::I32, lowering.output_shape(), element,
                                saturating_multiply(lowering.cost(), product(filter))));
}

void matmul_to_reals(Expansion& e, const std::array<Name, 3>& left, const std::array<Name, 3>& right,
                     const Name& bias) {
  const Name sums =
      e.op("MatMulInteger", {left[0], right[0], left[2], right[2]}, {{std::string(kOfIntegers), {}}});
  e.give(e.add(e.cast(e.op("Mul", {sums, e.op("Mul", {left[1], right[1]})}), e.graph().tensor(left[1]).type),
               bias));
}

}  // namespace

void add_quantized_layers(Registry& registry) {
  registry.add({
      {"QLinearConv", {.expand = linear_conv}},
      {"QLinearMatMul", {.expand = linear_matmul}},
      {"MatMulInteger", {.expand = integer_matmul}},
      {"ConvInteger", {.expand = integer_conv}},
      {kIntegerConvOp, {registry.entries.at("Conv").infer, lower_integer_conv}},
      {"com.microsoft.QGemm", {.expand = linear_gemm}},
      {"com.microsoft.QLinearConcat", {.expand = linear_concat}},
      {"com.microsoft.MatMulIntegerToFloat",
       {.expand =
            [](Expansion& e) {
              matmul_to_reals(e, {e.in(0), e.in(2), e.in(4)}, {e.in(1), e.in(3), e.in(5)}, e.in(6));
            }}},
  });
  for (const std::string op : {"Add", "Mul"}) registry.add({{"com.microsoft.QLinear" + op, on_reals(op, 2)}});
  for (const std::string op : {"AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax"})
    registry.add({{"com.microsoft.QLinear" + op, on_reals(op, 1)}});
}

}  // namespace kernfit::ops
