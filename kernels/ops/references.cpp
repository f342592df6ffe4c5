#include "kernels/ops/references.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <cmath>

#include "core/arithmetic.h"
#include "core/embedded.h"
#include "core/ranges.h"
#include "kernels/ops/scales.h"

namespace kernfit {
namespace {

using Kind = Epilogue::Kind;

int mantissa_bits(DType dtype) {
  if (dtype == DType::F16) return 10;
  return dtype == DType::Bf16 ? 7 : 23;
}

float exp2i(int exponent) { return std::ldexp(1.0F, exponent); }

Tolerance tolerance_of(const SumMath& math, std::int64_t k, CheckKind kind) {
  const float relative = last_places(math.dtype);
  if (kind == CheckKind::Exact)
    return math.epilogue.is_exact() ? Tolerance{} : Tolerance{1e-5F, relative + 1e-5F};
  const float walk = std::sqrt(static_cast<float>(k));
  if (math.accumulate_f16) return {exp2i(-10) * (4 + walk), relative};
  if (math.dtype == DType::Tf32) return {4e-3F, 1e-3F};
  return {rounding_of_sum(k), relative + 1e-5F};
}

/// `statement` is run for each `index`, after `Shape` is defined.
Reference framed(std::vector<Buffer> buffers, const NaiveKernel& kernel, std::string_view statement) {
  constexpr std::int64_t kThreads = 256;
  Launch launch{"reference", {ceil_div(kernel.items, kThreads), 1, 1}, {kThreads, 1, 1}};
  for (const Buffer& buffer : buffers) launch.arguments.push_back(buffer.name);
  std::string source = amalgamate(kernel_files(), {kernel.header}) + "struct Shape {\n";
  for (const auto& [name, value] : kernel.constants)
    source += fmt::format("  static constexpr int {} = {};\n", name, value);
  source += fmt::format(
      "  static constexpr int type = {};\n{}}};\n"
      "extern \"C\" __global__ void reference(void* {}, int first_block) {{\n"
      "  const long long index = 1ll * (first_block + blockIdx.x) * blockDim.x + threadIdx.x;\n"
      "  if (index < {}) {};\n"
      "}}\n",
      static_cast<int>(buffers.back().dtype), kernel.members, fmt::join(launch.arguments, ", void* "),
      kernel.items, statement);
  launch.arguments.emplace_back(kFirstBlock);
  Plan plan{std::move(buffers), {std::move(launch)}};
  plan.scalars = {{std::string(kFirstBlock), DType::I32}};
  return {std::move(plan), std::move(source)};
}

}  // namespace

Reference naive_reference(std::vector<Buffer> buffers, const NaiveKernel& kernel) {
  std::string call = fmt::format("{}<Shape>(index", kernel.function);
  for (const Buffer& buffer : buffers) call += ", " + buffer.name;
  return framed(std::move(buffers), kernel, call + ")");
}

Reference in_sequence(std::vector<Buffer> buffers, const std::vector<ReferenceStep>& steps) {
  Reference all{{std::move(buffers)}};
  for (std::size_t number = 0; number < steps.size(); ++number) {
    const ReferenceStep& step = steps[number];
    const auto renamed = [&](const std::string& name) {
      return step.names.contains(name) ? step.names.at(name) : name;
    };
    for (const Buffer& buffer : step.reference.plan.buffers) {
      if (std::ranges::count(all.plan.buffers, renamed(buffer.name), &Buffer::name) == 0)
        all.plan.buffers.push_back({renamed(buffer.name), BufferRole::Scratch, buffer.dtype, buffer.shape});
    }
    all.plan.scalars = step.reference.plan.scalars;
    // Each source has its own copy of the headers, and its own Shape.
    std::string source = step.reference.source;
    std::string exports;
    for (Launch launch : step.reference.plan.launches) {
      const std::string kernel = fmt::format("{}_{}", launch.kernel, number);
      boost::replace_all(source, "void " + launch.kernel + "(", "void " + kernel + "(");
      boost::replace_all(source, "::" + launch.kernel + ";", "::" + kernel + ";");
      exports += fmt::format("using step_{}::{};\n", number, kernel);
      launch.kernel = kernel;
      launch.arguments = mapped(launch.arguments, renamed);
      all.plan.launches.push_back(std::move(launch));
    }
    all.source += fmt::format("namespace step_{} {{\n{}}}\n{}", number, source, exports);
  }
  return all;
}

float last_places(DType dtype) { return exp2i(1 - mantissa_bits(dtype)); }

float rounding_of_sum(std::int64_t length) { return 2e-6F * (8 + std::sqrt(static_cast<float>(length))); }

Check random_inputs(const std::vector<Buffer>& buffers, std::uint32_t seed, float range,
                    Tolerance tolerance) {
  Check check{.tolerance = tolerance};
  for (std::uint32_t next = 8 * seed; const Buffer& buffer : buffers) {
    if (buffer.role != BufferRole::Input) continue;
    const int bits = std::min(mantissa_bits(buffers.back().dtype), mantissa_bits(buffer.dtype));
    check.fills[buffer.name] = size_of(buffer.dtype) == 1 ? byte_fill(buffer.dtype, ++next)
                                                          : Fill{++next, 1 << bits, range * exp2i(-bits)};
  }
  return check;
}

std::vector<Buffer> Contraction::buffers() const {
  std::vector<Buffer> all;
  all.reserve(8);
  all.push_back({"input", BufferRole::Input, math_.dtype, shapes_.input});
  all.push_back({"weight", BufferRole::Input, math_.weight_type(), shapes_.weight});
  if (math_.is_scaled()) {
    all.push_back({"scales", BufferRole::Input, DType::F32, {Scales::kScalars + 2 * shapes_.output.back()}});
  } else if (math_.epilogue.has(Kind::Bias)) {
    all.push_back({"bias", BufferRole::Input, DType::F32, {shapes_.output.back()}});
  }
  if (math_.epilogue.has_residual())
    all.push_back({"residual", BufferRole::Input, math_.residual_type(), shapes_.output});
  all.push_back({"output", BufferRole::Output, math_.output_type(), shapes_.output});
  return all;
}

Check Contraction::check(CheckKind kind, std::uint32_t seed) const {
  // Weights are scaled so that outputs are near 1, where no activation saturates.
  const float shrink = exp2i(-std::min(10, std::ilogb(static_cast<double>(shapes_.k)) / 2));
  Check result = random_inputs(buffers(), seed, 1, tolerance_of(math_, shapes_.k, kind));
  result.tolerance.absolute *= math_.epilogue.gain();
  for (auto& [name, fill] : result.fills) {
    // Narrow accumulators and outputs hold only small integers exactly.
    if (kind == CheckKind::Exact)
      fill = {fill.seed, math_.accumulate_f16 || math_.dtype == DType::Bf16 ? 1 : 2};
    if (name == "weight") fill.scale *= shrink;
    if (name == "bias" && kind == CheckKind::Exact) fill = {fill.seed, 8, shrink};
  }
  return math_.is_scaled() ? scaled_check(std::move(result), math_, shapes_.output.back(), shapes_.k, kind)
                           : result;
}

Reference Contraction::reference_from(std::string_view header, std::string_view function,
                                      std::vector<Routine::Constant> constants,
                                      const std::string& members) const {
  const Epilogue& epilogue = math_.epilogue;
  const std::string channel = fmt::format("index % {}", shapes_.output.back());
  const std::string sum = fmt::format("{}<Shape>(index, input, weight)", function);
  const std::string residual =
      epilogue.has_residual() ? "plain::read(residual, Shape::residual_type, index)" : "0.0f";
  std::string result = fmt::format(
      "Shape::epilogue({}, {}, {})", sum,
      epilogue.has(Kind::Bias) ? "plain::read(bias, plain::kF32, " + channel + ")" : "0.0f", residual);
  if (math_.is_scaled())
    result = fmt::format("scaled_output<Shape>({}, static_cast<const float*>(scales), {}, {}, {})", sum,
                         channel, shapes_.output.back(), residual);
  constants.insert(constants.end(), {{"input_type", static_cast<int>(math_.dtype)},
                                     {"weight_type", static_cast<int>(math_.weight_type())},
                                     {"residual_type", static_cast<int>(math_.residual_type())}});
  return framed(buffers(),
                {header, function, product(shapes_.output), std::move(constants),
                 fmt::format("  using Sum = {};\n{}{}", is_integer(math_.dtype) ? "long long" : "float",
                             epilogue.reference_member(), members)},
                "plain::write(output, Shape::type, index, " + result + ")");
}

double Contraction::expected(const HostInputs& inputs, std::int64_t index) const {
  const Epilogue& epilogue = math_.epilogue;
  const std::int64_t channels = shapes_.output.back();
  const double sum = dot(inputs["input"], inputs["weight"], index);
  double residual = epilogue.has_residual() ? inputs["residual"](index) : 0;
  if (!math_.is_scaled())
    return epilogue.apply(sum, epilogue.has(Kind::Bias) ? inputs["bias"](index % channels) : 0, residual);

  const HostInput& scales = inputs["scales"];
  const std::int64_t bias = Scales::kScalars + index % channels;
  if (size_of(math_.residual_type()) == 1) residual = (residual - scales(3)) * scales(2);
  const double result = epilogue.apply(sum * scales(bias + channels), scales(bias), residual);
  return size_of(math_.output_type()) == 1 ? quantized(result * scales(0), math_.output_type(), scales(1))
                                           : result;
}

}  // namespace kernfit
