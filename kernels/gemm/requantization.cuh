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

  KF_DEVICE float epilogue(float x, float bias, float residual) const {
    if (P::Residual::kBytes == 1) residual = (residual - numbers_[3]) * numbers_[2];
    return P::epilogue(x, bias, residual);
  }

  // The epilogue's results as the output holds them.
  template <int Count>
  KF_DEVICE Bits<Count * P::Element::kBytes> pack(const float* values) const {
    return pack<Count>(Element(), values);
  }

  // One result, for from_floats to round and saturate.
  KF_DEVICE float quantize(float value) const { return P::kScaled ? quantize(Element(), value) : value; }

 private:
  using Element = typename P::Element;

  template <class Real>
  KF_DEVICE float quantize(Real, float value) const {
    return Real::kBytes == 1 ? value * numbers_[0] : value;
  }

  // ONNX rounds before it adds the zero point. A sum with kRounder has no fraction.
  template <bool Unsigned>
  KF_DEVICE float quantize(Int8<Unsigned>, float value) const {
    constexpr float kRounder = 12582912.0f;
    return fmaf(value, numbers_[0], kRounder) + (numbers_[1] - kRounder);
  }

  template <int Count, class Real>
  KF_DEVICE Bits<Count * Real::kBytes> pack(Real, const float* values) const {
    float quantized[Count];
#pragma unroll
    for (int i = 0; i < Count; ++i) quantized[i] = quantize(values[i]);
    return from_floats<Real, Count>(quantized);
  }

  template <int Count, bool Unsigned>
  KF_DEVICE Bits<Count> pack(Int8<Unsigned>, const float* values) const {
    const auto whole = [&](int i) {
      return rounded_product(values[min(i, Count - 1)], P::kScaled ? numbers_[0] : 1.0f) +
             static_cast<int>(numbers_[1]);
    };
    Bits<Count> bits;
#pragma unroll
    for (int i = 0; i < Count; i += 4)
      bits.word[i / 4] = integers_to_bytes<Unsigned>({whole(i), whole(i + 1), whole(i + 2), whole(i + 3)});
    return bits;
  }

  float numbers_[4];
};

}  // namespace kf
