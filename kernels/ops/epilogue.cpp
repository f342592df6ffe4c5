#include "kernels/ops/epilogue.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <span>

#include "core/text.h"
#include "kernels/ir/expr_code.h"
#include "kernels/ir/expr_math.h"

namespace kernfit {
namespace {

using Kind = Epilogue::Kind;

/// What a step is computed from.
struct StepInputs {
  Expr x;
  Expr slope;
  /// Whether the result is stored in 16 bits or fewer.
  bool is_narrow = false;
};

/// A minimax fit of log2 of the normal tail. It is within 7e-7 of GELU, at a third of erff's cost.
Expr fitted_gelu(const Expr& x) {
  const Expr a = expr::call(
      {"fminf({0}, {1})", [](double left, double right) { return std::fmin(left, right); }}, {abs(x), 9});
  const Expr tail =
      ((((-0.000494235833 * a + 0.0072435189) * a - 0.0522577427) * a - 0.459486342) * a - 1.151036) * a;
  return relu(x) - a * math("kf::exp2({0})", std::exp2, tail - 1);
}

struct Definition {
  std::string_view name;
  Expr (*routine)(const StepInputs&);
  /// CUDA that shares nothing with `routine`, since it checks that. `{}` stands for the slope.
  std::string_view reference;
};

constexpr std::array<Definition, 14> kDefinitions = {{
    {"bias", [](auto& in) { return in.x + expr::variable("bias", DType::F32); }, "x + bias"},
    {"add", [](auto& in) { return in.x + expr::variable("residual", DType::F32); }, "x + residual"},
    {"relu", [](auto& in) { return relu(in.x); }, "fmaxf(x, 0.0f)"},
    {"relu6", [](auto& in) { return clamp(in.x, 0, 6); }, "fminf(fmaxf(x, 0.0f), 6.0f)"},
    {"leaky_relu", [](auto& in) { return leaky_relu(in.x, in.slope); },
     "fmaxf(x, 0.0f) + {:.8e}f * fminf(x, 0.0f)"},
    {"sigmoid", [](auto& in) { return sigmoid(in.x); }, "1.0f / (1.0f + expf(-x))"},
    {"silu", [](auto& in) { return in.x * sigmoid(in.x); }, "x / (1.0f + expf(-x))"},
    {"hardsigmoid", [](auto& in) { return hard_sigmoid(in.x); }, "fminf(fmaxf(x / 6.0f + 0.5f, 0.0f), 1.0f)"},
    {"hardswish", [](auto& in) { return hard_swish(in.x); }, "x * fminf(fmaxf(x / 6.0f + 0.5f, 0.0f), 1.0f)"},
    {"gelu", [](auto& in) { return in.is_narrow ? fitted_gelu(in.x) : gelu(in.x); },
     "x * 0.5f * erfcf(-x / sqrtf(2.0f))"},
    {"tanh", [](auto& in) { return tanh(in.x); }, "tanhf(x)"},
    {"gelu_tanh", [](auto& in) { return gelu_tanh(in.x); },
     "0.5f * x * (1.0f + tanhf(0.79788456f * (x + 0.044715f * x * x * x)))"},
    {"scale", [](auto& in) { return in.x * in.slope; }, "x * {:.8e}f"},
    {"mul", [](auto& in) { return in.x * expr::variable("residual", DType::F32); }, "x * residual"},
}};

constexpr double kDefaultSlope = 0.01;

const Definition& definition_of(Kind kind) { return kDefinitions.at(static_cast<std::size_t>(kind)); }

Epilogue::Step parse_step(std::string_view text) {
  const std::size_t colon = text.find(':');
  const std::string_view name = trim(text.substr(0, colon));
  const auto* found =
      blaming("key 'epilogue'", [&] { return &find_named(kDefinitions, name, "step", &Definition::name); });
  const auto kind = static_cast<Kind>(found - kDefinitions.begin());
  if (kind == Kind::Scale) {
    const auto factor = colon == std::string_view::npos ? std::nullopt : parse_number(text.substr(colon + 1));
    if (!factor) throw InputError("key 'epilogue': scale takes a factor, as in scale:0.125");
    return {kind, static_cast<float>(*factor)};
  }
  if (kind != Kind::LeakyRelu) {
    if (colon != std::string_view::npos)
      throw input_error("key 'epilogue': {} takes no parameter", found->name);
    return {kind};
  }
  const auto slope = colon == std::string_view::npos ? kDefaultSlope : parse_number(text.substr(colon + 1));
  if (!slope || std::abs(*slope) > 1) {
    throw InputError("key 'epilogue': leaky_relu takes a slope from -1 to 1, as in leaky_relu:0.1");
  }
  return {kind, static_cast<float>(*slope)};
}

std::string member_text(const std::string& body) {
  return "  static __device__ __forceinline__ float epilogue(float x, float bias, float residual) {\n" +
         body + "  }\n";
}

double apply_step(const Epilogue::Step& step, double x, double bias, double residual) {
  switch (step.kind) {
    case Kind::Bias: return x + bias;
    case Kind::Add: return x + residual;
    case Kind::Relu: return std::max(x, 0.0);
    case Kind::Relu6: return std::clamp(x, 0.0, 6.0);
    case Kind::LeakyRelu: return x < 0 ? x * step.slope : x;
    case Kind::Sigmoid: return 1 / (1 + std::exp(-x));
    case Kind::Silu: return x / (1 + std::exp(-x));
    case Kind::HardSigmoid: return std::clamp(x / 6 + 0.5, 0.0, 1.0);
    case Kind::HardSwish: return x * std::clamp(x / 6 + 0.5, 0.0, 1.0);
    case Kind::Gelu: return x * (1 + std::erf(x / std::numbers::sqrt2)) / 2;
    case Kind::Tanh: return std::tanh(x);
    case Kind::GeluTanh:
      return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
    case Kind::Scale: return x * step.slope;
    case Kind::Multiply: return x * residual;
  }
  return x;
}

}  // namespace

Epilogue Epilogue::parse(std::string_view text) {
  Epilogue epilogue;
  if (trim(text).empty() || name_key(text) == "none") return epilogue;
  for (const std::string_view piece : split(text, '+')) {
    const Step step = parse_step(piece);
    if ((step.kind == Kind::Bias || step.kind == Kind::Add) && epilogue.has(step.kind))
      throw input_error("key 'epilogue' may hold '{}' only once", definition_of(step.kind).name);
    if ((step.kind == Kind::Add || step.kind == Kind::Multiply) && epilogue.has_residual())
      throw InputError("key 'epilogue' may hold only one of 'add' and 'mul', which both read the residual");
    epilogue.steps.push_back(step);
  }
  if (epilogue.steps.size() > kMaxSteps) throw input_error("key 'epilogue' has at most {} steps", kMaxSteps);
  if (epilogue.gain() > kLargestGain)
    throw input_error("key 'epilogue' may scale by at most {}", kLargestGain);
  return epilogue;
}

std::string Epilogue::text() const {
  std::vector<std::string> names;
  for (const Step& step : steps) {
    names.emplace_back(definition_of(step.kind).name);
    if (step.kind == Kind::LeakyRelu || step.kind == Kind::Scale)
      names.back() += fmt::format(":{}", step.slope);
  }
  return names.empty() ? "none" : joined(names, "+");
}

bool Epilogue::has(Kind kind) const { return std::ranges::find(steps, kind, &Step::kind) != steps.end(); }

bool Epilogue::is_exact() const {
  return std::ranges::all_of(steps, [](const Step& step) { return step.kind <= Kind::Relu6; });
}

float Epilogue::gain() const {
  float total = 1;
  for (const Step& step : steps) total *= step.kind == Kind::Scale ? std::max(1.0F, std::abs(step.slope)) : 1;
  return total;
}

std::string Epilogue::routine_member(DType output) const {
  Expr x = expr::variable("x", DType::F32);
  for (const Step& step : std::span(steps).subspan(starts_with_bias() ? 1 : 0))
    x = definition_of(step.kind).routine({x, step.slope, size_of(output) < 4});
  return member_text(expr::Code(x).cuda(true));
}

std::string Epilogue::reference_member() const {
  std::string body;
  for (const Step& step : steps)
    body += fmt::format("    x = {};\n",
                        fmt::format(fmt::runtime(definition_of(step.kind).reference), step.slope));
  return member_text(body + "    return x;\n");
}

double Epilogue::apply(double accumulator, double bias, double residual) const {
  for (const Step& step : steps) accumulator = apply_step(step, accumulator, bias, residual);
  return accumulator;
}

}  // namespace kernfit
