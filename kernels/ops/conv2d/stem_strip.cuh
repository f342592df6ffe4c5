#pragma once

#include "kernels/gemm/output.cuh"
#include "kernels/gemm/warp_mma.cuh"

namespace kf {

// A convolution of few 2-byte channels on tensor cores, with no shared memory. A row of a window is adjacent
// in the image, and where all windows start alike within a 32-bit word, a lane loads its share of a fragment
// as words. A warp keeps its weights in registers and walks down a strip of 16 pixels. Each row of outputs
// reuses the fragments of the row above, and loads only those of the inputs that are new.
template <class P>
class StemStrip {
 public:
  KF_DEVICE StemStrip(unsigned thread, const char* input, const char* weights, const char* bias,
                      const char* residual, char* output)
      : pixel_(thread % 32 / 4),
        word_(thread % 4),
        input_(input),
        weights_(weights),
        output_({bias, residual, output}, 0) {}

  KF_DEVICE void run(unsigned image, unsigned tile_y, unsigned tile_x, unsigned panel) const {
    LoadedWeights loaded;
    load_weights(panel, loaded);
    griddep_wait();
    griddep_launch_dependents();

    const unsigned first_y = tile_y * P::kTileHeight;
    const unsigned x = tile_x * 16 + pixel_;
    const unsigned channel = panel * P::kTileN + word_ * kRun;
    Reader reader(input_, image, first_y, x, word_);
    Bits<16> held[kHeld];
#pragma unroll
    for (int row = 0; row < kHeldRows - 1; ++row) reader.next(held + row * kNewSteps);
    float bias[kRun];
    output_.initial(channel, true, bias);
    Weights weights;
    pair_weights(loaded, weights);

    // One turn of the circular buffer is unrolled, so that every index into it is a constant.
#pragma unroll 1
    for (unsigned turn = 0; turn < P::kTileHeight; turn += kHeldRows) {
#pragma unroll
      for (int row = 0; row < kHeldRows; ++row) {
        if (row == P::kTileHeight % kHeldRows && row > 0 && turn + row == P::kTileHeight) return;
        reader.next(held + (row + kHeldRows - 1) % kHeldRows * kNewSteps);
        float acc[2][kRun];
        multiply(held, row * kNewSteps, weights, bias, acc);
        const unsigned y = first_y + turn + row;
        output_.store(acc, [&](int half) {
          return Site{(image * P::kOutHeight + y) * P::kOutWidth + x + 8 * half, channel,
                      (P::kOutHeight % P::kTileHeight == 0 || y < P::kOutHeight) &&
                          (P::kOutWidth % 16 == 0 || x + 8 * half < P::kOutWidth)};
        });
      }
    }
  }

 private:
  using Element = typename P::ElementA;
  static constexpr int kRun = P::kTileN / 4;
  static constexpr int kMatrices = P::kTileN / 8;
  static constexpr int kRowK = P::kFilterWidth * P::kChannels;
  // The elements that a window's first word holds before the window.
  static constexpr int kLead = P::kPadLeft * P::kChannels % 2;
  // A step is two chunks of 16 bytes, which may be of different rows.
  static constexpr int kSteps = ceil_div(P::kFilterHeight * P::kRowChunks, 2);
  static constexpr int kNewSteps = P::kStrideY * P::kRowChunks / 2;
  static constexpr int kWindowRows = ceil_div(kSteps, kNewSteps);
  static constexpr int kHeldRows = kWindowRows + P::kRowsAhead;
  static constexpr int kHeld = kHeldRows * kNewSteps;
  // A lane has two adjacent values of k of each chunk, in one column of each matrix.
  using LoadedWeights = Bits<2 * kMatrices>[2 * kSteps][2];
  using Weights = unsigned[2 * kSteps][kMatrices];

