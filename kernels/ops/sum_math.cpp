#include "kernels/ops/sum_math.h"

#include <fmt/format.h>

#include "core/errors.h"

namespace kernfit {

SumMath SumMath::parse(const WorkloadKeys& keys) {
  const DType accumulate = keys.dtype("accumulate");
  if (accumulate != DType::F32 && accumulate != DType::F16)
    throw InputError("key 'accumulate' is f32 or f16");
  SumMath math{keys.any_dtype("dtype"), accumulate == DType::F16,
               Epilogue::parse(keys.text("epilogue", "none"))};
  if (math.accumulate_f16 && math.dtype != DType::F16)
    throw InputError("key 'accumulate': f16 needs dtype=f16");
  if (const DType output = keys.any_dtype("output", math.dtype); output != math.dtype) math.output = output;
  if (const DType residual = keys.any_dtype("residual", math.output_type()); residual != math.output_type())
    math.residual = residual;
  if (math.output && !math.is_scaled())
    throw InputError("key 'output' differs from 'dtype' only where one of them is int8, uint8 or fp8");
  if (math.residual && (size_of(math.output_type()) > 1 || !math.epilogue.has_residual()))
    throw InputError("key 'residual' needs an output of 8 bits, and 'add' or 'mul' in the epilogue");
  if (math.is_scaled() && !math.epilogue.starts_with_bias()) {
    if (math.epilogue.has(Epilogue::Kind::Bias))
      throw InputError("key 'epilogue': with 8-bit tensors, the bias comes first");
    math.epilogue = Epilogue::parse(math.epilogue.steps.empty() ? "bias" : "bias+" + math.epilogue.text());
  }
  return math;
}

void SumMath::require_room(std::int64_t length) const {
  if (is_integer(dtype) && length > kLongestIntegerSum)
    throw input_error("an output sums {} products, and 32-bit accumulators have room for {}", length,
                      kLongestIntegerSum);
}

std::string SumMath::type_text() const {
  std::string text = fmt::format("dtype={}{}", type_key(dtype), accumulate_f16 ? ",accumulate=f16" : "");
  if (output) text += fmt::format(",output={}", type_key(*output));
  return residual ? fmt::format("{},residual={}", text, type_key(*residual)) : text;
}

std::string SumMath::label() const {
  std::string type = fmt::format("{}{}", type_key(dtype), accumulate_f16 ? "/f16" : "");
  if (output) type += fmt::format(" to {}", type_key(*output));
  return epilogue.steps.empty() ? type : type + " " + epilogue.text();
}

}  // namespace kernfit
