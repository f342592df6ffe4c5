#pragma once

#include "kernels/gemm/layouts.cuh"
#include "kernels/gemm/requantization.cuh"

namespace kf {

struct OutputBuffers {
  const char* bias;
  const char* residual;
  char* output;
};

// Where a run of adjacent outputs belongs.
struct Site {
  unsigned row;
  unsigned column;
  // False for a row beyond the end of the tensor.
  bool live;
};

// The fused epilogue. It takes accumulators straight from registers, in runs of `Run` adjacent columns.
// Runs that are `Period` apart have the same columns. With `IntegerSums`, the floats hold the bits of
// integers.
template <class P, int Run, int Period = 0, bool IntegerSums = P::kIntegerSums>
class Output {
 public:
  // `first_column` is where `buffers` start within the residual and the output.
  KF_DEVICE Output(OutputBuffers buffers, unsigned batch, unsigned first_column = 0)
      : buffers_(buffers), batch_(batch), first_column_(first_column) {}

  // A bias that comes first in the epilogue is what the accumulators start from: its latency then hides
  // behind the first tile's. Under split-K and sliced-K, only one part is `leading`.
  KF_DEVICE void initial(unsigned column, bool leading, float (&values)[Run]) const {
    load_columns(0, column, P::kEarlyBias && leading, values);
  }

  template <int Count, class SiteOf>
  KF_DEVICE void store(const float (&acc)[Count][Run], SiteOf site_of) const {
    // Scaled runs go column by column, so that each scale is loaded once.
    constexpr int kRows = P::kScaled && Period > 0 ? Count / max(Period, 1) : 1;
    const auto run_at = [](int i) { return i < Count ? i % kRows * (Count / kRows) + i / kRows : 0; };
    const Requantization<P> requantization(buffers_.bias);
    Columns columns;
    // Residuals are loaded a batch ahead of their use, so that their latencies overlap.
    constexpr int kBatch = min(Count, 8);
#pragma unroll
    for (int first = 0; first < Count; first += kBatch) {
      Residual residuals[kBatch][kPieces] = {};
#pragma unroll
      for (int i = first; i < first + kBatch; ++i) {
        if (P::kResidual && i < Count) load_residual(site_of(run_at(i)), residuals[i - first]);
      }
#pragma unroll
      for (int i = first; i < first + kBatch; ++i) {
        if (i >= Count) continue;
        const Site site = site_of(run_at(i));
        if (i % kRows == 0) {
          load_columns(Requantization<P>::kBiases, site.column, P::kScaled || (P::kLateBias && site.live),
                       columns.bias);
          load_columns(Requantization<P>::kScales, site.column, P::kScaled, columns.scale);
        }
        store_run(site, acc[run_at(i)], columns, requantization, residuals[i - first]);
      }
    }
  }

  // For a chain's first layer: the values that it would store, before they are rounded.
  KF_DEVICE void finish(unsigned column, const float (&acc)[Run], float (&values)[Run]) const {
    const Requantization<P> requantization(buffers_.bias);
    Columns columns;
    load_columns(Requantization<P>::kBiases, column, P::kScaled, columns.bias);
    load_columns(Requantization<P>::kScales, column, P::kScaled, columns.scale);
#pragma unroll
    for (int i = 0; i < Run; ++i)
      values[i] = requantization.quantize(requantization.epilogue(columns.scaled(acc[i], i), 0.0f, 0.0f));
  }

 private:
  using Element = typename P::Element;
  static constexpr int kVector = min(P::kOutVector, Run);
  static constexpr int kPieces = Run / kVector;
  using Residual = Bits<kVector * P::Residual::kBytes>;

  struct Columns {
    float bias[Run];
    float scale[Run];

    KF_DEVICE float scaled(float acc, int i) const {
      const float sum = IntegerSums ? static_cast<float>(__float_as_int(acc)) : acc;
      return P::kScaled ? fmaf(sum, scale[i], bias[i]) : sum;
    }
  };

  static KF_DEVICE bool has_column(unsigned column) { return P::kTilesFitN || column < P::kN; }

  KF_DEVICE Place place_of(Site site, int piece, unsigned pitch) const {
    const unsigned column = site.column + piece * kVector;
    const Place place = output_place<P>(typename P::Layout(), pitch, batch_, site.row, column);
    return {place.index, place.exists && site.live && has_column(column)};
  }

  KF_DEVICE void load_columns(unsigned start, unsigned column, bool wanted, float (&values)[Run]) const {
    constexpr int kWidth = min(kVector, 4);
#pragma unroll
    for (int i = 0; i < Run; i += kWidth) {
      const char* address = element_at<F32>(element_at<F32>(buffers_.bias, start + first_column_),
                                            bias_index<P>(typename P::Layout(), batch_, column + i));
      to_floats<F32>(load_or_zero<kWidth * 4>(address, wanted && has_column(column + i)), values + i);
    }
  }

  KF_DEVICE void load_residual(Site site, Residual (&pieces)[kPieces]) const {
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) {
      const Place place = place_of(site, piece, P::kResidualPitch);
      pieces[piece] = load_or_zero<sizeof(Residual)>(
          element_at<typename P::Residual>(buffers_.residual, place.index), place.exists);
    }
  }

  KF_DEVICE void store_run(Site site, const float (&acc)[Run], const Columns& columns,
                           const Requantization<P>& requantization,
                           const Residual (&residuals)[kPieces]) const {
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) {
      float values[kVector];
      to_floats<typename P::Residual>(residuals[piece], values);
#pragma unroll
      for (int i = 0; i < kVector; ++i) {
        const int at = piece * kVector + i;
        values[i] = requantization.epilogue(columns.scaled(acc[at], at), columns.bias[at], values[i]);
      }
      const auto result = requantization.template pack<kVector>(values);
      const Place place = place_of(site, piece, P::kOutPitch);
      if (place.exists) store_global(element_at<Element>(buffers_.output, place.index), result);
    }
  }

  OutputBuffers buffers_;
  unsigned batch_;
  unsigned first_column_;
};

}  // namespace kf
