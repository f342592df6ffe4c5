#pragma once

// measure/device/harness.cuh as host code. Its kernels loop over their whole input, so one thread does it
// all.

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <map>
#include <string>

namespace kernfit::test::native {

// NOLINTBEGIN: CUDA's names
#define __global__ inline
#define __device__
constexpr struct {
  unsigned x;
} blockIdx{0}, threadIdx{0}, blockDim{1}, gridDim{1};
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline void atomicAdd(unsigned long long* sum, unsigned long long value) { *sum += value; }
inline void atomicMax(unsigned long long* most, unsigned long long value) { *most = std::max(*most, value); }
// NOLINTEND

#include "measure/device/harness.cuh"

/// Takes a pointer to each argument, as cuLaunchKernel does.
using Kernel = std::function<void(void**)>;

template <class... Parameters>
Kernel callable(void (*kernel)(Parameters...)) {
  return [kernel](void** arguments) {
    [&]<std::size_t... Index>(std::index_sequence<Index...>) {
      kernel(*static_cast<Parameters*>(arguments[Index])...);
    }(std::index_sequence_for<Parameters...>());
  };
}

inline std::map<std::string, Kernel> harness_kernels() {
  return {{"fill", callable(fill)},       {"copy", callable(copy)},
          {"pack", callable(pack)},       {"pack_mixed", callable(pack_mixed)},
          {"compare", callable(compare)}, {"sample", callable(sample)}};
}

}  // namespace kernfit::test::native
