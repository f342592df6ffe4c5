#pragma once

#include "kernels/ir/scalar_math.cuh"

// For a generated expression whose results go anywhere, through its own `store`.

namespace kf {

template <class P>
class Map {
 public:
  template <class... Inputs>
  KF_DEVICE Map(unsigned, char* output, Inputs... inputs) : output_(output), inputs_{inputs...} {}

  // A thread's elements are a block's width apart, so that a warp's are side by side. All its loads come
  // before its first store, and so are in flight together.
  KF_DEVICE void run(const typename P::Sizes& sizes, unsigned block, unsigned thread) const {
    const unsigned first = block * (P::kThreads * P::kEach) + thread;
    if (first >= sizes.elements) return;
    typename P::Number values[P::kEach];
#pragma unroll
    for (int i = 0; i < P::kEach; ++i) {
      const unsigned element = first + i * P::kThreads;
      values[i] = P::compute(element < sizes.elements ? element : first, inputs_, sizes);
    }
#pragma unroll
    for (int i = 0; i < P::kEach; ++i) {
      if (first + i * P::kThreads < sizes.elements) P::store(output_, first + i * P::kThreads, values[i]);
    }
  }

 private:
  char* output_;
  const char* inputs_[max(P::kInputs, 1)];
};

}  // namespace kf
