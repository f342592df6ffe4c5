#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kernfit/dtype.h"

namespace kernfit {

/// A row-major array in host memory, laid out as a GPU has it.
struct HostTensor {
  DType dtype = DType::F32;
  std::vector<std::int64_t> shape;
  std::string bytes;

  [[nodiscard]] std::int64_t elements() const;
  [[nodiscard]] double at(std::int64_t index) const;
  [[nodiscard]] std::vector<double> numbers() const;
  void append(double value);

  /// With each element rounded to another type.
  [[nodiscard]] HostTensor as(DType other) const;
  /// As a user's input of another type: reals are rounded, and integers must keep their values. Throws
  /// InputError for a value that does not fit, and between reals and integers, where a scale has usually been
  /// forgotten.
  [[nodiscard]] HostTensor as_input(DType wanted, std::string_view name) const;
  /// Such as "f32 [1, 3, 224, 224]".
  [[nodiscard]] std::string type_text() const;
};

// The two 16-bit floats on the host. `dtype` is F16 or Bf16.

/// Rounds once, to nearest even. What is too large becomes an infinity, and NaN stays NaN.
std::uint16_t float16_bits(DType dtype, double value);
float float16_value(DType dtype, std::uint16_t bits);

constexpr double kLargestFloat8 = 448;

/// Rounds to nearest even. What is too large becomes the largest value, and NaN stays NaN.
std::uint8_t float8_bits(double value);
float float8_value(std::uint8_t bits);

/// ONNX's QuantizeLinear of a value that has been divided by its scale. `dtype` is I8, U8 or F8.
double quantized(double value, DType dtype, double zero_point);

}  // namespace kernfit
