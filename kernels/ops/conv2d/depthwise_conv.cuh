#pragma once

#include "kernels/gemm/output.cuh"

namespace kf {

// One axis of a thread's window: `Tile` outputs of `Outputs`, each of `Taps` taps. Every call has a constant
// argument once the loops unroll.
template <int Tile, int Taps, int Stride, int Dilation, int Pad, int Inputs, int Outputs>
struct WindowAxis {
  static constexpr int kSize = (Tile - 1) * Stride + (Taps - 1) * Dilation + 1;

  // The output to which a tap adds the input at `place`, or -1.
  static KF_DEVICE int output_of(int place, int tap) {
    const int first = place - tap * Dilation;
    return first >= 0 && first % Stride == 0 && first / Stride < Tile ? first / Stride : -1;
  }

  static KF_DEVICE bool is_read(int place) {
    bool read = false;
#pragma unroll
    for (int tap = 0; tap < Taps; ++tap) read = read || output_of(place, tap) >= 0;
    return read;
  }

  // Whether the place is within the image for every tile's first taps, which saves a predicate.
  static KF_DEVICE bool is_always_inside(int place) {
    return place >= Pad && 1ll * ((Outputs - 1) / Tile * Tile) * Stride - Pad + place < Inputs;
  }
};

// NarrowConv's arithmetic in FP32, which is exact for short sums of 8-bit integers. A Value holds kChannels
// channels.
template <class P>
struct DirectFloats {
  using Value = float;
  static constexpr int kChannels = 1;

  template <class Element, int Bytes>
  static KF_DEVICE void widen(Element, const Bits<Bytes>& bits, Value* values) {
    to_floats<Element>(bits, values);
  }
  static KF_DEVICE Value input(const Value* pixel, int channel, bool) { return pixel[channel]; }
  static KF_DEVICE Value multiply_add(Value x, Value weight, Value sum) { return fmaf(x, weight, sum); }
  static KF_DEVICE Value start(const float* bias) { return *bias; }
  static KF_DEVICE float finish(const Value* sums, int channel, float) { return sums[channel]; }
};

// The same in HFMA2, on two channels at once. The sums are short, and get their bias in FP32.
template <class P>
struct DirectPairs {
  using Value = unsigned;
  static constexpr int kChannels = 2;

  template <int Bytes>
  static KF_DEVICE void widen(F16, const Bits<Bytes>& bits, Value* values) {
#pragma unroll
    for (int i = 0; i < Bytes / 2; i += 2) values[i / 2] = bits.word[i / 2];
  }
  // An input that is `shared` serves both outputs. One that was loaded alone has a word to itself.
  static KF_DEVICE Value input(const Value* pixel, int channel, bool shared) {
    if (P::kInVector == 1) return broadcast_half(pixel[channel], 0);
    return shared ? broadcast_half(pixel[channel / 2], channel % 2) : pixel[channel / 2];
  }
  static KF_DEVICE Value multiply_add(Value x, Value weight, Value sum) { return fma_f16x2(x, weight, sum); }
  static KF_DEVICE Value start(const float*) { return 0; }
  static KF_DEVICE float finish(const Value* sums, int channel, float bias) {
    return F16::unpack(sums[channel / 2], channel % 2) + bias;
  }
};

// One thread's tile of a convolution whose groups have few input channels: a few rows and columns of a run of
// channels. Such layers are bound by memory, so each input that the tile needs is loaded once, as a vector,
// and P::kRowsAhead rows before its use. A row of outputs is stored as soon as it is whole, so a tall tile
// takes no more registers than a short one. A filter too large for the registers is taken a few taps at a
// time.
template <class P, class Math>
struct NarrowConv {
  unsigned thread_;
  const char* input_;
  const char* weights_;
  OutputBuffers out_;

