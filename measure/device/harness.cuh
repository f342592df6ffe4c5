#pragma once

#include "core/plain_elements.cuh"

// The kernels with which a worker makes inputs, packs weights and compares outputs. The tuner compiles them
// and sends them, so their names and parameters are part of the protocol; measure/device/harness.cpp calls
// them.

#define FOR_EACH_INDEX(index, count)                                                 \
  for (long long index = 1ll * blockIdx.x * blockDim.x + threadIdx.x; index < count; \
       index += gridDim.x * blockDim.x)

// Users' kernels have arguments of every type, and a float does not hold them all.
namespace typed {

using namespace plain;

__device__ inline bool is_integer(int type) { return type >= kI32 && type <= kU64; }

__device__ inline int size_of(int type) {
  if (type == kI8 || type == kU8 || type == kF8) return 1;
  if (type == kF16 || type == kBf16 || type == kI16 || type == kU16) return 2;
  return type >= kI64 ? 8 : 4;
}

__device__ inline unsigned long long bits(const void* buffer, int type, long long index) {
  switch (size_of(type)) {
    case 1: return static_cast<const unsigned char*>(buffer)[index];
    case 2: return static_cast<const unsigned short*>(buffer)[index];
    case 4: return static_cast<const unsigned*>(buffer)[index];
    default: return static_cast<const unsigned long long*>(buffer)[index];
  }
}

__device__ inline void set_bits(void* buffer, int type, long long index, unsigned long long value) {
  switch (size_of(type)) {
    case 1: static_cast<unsigned char*>(buffer)[index] = value; break;
    case 2: static_cast<unsigned short*>(buffer)[index] = value; break;
    case 4: static_cast<unsigned*>(buffer)[index] = value; break;
    default: static_cast<unsigned long long*>(buffer)[index] = value;
  }
}

__device__ inline double get(const void* buffer, int type, long long index) {
  if (type == kF64) return static_cast<const double*>(buffer)[index];
  if (!is_integer(type)) return read(buffer, type, index);
  const unsigned long long word = bits(buffer, type, index);
  if (type == kU8 || type == kU16 || type == kU32 || type == kU64) return word;
  const int spare = 64 - 8 * size_of(type);
  return static_cast<long long>(word << spare) >> spare;
}

__device__ inline void set(void* buffer, int type, long long index, double value) {
  if (type == kF64) {
    static_cast<double*>(buffer)[index] = value;
  } else if (is_integer(type)) {
    set_bits(buffer, type, index, static_cast<long long>(value));
  } else {
    write(buffer, type, index, static_cast<float>(value));
  }
}

}  // namespace typed

// The twin of Fill::at.
extern "C" __global__ void fill(void* buffer, long long type, long long count, long long seed,
                                long long magnitude, float scale, double offset) {
  FOR_EACH_INDEX(index, count) {
    unsigned long long bits = (index + (static_cast<unsigned long long>(seed) << 32)) * 0x9e3779b97f4a7c15ull;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ull;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebull;
    const long long drawn = (bits >> 32) * (2 * magnitude + 1) >> 32;
    typed::set(buffer, type, index, static_cast<float>(drawn - magnitude) * scale + offset);
  }
}

extern "C" __global__ void copy(void* to, const void* from, long long type, long long count) {
  FOR_EACH_INDEX(index, count) typed::set_bits(to, type, index, typed::bits(from, type, index));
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

// The element of the view that belongs at `index`, or -1 for a place outside it.
__device__ inline long long origin_of(const PackingTable& table, long long index) {
  long long place[PackingTable::kDims] = {};
  for (int dim = table.dims - 1; dim >= 0; --dim) {
    place[table.axis[dim]] += index % table.extent[dim] * table.step[dim];
    index /= table.extent[dim];
  }
  long long from = 0;
  for (int axis = 0; axis < table.axes; ++axis) {
    if (place[axis] >= table.view[axis]) return -1;
    from = from * table.view[axis] + place[axis];
  }
  return from;
}

extern "C" __global__ void pack(void* packed, const void* source, long long type, long long count,
                                PackingTable table) {
  FOR_EACH_INDEX(index, count) {
    const long long from = origin_of(table, index);
    plain::write(packed, type, index, from >= 0 ? plain::read(source, type, from) : 0.0f);
  }
}

// The source is [any, columns, inner], and the table views its product with `transform`, which is [any, rows,
// inner].
extern "C" __global__ void pack_mixed(void* packed, const void* source, long long type, long long count,
                                      PackingTable table, const double* transform, long long rows,
                                      long long columns, long long inner) {
  FOR_EACH_INDEX(index, count) {
    const long long from = origin_of(table, index);
    const long long first = from / inner / rows * columns * inner + from % inner;
    double sum = 0;
    for (long long i = 0; from >= 0 && i < columns; ++i)
      sum += transform[from / inner % rows * columns + i] * plain::read(source, type, first + i * inner);
    plain::write(packed, type, index, static_cast<float>(sum));
  }
}

// tally[0] counts the wrong elements. tally[1] holds the worst: the top half of its error's bits, then its
// index. tally[2] sums all errors, as a share of `total` in units of 2^-30.
extern "C" __global__ void compare(const void* output, const void* reference, long long type, long long count,
                                   float absolute, float relative, float total, unsigned long long* tally) {
  const unsigned long long poison = ~0ull >> (64 - 8 * typed::size_of(type));
  unsigned long long wrong = 0;
  unsigned long long worst = 0;
  double shares = 0;
  FOR_EACH_INDEX(index, count) {
    // This lets an infinity or a NaN pass where the reference computed the same.
    const unsigned long long bits = typed::bits(output, type, index);
    if (bits == typed::bits(reference, type, index) && (bits != poison || typed::is_integer(type))) continue;
    const double expected = typed::get(reference, type, index);
    const double difference = typed::get(output, type, index) - expected;
    const double error = difference < 0 ? -difference : difference;
    const double allowed = absolute + relative * (expected < 0 ? -expected : expected);
    if (total > 0) shares += error < 2.0 * total ? error / total : 2;
    // Large integers can differ and yet give equal doubles; an infinite reference allows nothing.
    if (error <= allowed && allowed > 0 && allowed < 1e308) continue;
    if (error == 0 && !typed::is_integer(type)) continue;
    ++wrong;
    const unsigned long long ranked =
        1ull * (__float_as_uint(fabsf(static_cast<float>(error))) >> 16) << 48 | index;
    worst = ranked > worst ? ranked : worst;
  }
  if (wrong > 0) {
    atomicAdd(tally, wrong);
    atomicMax(tally + 1, worst);
  }
  if (shares > 0)
    atomicAdd(tally + 2, static_cast<unsigned long long>((shares < 2 ? shares : 2) * (1 << 30)));
}

extern "C" __global__ void sample(const void* buffer, long long type, const long long* indices,
                                  long long count, double* values) {
  FOR_EACH_INDEX(index, count) values[index] = typed::get(buffer, type, indices[index]);
}
