#pragma once

#include "kernels/ir/scalar_math.cuh"

namespace kf {

// Each output combines the generated expression's values in P::kWidth adjacent lanes.
template <class P>
class Reduce {
 public:
  template <class... Inputs>
  KF_DEVICE Reduce(unsigned, char* output, Inputs... inputs) : output_(output), inputs_{inputs...} {}

  KF_DEVICE void run(const typename P::Sizes& sizes, unsigned block, unsigned thread) const {
    const unsigned element = block * P::kThreads + thread;
    Words mine = {};
    if (element < sizes.elements) mine.value = P::compute(element, inputs_, sizes);
#pragma unroll
    for (int distance = P::kWidth / 2; distance > 0; distance /= 2) {
      Words other = {{shfl(mine.word[0], thread ^ distance)}};
      if (sizeof mine.value > 4) other.word[1] = shfl(mine.word[1], thread ^ distance);
      mine.value = P::combine(mine.value, other.value);
    }
    if (element < sizes.elements && element % P::kWidth == 0)
      P::store(output_, element / P::kWidth, mine.value);
  }

 private:
  union Words {
    unsigned word[2];
    typename P::Number value;
  };

  char* output_;
  const char* inputs_[max(P::kInputs, 1)];
};

}  // namespace kf
