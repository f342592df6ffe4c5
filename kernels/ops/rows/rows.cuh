#pragma once

#include "kernels/gemm/fused.cuh"
#include "kernels/ops/groups.cuh"

namespace kf {

// The output's type, which is P::Stored where there is one. Only the types of these are used.
template <class P>
__device__ typename P::Stored stored_of(int);
template <class P>
__device__ typename P::Element stored_of(long);

// One thread's share of a row that P::kLanes threads pass over several times. It is kept in registers, or
// else read again in each pass.
template <class P>
class Row {
 public:
  using Run = float[P::kRun];

  KF_DEVICE Row(const char* input, unsigned rows, unsigned tile, unsigned thread, FusedBuffers fused = {})
      : input_(input), fused_(fused), thread_(thread) {
    const unsigned row = tile * P::kTileRows + thread / P::kLanes;
    live_ = row < rows;
    first_ = row / P::kInner * (P::kLength * P::kInner) + row % P::kInner;
    if (!P::kHeld) return;
#pragma unroll
    for (int step = 0; step < kHeldSteps; ++step) held_[step] = load(step);
  }

  // Combines `map(x)` over the whole row.
  template <class Combine, class Map>
  KF_DEVICE float reduce(float identity, Combine combine, Map map) const {
    float result[1] = {identity};
    for_each_run([&](unsigned, Run& values) {
#pragma unroll
      for (int i = 0; i < P::kRun; ++i) result[0] = combine(result[0], map(values[i]));
    });
    group_reduce<P::kLanes>(result, thread_, combine);
    return result[0];
  }

  // Stores each run as `change(column, run)` leaves it.
  template <class Change>
  KF_DEVICE void store(char* output, Change change) const {
    using Stored = decltype(stored_of<P>(0));
    constexpr int kWidth = min(P::kRun, 16 / Stored::kBytes);
    for_each_run([&](unsigned column, Run& values) {
      change(column, values);
#pragma unroll
      for (int i = 0; i < P::kRun; i += kWidth)
        store_global(element_at<Stored>(output, first_ + column * P::kInner + i),
                     from_floats<Stored, kWidth>(values + i));
    });
  }

 private:
  using Element = typename P::Element;
  using Piece = Bits<P::kRun * Element::kBytes>;
  static constexpr int kHeldSteps = P::kHeld ? P::kSteps : 1;

  KF_DEVICE unsigned column_at(int step) const { return (step * P::kLanes + thread_ % P::kLanes) * P::kRun; }
  KF_DEVICE bool has(int step) const { return live_ && column_at(step) < P::kLength; }

  KF_DEVICE Piece load(int step) const { return load(ProducerOf<P>(), step); }

  template <class Producer>
  KF_DEVICE Piece load(Producer, int step) const {
    const unsigned pixels[1] = {first_ / P::kLength};
    const bool valid[1] = {has(step)};
    float values[1][P::kRun];
    Producer::compute(input_, fused_, pixels, valid, column_at(step), values);
    return from_floats<Element, P::kRun>(values[0]);
  }

  KF_DEVICE Piece load(NotFused, int step) const {
    return load_or_zero<sizeof(Piece)>(element_at<Element>(input_, first_ + column_at(step) * P::kInner),
                                       has(step));
  }

  template <class Visit>
  KF_DEVICE void for_each_run(Visit visit) const {
    constexpr int kUnroll = P::kHeld ? P::kSteps : 4;
#pragma unroll(kUnroll)
    for (int step = 0; step < P::kSteps; ++step) {
      Run values;
      to_floats<Element>(P::kHeld ? held_[step % kHeldSteps] : load(step), values);
      if (has(step)) visit(column_at(step), values);
    }
  }

  const char* input_;
  FusedBuffers fused_;
  unsigned thread_;
  unsigned first_;
  bool live_;
  Piece held_[kHeldSteps];
};

template <class P>
struct Softmax {
  unsigned thread_;
  const char* input_;
  char* output_;

  KF_DEVICE void run(typename P::Sizes sizes, unsigned tile) const {
    const Row<P> row(input_, sizes.rows, tile, thread_);
    const float most = row.reduce(-infinity(), Max(), [](float x) { return x; });
    const auto weight = [&](float x) { return __expf(x - most); };
    const float share = 1.0f / row.reduce(0.0f, Sum(), weight);
    row.store(output_, [&](unsigned, float* values) {
#pragma unroll
      for (int i = 0; i < P::kRun; ++i) values[i] = weight(values[i]) * share;
    });
  }
};

template <class P>
struct LayerNorm {
  unsigned thread_;
  const char* input_;
  const char* weight_;
  const char* bias_;
  char* output_;
  FusedBuffers fused_;

  KF_DEVICE void run(typename P::Sizes sizes, unsigned tile) const {
    const Row<P> row(input_, sizes.rows, tile, thread_, fused_);
    const float mean = row.reduce(0.0f, Sum(), [](float x) { return x; }) / P::kLength;
    // A second pass: the mean of squares less the squared mean cancels where the mean is large.
    const float squares = row.reduce(0.0f, Sum(), [&](float x) { return (x - mean) * (x - mean); });
    const float scale = rsqrtf(squares / P::kLength + P::kEpsilon);
    row.store(output_, [&](unsigned column, float* values) {
      constexpr int kWidth = min(P::kRun, 4);
#pragma unroll
      for (int first = 0; first < P::kRun; first += kWidth) {
        float weight[kWidth];
        float bias[kWidth];
        to_floats<F32>(load_global<4 * kWidth>(element_at<F32>(weight_, column + first)), weight);
        to_floats<F32>(load_global<4 * kWidth>(element_at<F32>(bias_, column + first)), bias);
#pragma unroll
        for (int i = 0; i < kWidth; ++i)
          values[first + i] = (values[first + i] - mean) * scale * weight[i] + bias[i];
      }
    });
  }
};

}  // namespace kf
