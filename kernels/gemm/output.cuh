#pragma once

#include "kernels/gemm/layouts.cuh"
#include "kernels/ir/scalar_math.cuh"

namespace kf {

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
    constexpr int kBatch = min(Count, 8);
#pragma unroll
    for (int first = 0; first < Count; first += kBatch) {
      Piece residuals[kBatch][kPieces] = {};
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (P::kResidual && first + i < Count) load_residual(site_of(first + i), residuals[i]);
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (first + i < Count) store_run(site_of(first + i), sums[min(first + i, Count - 1)], residuals[i]);
      }
    }
  }

 private:
  using Element = typename P::Element;
  static constexpr int kVector = min(P::kOutVector, Run);
  static constexpr int kPieces = Run / kVector;
  using Piece = Bits<kVector * Element::kBytes>;

  static KF_DEVICE bool has_channel(unsigned channel) { return P::kColumnsFit || channel < P::kColumns; }

  KF_DEVICE Place place_of(Site site, int piece) const {
    const unsigned channel = site.channel + piece * kVector;
    const Place place = output_place<P>(typename P::Layout(), group_, site.pixel, channel);
    return {place.index, place.exists && site.live && has_channel(channel)};
  }

  KF_DEVICE void load_bias(unsigned channel, bool wanted, float (&values)[Run]) const {
    constexpr int kWidth = min(kVector, 4);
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
