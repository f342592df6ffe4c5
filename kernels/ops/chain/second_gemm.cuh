#pragma once

#include "kernels/gemm/mma_core.cuh"

namespace kf {

// TiledGemm's consumer for back-to-back GEMMs. The block holds whole rows of the first result, and leaves
// them in shared memory. Its warps then multiply those by a second B, which has been there since the block
// began.
template <class P>
class SecondGemm {
 public:
  KF_DEVICE SecondGemm(OutputBuffers first, unsigned, FusedBuffers second, unsigned first_m, unsigned rows,
                       unsigned thread)
      : first_(first, 0),
        second_({second.bias, second.residual, first.output}, 0),
        first_m_(first_m),
        rows_(rows),
        thread_(thread) {
    // These copies join the first tile's cp.async group.
    for (unsigned byte = thread * 16; byte < kPanels * kPanelBytes; byte += P::kThreads * 16) {
      Copies<16, 1> copy;
      copy.start(0, P::kSecondWeights + byte, second.weight + byte, true, true);
      copy.land(0, P::kSecondWeights + byte, true);
    }
  }

  KF_DEVICE void initial(unsigned column, bool leading, float (&values)[P::kRun]) const {
    first_.initial(column, leading, values);
  }

  template <int Count, class SiteOf>
  KF_DEVICE void store(const float (&acc)[Count][P::kRun], SiteOf site_of) const {
#pragma unroll
    for (int run = 0; run < Count; ++run) {
      const Site site = site_of(run);
      float values[P::kRun];
      first_.finish(site.column, acc[run], values);
      if (site.live)
        store_shared(row(site.row - first_m_) + P::Element::kBytes * site.column,
                     from_floats<typename P::Element, P::kRun>(values));
    }
    __syncthreads();  // The first result is there.
#pragma unroll 1
    for (unsigned part = thread_ / 32; part < kPanels * (P::kTileM / S::kPartM); part += P::kThreads / 32)
      multiply(part / kPanels * S::kPartM, part % kPanels);
  }

 private:
  using S = typename P::Second;
  using Warp = WarpMma<S, S::kPartM, S::kPartN>;
  static constexpr int kPanels = ceil_div(S::kN, S::kPartN);
  static constexpr int kRowBytes = P::Element::kBytes * P::kTileN;
  static constexpr int kPanelBytes = S::kPartN * kRowBytes;

  // The padding puts eight adjacent rows in eight groups of banks.
  static KF_DEVICE SharedOffset row(unsigned number) { return P::kFirstResult + number * (kRowBytes + 16); }

  KF_DEVICE void multiply(unsigned first_row, unsigned panel) const {
    const unsigned lane = thread_ % 32;
    float bias[Warp::kRunsPerRow][S::kRun];
#pragma unroll
    for (int run = 0; run < Warp::kRunsPerRow; ++run)
      second_.initial(panel * S::kPartN + Warp::column(run, lane), true, bias[run]);
    // The bias is added last, so that its latency hides behind the MMAs.
    Warp warp = {};
#pragma unroll
    for (int step = 0; step < kRowBytes / 32; ++step) {
      const auto a_row = [&](int i) {
        return row(first_row + i * 16 + lane % 16) + step * 32 + lane / 16 * 16;
      };
      warp.multiply(Fragments<Warp, S::kPartM>::load(
          a_row, P::kSecondWeights + panel * kPanelBytes + step * S::kPartN * 32, lane));
    }
    float acc[Warp::kRuns][S::kRun];
    warp.get(acc);
#pragma unroll
    for (int i = 0; i < (S::kEarlyBias ? Warp::kRuns * S::kRun : 0); ++i)
      acc[i / S::kRun][i % S::kRun] += bias[i / S::kRun % Warp::kRunsPerRow][i % S::kRun];
    second_.store(acc, [&](int run) {
      const unsigned m = first_m_ + first_row + Warp::row(run, lane);
      return Site{m, panel * S::kPartN + Warp::column(run, lane), P::kTilesFitM || m < rows_};
    });
  }

  Output<P, P::kRun> first_;
  Output<S, S::kRun, Warp::kRunsPerRow> second_;
  unsigned first_m_;
  unsigned rows_;
  unsigned thread_;
};

}  // namespace kf
