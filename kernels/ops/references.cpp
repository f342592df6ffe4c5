#include "kernels/ops/references.h"

#include <fmt/format.h>

#include <cmath>

#include "core/arithmetic.h"
#include "core/embedded.h"

namespace kernfit {
namespace {

using Kind = Epilogue::Kind;

int mantissa_bits(DType dtype) {
  if (dtype == DType::F16) return 10;
  return dtype == DType::Bf16 ? 7 : 23;
}

float power_of_two(int exponent) { return std::ldexp(1.0F, exponent); }

Tolerance tolerance_of(const Sums& sums, CheckKind kind) {
  const SumMath& math = sums.math;
  const float relative = last_places(math.dtype);
  if (kind == CheckKind::Exact)
    return math.epilogue.is_exact() ? Tolerance{} : Tolerance{1e-5F, relative + 1e-5F};
  const float walk = std::sqrt(static_cast<float>(sums.terms));
  if (math.accumulate_f16) return {power_of_two(-10) * (4 + walk), relative};
  if (math.dtype == DType::Tf32) return {4e-3F, 1e-3F};
  return {rounding_of_sum(sums.terms), relative + 1e-5F};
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
      "extern \"C\" __global__ void reference(void* {}) {{\n"
      "  const long long index = 1ll * blockIdx.x * blockDim.x + threadIdx.x;\n"
      "  if (index < {}) {};\n"
      "}}\n",
      static_cast<int>(buffers.back().dtype), kernel.members, fmt::join(launch.arguments, ", void* "),
      kernel.items, statement);
  return {{std::move(buffers), {std::move(launch)}}, std::move(source)};
}

}  // namespace

Reference naive_reference(std::vector<Buffer> buffers, const NaiveKernel& kernel) {
  std::string call = fmt::format("{}<Shape>(index", kernel.function);
  for (const Buffer& buffer : buffers) call += ", " + buffer.name;
  return framed(std::move(buffers), kernel, call + ")");
}

float last_places(DType dtype) { return power_of_two(1 - mantissa_bits(dtype)); }

float rounding_of_sum(std::int64_t terms) { return 2e-6F * (8 + std::sqrt(static_cast<float>(terms))); }

Check random_inputs(const std::vector<Buffer>& buffers, std::uint32_t seed, float range,
                    Tolerance tolerance) {
  const int bits = mantissa_bits(buffers.back().dtype);
  Check check{.tolerance = tolerance};
  for (std::uint32_t next = 8 * seed; const Buffer& buffer : buffers) {
    if (buffer.role == BufferRole::Input)
      check.fills[buffer.name] = {++next, 1 << bits, range * power_of_two(-bits)};
  }
  return check;
}

std::vector<Buffer> Sums::buffers() const {
  std::vector<Buffer> all;
  all.reserve(8);
  all.push_back({"input", BufferRole::Input, math.dtype, input});
  all.push_back({"weight", BufferRole::Input, math.dtype, weight});
  if (math.epilogue.has(Kind::Bias)) all.push_back({"bias", BufferRole::Input, DType::F32, {output.back()}});
  if (math.epilogue.has(Kind::Add)) all.push_back({"residual", BufferRole::Input, math.dtype, output});
  all.push_back({"output", BufferRole::Output, math.dtype, output});
  return all;
}

Check Sums::check(CheckKind kind, std::uint32_t seed) const {
  // Weights are scaled so that sums are near 1, where no activation saturates.
  const float shrink = power_of_two(-std::min(10, std::ilogb(static_cast<double>(terms)) / 2));
  Check result = random_inputs(buffers(), seed, 1, tolerance_of(*this, kind));
  result.tolerance.absolute *= math.epilogue.gain();
  for (auto& [name, fill] : result.fills) {
    // Narrow sums and outputs hold only small integers exactly.
    if (kind == CheckKind::Exact)
      fill = {fill.seed, math.accumulate_f16 || math.dtype == DType::Bf16 ? 1 : 2};
    if (name == "weight") fill.scale *= shrink;
    if (name == "bias" && kind == CheckKind::Exact) fill = {fill.seed, 8, shrink};
  }
  return result;
}

Reference Sums::reference(std::string_view header, std::string_view function,
                          std::vector<Routine::Constant> constants) const {
  const Epilogue& epilogue = math.epilogue;
  const std::string bias = fmt::format("plain::read(bias, plain::kF32, index % {})", output.back());
  return framed(buffers(),
                {header, function, product(output), std::move(constants), epilogue.reference_member()},
                fmt::format("plain::write(output, Shape::type, index, Shape::epilogue({}<Shape>(index, "
                            "input, weight), {}, {}))",
                            function, epilogue.has(Kind::Bias) ? bias : "0.0f",
                            epilogue.has(Kind::Add) ? "plain::read(residual, Shape::type, index)" : "0.0f"));
}

double Sums::finish(double sum, const Check& check, std::int64_t index) const {
  const Epilogue& epilogue = math.epilogue;
  return epilogue.apply(sum, epilogue.has(Kind::Bias) ? check.fills.at("bias").at(index % output.back()) : 0,
                        epilogue.has(Kind::Add) ? check.fills.at("residual").at(index) : 0);
}

}  // namespace kernfit