  // Loads a lane's words of the windows of two pixels, 8 apart.
  class Reader {
   public:
    KF_DEVICE Reader(const char* input, unsigned image, unsigned first_y, unsigned x, unsigned word)
        : y_(first_y * P::kStrideY - P::kPadTop),
          word_(x * kPixelWords - (P::kPadLeft * P::kChannels + kLead) / 2 + word) {
      const long long line = 1ll * (image * P::kHeight) + static_cast<int>(y_);
      from_ = input + 4 * (line * kLineWords + static_cast<int>(word_));
    }

    // The steps of the next P::kStrideY rows of the image.
    KF_DEVICE void next(Bits<16>* steps) {
#pragma unroll
      for (int i = 0; i < 4 * kNewSteps; ++i) {
        const int down = i / 2 / P::kRowChunks;
        const int right = i / 2 % P::kRowChunks * 4 + i % 2 * 8 * kPixelWords;
        steps[i / 4].word[i % 4] = load_or_zero<4>(from_ + 4 * (1ll * down * kLineWords + right),
                                                   y_ + down < P::kHeight && word_ + right < kLineWords)
                                       .word[0];
      }
      y_ += P::kStrideY;
      from_ += 4ll * P::kStrideY * kLineWords;
    }

   private:
    static constexpr int kLineWords = P::kWidth * P::kChannels / 2;
    static constexpr int kPixelWords = P::kStrideX * P::kChannels / 2;

    // A place in the padding wraps, and so fails the unsigned comparisons.
    unsigned y_;
    unsigned word_;
    const char* from_;
  };

  // They are packed as [panel, k, column of a matrix, matrix].
  KF_DEVICE void load_weights(unsigned panel, LoadedWeights& loaded) const {
    constexpr int kBytesPerK = 2 * P::kTileN;
    const int first_k = 2 * word_ - kLead;
    const char* first =
        weights_ + (1ll * panel * P::kFilterHeight * kRowK + first_k) * kBytesPerK + pixel_ * 2 * kMatrices;
#pragma unroll
    for (int chunk = 0; chunk < 2 * kSteps; ++chunk) {
      const int r = chunk / P::kRowChunks;
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const int further = chunk % P::kRowChunks * 8 + i;
        loaded[chunk][i] = load_or_zero<2 * kMatrices>(
            first + (r * kRowK + further) * kBytesPerK,
            r < P::kFilterHeight && static_cast<unsigned>(first_k + further) < kRowK);
      }
    }
  }

  static KF_DEVICE void pair_weights(const LoadedWeights& loaded, Weights& weights) {
#pragma unroll
    for (int chunk = 0; chunk < 2 * kSteps; ++chunk) {
#pragma unroll
      for (int j = 0; j < kMatrices; ++j) {
        const unsigned low = loaded[chunk][0].word[j / 2];
        const unsigned high = loaded[chunk][1].word[j / 2];
        weights[chunk][j] = j % 2 == 0 ? (low & 0xffffu) | high << 16 : low >> 16 | (high & 0xffff0000u);
      }
    }
  }

  static KF_DEVICE void multiply(const Bits<16> (&held)[kHeld], int first, const Weights& weights,
                                 const float (&bias)[kRun], float (&runs)[2][kRun]) {
    MmaAccumulator<typename P::Accumulator> acc[kMatrices];
#pragma unroll
    for (int j = 0; j < kMatrices; ++j) acc[j].set(bias[2 * j], bias[2 * j + 1]);
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
#pragma unroll
      for (int j = 0; j < kMatrices; ++j)
        acc[j].add(Element(), held[(first + step) % kHeld], weights[2 * step][j], weights[2 * step + 1][j]);
    }
#pragma unroll
    for (int i = 0; i < 2 * kRun; ++i) runs[i / kRun][i % kRun] = acc[i % kRun / 2].get(i / kRun, i % 2);
  }

  // This lane's row of a fragment, and its word of each chunk.
  unsigned pixel_;
  unsigned word_;
  const char* input_;
  const char* weights_;
  Output<P, kRun, 1> output_;
};

}  // namespace kf
