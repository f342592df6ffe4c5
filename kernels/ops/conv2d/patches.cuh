#pragma once

#include "kernels/gemm/copies.cuh"
#include "kernels/gemm/fused.cuh"

// The patch of an image that a block's outputs read. It is loaded once for all taps, to P::kPatch in shared
// memory, with zeros for the padding.

namespace kf {

// Where a pixel of the patch is in the input.
struct PatchPixel {
  unsigned number;
  bool valid;
};

// `first_y` and `first_x` are of the first output. A place before the image wraps, and so fails the
// comparison.
template <class P>
KF_DEVICE PatchPixel patch_pixel(unsigned image, unsigned first_y, unsigned first_x, unsigned place) {
  const unsigned y = first_y * P::kStrideY - P::kPadTop + place / P::kPatchWidth;
  const unsigned x = first_x * P::kStrideX - P::kPadLeft + place % P::kPatchWidth;
  return {(image * P::kHeight + y) * P::kWidth + x,
          place < P::kPatchHeight * P::kPatchWidth && y < P::kHeight && x < P::kWidth};
}

// Constant bytes for shared memory, in the current cp.async group.
template <class P, int Bytes>
KF_DEVICE void copy_weights(SharedOffset to, const char* from, unsigned thread) {
  for (unsigned byte = thread * 16; byte < Bytes; byte += P::kThreads * 16) {
    Copies<16, 1> copy;
    copy.start(0, to + byte, from + byte, true, true);
    copy.land(0, to + byte, true);
  }
}

// For pixels of whole 16-byte vectors. Each is padded with zeros to P::kPixelBytes, and they lie 16 bytes
// further apart than that, which puts eight neighbours in eight groups of banks.
template <class P>
class WidePatch {
 public:
  static constexpr int kPitch = P::kPixelBytes + 16;
  // A window has parts, in each of which the chunks of 16 bytes lie evenly apart. A step is two chunks.
  static constexpr int kParts = P::kFilterHeight * P::kFilterWidth;
  static constexpr int kPartSteps = P::kPixelBytes / 32;
  static constexpr int kChunkBytes = 16;

  static KF_DEVICE void load(const char* input, FusedBuffers fused, unsigned image, unsigned first_y,
                             unsigned first_x, unsigned thread) {
#pragma unroll 1
    for (unsigned first = thread; first < kPieces; first += kBatch * P::kThreads) {
      Piece pieces[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const unsigned piece = first + i * P::kThreads;
        const unsigned channel = piece % kPixelPieces * kRun;
        const PatchPixel pixel = patch_pixel<P>(image, first_y, first_x, piece / kPixelPieces);
        pieces[i] = {{pixel.number},
                     {pixel.valid && channel < P::kChannels},
                     channel,
                     P::kPatch + piece / kPixelPieces * kPitch + piece % kPixelPieces * 16,
                     piece < kPieces};
      }
      fetch(ProducerOf<P>(), input, fused, pieces);
    }
  }

  // The offset of a tap within a window.
  static KF_DEVICE unsigned tap(int r, int s) {
    return (r * P::kDilationY * P::kPatchWidth + s * P::kDilationX) * kPitch;
  }
  static KF_DEVICE unsigned part(int number) {
    return tap(number / P::kFilterWidth, number % P::kFilterWidth);
  }
  static KF_DEVICE SharedOffset window(unsigned y, unsigned x) {
    return P::kPatch + (y * P::kStrideY * P::kPatchWidth + x * P::kStrideX) * kPitch;
  }

 private:
  using Element = typename P::ElementA;
  static constexpr int kRun = 16 / Element::kBytes;
  static constexpr int kPixelPieces = P::kPixelBytes / 16;
  static constexpr int kPieces = P::kPatchHeight * P::kPatchWidth * kPixelPieces;
  // All of a batch's loads are under way before the first is stored.
  static constexpr int kBatch = min(ceil_div(kPieces, P::kThreads), 6);

  struct Piece {
    unsigned pixel[1];
    bool valid[1];
    unsigned channel;
    SharedOffset to;
    bool wanted;
  };

  static KF_DEVICE void fetch(NotFused, const char* input, FusedBuffers, const Piece (&pieces)[kBatch]) {
    Copies<16, kBatch> copies;
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const Piece& piece = pieces[i];
      copies.start(i, piece.to, element_at<Element>(input, piece.pixel[0] * P::kInPitch + piece.channel),
                   piece.valid[0], piece.wanted);
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) copies.land(i, pieces[i].to, pieces[i].wanted);
  }

  template <class Producer>
  static KF_DEVICE void fetch(Producer, const char* input, FusedBuffers fused,
                              const Piece (&pieces)[kBatch]) {
    float values[kBatch][1][kRun];
#pragma unroll
    for (int i = 0; i < kBatch; ++i)
      Producer::compute(input, fused, pieces[i].pixel, pieces[i].valid, pieces[i].channel, values[i]);
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (pieces[i].wanted) store_shared(pieces[i].to, from_floats<Element, kRun>(values[i][0]));
    }
  }
};

}  // namespace kf