  KF_DEVICE void run(unsigned image, unsigned tile_y, unsigned tile_x, unsigned channel_run) const {
    const unsigned channel = channel_run * kRun;
    const unsigned first_y = tile_y * P::kTileHeight;
    const unsigned first_x = tile_x * P::kTileWidth;
    Taps taps;
    if (kOneRound) load_taps(0, channel, taps);
    griddep_wait();
    griddep_launch_dependents();

    // From the tile's corner on, every address is a constant away.
    const unsigned corner = (image * P::kOutHeight + first_y) * P::kOutWidth + first_x;
    const Output<P, kRun, 1, false> output(
        {out_.bias, element_at<typename P::Residual>(out_.residual, corner * P::kResidualPitch + channel),
         element_at<typename P::Element>(out_.output, corner * P::kOutPitch + channel)},
        0, channel);
    Accumulators acc;
    float bias[kRun];
    output.initial(0, true, bias);
#pragma unroll
    for (int i = 0; i < P::kTileHeight * P::kTileWidth * kValues; ++i)
      acc[i / kValues / P::kTileWidth][i / kValues % P::kTileWidth][i % kValues] =
          Math::start(bias + i % kValues);
    const auto store_row = [&](int y) {
      float row[P::kTileWidth][kRun];
#pragma unroll
      for (int i = 0; i < P::kTileWidth * kRun; ++i)
        row[i / kRun][i % kRun] = Math::finish(acc[y][i / kRun], i % kRun, bias[i % kRun]);
      output.store(row, [&](int x) {
        return Site{static_cast<unsigned>(y * P::kOutWidth + x), 0,
                    (y <= (P::kOutHeight - 1) % P::kTileHeight || first_y + y < P::kOutHeight) &&
                        (x <= (P::kOutWidth - 1) % P::kTileWidth || first_x + x < P::kOutWidth)};
      });
    };

#pragma unroll 1
    for (int r = 0; r < P::kFilterHeight; r += P::kTapsDown) {
#pragma unroll 1
      for (int s = 0; s < P::kFilterWidth; s += P::kTapsAcross) {
        if (!kOneRound) load_taps(r * P::kFilterWidth + s, channel, taps);
        add_taps({image, first_y * P::kStrideY - P::kPadTop + r * P::kDilationY,
                  first_x * P::kStrideX - P::kPadLeft + s * P::kDilationX, channel},
                 taps, acc, store_row);
      }
    }
#pragma unroll
    for (int y = 0; y < P::kTileHeight; ++y) {
      if (!kOneRound) store_row(y);
    }
  }

 private:
  using Element = typename P::ElementA;
  using Down = WindowAxis<P::kTileHeight, P::kTapsDown, P::kStrideY, P::kDilationY, P::kPadTop, P::kHeight,
                          P::kOutHeight>;
  using Across = WindowAxis<P::kTileWidth, P::kTapsAcross, P::kStrideX, P::kDilationX, P::kPadLeft, P::kWidth,
                            P::kOutWidth>;
  using Value = typename Math::Value;
  static constexpr int kRun = P::kRun;
  static constexpr int kValues = kRun / Math::kChannels;
  static constexpr int kTaps = P::kTapsDown * P::kTapsAcross;
  static constexpr bool kOneRound = kTaps == P::kFilterHeight * P::kFilterWidth;
  static constexpr int kGroupOutputs = P::kOutChannels * P::kGroupChannels / P::kChannels;
  // A run that cuts into groups loads a group for each output. Any other has adjacent inputs.
  static constexpr bool kCutsGroups = kRun % kGroupOutputs != 0 && kGroupOutputs % kRun != 0;
  static constexpr int kPieces = P::kPixelInputs / P::kInVector;
  static constexpr int kPieceBytes = P::kInVector * Element::kBytes;
  static constexpr int kWeights = kTaps * P::kGroupChannels;
  using Taps = Bits<kRun * Element::kBytes>[kWeights];
  using Piece = Bits<max(kPieceBytes, Math::kChannels == 2 ? 4 : 1)>;
  using Row = Piece[Across::kSize][kPieces];
  using Accumulators = Value[P::kTileHeight][P::kTileWidth][kValues];

  // A window's first input. A place in the padding wraps, and so fails the unsigned comparisons.
  struct Corner {
    unsigned image;
    unsigned top;
    unsigned left;
    unsigned channel;
  };

  KF_DEVICE void load_taps(unsigned first, unsigned channel, Taps& taps) const {
    const char* from = element_at<Element>(weights_, first * P::kGroupChannels * P::kOutChannels + channel);
    // Otherwise the compiler adds the round's offset last, to a pointer for each weight.
    if (!kOneRound) asm("" : KF_POINTER(from));
#pragma unroll
    for (int i = 0; i < kWeights; ++i) {
      constexpr int kRowWeights = P::kTapsAcross * P::kGroupChannels;
      const unsigned weight = i / kRowWeights * P::kFilterWidth * P::kGroupChannels + i % kRowWeights;
      taps[i] = load_global<kRun * Element::kBytes>(element_at<Element>(from, weight * P::kOutChannels));
    }
  }

