#pragma once

#include "kernels/gemm/output.cuh"
#include "kernels/gemm/warp_mma.cuh"
#include "kernels/ops/conv2d/patches.cuh"

namespace kf {

// A direct convolution on mma.sync. Unfolding would read each pixel once for every tap. Instead a block keeps
// all of its weights and its patch of the image in shared memory, and `Core` takes its fragments from there.
template <class P, class Core>
class DirectConv {
 public:
  KF_DEVICE DirectConv(unsigned thread, const char* input, const char* weights, const char* bias,
                       const char* residual, char* output, const char* fused_weight = nullptr,
                       const char* fused_bias = nullptr)
      : thread_(thread),
        input_(input),
        weights_(weights),
        fused_{fused_weight, fused_bias},
        output_({bias, residual, output}, 0) {}

  KF_DEVICE void run(unsigned image, unsigned tile_y, unsigned tile_x, unsigned panel, unsigned warp_y) {
    if (panel != resident_panel_) {
      resident_panel_ = panel;
      copy_weights<P, P::kPatch>(0, weights_ + 1ull * panel * P::kPatch, thread_);
      griddep_wait();
      griddep_launch_dependents();
    }
    Core::load(input_, fused_, image, tile_y * P::kTileHeight, tile_x * P::kTileWidth, thread_);
    cp_async_commit();

    const unsigned lane = thread_ % 32;
    Warp warp;
#pragma unroll
    for (int run = 0; run < Warp::kRunsPerRow; ++run) {
      float values[Warp::kRun];
      output_.initial(panel * P::kTileN + Warp::column(run, lane), true, values);
      warp.set_columns(run, values);
    }
    cp_async_wait<0>();
    __syncthreads();  // The patch and the weights are there.
    Core::multiply(warp, warp_y, lane);

    float acc[Warp::kRuns][Warp::kRun];
    warp.get(acc);
    output_.store(acc, [&](int run) {
      const unsigned pixel = Warp::row(run, lane);
      const unsigned y = tile_y * P::kTileHeight + warp_y * P::kWarpHeight + pixel / P::kTileWidth;
      const unsigned x = tile_x * P::kTileWidth + pixel % P::kTileWidth;
      return Site{(image * P::kOutHeight + y) * P::kOutWidth + x, panel * P::kTileN + Warp::column(run, lane),
                  y < P::kOutHeight && x < P::kOutWidth};
    });
  }

 private:
  using Warp = typename P::template Warp<P, P::kWarpHeight * P::kTileWidth, P::kTileN>;

  unsigned thread_;
  const char* input_;
  const char* weights_;
  FusedBuffers fused_;
  Output<P, Warp::kRun, Warp::kRunsPerRow> output_;
  unsigned resident_panel_ = ~0u;
};

// For pixels of 32 bytes and more. A fragment of the patch is loaded once for all rows of the filter that
// meet it, which keeps shared memory from being the limit.
template <class P>
struct WideCore : WidePatch<P> {
  using Patch = WidePatch<P>;

  template <class Warp>
  static KF_DEVICE void multiply(Warp& warp, unsigned warp_y, unsigned lane) {
    constexpr int kSteps = P::kPixelBytes / Warp::kStepBytes;
    const unsigned pixel = Warp::row_of_a(lane);
    const SharedOffset first =
        Patch::window(warp_y * P::kWarpHeight + pixel / kWidth, pixel % kWidth) + Warp::chunk_of_a(lane) * 16;
#pragma unroll(P::kRowUnroll)
    for (int s = 0; s < P::kFilterWidth; ++s) {
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        typename Warp::ColumnsB b[P::kFilterHeight];
#pragma unroll
        for (int r = 0; r < P::kFilterHeight; ++r)
          b[r] =
              Warp::load_b(((r * P::kFilterWidth + s) * kSteps + step) * P::kTileN * Warp::kStepBytes, lane);
#pragma unroll
        for (int i = 0; i < kPatchRows * kAcross; ++i)
          multiply_row(warp, b, first + Patch::tap(0, s) + step * Warp::kStepBytes, i / kAcross, i % kAcross);
      }
    }
  }

 private:
  // A fragment's 16 pixels are this wide, and a warp's tile has this many fragments across.
  static constexpr int kWidth = min(P::kTileWidth, 16);
  static constexpr int kAcross = P::kTileWidth / kWidth;
  static constexpr int kDown = P::kWarpHeight * kWidth / 16;
  static constexpr int kFragmentStride = 16 / kWidth * P::kStrideY;
  static constexpr int kPatchRows =
      (kDown - 1) * kFragmentStride + (P::kFilterHeight - 1) * P::kDilationY + 1;

  template <class Warp, class Columns>
  static KF_DEVICE void multiply_row(Warp& warp, const Columns (&b)[P::kFilterHeight], SharedOffset first,
                                     int y, int across) {
    Bits<16> a = {};
    bool is_loaded = false;
#pragma unroll
    for (int r = 0; r < P::kFilterHeight; ++r) {
      const int above = y - r * P::kDilationY;
      if (above < 0 || above % kFragmentStride != 0 || above / kFragmentStride >= kDown) continue;
      if (!is_loaded) {
        a = Warp::load_a(first + (y * P::kPatchWidth + across * 16 * P::kStrideX) * Patch::kPitch);
      }
      is_loaded = true;
      warp.multiply_rows(above / kFragmentStride * kAcross + across, a, b[r]);
    }
  }
};

template <class P>
using PatchConv = DirectConv<P, WideCore<P>>;

}  // namespace kf
