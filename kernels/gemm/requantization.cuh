#pragma once

#include "kernels/ir/scalar_math.cuh"

namespace kf {

// The end of an epilogue, where P::kScaled says that a layer has 8-bit tensors. Its bias is then the buffer
// "scales": see kernels/ops/scales.h.
template <class P>
class Requantization {
 public:
  // Where the channels' biases and scales start.
  static constexpr int kBiases = P::kScaled ? 4 : 0;
  static constexpr int kScales = kBiases + P::kScaledChannels;

  KF_DEVICE explicit Requantization(const char* scales) {
    to_floats<F32>(load_or_zero<16>(scales, P::kScaled), numbers_);
  }

  // The value to store. Packing rounds and saturates it.
  KF_DEVICE float epilogue(float x, float bias, float residual) const {
    if (P::Residual::kBytes == 1) residual = (residual - numbers_[3]) * numbers_[2];
    return quantize(typename P::Element(), P::epilogue(x, bias, residual));
  }

 private:
  template <class Element>
  KF_DEVICE float quantize(Element, float value) const {
    return Element::kBytes == 1 ? value * numbers_[0] : value;
  }

  // ONNX rounds before it adds the zero point. A sum with kRounder has no fraction.
  template <bool Unsigned>
  KF_DEVICE float quantize(Int8<Unsigned>, float value) const {
    constexpr float kRounder = 12582912.0f;
    return fmaf(value, numbers_[0], kRounder) + (numbers_[1] - kRounder);
  }

  float numbers_[4];
};

}  // namespace kf
