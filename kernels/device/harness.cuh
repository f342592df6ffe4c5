#pragma once

#include "kernels/device/plain_elements.cuh"

// The kernels with which a worker makes inputs, packs weights and compares outputs. The tuner compiles them
// and sends them, so their names and parameters are part of the protocol; measure/device/harness.cpp calls
// them.

#define FOR_EACH_INDEX(index, count)                                                 \
  for (long long index = 1ll * blockIdx.x * blockDim.x + threadIdx.x; index < count; \
       index += gridDim.x * blockDim.x)

// The twin of Fill::at.
extern "C" __global__ void fill(void* buffer, long long type, long long count, long long seed,
                                long long magnitude, float scale) {
  FOR_EACH_INDEX(index, count) {
    unsigned long long bits = (index + (static_cast<unsigned long long>(seed) << 32)) * 0x9e3779b97f4a7c15ull;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ull;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebull;
    const long long drawn = (bits >> 32) * (2 * magnitude + 1) >> 32;
    plain::write(buffer, type, index, static_cast<float>(drawn - magnitude) * scale);
  }
}

struct PackingTable {
  static constexpr int kDims = 12;
  int axes;
  int dims;
  int view[kDims];
  int axis[kDims];
  int step[kDims];
  int extent[kDims];
};

extern "C" __global__ void pack(void* packed, const void* source, long long type, long long count,
                                PackingTable table) {
  FOR_EACH_INDEX(index, count) {
    long long place[PackingTable::kDims] = {};
    long long rest = index;
    for (int dim = table.dims - 1; dim >= 0; --dim) {
      place[table.axis[dim]] += rest % table.extent[dim] * table.step[dim];
      rest /= table.extent[dim];
    }
    long long from = 0;
    bool inside = true;
    for (int axis = 0; axis < table.axes; ++axis) {
      inside = inside && place[axis] < table.view[axis];
      from = from * table.view[axis] + place[axis];
    }
    plain::write(packed, type, index, inside ? plain::read(source, type, from) : 0.0f);
  }
}

// tally[0] counts the wrong elements. tally[1] holds the worst: the top half of its error's bits, then its
// index.
extern "C" __global__ void compare(const void* output, const void* reference, long long type, long long count,
                                   float absolute, float relative, unsigned long long* tally) {
  unsigned long long wrong = 0;
  unsigned long long worst = 0;
  FOR_EACH_INDEX(index, count) {
    const float expected = plain::read(reference, type, index);
    const float error = fabsf(plain::read(output, type, index) - expected);
    if (error <= absolute + relative * fabsf(expected)) continue;
    ++wrong;
    const unsigned long long ranked = 1ull * (__float_as_uint(error) >> 16) << 48 | index;
    worst = ranked > worst ? ranked : worst;
  }
  if (wrong > 0) {
    atomicAdd(tally, wrong);
    atomicMax(tally + 1, worst);
  }
}

extern "C" __global__ void sample(const void* buffer, long long type, const long long* indices,
                                  long long count, float* values) {
  FOR_EACH_INDEX(index, count) values[index] = plain::read(buffer, type, indices[index]);
}
