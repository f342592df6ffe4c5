#pragma once

#include "kernels/device/layouts.cuh"

namespace kf {

KF_DEVICE float relu(float x) { return at_least(x, 0.0f); }
KF_DEVICE float relu6(float x) { return at_most(relu(x), 6.0f); }
KF_DEVICE float leaky_relu(float x, float slope) { return x < 0.0f ? x * slope : x; }
KF_DEVICE float sigmoid(float x) { return __fdividef(1.0f, 1.0f + __expf(-x)); }
KF_DEVICE float silu(float x) { return x * sigmoid(x); }
KF_DEVICE float hardsigmoid(float x) { return relu6(x + 3.0f) * (1.0f / 6.0f); }
KF_DEVICE float hardswish(float x) { return x * hardsigmoid(x); }
template <class Element>
KF_DEVICE float gelu(float x) {
  if (Element::kBytes == 4) return 0.5f * x * (1.0f + erff(x * 0.70710678f));
  // A minimax fit of log2 of the normal tail. It is within 7e-7 of the definition, at a third of erff's cost.
  const float a = fminf(fabsf(x), 9.0f);
  const float tail =
      ((((-0.000494235833f * a + 0.0072435189f) * a - 0.0522577427f) * a - 0.459486342f) * a - 1.151036f) * a;
  return relu(x) - a * power_of_two(tail - 1.0f);
}
KF_DEVICE float gelu_tanh(float x) { return x * sigmoid(x * (1.59576912f + 0.07135482f * x * x)); }
KF_DEVICE float tanh(float x) { return tanhf(x); }

struct OutputBuffers {
  const char* bias;
  const char* residual;
  char* output;
};

// Where a run of adjacent output channels belongs.
struct Site {
  unsigned pixel;
  // Within the group.
  unsigned channel;
  // False for a pixel beyond the end of the tensor.
  bool live;
};

// The fused epilogue. It takes sums straight from registers, in runs of `Run` adjacent channels.
template <class P, int Run>
class Output {
 public:
  KF_DEVICE Output(OutputBuffers buffers, unsigned group) : buffers_(buffers), group_(group) {}

  // A bias that comes first in the epilogue is what the sums start from: its latency then hides behind the
  // first tile's. Of the parts of a split sum, only one is `leading`.
  KF_DEVICE void initial(unsigned channel, bool leading, float (&values)[Run]) const {
    load_bias(channel, P::kEarlyBias && leading, values);
  }

  template <int Count, class SiteOf>
  KF_DEVICE void store(const float (&sums)[Count][Run], SiteOf site_of) const {
    // Residuals are loaded a batch ahead of their use, so that their latencies overlap.
    constexpr int kBatch = lesser(Count, 8);
#pragma unroll
    for (int first = 0; first < Count; first += kBatch) {
      Piece residuals[kBatch][kPieces] = {};
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (P::kResidual && first + i < Count) load_residual(site_of(first + i), residuals[i]);
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (first + i < Count)
          store_run(site_of(first + i), sums[lesser(first + i, Count - 1)], residuals[i]);
      }
    }
  }

 private:
  using Element = typename P::Element;
  static constexpr int kVector = lesser(P::kOutVector, Run);
  static constexpr int kPieces = Run / kVector;
  using Piece = Bits<kVector * Element::kBytes>;

  static KF_DEVICE bool has_channel(unsigned channel) { return P::kColumnsFit || channel < P::kColumns; }

  KF_DEVICE Place place_of(Site site, int piece) const {
    const unsigned channel = site.channel + piece * kVector;
    const Place place = output_place<P>(typename P::Layout(), group_, site.pixel, channel);
    return {place.index, place.exists && site.live && has_channel(channel)};
  }

  KF_DEVICE void load_bias(unsigned channel, bool wanted, float (&values)[Run]) const {
    constexpr int kWidth = lesser(kVector, 4);
#pragma unroll
    for (int i = 0; i < Run; i += kWidth) {
      const char* address =
          element_at<F32>(buffers_.bias, bias_index<P>(typename P::Layout(), group_, channel + i));
      to_floats<F32>(load_or_zero<kWidth * 4>(address, wanted && has_channel(channel + i)), values + i);
    }
  }

  KF_DEVICE void load_residual(Site site, Piece (&pieces)[kPieces]) const {
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) {
      const Place place = place_of(site, piece);
      pieces[piece] =
          load_or_zero<sizeof(Piece)>(element_at<Element>(buffers_.residual, place.index), place.exists);
    }
  }

  KF_DEVICE void store_run(Site site, const float (&sums)[Run], const Piece (&residuals)[kPieces]) const {
    float bias[Run];
    load_bias(site.channel, P::kLateBias && site.live, bias);
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) {
      float values[kVector];
      to_floats<Element>(residuals[piece], values);
#pragma unroll
      for (int i = 0; i < kVector; ++i) {
        values[i] = P::epilogue(sums[piece * kVector + i], bias[piece * kVector + i], values[i]);
      }
      const Piece result = from_floats<Element, kVector>(values);
      const Place place = place_of(site, piece);
      if (place.exists) store_global(element_at<Element>(buffers_.output, place.index), result);
    }
  }

  OutputBuffers buffers_;
  unsigned group_;
};

}  // namespace kf
