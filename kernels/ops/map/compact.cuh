#pragma once

#include "kernels/ir/scalar_math.cuh"

namespace kf {

// Stream compaction: writes the number of elements for which the generated expression holds, and then their
// positions in order. A block takes a tile, and P::tile_count gives the numbers of the tiles before it.
template <class P>
class Compact {
 public:
  template <class... Inputs>
  KF_DEVICE Compact(unsigned, char* output, Inputs... inputs) : output_(output), inputs_{inputs...} {}

  KF_DEVICE void run(const typename P::Sizes& sizes, unsigned tile, unsigned thread) const {
    const unsigned lane = thread % 32;
    const unsigned first = (tile * P::kThreads + thread - lane) * P::kEach + lane;
    unsigned votes = 0;
#pragma unroll
    for (int i = 0; i < P::kEach; ++i) {
      const unsigned element = first + i * 32;
      const bool holds = P::compute(element < sizes.elements ? element : 0, inputs_, sizes);
      votes |= holds && element < sizes.elements ? 1u << i : 0;
    }
    const unsigned of_warp = redux_add(__popc(votes));
    if (lane == 0) store_shared(thread / 32 * 4, Bits<4>{{of_warp}});
    unsigned earlier = 0;
    for (unsigned other = lane; other < tile; other += 32) earlier += P::tile_count(other, inputs_, sizes);
    __syncthreads();  // Every warp's number is there.
    unsigned slot = redux_add(earlier + (lane < thread / 32 ? load_shared<4>(lane * 4).word[0] : 0));
#pragma unroll
    for (int i = 0; i < P::kEach; ++i) {
      const bool holds = (votes >> i & 1) != 0;
      const unsigned holders = ballot(holds);
      if (holds) store_word(output_, 1 + slot + __popc(holders & lanes_below(lane)), first + i * 32);
      slot += __popc(holders);
    }
    if (tile == (sizes.elements - 1) / (P::kThreads * P::kEach) && thread == P::kThreads - 1)
      store_word(output_, 0, slot);
  }

 private:
  char* output_;
  const char* inputs_[max(P::kInputs, 1)];
};

}  // namespace kf
