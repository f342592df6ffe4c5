#pragma once

#include "core/plain_elements.cuh"

// The definition of pooling, one output at a time. It shares no code with the routine.
template <class S>
__device__ void pool_output(long long index, const void* input, void* output) {
  const long long image = index / S::kChannels / S::kOutWidth / S::kOutHeight;
  double result = 0;
  long long inside = 0;
  long long padded = 0;
  for (int r = 0; r < S::kFilterHeight; ++r) {
    for (int s = 0; s < S::kFilterWidth; ++s) {
      const long long y =
          index / S::kChannels / S::kOutWidth % S::kOutHeight * S::kStrideY - S::kPadTop + r * S::kDilationY;
      const long long x = index / S::kChannels % S::kOutWidth * S::kStrideX - S::kPadLeft + s * S::kDilationX;
      padded += y < S::kHeight + S::kPadBottom && x < S::kWidth + S::kPadRight;
      if (y < 0 || y >= S::kHeight || x < 0 || x >= S::kWidth) continue;
      const float value =
          plain::read(input, S::input_type,
                      ((image * S::kHeight + y) * S::kWidth + x) * S::kChannels + index % S::kChannels);
      result = S::kAverage ? result + value : inside == 0 ? value : fmaxf(result, value);
      ++inside;
    }
  }
  if (S::kAverage && inside > 0) result /= S::kCountPad ? padded : inside;
  plain::write(output, S::type, index, result);
}
