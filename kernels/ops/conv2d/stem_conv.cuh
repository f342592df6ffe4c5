#pragma once

#include "kernels/ops/conv2d/patch_conv.cuh"

namespace kf {

// DirectConv for few input channels. Such pixels are too small to copy in vectors, so each is loaded by
// itself and padded to 8 or 16 bytes. A fragment then spans adjacent taps.
template <class P>
class StemCore {
 public:
  // As WidePatch's.
  static constexpr int kParts = P::kFilterHeight;
  static constexpr int kPartSteps = P::kRowSteps;
  static constexpr int kChunkBytes = 16 * P::kDilationX;

  static KF_DEVICE unsigned part(int r) { return r * P::kDilationY * P::kPatchWidth * P::kPixelBytes; }
  static KF_DEVICE SharedOffset window(unsigned y, unsigned x) {
    return P::kPatch + (y * P::kStrideY * P::kPatchWidth + x * P::kStrideX) * P::kPixelBytes;
  }

  static KF_DEVICE void load(const char* input, FusedBuffers fused, unsigned image, unsigned first_y,
                             unsigned first_x, unsigned thread) {
    // All of a batch's loads are under way before the first is stored.
    constexpr int kBatch = min(ceil_div(kPatchPixels, P::kThreads), 8);
    for (unsigned first = thread; first < kPatchPixels; first += kBatch * P::kThreads) {
      unsigned numbers[kBatch];
      bool valid[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const PatchPixel pixel = patch_pixel<P>(image, first_y, first_x, first + i * P::kThreads);
        numbers[i] = pixel.number;
        valid[i] = pixel.valid;
      }
      Pixel pixels[kBatch] = {};
      load_pixels(ProducerOf<P>(), input, fused, numbers, valid, pixels);
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const unsigned place = first + i * P::kThreads;
        if (place < kPatchPixels) store_shared(P::kPatch + place * P::kPixelBytes, pixels[i]);
      }
    }
  }

  template <class Warp>
  static KF_DEVICE void multiply(Warp& warp, unsigned warp_y, unsigned lane) {
    constexpr int kStepChunks = Warp::kStepBytes / 16;
    constexpr int kSteps = 2 * P::kRowSteps / kStepChunks;
    const auto window_of = [&](int i) {
      const unsigned pixel = i * 16 + Warp::row_of_a(lane);
      return window(warp_y * P::kWarpHeight + pixel / P::kTileWidth, pixel % P::kTileWidth) +
             Warp::chunk_of_a(lane) * kChunkBytes;
    };
#pragma unroll(P::kRowUnroll)
    for (int r = 0; r < P::kFilterHeight; ++r) {
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        const unsigned taps = part(r) + step * kStepChunks * kChunkBytes;
        warp.multiply(Fragments<Warp, P::kWarpHeight * P::kTileWidth>::load(
            [&](int i) { return window_of(i) + taps; }, (r * kSteps + step) * P::kTileN * Warp::kStepBytes,
            lane));
      }
    }
  }

 private:
  using Element = typename P::ElementA;
  using Pixel = Bits<P::kPixelBytes>;
  static constexpr int kPatchPixels = P::kPatchHeight * P::kPatchWidth;

  template <int Count>
  static KF_DEVICE void load_pixels(NotFused, const char* input, FusedBuffers,
                                    const unsigned (&numbers)[Count], const bool (&valid)[Count],
                                    Pixel (&pixels)[Count]) {
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      const char* first = element_at<Element>(input, numbers[i] * P::kInPitch);
#pragma unroll
      for (int byte = 0; byte < P::kChannels * Element::kBytes; byte += Element::kBytes) {
        const unsigned value = load_or_zero<Element::kBytes>(first + byte, valid[i]).word[0];
        pixels[i].word[byte / 4] |= value << byte % 4 * 8;
      }
    }
  }

  template <class Producer, int Count>
  static KF_DEVICE void load_pixels(Producer, const char* input, FusedBuffers fused,
                                    const unsigned (&numbers)[Count], const bool (&valid)[Count],
                                    Pixel (&pixels)[Count]) {
    constexpr int kRoom = P::kPixelBytes / Element::kBytes;
    float channels[kRoom][Count][1] = {};
#pragma unroll
    for (int channel = 0; channel < P::kChannels; ++channel)
      Producer::compute(input, fused, numbers, valid, channel, channels[channel]);
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      float values[kRoom];
#pragma unroll
      for (int channel = 0; channel < kRoom; ++channel) values[channel] = channels[channel][i][0];
      pixels[i] = from_floats<Element, kRoom>(values);
    }
  }
};

template <class P>
using StemConv = DirectConv<P, StemCore<P>>;

}  // namespace kf
