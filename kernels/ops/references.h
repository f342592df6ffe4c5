#pragma once

// What operators share in checking a candidate: its inputs, its tolerance and the frame of a naive kernel.

#include "kernels/ops/operation.h"
#include "kernels/ops/sum_math.h"

namespace kernfit {

/// A kernel that calls `function<Shape>(index, buffers...)` of `header`, once for each index below `items`.
struct NaiveKernel {
  std::string_view header;
  std::string_view function;
  std::int64_t items = 0;
  /// The members of Shape: whole numbers, and any other C++. It also gets `type`, the output's.
  std::vector<Routine::Constant> constants;
  std::string members;
};

Reference naive_reference(std::vector<Buffer> buffers, const NaiveKernel& kernel);

/// Two units in the last place of the type, relative to a value.
float last_places(DType dtype);

/// A bound on the error of an FP32 sum that is near 1. Rounding errors add up like a random walk over the
/// terms.
float rounding_of_sum(std::int64_t terms);

/// Data for every input, from -`range` to `range`, a power of two, with all of the type's mantissa in use.
Check random_inputs(const std::vector<Buffer>& buffers, std::uint32_t seed, float range, Tolerance tolerance);

/// An operator whose every output is a sum of `terms` products of "input" and "weight", then the epilogue.
struct Sums {
  SumMath math;
  std::vector<std::int64_t> input;
  std::vector<std::int64_t> weight;
  /// The bias runs along its last axis.
  std::vector<std::int64_t> output;
  std::int64_t terms = 1;

  /// The output is last.
  [[nodiscard]] std::vector<Buffer> buffers() const;
  [[nodiscard]] Check check(CheckKind kind, std::uint32_t seed) const;
  /// `function<Shape>(index, input, weight)` gives the sum of one output.
  [[nodiscard]] Reference reference(std::string_view header, std::string_view function,
                                    std::vector<Routine::Constant> constants) const;
  /// The output at `index`, from its sum.
  [[nodiscard]] double finish(double sum, const Check& check, std::int64_t index) const;
};

}  // namespace kernfit
