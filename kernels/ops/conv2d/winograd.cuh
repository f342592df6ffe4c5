#pragma once

#include "kernels/gemm/output.cuh"

// The two transforms of a Winograd convolution. Between them, each point of a tile's patch is a GEMM
// over the channels. Both are bound by memory. A thread takes a run of channels of one tile, and
// keeps it in registers.

namespace kf {

// Applies P::transform down the columns of a square of runs, and then along its rows.
template <class P, int From, int To>
KF_DEVICE void transform_square(const float (&from)[From * From][P::kRun], float (&to)[To * To][P::kRun]) {
#pragma unroll
  for (int i = 0; i < P::kRun; ++i) {
    float columns[From][To];
    float line[From];
#pragma unroll
    for (int x = 0; x < From; ++x) {
#pragma unroll
      for (int y = 0; y < From; ++y) line[y] = from[y * From + x][i];
      P::transform(line, columns[x]);
    }
#pragma unroll
    for (int y = 0; y < To; ++y) {
      float row[To];
#pragma unroll
      for (int x = 0; x < From; ++x) line[x] = columns[x][y];
      P::transform(line, row);
#pragma unroll
      for (int x = 0; x < To; ++x) to[y * To + x][i] = row[x];
    }
  }
}

// Where a run of channels lies in [point, tile, channel].
template <class P, int Channels, class Byte>
KF_DEVICE Byte* first_point(Byte* buffer, unsigned image, unsigned tile_y, unsigned tile_x,
                            unsigned channel) {
  return element_at<typename P::Element>(
      buffer, ((image * P::kTilesDown + tile_y) * P::kTilesAcross + tile_x) * Channels + channel);
}

template <class P>
struct WinogradInput {
  unsigned thread_;
  const char* input_;
  char* patches_;

  KF_DEVICE void run(unsigned image, unsigned tile_y, unsigned tile_x, unsigned channel_run) const {
    const unsigned channel = channel_run * P::kRun;
    const unsigned top = tile_y * P::kTile - P::kPadTop;
    const unsigned left = tile_x * P::kTile - P::kPadLeft;
    float pixels[kPoints][P::kRun];
#pragma unroll
    for (int i = 0; i < kPoints; ++i) {
      const unsigned y = top + i / kSide;
      const unsigned x = left + i % kSide;
      const unsigned index = ((image * P::kHeight + y) * P::kWidth + x) * P::kInPitch + channel;
      to_floats<typename P::Element>(
          load_or_zero<P::Element::kBytes * P::kRun>(element_at<typename P::Element>(input_, index),
                                                     y < P::kHeight && x < P::kWidth),
          pixels[i]);
    }
    float points[kPoints][P::kRun];
    transform_square<P, kSide, kSide>(pixels, points);
    char* const first = first_point<P, P::kChannels>(patches_, image, tile_y, tile_x, channel);
#pragma unroll
    for (int i = 0; i < kPoints; ++i)
      store_global(element_at<typename P::Element>(first, i * P::kTiles * P::kChannels),
                   from_floats<typename P::Element, P::kRun>(points[i]));
  }

 private:
  static constexpr int kSide = P::kTile + 2;
  static constexpr int kPoints = kSide * kSide;
};

template <class P>
class WinogradOutput {
 public:
  KF_DEVICE WinogradOutput(unsigned, const char* products, const char* bias, const char* residual,
                           char* output)
      : products_(products), output_({bias, residual, output}, 0) {}

  KF_DEVICE void run(unsigned image, unsigned tile_y, unsigned tile_x, unsigned channel_run) const {
    const unsigned channel = channel_run * P::kRun;
    const char* const first = first_point<P, P::kOutChannels>(products_, image, tile_y, tile_x, channel);
    float points[kPoints][P::kRun];
#pragma unroll
    for (int i = 0; i < kPoints; ++i)
      to_floats<typename P::Element>(
          load_global<P::Element::kBytes * P::kRun>(
              element_at<typename P::Element>(first, i * P::kTiles * P::kOutChannels)),
          points[i]);
    float bias[P::kRun];
    output_.initial(channel, true, bias);

    float outputs[kPixels][P::kRun];
    transform_square<P, kSide, P::kTile>(points, outputs);
#pragma unroll
    for (int i = 0; i < kPixels * P::kRun; ++i) outputs[i / P::kRun][i % P::kRun] += bias[i % P::kRun];
    output_.store(outputs, [&](int pixel) {
      const unsigned y = tile_y * P::kTile + pixel / P::kTile;
      const unsigned x = tile_x * P::kTile + pixel % P::kTile;
      return Site{(image * P::kOutHeight + y) * P::kOutWidth + x, channel,
                  (P::kOutHeight % P::kTile == 0 || y < P::kOutHeight) &&
                      (P::kOutWidth % P::kTile == 0 || x < P::kOutWidth)};
    });
  }

 private:
  static constexpr int kSide = P::kTile + 2;
  static constexpr int kPoints = kSide * kSide;
  static constexpr int kPixels = P::kTile * P::kTile;

  const char* products_;
  Output<P, P::kRun> output_;
};

}  // namespace kf
