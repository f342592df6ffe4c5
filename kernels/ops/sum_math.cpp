#include "kernels/ops/sum_math.h"

#include <fmt/format.h>

#include "kernfit/errors.h"

namespace kernfit {

SumMath SumMath::parse(const WorkloadKeys& keys) {
  const DType accumulate = keys.dtype("accumulate");
  if (accumulate != DType::F32 && accumulate != DType::F16)
    throw InputError("key 'accumulate' is f32 or f16");
  SumMath math{keys.dtype("dtype"), accumulate == DType::F16, Epilogue::parse(keys.text("epilogue", "none"))};
  if (math.accumulate_f16 && math.dtype != DType::F16)
    throw InputError("key 'accumulate': f16 needs dtype=f16");
  return math;
}

std::string SumMath::type_text() const {
  return fmt::format("dtype={}{}", to_string(dtype), accumulate_f16 ? ",accumulate=f16" : "");
}

std::string SumMath::label() const {
  const std::string type = fmt::format("{}{}", to_string(dtype), accumulate_f16 ? "/f16" : "");
  return epilogue.steps.empty() ? type : type + " " + epilogue.text();
}

}  // namespace kernfit
