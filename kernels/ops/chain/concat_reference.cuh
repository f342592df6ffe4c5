#pragma once

#include "core/plain_elements.cuh"

// The definition of a concat, one output at a time. It shares no code with the routines.

template <class S, class Part>
__device__ float part_element(const void* part, long long pixel, long long channel) {
  const long long y = pixel / S::w % S::h * Part::kStride / Part::kUpsample;
  const long long x = pixel % S::w * Part::kStride / Part::kUpsample;
  const long long from = (pixel / S::w / S::h * Part::kHeight + y) * Part::kWidth + x;
  return plain::read(part, S::type, from * Part::kChannels + channel);
}

template <class S>
__device__ void concat_element(long long index, const void* input, const void* second, void* output) {
  const long long pixel = index / (S::First::kChannels + S::Second::kChannels);
  const long long channel = index % (S::First::kChannels + S::Second::kChannels);
  plain::write(output, S::type, index,
               channel < S::First::kChannels
                   ? part_element<S, typename S::First>(input, pixel, channel)
                   : part_element<S, typename S::Second>(second, pixel, channel - S::First::kChannels));
}
