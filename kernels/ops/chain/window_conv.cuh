#pragma once

#include "kernels/gemm/output.cuh"
#include "kernels/ops/conv2d/patches.cuh"

namespace kf {

// A convolution, and then a window over each of its channels: a depthwise filter, a maximum or a mean. A
// block computes the first result for all pixels that its windows cover, and leaves it in shared memory.
// `Core` does that convolution's arithmetic, and P::Second describes the window.
template <class P, class Core>
struct WindowConv {
  unsigned thread_;
  const char* input_;
  const char* weights_;
  const char* first_bias_;
  const char* taps_;
  OutputBuffers out_;
  FusedBuffers fused_;

  KF_DEVICE void run(unsigned image, unsigned tile_y, unsigned tile_x, unsigned panel) const {
    copy_weights<P, P::kTaps>(0, weights_ + 1ull * panel * P::kTaps, thread_);
    copy_weights<P, P::kPatch - P::kTaps>(P::kTaps, taps_ + 1ull * panel * (P::kPatch - P::kTaps), thread_);
    griddep_wait();
    griddep_launch_dependents();
    const unsigned top = tile_y * P::kTileHeight * S::kStrideY - S::kPadTop;
    const unsigned left = tile_x * P::kTileWidth * S::kStrideX - S::kPadLeft;
    Core::Patch::load(input_, fused_, image, top, left, thread_);
    cp_async_commit();
    const Output<P, Core::kRun> first({first_bias_}, 0);
    const Core core(first, panel * P::kTileN, thread_);
    // A thread keeps its channels from item to item.
    const unsigned column = thread_ % kRuns * kRun;
    float bias[kRun];
    SecondOutput(out_, 0).initial(panel * P::kTileN + column, true, bias);
    cp_async_wait<0>();
    __syncthreads();  // The patch and the weights are there.

    core.multiply([&](unsigned pixel, unsigned first_column, const float(&acc)[Core::kRun]) {
      const bool inside =
          top + pixel / P::kFirstWidth < S::kHeight && left + pixel % P::kFirstWidth < S::kWidth;
      float values[Core::kRun];
      first.finish(panel * P::kTileN + first_column, acc, values);
#pragma unroll
      for (int i = 0; i < Core::kRun; ++i) values[i] = inside ? values[i] : identity();
      if (pixel < P::kFirstPixels)
        store_shared(first_result(pixel, first_column), from_floats<Element, Core::kRun>(values));
    });
    __syncthreads();  // The first result is there.

    constexpr int kAcross = P::kTileWidth / P::kSpan;
    constexpr int kTogether = P::kThreads / kRuns;
#pragma unroll 1
    for (unsigned item = thread_ / kRuns; item < P::kTileHeight * kAcross && thread_ < kTogether * kRuns;
         item += kTogether) {
      float acc[P::kSpan][kRun];
#pragma unroll
      for (int i = 0; i < P::kSpan * kRun; ++i) acc[i / kRun][i % kRun] = bias[i % kRun] + identity();
      const unsigned y = item % P::kTileHeight;
      const unsigned x = item / P::kTileHeight * P::kSpan;
      slide(y * S::kStrideY * P::kFirstWidth + x * S::kStrideX, column, acc);
      SecondOutput(out_, 0).store(acc, [&](int i) {
        const unsigned out_y = tile_y * P::kTileHeight + y;
        const unsigned out_x = tile_x * P::kTileWidth + x + i;
        return Site{(image * S::kOutHeight + out_y) * S::kOutWidth + out_x, panel * P::kTileN + column,
                    out_y < S::kOutHeight && out_x < S::kOutWidth};
      });
    }
  }

 private:
  using S = typename P::Second;
  using Element = typename P::Element;
  static constexpr int kRun = min(16 / Element::kBytes, 8);
  static constexpr int kRunBytes = kRun * Element::kBytes;
  static constexpr int kRuns = P::kTileN / kRun;
  static constexpr int kRowBytes = P::kTileN * Element::kBytes;
  // FP32 holds a window's sum of integers exactly.
  using SecondOutput = Output<S, kRun, 1, false>;

  static KF_DEVICE float identity() { return S::kMaximum ? -infinity() : 0.0f; }

  static KF_DEVICE SharedOffset first_result(unsigned pixel, unsigned column) {
    return P::kFirstResult + pixel * (kRowBytes + 16) + column * Element::kBytes;
  }

