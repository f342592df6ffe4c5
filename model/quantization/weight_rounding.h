#pragma once

#include "model/quantization/qdq_plan.h"

namespace kernfit {

/// The mean and the mean square of each channel of a layer's input, over the samples.
class ChannelMoments {
 public:
  /// `tensor` is in FP32.
  void add(const HostTensor& tensor, std::size_t axis);

  [[nodiscard]] std::size_t channels() const { return sums_.size(); }
  [[nodiscard]] double mean(std::size_t channel) const { return sums_[channel] / count_; }
  [[nodiscard]] double mean_square(std::size_t channel) const { return squares_[channel] / count_; }

 private:
  std::vector<double> sums_;
  std::vector<double> squares_;
  double count_ = 0;
};

/// As a tensor of this type holds it. It is never 0.
double stored_scale(double scale, DType real);

struct RoundedWeights {
  QdqPlan::Weights weights;
  /// In the L2 norm, and relative.
  double error = 0;
};

/// The scale that just holds each output channel. Those lie along `axis`, 0 or 1.
std::vector<double> least_scales(const HostTensor& weights, std::size_t axis, DType dtype);

/// With these scales, which are no less than those. Inputs are far from independent:
/// after a ReLU all are positive, and a filter's taps see nearly the same pixel. So each integer's rounding
/// error is passed on to the next weight, and the errors cancel in the output.
RoundedWeights rounded_weights(const HostTensor& given, std::size_t axis, DType dtype,
                               std::span<const double> scales, const ChannelMoments& inputs);

}  // namespace kernfit
