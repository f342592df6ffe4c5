#pragma once

#include "kernels/ptx/elements.cuh"

// Where LoaderA finds element (m, k) of A. K consists of taps, each of kTapK elements that are kStrideK
// apart, and a tap starts at the sum of its position and its row's. Where kBoundY or kBoundX is set, a sum
// beyond it is padding. A tap is evenly strided only within each kRunK elements.

namespace kf {

// A coordinate before the image wraps, and so fails the unsigned comparison with its bound.
struct Position {
  unsigned offset;
  unsigned y;
  unsigned x;
  // In a second tensor.
  unsigned second_offset;
};

template <class P>
struct OneTensor {
  // `step` is from the row's start.
  static KF_DEVICE const char* address(const char* a, const char*, Position row, unsigned step) {
    return element_at<typename P::ElementA>(a, row.offset + step);
  }
};

template <class P>
struct StridedMatrix : OneTensor<P> {
  static constexpr int kTapK = P::kK, kRunK = kTapK, kStrideK = P::kStrideK, kBoundY = 0, kBoundX = 0;

  static KF_DEVICE Position row(unsigned batch, unsigned m) {
    return {m * P::kStrideM + batch * P::kStrideBatch};
  }
  static KF_DEVICE Position tap(unsigned) { return {}; }
};

// A convolution's input, unfolded: a row for each output pixel, and a column for each filter tap and channel.
template <class P>
struct Im2colMatrix : OneTensor<P> {
  static constexpr int kTapK = P::kGroupChannels, kRunK = kTapK, kStrideK = 1, kBoundY = P::kBoundY,
                       kBoundX = P::kBoundX;

  static KF_DEVICE Position row(unsigned group, unsigned pixel) {
    constexpr bool kPixelForPixel = P::kStrideY == 1 && P::kStrideX == 1 && P::kPadTop == 0 &&
                                    P::kPadLeft == 0 && P::kOutHeight == P::kHeight &&
                                    P::kOutWidth == P::kWidth;
    const unsigned image = pixel / (P::kOutHeight * P::kOutWidth);
    const unsigned top = pixel / P::kOutWidth % P::kOutHeight * P::kStrideY - P::kPadTop;
    const unsigned left = pixel % P::kOutWidth * P::kStrideX - P::kPadLeft;
    const unsigned corner = kPixelForPixel ? pixel : (image * P::kHeight + top) * P::kWidth + left;
    return {corner * P::kInPitch + group * P::kGroupChannels, top, left};
  }

  static KF_DEVICE Position tap(unsigned number) {
    // Before Volta, the multiplier that a division turns into is 16 bits wide.
    if (__CUDA_ARCH__ < 700 && P::kK / kTapK <= 0x7fff) number &= 0x7fffu;
    const unsigned down = number / P::kFilterWidth * P::kDilationY;
    const unsigned right = number % P::kFilterWidth * P::kDilationX;
    return {(down * P::kWidth + right) * P::kInPitch, down, right};
  }
};

// The channels of two images side by side, either of which may be strided over or upsampled.
template <class P>
struct ConcatMatrix {
  static constexpr int kTapK = P::kK, kRunK = P::kCommonChannels, kStrideK = 1, kBoundY = 0, kBoundX = 0;

  static KF_DEVICE Position row(unsigned, unsigned pixel) {
    return {start<typename P::FirstPart>(pixel), 0, 0,
            start<typename P::SecondPart>(pixel) - P::FirstPart::kChannels};
  }
  static KF_DEVICE Position tap(unsigned) { return {}; }

  static KF_DEVICE const char* address(const char* first, const char* second, Position row, unsigned step) {
    const bool is_first = step < P::FirstPart::kChannels;
    return element_at<typename P::ElementA>(is_first ? first : second,
                                            (is_first ? row.offset : row.second_offset) + step);
  }

  template <class Part>
  static KF_DEVICE unsigned start(unsigned pixel) {
    if (Part::kStride == Part::kUpsample) return pixel * Part::kPitch;
    const unsigned y = pixel / P::kOutWidth % P::kOutHeight * Part::kStride / Part::kUpsample;
    const unsigned x = pixel % P::kOutWidth * Part::kStride / Part::kUpsample;
    return ((pixel / (P::kOutHeight * P::kOutWidth) * Part::kHeight + y) * Part::kWidth + x) * Part::kPitch;
  }
};

}  // namespace kf
