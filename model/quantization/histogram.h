#pragma once

#include <vector>

#include "core/host_tensor.h"
#include "model/quantization/quantization.h"

namespace kernfit {

/// The magnitudes of a tensor's elements, in bins that are under 1% wide. The order of the samples plays no
/// part.
class Histogram {
 public:
  /// `tensor` is in FP32. False if it has a NaN or an infinity.
  bool add(const HostTensor& tensor);
  void add(const Histogram& other);

  struct Fit {
    Quantization quantization;
    /// The relative error that it leaves, in the L2 norm.
    double error = 0;
  };
  /// For integers, the scale with the least squared error, unsigned if no element is negative. For FP8, the
  /// one that just holds the largest element. `dtype` is I8 or F8.
  [[nodiscard]] Fit fit(DType dtype) const;

 private:
  /// By the upper 16 bits of a magnitude in FP32.
  std::vector<std::int64_t> counts_ = std::vector<std::int64_t>(std::size_t{1} << 15);
  bool has_negatives_ = false;
};

}  // namespace kernfit
