#pragma once

#include "kernels/ops/groups.cuh"

namespace kf {

// Combines the taps of a run of channels. A tap outside the image has been loaded as zeros.
template <class Element, class Combine, int Run, bool IsWords = Run % 4 == 0>
class Taps {
 public:
  KF_DEVICE explicit Taps(float identity) {
#pragma unroll
    for (int i = 0; i < Run; ++i) results_[i] = identity;
  }

  KF_DEVICE void add(const Bits<Run * Element::kBytes>& tap, bool inside) {
    float values[Run];
    to_floats<Element>(tap, values);
#pragma unroll
    for (int i = 0; i < Run; ++i) results_[i] = inside ? Combine()(results_[i], values[i]) : results_[i];
  }

  KF_DEVICE void get(float* results) const {
#pragma unroll
    for (int i = 0; i < Run; ++i) results[i] = results_[i];
  }

 private:
  float results_[Run];
};

// Bytes are compared two at a time, as the upper halves of unsigned 16-bit numbers.
template <bool Unsigned, int Run>
class Taps<Int8<Unsigned>, Max, Run, true> {
 public:
  KF_DEVICE explicit Taps(float) {}

  KF_DEVICE void add(const Bits<Run>& tap, bool inside) {
#pragma unroll
    for (int i = 0; i < Run / 4; ++i) {
      const unsigned word = tap.word[i] ^ (inside ? kSigns : 0);
      even_[i] = max_u16x2(even_[i], word << 8);
      odd_[i] = max_u16x2(odd_[i], word);
    }
  }

  KF_DEVICE void get(float* results) const {
    Bits<Run> bytes;
#pragma unroll
    for (int i = 0; i < Run / 4; ++i) bytes.word[i] = __byte_perm(even_[i], odd_[i], 0x7351) ^ kSigns;
    to_floats<Int8<Unsigned>>(bytes, results);
  }

 private:
  static constexpr unsigned kSigns = Unsigned ? 0 : 0x80808080u;
  unsigned even_[Run / 4] = {};
  unsigned odd_[Run / 4] = {};
};

// P::kLanes threads share the taps of one output pixel, for a run of adjacent channels.
template <class P>
struct Pool {
  unsigned thread_;
  const char* input_;
  char* output_;

  KF_DEVICE void run(typename P::Sizes sizes, unsigned tile) const {
    const unsigned items = sizes.elements / P::kRun;
    const unsigned item = tile * P::kTileItems + thread_ / P::kLanes;
    const unsigned pixel = item / kRuns;
    const unsigned channel = item % kRuns * P::kRun;
    const unsigned image = pixel / (P::kOutHeight * P::kOutWidth);
    const int top = pixel / P::kOutWidth % P::kOutHeight * P::kStrideY - P::kPadTop;
    const int left = pixel % P::kOutWidth * P::kStrideX - P::kPadLeft;

    // The last is the number of taps that count.
    float results[P::kRun + 1] = {};
    Taps<Element, Combine, P::kRun> taps(P::kAverage ? 0.0f : -infinity());
    constexpr int kUnroll = P::kSteps <= 25 ? P::kSteps : 8;
#pragma unroll(kUnroll)
    for (int step = 0; step < P::kSteps; ++step) {
      const unsigned tap = step * P::kLanes + thread_ % P::kLanes;
      const int y = top + tap / P::kFilterWidth * P::kDilationY;
      const int x = left + tap % P::kFilterWidth * P::kDilationX;
      const bool is_tap = item < items && tap < P::kFilterHeight * P::kFilterWidth;
      const bool inside = is_tap && y >= 0 && y < P::kHeight && x >= 0 && x < P::kWidth;
      const unsigned index = ((image * P::kHeight + y) * P::kWidth + x) * P::kInPitch + channel;
      taps.add(load_or_zero<P::kRun * Element::kBytes>(element_at<Element>(input_, index), inside), inside);
      const bool counts =
          P::kCountPad ? is_tap && y < P::kHeight + P::kPadBottom && x < P::kWidth + P::kPadRight : inside;
      results[P::kRun] = Combine()(results[P::kRun], counts ? 1.0f : 0.0f);
    }
    taps.get(results);
    group_reduce<P::kLanes>(results, thread_, Combine());

    const float count = results[P::kRun];
#pragma unroll
    for (int i = 0; i < P::kRun; ++i)
      results[i] = count == 0.0f ? 0.0f : P::kAverage ? results[i] * (1.0f / count) : results[i];
    if (item >= items || thread_ % P::kLanes != 0) return;
    constexpr int kWidth = min(P::kRun, 16 / P::Result::kBytes);
#pragma unroll
    for (int i = 0; i < P::kRun; i += kWidth) {
      store_global(element_at<typename P::Result>(output_, pixel * P::kOutPitch + channel + i),
                   from_floats<typename P::Result, kWidth>(results + i));
    }
  }

 private:
  using Element = typename P::Element;
  using Combine = typename P::Combine;
  static constexpr int kRuns = P::kChannels / P::kRun;
};

}  // namespace kf
