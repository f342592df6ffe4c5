#pragma once

#include "core/plain_elements.cuh"

// The definition of pooling, one output at a time. It shares no code with the routine.
template <class S>
__device__ void pool_output(long long index, const void* input, void* output) {
  const long long image = index / S::c / S::q / S::p;
  double result = 0;
  long long inside = 0;
  long long padded = 0;
  for (int r = 0; r < S::r; ++r) {
    for (int s = 0; s < S::s; ++s) {
      const long long y = index / S::c / S::q % S::p * S::stride_y - S::pad_top + r * S::dilation_y;
      const long long x = index / S::c % S::q * S::stride_x - S::pad_left + s * S::dilation_x;
      padded += y < S::h + S::pad_bottom && x < S::w + S::pad_right;
      if (y < 0 || y >= S::h || x < 0 || x >= S::w) continue;
      const float value = plain::read(input, S::type, ((image * S::h + y) * S::w + x) * S::c + index % S::c);
      result = S::average ? result + value : inside == 0 ? value : fmaxf(result, value);
      ++inside;
    }
  }
  if (S::average && inside > 0) result /= S::count_pad ? padded : inside;
  plain::write(output, S::type, index, result);
}