  KF_DEVICE void load_row(Corner corner, int down, Row& row) const {
    const long long line = 1ll * (corner.image * P::kHeight) + static_cast<int>(corner.top);
    const long long first = (line * P::kWidth + static_cast<int>(corner.left)) * P::kInPitch;
    const bool has_row = (kOneRound && Down::is_always_inside(down)) || corner.top + down < P::kHeight;
#pragma unroll
    for (int right = 0; right < Across::kSize; ++right) {
      const bool has_column =
          (kOneRound && Across::is_always_inside(right)) || corner.left + right < P::kWidth;
#pragma unroll
      for (int piece = 0; piece < kPieces; ++piece) {
        const int own = kCutsGroups ? piece * P::kInVector / P::kGroupChannels : 0;
        const unsigned group = (corner.channel + own) / kGroupOutputs;
        const char* origin = input_ + (first + group * P::kGroupChannels) * Element::kBytes;
        const int further = piece * P::kInVector - own * P::kGroupChannels;
        const char* address =
            origin + ((1ll * down * P::kWidth + right) * P::kInPitch + further) * Element::kBytes;
        const bool is_read = Down::is_read(down) && Across::is_read(right);
        row[right][piece] = {};
        if (sizeof(Piece) == kPieceBytes) {
          row[right][piece] = load_or_zero<sizeof(Piece)>(address, is_read && has_row && has_column);
        } else if (is_read) {
          row[right][piece].word[0] = load_global_u16(address, has_row && has_column);
        }
      }
    }
  }

  // Every index into an array is a constant once the loops unroll.
  template <class StoreRow>
  KF_DEVICE void add_taps(Corner corner, const Taps& taps, Accumulators& acc, StoreRow store_row) const {
    Row rows[Down::kSize];
#pragma unroll
    for (int down = 0; down < min(P::kRowsAhead, Down::kSize); ++down) load_row(corner, down, rows[down]);
    Value weights[kWeights][kValues];
#pragma unroll
    for (int weight = 0; weight < kWeights; ++weight)
      Math::widen(typename P::ElementB(), taps[weight], weights[weight]);
#pragma unroll
    for (int down = 0; down < Down::kSize; ++down) {
      const int next = down + P::kRowsAhead;
      if (next < Down::kSize) load_row(corner, next, rows[min(next, Down::kSize - 1)]);
      add_row(rows[down], down, weights, acc);
      const int finished = Down::output_of(down, P::kTapsDown - 1);
      if (kOneRound && finished >= 0) store_row(finished);
    }
  }

  static KF_DEVICE void add_row(const Row& row, int down, const Value (&weights)[kWeights][kValues],
                                Accumulators& acc) {
#pragma unroll
    for (int right = 0; right < Across::kSize; ++right) {
      constexpr int kPieceValues = ceil_div(P::kInVector, Math::kChannels);
      Value values[kPieces * kPieceValues];
#pragma unroll
      for (int piece = 0; piece < kPieces; ++piece)
        Math::widen(Element(), row[right][piece], values + piece * kPieceValues);
#pragma unroll
      for (int weight = 0; weight < kWeights; ++weight) {
        const int tap = weight / P::kGroupChannels;
        const int y = Down::output_of(down, tap / P::kTapsAcross);
        const int x = Across::output_of(right, tap % P::kTapsAcross);
        if (y < 0 || x < 0) continue;
#pragma unroll
        for (int i = 0; i < kValues; ++i) {
          const int group = i * Math::kChannels / (kCutsGroups ? 1 : kGroupOutputs);
          const Value input =
              Math::input(values, group * P::kGroupChannels + weight % P::kGroupChannels, kGroupOutputs > 1);
          acc[y][x][i] = Math::multiply_add(input, weights[weight][i], acc[y][x][i]);
        }
      }
    }
  }
};

template <class P>
using DepthwiseConv = NarrowConv<P, DirectFloats<P>>;
template <class P>
using Half2DirectConv = NarrowConv<P, DirectPairs<P>>;

}  // namespace kf
