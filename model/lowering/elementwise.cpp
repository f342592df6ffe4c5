#include <fmt/args.h>

#include <cmath>
#include <span>

#include "model/lowering/lowering.h"

namespace kernfit::lowering {
namespace {

using Names = std::vector<std::string>;
using Formula = std::function<std::string(Code&, const Names&)>;

/// `formula` gets the name of each operand's element, after broadcasting.
void give_broadcast(const Lowering& lowering, std::vector<Value> operands, Formula formula) {
  const Shape& shape = lowering.output_shape();
  std::optional<Value::Count> count;
  for (Value& operand : operands) {
    expect(broadcast(operand.shape(), shape) == shape, "an operand does not broadcast to its output");
    if (operand.count) {
      const Value::Count moved{operand.count->storage,
                               operand.count->axis + shape.size() - operand.shape().size()};
      expect(!count || (count->storage == moved.storage && count->axis == moved.axis),
             "two of its sizes depend on the data");
      count = moved;
    }
    operand = operand.broadcast_to(shape);
  }
  const auto element = [operands = std::move(operands), formula = std::move(formula),
                        dtype = lowering.output_dtype()](Code& code, const Index& place) {
    Names names;
    names.reserve(operands.size());
    for (const Value& operand : operands) names.push_back(operand.at(code, place));
    const std::string result = code.let(dtype, "{}", formula(code, names));
    // Reals keep their precision from one fused operator to the next, but integers must wrap.
    return is_real(dtype) ? result : code.convert(result, dtype, dtype);
  };
  lowering.give(element, count);
}

std::vector<Value> all_inputs(const Lowering& lowering) {
  std::vector<Value> operands(lowering.node().inputs.size());
  for (std::size_t i = 0; i < operands.size(); ++i) operands[i] = lowering.open_value(i);
  return operands;
}

/// `text` has {0}, {1} and so on for the operands, and then for `numbers`.
Formula formatted(std::string text, std::vector<double> numbers = {}) {
  return [text = std::move(text), numbers = std::move(numbers)](Code& /*code*/, const Names& names) {
    fmt::dynamic_format_arg_store<fmt::format_context> arguments;
    for (const std::string& name : names) arguments.push_back(name);
    for (const double number : numbers) arguments.push_back(literal(DType::F32, number));
    return fmt::vformat(text, arguments);
  };
}

struct Parameter {
  const char* name;
  double fallback;
};

Lowerer plain(std::size_t operands, const std::string& text, const std::vector<Parameter>& parameters = {}) {
  return [=](Lowering& lowering) {
    expect(lowering.node().inputs.size() == operands, fmt::format("it takes {} inputs", operands));
    std::vector<double> numbers;
    numbers.reserve(parameters.size());
    for (const auto& [name, fallback] : parameters) numbers.push_back(lowering.node().number(name, fallback));
    give_broadcast(lowering, all_inputs(lowering), formatted(text, numbers));
  };
}

/// For any number of operands.
Lowerer chained(const std::string& text, bool mean = false) {
  return [=](Lowering& lowering) {
    give_broadcast(lowering, all_inputs(lowering),
                   [=, dtype = lowering.output_dtype()](Code& code, const Names& names) {
                     std::string result = names.at(0);
                     for (const std::string& next : std::span(names).subspan(1))
                       result = code.let(dtype, "{}", formatted(text)(code, {result, next}));
                     return mean ? fmt::format("{} / {}", result, names.size()) : result;
                   });
  };
}

void cast(Lowering& lowering) {
  const Value input = lowering.open_value(0);
  give_broadcast(lowering, {input},
                 [from = input.dtype, to = lowering.output_dtype()](Code& code, const Names& names) {
                   return code.convert(names[0], from, to);
                 });
}

void clip(Lowering& lowering) {
  std::vector<Value> operands = {lowering.open_value(0)};
  for (const auto& [input, name, none] : {std::tuple{1U, "min", -HUGE_VAL}, {2U, "max", HUGE_VAL}}) {
    operands.push_back(lowering.node().has_input(input)
                           ? lowering.value(input)
                           : Value::filled(operands[0].dtype, {}, lowering.node().number(name, none)));
  }
  give_broadcast(lowering, operands, formatted("kf::smaller(kf::larger({0}, {1}), {2})"));
}

void power(Lowering& lowering) {
  const bool whole = !is_real(lowering.open_value(0).dtype) && !is_real(lowering.open_value(1).dtype);
  // A whole result that powf leaves a hair short must not be cut down.
  const char* real = is_real(lowering.output_dtype()) ? "kf::power(float({0}), float({1}))"
                                                      : "kf::power(float({0}), float({1})) * 1.0000003f";
  plain(2, whole ? "kf::power({0}, {1})" : real)(lowering);
}

void batch_norm(Lowering& lowering) {
  expect(lowering.node().inputs.size() == 5 && !lowering.has_output(1) &&
             lowering.node().integer("training_mode", 0) == 0,
         "only inference mode is supported");
  std::vector<Value> operands = all_inputs(lowering);
  Shape along_channels(std::max<std::size_t>(operands[0].shape().size(), 2) - 1, 1);
  for (Value& operand : std::span(operands).subspan(1)) {
    expect(operand.shape().size() == 1, "its statistics must have one axis");
    along_channels[0] = operand.shape()[0];
    operand = operand.reshaped(along_channels);
  }
  give_broadcast(
      lowering, operands,
      formatted("({0} - {3}) * rsqrtf({4} + {5}) * {1} + {2}", {lowering.node().number("epsilon", 1e-5)}));
}

}  // namespace

void add_elementwise(Lowerers& lowerers) {
  for (const auto& [op, text] : std::map<std::string, std::string>{
           {"Abs", "{0} < 0 ? -{0} : {0}"},
           {"Neg", "-{0}"},
           {"Sign", "{0} > 0 ? 1 : {0} < 0 ? -1 : {0}"},
           {"Not", "!{0}"},
           {"Ceil", "ceilf({0})"},
           {"Floor", "floorf({0})"},
           {"Round", "rintf({0})"},
           {"Reciprocal", "1.0f / {0}"},
           {"Sqrt", "sqrtf({0})"},
           {"Exp", "expf({0})"},
           {"Log", "logf({0})"},
           {"Sin", "sinf({0})"},
           {"Cos", "cosf({0})"},
           {"Erf", "erff({0})"},
           {"Tanh", "tanhf({0})"},
           {"Sigmoid", "1.0f / (1.0f + expf(-{0}))"},
           {"Relu", "{0} < 0 ? 0 : {0}"},
           {"HardSwish", "{0} * kf::smaller(kf::larger({0} / 6.0f + 0.5f, 0.0f), 1.0f)"},
           {"Softplus", "kf::softplus({0})"},
           {"Softsign", "{0} / (1.0f + fabsf({0}))"},
           {"Mish", "{0} * tanhf(kf::softplus({0}))"}}) {
    lowerers[op] = plain(1, text);
  }
  for (const auto& [op, text] : std::map<std::string, std::string>{{"Add", "{0} + {1}"},
                                                                   {"Sub", "{0} - {1}"},
                                                                   {"Mul", "{0} * {1}"},
                                                                   {"Div", "kf::quotient({0}, {1})"},
                                                                   {"PRelu", "{0} < 0 ? {0} * {1} : {0}"},
                                                                   {"And", "{0} && {1}"},
                                                                   {"Or", "{0} || {1}"},
                                                                   {"Xor", "!{0} != !{1}"},
                                                                   {"Equal", "{0} == {1}"},
                                                                   {"Less", "{0} < {1}"},
                                                                   {"LessOrEqual", "{0} <= {1}"},
                                                                   {"Greater", "{0} > {1}"},
                                                                   {"GreaterOrEqual", "{0} >= {1}"}}) {
    lowerers[op] = plain(2, text);
  }
  lowerers.insert({
      {"LeakyRelu", plain(1, "{0} < 0 ? {0} * {1} : {0}", {{"alpha", 0.01}})},
      {"ThresholdedRelu", plain(1, "{0} > {1} ? {0} : 0.0f", {{"alpha", 1}})},
      {"Elu", plain(1, "{0} < 0 ? {1} * expm1f({0}) : {0}", {{"alpha", 1}})},
      {"Celu", plain(1, "{0} < 0 ? {1} * expm1f({0} / {1}) : {0}", {{"alpha", 1}})},
      {"Selu",
       plain(1, "{2} * ({0} < 0 ? {1} * expm1f({0}) : {0})", {{"alpha", 1.67326319}, {"gamma", 1.05070102}})},
      {"HardSigmoid",
       plain(1, "kf::smaller(kf::larger({0} * {1} + {2}, 0.0f), 1.0f)", {{"alpha", 0.2}, {"beta", 0.5}})},
      {"Gelu",
       [](Lowering& lowering) {
         const bool exact = lowering.node().text("approximate", "none") == "none";
         plain(1, exact ? "0.5f * {0} * erfcf({0} * -0.70710678f)"
                        : "0.5f * {0} * (1.0f + tanhf({0} * (0.79788456f + 0.03567741f * {0} * {0})))")(
             lowering);
       }},
      {"Mod",
       [](Lowering& lowering) {
         plain(2, lowering.node().integer("fmod", 0) != 0 ? "kf::truncated_mod({0}, {1})"
                                                          : "kf::floored_mod({0}, {1})")(lowering);
       }},
      {"Where", plain(3, "{0} ? {1} : {2}")},
      {"Sum", chained("{0} + {1}")},
      {"Mean", chained("{0} + {1}", true)},
      {"Max", chained("kf::larger({0}, {1})")},
      {"Min", chained("kf::smaller({0}, {1})")},
      {"Pow", power},
      {"Clip", clip},
      {"Cast", cast},
      {"CastLike", cast},
      {"BatchNormalization", batch_norm},
  });
}

}  // namespace kernfit::lowering