  // The windows of P::kSpan outputs in a row, which share their loads.
  static KF_DEVICE void slide(unsigned corner, unsigned column, float (&acc)[P::kSpan][kRun]) {
    constexpr int kColumns = (P::kSpan - 1) * S::kStrideX + (S::kFilterWidth - 1) * S::kDilationX + 1;
    constexpr int kUnroll = S::kFilterHeight <= 3 ? S::kFilterHeight : 1;
#pragma unroll(kUnroll)
    for (int r = 0; r < S::kFilterHeight; ++r) {
      float weights[S::kFilterWidth][kRun];
#pragma unroll
      for (int s = 0; s < S::kFilterWidth; ++s) load_tap(r * S::kFilterWidth + s, column, weights[s]);
#pragma unroll
      for (int x = 0; x < kColumns; ++x) {
        float values[kRun];
        to_floats<Element>(
            load_shared<kRunBytes>(first_result(corner + r * S::kDilationY * P::kFirstWidth + x, column)),
            values);
#pragma unroll
        for (int s = 0; s < S::kFilterWidth; ++s) {
          const int before = x - s * S::kDilationX;
          if (before >= 0 && before % S::kStrideX == 0 && before / S::kStrideX < P::kSpan)
            take(values, weights[s], acc[before / S::kStrideX]);
        }
      }
    }
  }

  static KF_DEVICE void load_tap(int tap, unsigned column, float (&weights)[kRun]) {
#pragma unroll
    for (int i = 0; i < kRun; ++i) weights[i] = 1.0f / (S::kFilterHeight * S::kFilterWidth);
    if (P::kPatch > P::kTaps)
      to_floats<typename S::ElementB>(
          load_shared<kRunBytes>(P::kTaps + tap * kRowBytes + column * Element::kBytes), weights);
  }

  static KF_DEVICE void take(const float (&values)[kRun], const float (&weights)[kRun], float (&acc)[kRun]) {
#pragma unroll
    for (int i = 0; i < kRun; ++i)
      acc[i] = S::kMaximum ? fmaxf(acc[i], values[i]) : fmaf(values[i], weights[i], acc[i]);
  }
};

// Where the window of one of the first result's pixels starts. Those past the last repeat it.
template <class P, class Patch>
KF_DEVICE SharedOffset first_window(unsigned pixel) {
  const unsigned within = pixel < P::kFirstPixels ? pixel : P::kFirstPixels - 1;
  return Patch::window(within / P::kFirstWidth, within % P::kFirstWidth);
}

// WindowConv's first layer in FP32 multiply-adds. A thread takes four pixels for a run of channels, and the
// weights lie as [tap, channel, column].
template <class P>
class SimtWindowCore {
  using Element = typename P::Element;

 public:
  using Patch = WidePatch<P>;
  static constexpr int kRun = 16 / Element::kBytes;

  KF_DEVICE SimtWindowCore(const Output<P, kRun>& first, unsigned first_column, unsigned thread)
      : thread_(thread) {
    first.initial(first_column + column(), true, bias_);
  }

  template <class Give>
  KF_DEVICE void multiply(Give give) const {
    constexpr int kGroups = ceil_div(P::kFirstPixels, kPixels);
    constexpr int kTogether = P::kThreads / kRuns;
#pragma unroll 1
    for (unsigned group = thread_ / kRuns; group < kGroups && thread_ < kTogether * kRuns;
         group += kTogether) {
      float acc[kPixels][kRun];
      SharedOffset windows[kPixels];
#pragma unroll
      for (int i = 0; i < kPixels * kRun; ++i) acc[i / kRun][i % kRun] = bias_[i % kRun];
#pragma unroll
      for (int i = 0; i < kPixels; ++i) windows[i] = first_window<P, Patch>(group + i * kGroups);
#pragma unroll 1
      for (int tap = 0; tap < P::kFilterHeight * P::kFilterWidth; ++tap) {
#pragma unroll 2
        for (int byte = 0; byte < P::kChannels * Element::kBytes; byte += 16) {
          add(windows, Patch::tap(tap / P::kFilterWidth, tap % P::kFilterWidth) + byte,
              (tap * P::kPixelBytes + byte) * P::kTileN, acc);
        }
      }
#pragma unroll
      for (int i = 0; i < kPixels; ++i) give(group + i * kGroups, column(), acc[i]);
    }
  }

 private:
  static constexpr int kPixels = 4;
  static constexpr int kRuns = P::kTileN / kRun;

  KF_DEVICE unsigned column() const { return thread_ % kRuns * kRun; }

  KF_DEVICE void add(const SharedOffset (&windows)[kPixels], unsigned within, SharedOffset weights,
                     float (&acc)[kPixels][kRun]) const {
    float inputs[kPixels][kRun];
#pragma unroll
    for (int i = 0; i < kPixels; ++i) to_floats<Element>(load_shared<16>(windows[i] + within), inputs[i]);
#pragma unroll
    for (int k = 0; k < kRun; ++k) {
      float row[kRun];
      to_floats<Element>(load_shared<16>(weights + (k * P::kTileN + column()) * Element::kBytes), row);
#pragma unroll
      for (int i = 0; i < kPixels * kRun; ++i)
        acc[i / kRun][i % kRun] = fmaf(inputs[i / kRun][k], row[i % kRun], acc[i / kRun][i % kRun]);
    }
  }

  unsigned thread_;
  float bias_[kRun];
};

template <class P>
using SimtWindowConv = WindowConv<P, SimtWindowCore<P>>;

}  // namespace kf
