#pragma once

#include "kernels/device/output.cuh"

namespace kf {

// One thread's tile of a convolution whose groups have one input channel: a few rows and columns of a run of
// channels. Such layers are bound by memory, so each input that the tile needs is loaded once, as a vector. A
// filter too large for the registers is taken a few taps at a time.
template <class P>
class DepthwiseConv {
 public:
  KF_DEVICE DepthwiseConv(unsigned, const char* input, const char* weights, const char* bias,
                          const char* residual, char* output)
      : input_(input), weights_(weights), output_({bias, residual, output}, 0) {}

  KF_DEVICE void run(unsigned image, unsigned tile_y, unsigned tile_x, unsigned channel_run) const {
    const unsigned channel = channel_run * kRun;
    const unsigned first_y = tile_y * P::kTileHeight;
    const unsigned first_x = tile_x * P::kTileWidth;
    Sums sums;
    output_.initial(channel, true, sums[0]);
#pragma unroll
    for (int i = kRun; i < kPixels * kRun; ++i) sums[i / kRun][i % kRun] = sums[0][i % kRun];

#pragma unroll 1
    for (int r = 0; r < P::kFilterHeight; r += P::kTapsDown) {
#pragma unroll 1
      for (int s = 0; s < P::kFilterWidth; s += P::kTapsAcross) {
        add_taps(image, first_y * P::kStrideY - P::kPadTop + r * P::kDilationY,
                 first_x * P::kStrideX - P::kPadLeft + s * P::kDilationX, r * P::kFilterWidth + s, channel,
                 sums);
      }
    }
    output_.store(sums, [&](int pixel) {
      const unsigned y = first_y + pixel / P::kTileWidth;
      const unsigned x = first_x + pixel % P::kTileWidth;
      return Site{(image * P::kOutHeight + y) * P::kOutWidth + x, channel,
                  (P::kOutHeight % P::kTileHeight == 0 || y < P::kOutHeight) &&
                      (P::kOutWidth % P::kTileWidth == 0 || x < P::kOutWidth)};
    });
  }

 private:
  using Element = typename P::Element;
  static constexpr int kRun = P::kRun;
  static constexpr int kRunBytes = kRun * Element::kBytes;
  static constexpr int kPixels = P::kTileHeight * P::kTileWidth;
  static constexpr int kMultiplier = P::kOutChannels / P::kChannels;
  static constexpr int kWindowHeight =
      (P::kTileHeight - 1) * P::kStrideY + (P::kTapsDown - 1) * P::kDilationY + 1;
  static constexpr int kWindowWidth =
      (P::kTileWidth - 1) * P::kStrideX + (P::kTapsAcross - 1) * P::kDilationX + 1;
  using Sums = float[kPixels][kRun];

  KF_DEVICE void load_input(unsigned pixel, unsigned channel, bool valid, float (&values)[kRun]) const {
    if (kMultiplier == 1) {
      const char* address = element_at<Element>(input_, pixel * P::kChannels + channel);
      to_floats<Element>(load_or_zero<kRunBytes>(address, valid), values);
      return;
    }
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const char* address = element_at<Element>(input_, pixel * P::kChannels + (channel + i) / kMultiplier);
      to_floats<Element>(load_or_zero<Element::kBytes>(address, valid), values + i);
    }
  }

  // Every index into an array is a constant once the loops unroll, and loads that nothing uses disappear.
  KF_DEVICE void add_taps(unsigned image, unsigned top, unsigned left, unsigned first_tap, unsigned channel,
                          Sums& sums) const {
    float weights[P::kTapsDown][P::kTapsAcross][kRun];
#pragma unroll
    for (int tap = 0; tap < P::kTapsDown * P::kTapsAcross; ++tap) {
      const int r = tap / P::kTapsAcross;
      const int s = tap % P::kTapsAcross;
      const unsigned index = (first_tap + r * P::kFilterWidth + s) * P::kOutChannels + channel;
      to_floats<Element>(load_global<kRunBytes>(element_at<Element>(weights_, index)), weights[r][s]);
    }
#pragma unroll
    for (int down = 0; down < kWindowHeight; ++down) {
      float row[kWindowWidth][kRun];
#pragma unroll
      for (int right = 0; right < kWindowWidth; ++right) {
        const unsigned y = top + down;
        const unsigned x = left + right;
        load_input((image * P::kHeight + y) * P::kWidth + x, channel, y < P::kHeight && x < P::kWidth,
                   row[right]);
      }
#pragma unroll
      for (int r = 0; r < P::kTapsDown; ++r) {
        const int above = down - r * P::kDilationY;
        if (above >= 0 && above % P::kStrideY == 0 && above / P::kStrideY < P::kTileHeight) {
          add_row(row, weights[r], sums + above / P::kStrideY * P::kTileWidth);
        }
      }
    }
  }

  static KF_DEVICE void add_row(const float (&row)[kWindowWidth][kRun],
                                const float (&weights)[P::kTapsAcross][kRun], float (*sums)[kRun]) {
#pragma unroll
    for (int s = 0; s < P::kTapsAcross; ++s) {
#pragma unroll
      for (int x = 0; x < P::kTileWidth; ++x) {
#pragma unroll
        for (int i = 0; i < kRun; ++i) {
          sums[x][i] = fmaf(row[x * P::kStrideX + s * P::kDilationX][i], weights[s][i], sums[x][i]);
        }
      }
    }
  }

  const char* input_;
  const char* weights_;
  Output<P, kRun> output_;
};

}  // namespace kf
