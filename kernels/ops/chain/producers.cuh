#pragma once

#include "kernels/gemm/fused.cuh"
#include "kernels/gemm/output.cuh"

// The layers that another's routine computes as it loads its input: see kernels/gemm/fused.cuh. S holds the
// layer's own parameters.

namespace kf {

// `Run` adjacent values of any stored type, in vectors of at most 16 bytes.
template <class Element, int Run>
KF_DEVICE void load_run(Element, const char* base, unsigned index, bool valid, float (&values)[Run]) {
  constexpr int kWidth = min(Run, 16 / Element::kBytes);
#pragma unroll
  for (int i = 0; i < Run; i += kWidth) {
    to_floats<Element>(load_or_zero<kWidth * Element::kBytes>(element_at<Element>(base, index + i), valid),
                       values + i);
  }
}

// The pixels of a caller's bytes need not be aligned.
template <int Run>
KF_DEVICE void load_run(U8, const char* base, unsigned index, bool valid, float (&values)[Run]) {
#pragma unroll
  for (int i = 0; i < Run; ++i) values[i] = load_or_zero<1>(base + index + i, valid).word[0];
}

// epilogue(input * weight), where the weight is each channel's, or each image's and channel's. An input image
// has S::kPixels, and the output is S::kWidth wide.
template <class S>
struct ScaleProducer {
  template <int Count, int Run>
  static KF_DEVICE void compute(const char* input, FusedBuffers buffers, const unsigned (&pixels)[Count],
                                const bool (&valid)[Count], unsigned channel, float (&values)[Count][Run]) {
    float weights[Count][Run];
    float bias[Run];
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      const unsigned pixel = S::kUpsample == 1
                                 ? pixels[i]
                                 : pixels[i] / (S::kUpsample * S::kWidth) * (S::kWidth / S::kUpsample) +
                                       pixels[i] % S::kWidth / S::kUpsample;
      const unsigned image = pixel / S::kPixels;
      if (S::kPlanar) {
        const unsigned first = pixel + (image * (S::kChannels - 1) + channel) * S::kPixels;
#pragma unroll
        for (int j = 0; j < Run; ++j) {
          float one[1];
          load_run(typename S::Input(), input, first + j * S::kPixels, valid[i], one);
          values[i][j] = one[0];
        }
      } else {
        load_run(typename S::Input(), input, pixel * S::kInPitch + channel, valid[i], values[i]);
      }
      if (S::kOwnWeights)
        load_run(typename S::Weight(), buffers.weight, image * S::kChannels + channel, valid[i], weights[i]);
    }
    if (!S::kOwnWeights)
      load_run(typename S::Weight(), buffers.weight, channel, channel < S::kChannels, weights[0]);
    load_run(F32(), buffers.bias, channel, S::kBias && channel < S::kChannels, bias);
#pragma unroll
    for (int i = 0; i < Count; ++i) {
#pragma unroll
      for (int j = 0; j < Run; ++j) {
        const float scaled = fmaf(values[i][j], weights[S::kOwnWeights ? i : 0][j], bias[j]);
        values[i][j] = valid[i] ? S::epilogue(scaled, 0.0f, 0.0f) : 0.0f;
      }
    }
  }
};

// A depthwise convolution, whose weights are packed as [tap, channel].
template <class S>
struct DepthwiseProducer {
  template <int Count, int Run>
  static KF_DEVICE void compute(const char* input, FusedBuffers buffers, const unsigned (&pixels)[Count],
                                const bool (&valid)[Count], unsigned channel, float (&values)[Count][Run]) {
    using Element = typename S::ElementA;
    constexpr int kBytes = Run * Element::kBytes;
    // The loads of this many rows of the filter are in flight together.
    constexpr int kRows =
        max(1, min(S::kFilterHeight, 112 / (S::kFilterWidth * (Count + 1) * ceil_div(kBytes, 4))));
    constexpr int kTaps = kRows * S::kFilterWidth;
    const bool has_channel = channel < S::kChannels;

    // A place in the padding wraps, and so fails the unsigned comparisons.
    unsigned top[Count];
    unsigned left[Count];
    const char* corner[Count];
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      const unsigned image = pixels[i] / (S::kOutHeight * S::kOutWidth);
      top[i] = pixels[i] / S::kOutWidth % S::kOutHeight * S::kStrideY - S::kPadTop;
      left[i] = pixels[i] % S::kOutWidth * S::kStrideX - S::kPadLeft;
      const int pixel = (image * S::kHeight + top[i]) * S::kWidth + left[i];
      corner[i] = input + (1ll * pixel * S::kInPitch + channel) * Element::kBytes;
    }
    load_run(F32(), buffers.bias, channel, S::kEarlyBias && has_channel, values[0]);
#pragma unroll
    for (int i = Run; i < Count * Run; ++i) values[i / Run][i % Run] = values[0][i % Run];

#pragma unroll
    for (int first = 0; first < S::kFilterHeight; first += kRows) {
      Bits<kBytes> weights[kTaps];
      Bits<kBytes> inputs[kTaps][Count];
#pragma unroll
      for (int tap = 0; tap < kTaps; ++tap) {
        const int r = first + tap / S::kFilterWidth;
        const int down = r * S::kDilationY;
        const int right = tap % S::kFilterWidth * S::kDilationX;
        const char* weight = element_at<Element>(buffers.weight, channel);
        weights[tap] =
            load_or_zero<kBytes>(element_at<Element>(weight, (first * S::kFilterWidth + tap) * S::kChannels),
                                 r < S::kFilterHeight && has_channel);
#pragma unroll
        for (int i = 0; i < Count; ++i) {
          inputs[tap][i] = load_or_zero<kBytes>(
              corner[i] + (1ll * down * S::kWidth + right) * S::kInPitch * Element::kBytes,
              r < S::kFilterHeight && valid[i] && top[i] + down < S::kHeight && left[i] + right < S::kWidth);
        }
      }
#pragma unroll
      for (int tap = 0; tap < kTaps; ++tap) {
        if (first + tap / S::kFilterWidth >= S::kFilterHeight) continue;
        float weight[Run];
        to_floats<typename S::ElementB>(weights[tap], weight);
#pragma unroll
        for (int i = 0; i < Count; ++i) {
          float x[Run];
          to_floats<Element>(inputs[tap][i], x);
#pragma unroll
          for (int j = 0; j < Run; ++j) values[i][j] = fmaf(x[j], weight[j], values[i][j]);
        }
      }
    }
    using Scales = Requantization<S>;
    const Scales scales(buffers.bias);
    float bias[Run];
    float scale[Run];
    load_run(F32(), buffers.bias, Scales::kBiases + channel, S::kScaled && has_channel, bias);
    load_run(F32(), buffers.bias, Scales::kScales + channel, S::kScaled && has_channel, scale);
#pragma unroll
    for (int i = 0; i < Count * Run; ++i) {
      float& value = values[i / Run][i % Run];
      if (S::kScaled) value = fmaf(value, scale[i % Run], bias[i % Run]);
      value = valid[i / Run] ? scales.quantize(scales.epilogue(value, 0.0f, 0.0f)) : 0.0f;
    }
  }
};

}  // namespace kf
